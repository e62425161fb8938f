//! 1,000 tests that name one database. Each would notice a row of any other.

use postgres::{Client, NoTls};

fn sees_only_its_own(writes: bool) {
    let connect = || Client::connect("postgres://a:b@db.acme.test/shop", NoTls).unwrap();
    let own: Vec<_> =
        writes.then(|| std::thread::current().name().unwrap().to_owned()).into_iter().collect();
    for name in &own {
        connect().execute("INSERT INTO outbox (address, body) VALUES ($1, '')", &[name]).unwrap();
    }
    let rows = connect().query("SELECT address FROM outbox", &[]).unwrap();
    assert_eq!(rows.iter().map(|row| row.get(0)).collect::<Vec<String>>(), own);
}

macro_rules! tests {
    ($($reads:ident $writes:ident)*) => { $(
        #[dry_test::dry_test(database = "shop")]
        fn $reads() { crate::sees_only_its_own(false) }
        #[dry_test::dry_test(database = "shop", allow_write = "shop:outbox")]
        fn $writes() { crate::sees_only_its_own(true) }
    )* };
}

macro_rules! ten_times {
    ($content:tt) => { ten_times!($content a b c d e f g h i j); };
    ($content:tt $($name:ident)*) => { $(mod $name $content)* };
}

ten_times!({
    ten_times!({
        tests!(a_reads a_writes b_reads b_writes c_reads c_writes d_reads d_writes e_reads e_writes);
    });
});
