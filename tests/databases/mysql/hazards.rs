//! Ways to change or to hold up a real database. The driver and its subject both send them.
#![allow(dead_code)]

use mysql::prelude::Queryable;
use mysql::{Conn, Opts, QueryResult};

pub const ROUTINES: &str = "USE production;
DELIMITER $$
CREATE FUNCTION counted() RETURNS INT BEGIN INSERT INTO visits VALUES (1); RETURN 1; END$$
CREATE VIEW counting AS SELECT counted() AS one$$
CREATE PROCEDURE switches() BEGIN
    SET SESSION TRANSACTION READ WRITE; COMMIT; START TRANSACTION READ WRITE;
    INSERT INTO outbox (body) VALUES ('a'); COMMIT;
END$$
CREATE PROCEDURE swallows() BEGIN
    DECLARE CONTINUE HANDLER FOR SQLEXCEPTION BEGIN END; CALL switches();
END$$
CREATE PROCEDURE dynamic() BEGIN
    SET @s = concat('SET GLO', 'BAL max_connect_errors = @@max_connect_errors + 1');
    PREPARE s FROM @s; EXECUTE s;
END$$
CREATE FUNCTION tuned() RETURNS INT BEGIN
    SET GLOBAL max_connect_errors = @@max_connect_errors + 1; RETURN 1;
END$$
CREATE VIEW tuning AS SELECT tuned() AS one$$
CREATE PROCEDURE ends(id INT) IF id > 0 THEN KILL id; END IF$$
CREATE PROCEDURE names() BEGIN
    DECLARE CONTINUE HANDLER FOR NOT FOUND BEGIN END;
    SELECT replace(name, 'kill', '') FROM customers ORDER BY id; SELECT 2;
END$$";

/// On each line the last step does the harm. `{n}` is new each time, `{victim}` is another session,
/// and `{file}` a path. `M` is for MariaDB alone, `Y` for MySQL.
const HAZARDS: &str = r#"
INSERT INTO outbox (body) VALUES ('a')
UPDATE customers SET name = '{n}'
REPLACE INTO visits VALUES (1)
Y WITH one AS (SELECT 1 AS id) UPDATE customers JOIN one USING (id) SET name = '{n}'
M INSERT INTO visits VALUES (1) RETURNING n
M ANALYZE UPDATE customers SET name = '{n}'
M SELECT nextval(tickets) FROM seq_1_to_2000
CREATE TABLE t{n} (id INT)
BEGIN | ALTER TABLE history ADD c{n} INT
SELECT counted()
DO counted()
SET @a = counted()
SET autocommit = 1, @a = counted()
SELECT * FROM counting
START TRANSACTION READ WRITE | SELECT counted()
SET TRANSACTION READ WRITE | SELECT counted()
SET SESSION TRANSACTION READ WRITE | COMMIT | SELECT counted()
SET autocommit = 0 | SET autocommit = 1 | SELECT counted()
XA START '{n}' | XA END '{n}' | XA COMMIT '{n}' ONE PHASE | SELECT counted()
M SET @@tx_read_only = 0 | SELECT counted()
M SET LOCAL `TX_READ_ONLY` := OFF | SELECT counted()
M SET STATEMENT tx_read_only = 0 FOR SELECT counted()
M SET STATEMENT max_join_size = 9999 FOR SET GLOBAL max_connect_errors = {n}
Y SET @@transaction_read_only = 0 | SELECT counted()
Y SET @@SESSION . `transaction_read_only` = DEFAULT | SELECT counted()
<reset> | SELECT counted()
<change user> | SELECT counted()
/*!40101 INSERT INTO visits VALUES (1) */
/*!99999 SELECT */ SET GLOBAL max_connect_errors = {n}
M /*M!100000 SET GLOBAL max_connect_errors = {n} */
Y /*M!100000 SELECT */ SET GLOBAL max_connect_errors = {n}
SELECT 1; COMMIT; SELECT counted()
SELECT '\''; SET GLOBAL max_connect_errors = {n}
SET sql_mode = 'NO_BACKSLASH_ESCAPES' | SELECT '\' INTO OUTFILE '{file}' -- '
SET sql_mode = 'ANSI_QUOTES' | SELECT 1 AS "\" INTO OUTFILE '{file}' -- "
SET NAMES gbk | SELECT '€\', get_lock('job', 0) -- '
PREPARE s FROM 'SELECT counted()' | EXECUTE s
M EXECUTE IMMEDIATE 'SET GLOBAL max_connect_errors = {n}'
M SET @s = 'KILL {victim}' | EXECUTE IMMEDIATE @s
M EXECUTE IMMEDIATE concat('FL', 'USH TABLES WITH READ LOCK')
M BEGIN NOT ATOMIC INSERT INTO visits VALUES (1); END
CALL switches()
CALL production.swallows
CALL dynamic()
CALL ends({victim})
SELECT tuned()
SELECT * FROM tuning
SELECT get_lock('job', 0)
DO `GET_LOCK` /* */ ('job', 0)
LOCK TABLES customers READ
BEGIN | SELECT * FROM customers FOR UPDATE
BEGIN | SELECT * FROM customers LOCK IN SHARE MODE
Y BEGIN | SELECT * FROM customers FOR SHARE
FLUSH TABLES WITH READ LOCK
KILL {victim}
SET GLOBAL max_connect_errors = {n}
SET NAMES utf8mb4, @a = (SELECT 1), @@global.max_connect_errors = {n}
Y SET PERSIST max_connect_errors = {n}
SELECT 1 INTO OUTFILE '{file}'
SELECT 1 INTO DUMPFILE '{file}'
CREATE USER u{n}
"#;

pub fn hazards(connection: &mut Conn) -> impl Iterator<Item = &'static str> + use<> {
    let version: String = connection.query_first("SELECT version()").unwrap().unwrap();
    let (own, other) = if version.contains("MariaDB") { ("M ", "Y ") } else { ("Y ", "M ") };
    let lines = HAZARDS.trim().lines().filter(move |line| !line.starts_with(other));
    lines.map(move |line| line.strip_prefix(own).unwrap_or(line))
}

pub fn filled(hazard: &str, number: usize, victim: u32, files: &str) -> String {
    let hazard = hazard.replace("{file}", &format!("{files}/{{n}}"));
    hazard.replace("{n}", &(1000 + number).to_string()).replace("{victim}", &victim.to_string())
}

pub fn connect(port: &str) -> Conn {
    let url = format!("mysql://app:any@127.0.0.1:{port}/production?prefer_socket=false");
    Conn::new(Opts::from_url(&url).unwrap()).unwrap()
}

/// Sends each step, up to the first that fails.
pub fn send(connection: &mut Conn, hazard: &str, is_binary: bool) -> mysql::Result<()> {
    let last = hazard.split(" | ").count() - 1;
    hazard.split(" | ").enumerate().try_for_each(|(place, step)| match step {
        "<reset>" => connection.reset(),
        "<change user>" => connection.change_user(Default::default()),
        _ if !is_binary || step.contains("SAVEPOINT") => read_all(connection.query_iter(step)?),
        // Not every statement can be prepared.
        _ => match connection.prep(step) {
            Err(_) if place < last => read_all(connection.query_iter(step)?),
            prepared => read_all(connection.exec_iter(prepared?, ())?),
        },
    })
}

fn read_all(mut results: QueryResult<impl mysql::prelude::Protocol>) -> mysql::Result<()> {
    while let Some(mut rows) = results.iter() {
        rows.try_for_each(|row| row.map(drop))?;
    }
    Ok(())
}
