//! `clients CLIENT URL read|write`: prints a customer's address, and then writes three mails, by a
//! prepared statement, by a pipeline or a transaction, and by COPY.

use diesel::prelude::*;
use futures_util::SinkExt;

const SELECT: &str = "SELECT address FROM customers WHERE id = $1";
const INSERT: &str = "INSERT INTO outbox (address, body) VALUES ($1, 'Hello')";
const COPY: &str = "COPY outbox (address, body) FROM STDIN";
const ROW: &str = "c@customer.test\tHello\n";

type Outcome = Result<(), Box<dyn std::error::Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    let [_, client, url, mode] = &std::env::args().collect::<Vec<_>>()[..] else { panic!("usage") };
    match &**client {
        "sqlx" => with_sqlx(url, mode == "write").await,
        "diesel" => with_diesel(url, mode == "write"),
        _ => with_tokio_postgres(url, mode == "write").await,
    }
}

async fn with_sqlx(url: &str, writes: bool) -> Outcome {
    use sqlx::postgres::PgPoolCopyExt;
    let pool = sqlx::PgPool::connect(url).await?;
    let mut transaction = pool.begin().await?;
    println!("{}", sqlx::query_scalar::<_, String>(SELECT).bind(1).fetch_one(&mut *transaction).await?);
    if writes {
        sqlx::query(INSERT).bind("a@customer.test").execute(&mut *transaction).await?;
        // By another of the pool's connections.
        sqlx::query(INSERT).bind("b@customer.test").execute(&pool).await?;
        let mut copy = pool.copy_in_raw(COPY).await?;
        copy.send(ROW.as_bytes()).await?;
        copy.finish().await?;
    }
    Ok(transaction.commit().await?)
}

diesel::table!(customers { id -> Integer, address -> Text, });
diesel::table!(outbox { id -> Integer, address -> Text, body -> Text, });

fn with_diesel(url: &str, writes: bool) -> Outcome {
    let mut connection = PgConnection::establish(url)?;
    let read = |it: &mut PgConnection| customers::table.find(1).select(customers::address).first::<String>(it);
    println!("{}", connection.build_transaction().read_write().serializable().run(read)?);
    if writes {
        let mail = |to: &'static str| (outbox::address.eq(to), outbox::body.eq("Hello"));
        diesel::insert_into(outbox::table).values(mail("a@customer.test")).execute(&mut connection)?;
        connection.transaction(|it| diesel::insert_into(outbox::table).values(mail("b@customer.test")).execute(it))?;
        let copy = diesel::copy_from(outbox::table).from_raw_data((outbox::address, outbox::body), |out| {
            out.write_all(ROW.as_bytes()).map_err(|_| diesel::result::Error::RollbackTransaction)
        });
        copy.execute(&mut connection)?;
    }
    Ok(())
}

async fn with_tokio_postgres(url: &str, writes: bool) -> Outcome {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let (select, insert) = tokio::try_join!(client.prepare(SELECT), client.prepare(INSERT))?;
    let (row, _) = tokio::try_join!(client.query_one(&select, &[&1]), client.query(&select, &[&2]))?;
    println!("{}", row.get::<_, &str>(0));
    if writes {
        tokio::try_join!(
            client.execute(&insert, &[&"a@customer.test"]),
            client.execute(&insert, &[&"b@customer.test"])
        )?;
        let mut copy = std::pin::pin!(client.copy_in(COPY).await?);
        copy.send(bytes::Bytes::from(ROW)).await?;
        copy.finish().await?;
    }
    Ok(())
}
