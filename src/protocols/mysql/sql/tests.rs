use rstest::rstest;

use super::reads::{Body, Danger, Step, Verdict};
use super::*;

fn dialect() -> Dialect {
    Dialect::of_server("5.5.5-10.11.19-MariaDB")
}

/// The marks enclose what must become the copy's name.
#[rstest]
#[case("USE «live»; SELECT «live».f() FROM «live».a, «`live`».b JOIN «other».c")]
#[case(
    "INSERT INTO «a».b SELECT «a».b.c, 1.5, 'FROM a.b' FROM «a» . b ON DUPLICATE KEY UPDATE b.c = 1"
)]
#[case("SELECT shop.id, extract(YEAR FROM b.day), @@session.x FROM «shop».shop, b")]
#[case("UPDATE «a».b SET b.c = (SELECT 1 FROM mysql.user)")]
#[case("DELETE b.* FROM b WHERE b.c IN (1, 2, 'a', NULL)")]
#[case("SHOW COLUMNS FROM shop FROM «shop»; SHOW TABLES IN «shop»; SHOW CREATE DATABASE «shop»")]
#[case(
    "CREATE DATABASE IF NOT EXISTS «shop»; DROP DATABASE IF EXISTS shop; USE `information_schema`"
)]
fn only_a_name_that_must_be_a_databases_is_replaced(#[case] marked: &str) {
    let parts = || marked.split(['«', '»']).enumerate();
    let wanted: String = parts().map(|(at, it)| if at % 2 == 1 { "`copy`" } else { it }).collect();
    let text: String = parts().map(|(_, it)| it).collect();
    let renamed = Renamer::new("copy", "shop").rename(text.as_bytes(), dialect());
    assert_eq!(String::from_utf8_lossy(&renamed), wanted);
}

#[rstest]
#[case(
    "SELECT `outfile`, dumpfile, 'GET_LOCK(' AS share, 1 -- FOR SHARE",
    Verdict::Take(Step::Read)
)]
#[case("SELECT CAST(a AS CHAR CHARACTER SET utf8), global FROM b", Verdict::Take(Step::Read))]
#[case(
    "SET @global = @@global.port, @b = f(1, password), NAMES utf8",
    Verdict::Take(Step::Setting)
)]
#[case("SET @old = @@autocommit", Verdict::Take(Step::Setting))]
#[case("set session transaction isolation level serializable", Verdict::Take(Step::Control))]
#[case("COMMIT AND NO CHAIN;", Verdict::Take(Step::End))]
#[case("COMMIT; DO 1", Verdict::Refuse(Danger::Unclear))]
#[case("SELECT 'a", Verdict::Refuse(Danger::Unclear))]
#[case("SELEKT 1", Verdict::Refuse(Danger::Unclear))]
#[case("SET a = 1, @@ `Global` . b = 2", Verdict::Refuse(Danger::WholeServer))]
#[case("SET CHARACTER SET utf8, GLOBAL b = 2", Verdict::Refuse(Danger::WholeServer))]
#[case("SET @a = substring('a' FROM 1 FOR 1), GLOBAL b = 2", Verdict::Refuse(Danger::WholeServer))]
#[case(
    "SET @a = (SELECT CAST(1 AS CHAR CHARACTER SET utf8)), GLOBAL b = 2",
    Verdict::Refuse(Danger::WholeServer)
)]
#[case("SET PASSWORD FOR a = 'b'", Verdict::Refuse(Danger::WholeServer))]
#[case("SET SESSION gtid_next = 'a'", Verdict::Refuse(Danger::WholeServer))]
#[case("STOP SLAVE", Verdict::Refuse(Danger::WholeServer))]
fn a_statement_is_sorted(#[case] text: &str, #[case] verdict: Verdict) {
    assert_eq!(Verdict::of(&dialect().pieces(text.as_bytes()).collect::<Vec<_>>()), verdict);
}

#[rstest]
#[case("p() BEGIN SELECT backup, cache FROM a WHERE restart = 1; END", None)]
#[case("p() BEGIN UPDATE a SET b = 1, global = 2; END", None)]
#[case("p() SHUTDOWN", Some(Danger::WholeServer))]
#[case("p() BEGIN DO 1; STOP SLAVE; END", Some(Danger::WholeServer))]
#[case("p() BEGIN EXECUTE IMMEDIATE ('a'); END", Some(Danger::Unclear))]
fn a_stored_program_is_searched(#[case] text: &str, #[case] danger: Option<Danger>) {
    assert_eq!(Body::of(&dialect().tokens(text.as_bytes()).collect::<Vec<_>>()).danger, danger);
}
