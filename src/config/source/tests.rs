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
#[case("postgres = 'postgres:///app'", "one host or socket")]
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
