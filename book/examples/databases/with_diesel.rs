use diesel::prelude::*;
use dry_test::{Dry, dry_test};

diesel::table! {
    customers (id) {
        id -> Integer,
        address -> Text,
        plan -> Text,
    }
}

// ANCHOR: test
fn connect() -> PgConnection {
    dotenvy::dotenv().ok();
    PgConnection::establish(&std::env::var("DATABASE_URL").unwrap()).unwrap()
}

#[dry_test(database = "shop", decoy = ".env")]
fn counting_changes_nothing(dry: Dry) {
    let ann = customers::address.eq("ann@customer.test");
    dry.arrange(|| diesel::insert_into(customers::table).values(ann).execute(&mut connect()))
        .unwrap();

    assert_eq!(customers::table.count().get_result(&mut connect()), Ok(1));
}
// ANCHOR_END: test
