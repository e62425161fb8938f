//! The kinds of database server, and how their URLs begin.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Engine {
    Postgres,
    Mysql,
    Redis,
}

impl Engine {
    /// Its key in `dry-test.toml`, which is also its cargo feature.
    pub fn key(self) -> &'static str {
        self.schemes()[0]
    }

    pub fn default_port(self) -> u16 {
        match self {
            Self::Postgres => 5432,
            Self::Mysql => 3306,
            Self::Redis => 6379,
        }
    }

    /// Each may be followed by `+` and the name of a driver, as SQLAlchemy has it.
    pub(super) fn schemes(self) -> &'static [&'static str] {
        match self {
            Self::Postgres => &["postgres", "postgresql", "postgis", "pgsql"],
            Self::Mysql => &["mysql", "mariadb", "mysql2", "mysqlgis"],
            Self::Redis => &["redis", "rediss", "valkey", "valkeys", "unix"],
        }
    }

    /// The variables from which the engine's own client takes what a URL leaves out, each with the
    /// parameter that it stands for.
    pub(super) fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Postgres => &[
                ("PGHOST", "host"),
                ("PGPORT", "port"),
                ("PGUSER", "user"),
                ("PGPASSWORD", "password"),
                ("PGDATABASE", "dbname"),
                ("PGSSLMODE", "sslmode"),
                ("PGSSLROOTCERT", "sslrootcert"),
                ("PGSSLCERT", "sslcert"),
                ("PGSSLKEY", "sslkey"),
            ],
            Self::Mysql => &[("MYSQL_PWD", "password")],
            Self::Redis => &[("REDISCLI_AUTH", "password")],
        }
    }
}
