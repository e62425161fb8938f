use dry_test::{Dry, dry_test};
use sqlx::PgPool;

// The code under test, with its real address and login.
const URL: &str = "postgres://billing:secret@db.acme.test/production";

async fn sync_customers(pool: &PgPool) -> sqlx::Result<()> {
    let due = sqlx::query_scalar::<_, String>("SELECT address FROM customers WHERE plan = 'old'");
    for address in due.fetch_all(pool).await? {
        sqlx::query("INSERT INTO outbox (address, body) VALUES ($1, $2)")
            .bind(address)
            .bind("Your plan changed")
            .execute(pool)
            .await?;
    }
    Ok(())
}

// ANCHOR: test
#[dry_test(database = "shop", allow_write = "shop:outbox")]
#[tokio::test]
async fn a_live_run_queues_one_mail(dry: Dry) -> sqlx::Result<()> {
    let pool = PgPool::connect(URL).await?;
    let insert = sqlx::query("INSERT INTO customers (address) VALUES ('ann@customer.test')");
    dry.arrange_async(insert.execute(&pool)).await?;

    sync_customers(&pool).await?;

    let changes = dry.database("shop").changes();
    let [mail] = changes.added("outbox")[..] else { panic!("{changes}") };
    assert_eq!(mail.after("address"), Some(&"ann@customer.test".into()));
    Ok(())
}
// ANCHOR_END: test

#[dry_test(database = "shop")]
#[tokio::test]
async fn a_dry_run_queues_no_mail(dry: Dry) -> sqlx::Result<()> {
    let pool = PgPool::connect(URL).await?;
    let insert = sqlx::query(
        "INSERT INTO customers (address) SELECT n || '@customer.test' FROM generate_series(1, 1412) n",
    );
    dry.arrange_async(insert.execute(&pool)).await?;
    sync_customers(&pool).await
}
