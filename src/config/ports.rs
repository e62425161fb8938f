//! Ports and names that say what a connection is for.

use std::ops::RangeInclusive;

pub(crate) const DNS_PORT: u16 = 53;

/// Where databases, caches and queues speak a protocol of their own, which no sink can answer.
pub(crate) const DATABASE_PORTS: &[(u16, &str)] = &[
    (1433, "SQL Server"),
    (1521, "Oracle"),
    (1883, "MQTT"),
    (2181, "ZooKeeper"),
    (3050, "Firebird"),
    (3306, "MySQL"),
    (3307, "MySQL"),
    (3308, "MySQL"),
    (3309, "MySQL"),
    (4150, "NSQ"),
    (4222, "NATS"),
    (4730, "Gearman"),
    (5432, "PostgreSQL"),
    (5433, "PostgreSQL"),
    (5434, "PostgreSQL"),
    (5435, "PostgreSQL"),
    (5436, "PostgreSQL"),
    (5437, "PostgreSQL"),
    (5438, "PostgreSQL"),
    (5439, "PostgreSQL"),
    (5552, "RabbitMQ streams"),
    (5671, "AMQPS"),
    (5672, "AMQP"),
    (6033, "ProxySQL"),
    (6379, "Redis"),
    (6380, "Redis"),
    (6381, "Redis"),
    (6382, "Redis"),
    (6432, "PgBouncer"),
    (6650, "Pulsar"),
    (7419, "Faktory"),
    (7687, "Neo4j"),
    (8883, "MQTT"),
    (9042, "Cassandra"),
    (9092, "Kafka"),
    (9440, "ClickHouse"),
    (11210, "Couchbase"),
    (11211, "memcached"),
    (11300, "beanstalkd"),
    (19092, "Kafka"),
    (26257, "CockroachDB"),
    (26379, "Redis Sentinel"),
    (27017, "MongoDB"),
    (27018, "MongoDB"),
    (27019, "MongoDB"),
    (28015, "RethinkDB"),
    (29092, "Kafka"),
    (33060, "MySQL X"),
    (54322, "Supabase"),
    (61613, "STOMP"),
    (61616, "ActiveMQ"),
];

/// Where they speak HTTP, or may. The seal closes these too, but a guarded test can stub them.
pub(crate) const HTTP_DATABASE_PORTS: &[(u16, &str)] = &[
    (2379, "etcd"),
    (4151, "NSQ"),
    (5984, "CouchDB"),
    (6333, "Qdrant"),
    (6334, "Qdrant"),
    (7474, "Neo4j"),
    (7700, "Meilisearch"),
    (8086, "InfluxDB"),
    (8108, "Typesense"),
    (8123, "ClickHouse"),
    (8500, "Consul"),
    (8529, "ArangoDB"),
    (8983, "Solr"),
    (9000, "ClickHouse, MinIO"),
    (9093, "Kafka"),
    (9094, "Kafka"),
    (9200, "Elasticsearch"),
    (9300, "Elasticsearch"),
    (15672, "RabbitMQ"),
    (19530, "Milvus"),
];

/// Linux and container engines choose their random ports from here.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32768..=60999;

fn known_ports() -> impl Iterator<Item = u16> {
    DATABASE_PORTS.iter().chain(HTTP_DATABASE_PORTS).map(|&(port, _)| port)
}

/// Whether a server there speaks no HTTP. An ephemeral port may be anybody's, and says nothing.
pub(crate) fn is_database_port(port: u16) -> bool {
    !EPHEMERAL_PORTS.contains(&port) && DATABASE_PORTS.iter().any(|&(known, _)| known == port)
}

/// Whether it is a database's, a cache's or a queue's, in any protocol, and never a random one.
pub(crate) fn is_server_port(port: u16) -> bool {
    !EPHEMERAL_PORTS.contains(&port) && known_ports().any(|known| known == port)
}

/// The well-known ports that a random choice may also hit.
pub(crate) fn ephemeral_server_ports() -> impl Iterator<Item = u16> {
    known_ports().filter(|port| EPHEMERAL_PORTS.contains(port))
}

/// Whether tests dial it in order to be refused. No service of today has a port below FTP's.
pub(crate) fn is_dead_port(port: u16) -> bool {
    port < 20
}

pub(crate) fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost") || name == "localhost.localdomain"
}

const SERVER_NAMES: &[&str] = &[
    "beanstalkd",
    "clickhouse",
    "cloudsql",
    "dragonfly",
    "etcd",
    "keydb",
    "mariadb",
    "mariadbd",
    "memcache",
    "memcached",
    "mongo",
    "mongod",
    "mongodb",
    "mosquitto",
    "mysql",
    "mysqld",
    "mysqlx",
    "pgbouncer",
    "postgresql",
    "proxysql",
    "redis",
    "tarantool",
    "valkey",
];

/// Whether a Unix socket's name, or its folder's, is that of a database, a cache or a queue.
pub(crate) fn is_server_socket(path: &[u8]) -> bool {
    let path = String::from_utf8_lossy(path).to_ascii_lowercase();
    let mut names = path.rsplit('/');
    let (name, folder) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
    let is_separator = |letter: char| !letter.is_ascii_alphabetic();
    // A folder counts by its first word only where servers keep theirs: a project may be `redis-rs`.
    let folder = match names.next() {
        Some("run" | "lib") => folder.split(is_separator).next().unwrap_or_default(),
        _ => folder,
    };
    name.starts_with(".s.pgsql.")
        || name.split(is_separator).chain([folder]).any(|word| SERVER_NAMES.contains(&word))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sockets_are_known_by_their_name_or_their_folder() {
        for path in [
            "/tmp/.s.PGSQL.5433",
            "/run/redis/redis-server.sock",
            "/tmp/redis6379.sock",
            "/run/valkey-cache/server.sock",
            "/tmp/mongodb-27017.sock",
            "/var/lib/mysql/db.sock",
            "/cloudsql/project:region:db",
        ] {
            assert!(is_server_socket(path.as_bytes()), "{path}");
        }
        for path in ["/run/docker.sock", "/src/redis-rs/app.sock", "/tmp/rediscover.sock", ""] {
            assert!(!is_server_socket(path.as_bytes()), "{path}");
        }
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn a_server_s_socket_is_known_in_any_folder(
            folder: Vec<u8>,
            name in prop::sample::select(SERVER_NAMES),
            rest in "([-_.0-9][a-z0-9.]{0,8})?",
        ) {
            let path = [folder, format!("/{name}{rest}").into()].concat();
            prop_assert!(is_server_socket(&path));
        }
    }
}
