//! Ports that say what a connection is for.

pub(crate) const DNS_PORT: u16 = 53;

/// An attempt on one of these counts even where nothing listens.
pub(crate) const DATABASE_PORTS: &[(u16, &str)] = &[
    (1433, "SQL Server"),
    (1521, "Oracle"),
    (3306, "MySQL"),
    (5432, "PostgreSQL"),
    (5672, "AMQP"),
    (6379, "Redis"),
    (6432, "PgBouncer"),
    (9042, "Cassandra"),
    (9092, "Kafka"),
    (11211, "memcached"),
    (26257, "CockroachDB"),
    (27017, "MongoDB"),
];

pub(crate) fn is_database_port(port: u16) -> bool {
    DATABASE_PORTS.iter().any(|&(known, _)| known == port)
}
