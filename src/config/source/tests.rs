use rstest::rstest;

use super::*;

fn parse(table: &str) -> Result<Source, toml::de::Error> {
    toml::from_str(&format!("name = 'colony'\n{table}"))
}

#[rstest]
#[case("", "exactly one of")]
#[case("dir = 'a'\nsqlite = 'b'", "exactly one of")]
#[case("sqlit = 'a'", "unknown field `sqlit`")]
#[case("sqlite = ''", "the path is empty")]
#[case("sqlite = 'a'\nleave_out = { sessions = ' ' }", "\"sessions\" needs a reason")]
#[case("dir = 'a'\nleave_out = { '[' = 'noise' }", "\"[\" is no glob")]
#[case("postgres = 'env:'", "name of a variable")]
#[case("postgres = 'mysql://db/app'", "must start with postgres://")]
#[case("mysql = 'mysql:///app'", "one host or socket")]
#[case("redis = 'redis://db/app'", "database is no whole number")]
#[case("redis = 'redis://:hunter2@db'", "redis = \"env:NAME\"")]
#[case("redis = 'redis+sentinel://db'", "must start with redis://")]
#[case("dir = 'a'\nwhen = 'never'", "unknown variant `never`")]
#[case("postgres = 'postgres://db/app?hostaddr=10.0.0.1'", "unknown parameter")]
#[case("mysql = 'mysql://db/app?init_command=x'", "unknown parameter")]
#[case("postgres = 'postgres://db/app?sslcert=a.pem'", "both `sslcert` and `sslkey`")]
#[case("postgres = 'postgres://a,b/app'", "one host or socket")]
#[case("postgres = 'postgres://db:99999/app'", "port")]
#[case("postgres = 'postgres://db/app?sslmode=yes'", "sslmode \"yes\"")]
#[case("postgres = 'postgres://db/app?sslmod=require'", "unknown parameter \"sslmod\"")]
#[case("postgres = 'postgres://ann:hunter2@db/app'", "postgres = \"env:NAME\"")]
#[case("mysql = 'mysql://db/app?password=hunter2'", "mysql = \"env:NAME\"")]
#[case("postgres = 'host=db password=hunter2'", "must start with")]
#[case("postgres = 'postgres://ann:12/hunter2@db/app'", "stray `@`")]
#[case("postgres = 'postgres://ann:12?hunter2@db/app'", "stray `@`")]
#[case("postgres = 'postgres://db/app?password=a&hunter2'", "unknown parameter;")]
#[case("postgres = 'postgres://ann:hunter2'", "port")]
fn a_bad_table_is_explained_without_its_password(#[case] table: &str, #[case] expected: &str) {
    let message = parse(table).unwrap_err().message().to_owned();
    assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
}

#[test]
fn relative_paths_start_at_the_file() {
    let base = Path::new("/project");
    let mut database = parse("sqlite = 'data/a.db'").unwrap();
    database.anchor(base);
    assert_eq!(database.path(), Some(&*base.join("data/a.db")));

    let mut server = parse("postgres = 'postgres://db/app?sslrootcert=root.pem'").unwrap();
    server.anchor(base);
    assert_eq!(server.url(&|_| None).unwrap().root_certificate, Some(base.join("root.pem")));
}

#[test]
fn a_login_is_percent_decoded() {
    let url = ServerUrl::parse(Engine::Mysql, "mariadb://a%40b:p%2F:w@d@db/my%20app").unwrap();
    let parts = [url.user, url.password, url.database].map(Option::unwrap);
    assert_eq!(parts, ["a@b", "p/:w@d", "my app"]);
}

#[rstest]
#[case(
    Engine::Postgres,
    "postgresql+psycopg2://db/app?schema=x&application_name=a",
    "db:5432 app Prefer"
)]
#[case(
    Engine::Postgres,
    "postgis://db/app?connect_timeout=3&options=-c%20a%3Db",
    "db:5432 app Prefer"
)]
#[case(
    Engine::Postgres,
    "postgres://db/app?sslmode=require&channel_binding=require",
    "db:5432 app Require"
)]
#[case(Engine::Postgres, "postgres://db/app?sslmode=require&sslrootcert=a", "db:5432 app VerifyCa")]
#[case(Engine::Postgres, "postgres://db/app?sslrootcert=system", "db:5432 app VerifyFull")]
#[case(Engine::Postgres, "postgres:///app?port=1", "/run/postgresql:1 app Disable")]
#[case(
    Engine::Mysql,
    "mysql+pymysql://db/app?charset=utf8mb4&ssl-mode=VERIFY_CA",
    "db:3306 app VerifyCa"
)]
#[case(Engine::Redis, "valkey://db/2", "db:6379 2 Disable")]
#[case(Engine::Redis, "rediss://db:7?db=3", "db:7 3 VerifyFull")]
#[case(Engine::Redis, "unix://:p@/srv/r.sock?db=1", "/srv/r.sock:6379 1 Disable")]
#[case(Engine::Redis, "redis+unix:///srv/r.sock?db=1", "/srv/r.sock:6379 1 Disable")]
fn an_applications_url_is_understood(
    #[case] engine: Engine,
    #[case] url: &str,
    #[case] read: &str,
) {
    let ServerUrl { host, port, database, tls, .. } = ServerUrl::parse(engine, url).unwrap();
    assert_eq!(format!("{host}:{port} {} {tls:?}", database.unwrap()), read);
}

#[test]
fn variables_fill_in_only_what_the_url_leaves_out() {
    let env = |name: &str| ["PGPASSWORD", "PGUSER"].contains(&name).then(|| "a%20b".to_owned());
    let url = parse("postgres = 'postgres://ann@db/app'").unwrap().url(&env).unwrap();
    assert_eq!([url.user, url.password].map(Option::unwrap), ["ann", "a%20b"]);
}

#[cfg(unix)]
#[rstest]
#[case("postgres://u:p@db.test/app", "db.test:5432")]
#[case("mysql://db.test:3307", "db.test:3307")]
#[case("postgres://db.test/app?host=other.test&port=7", "other.test:7")]
#[case(
    "postgres://[::1]:6000/app",
    "::1:6000 /run/postgresql/.s.PGSQL.6000 /tmp/.s.PGSQL.6000 localhost:6000"
)]
#[case("postgres://%2Ftmp/app", "/tmp/.s.PGSQL.5432 /run/postgresql/.s.PGSQL.5432 localhost:5432")]
#[case(
    "postgres:///app?host=/var/run/postgresql",
    "/var/run/postgresql/.s.PGSQL.5432 /run/postgresql/.s.PGSQL.5432 /tmp/.s.PGSQL.5432 localhost:5432"
)]
#[case("mysql:///app?socket=/srv/my.sock", "/srv/my.sock")]
#[case("mysql://localhost:3307", "localhost:3307")]
#[case("mysql://", "")]
fn the_endpoints_are_every_known_way_to_the_server(#[case] url: &str, #[case] expected: &str) {
    let source = parse(&format!("{} = 'env:URL'", url.split(':').next().unwrap())).unwrap();
    assert_eq!(source.variable(), Some("URL"));
    let endpoints = source.endpoints(&|name| (name == "URL").then(|| url.to_owned()));
    let texts = endpoints.iter().map(|endpoint| match endpoint {
        Endpoint::Tcp { host, port } => format!("{host}:{port}"),
        Endpoint::Unix(path) => path.display().to_string(),
    });
    assert_eq!(texts.collect::<Vec<_>>().join(" "), expected);
}
