//! Ports and names that say what a connection is for.

use std::ops::RangeInclusive;
use std::path::Path;

use super::Engine;

pub(crate) const DNS_PORT: u16 = 53;

/// Each kind of server, with its usual ports.
pub(crate) type Servers = &'static [(&'static str, &'static [u16])];

/// Where databases, caches and queues speak a protocol of their own, which no sink can answer.
pub(crate) const DATABASE_PORTS: Servers = &[
    ("SQL Server", &[1433]),
    ("Oracle", &[1521]),
    ("MQTT", &[1883, 8883]),
    ("ZooKeeper", &[2181]),
    ("Firebird", &[3050]),
    ("MySQL", &[3306, 3307, 3308, 3309]),
    ("NSQ", &[4150]),
    ("NATS", &[4222]),
    ("Gearman", &[4730]),
    ("PostgreSQL", &[5432, 5433, 5434, 5435, 5436, 5437, 5438, 5439]),
    ("RabbitMQ streams", &[5552]),
    ("AMQPS", &[5671]),
    ("AMQP", &[5672]),
    ("ProxySQL", &[6033]),
    ("Redis", &[6379, 6380, 6381, 6382]),
    ("PgBouncer", &[6432]),
    ("Pulsar", &[6650]),
    ("Faktory", &[7419]),
    ("Neo4j", &[7687]),
    ("Cassandra", &[9042]),
    ("Kafka", &[9092, 19092, 29092]),
    ("ClickHouse", &[9440]),
    ("Couchbase", &[11210]),
    ("memcached", &[11211]),
    ("beanstalkd", &[11300]),
    ("CockroachDB", &[26257]),
    ("Redis Sentinel", &[26379]),
    ("MongoDB", &[27017, 27018, 27019]),
    ("RethinkDB", &[28015]),
    ("MySQL X", &[33060]),
    ("Supabase", &[54322]),
    ("STOMP", &[61613]),
    ("ActiveMQ", &[61616]),
];

/// Where they speak HTTP, or may. The seal closes these too, but a guarded test can stub them.
pub(crate) const HTTP_DATABASE_PORTS: Servers = &[
    ("etcd", &[2379]),
    ("NSQ", &[4151]),
    ("CouchDB", &[5984]),
    ("Qdrant", &[6333, 6334]),
    ("Neo4j", &[7474]),
    ("Meilisearch", &[7700]),
    ("InfluxDB", &[8086]),
    ("Typesense", &[8108]),
    ("ClickHouse", &[8123]),
    ("Consul", &[8500]),
    ("ArangoDB", &[8529]),
    ("Solr", &[8983]),
    ("ClickHouse, MinIO", &[9000]),
    ("Kafka", &[9093, 9094]),
    ("Elasticsearch", &[9200, 9300]),
    ("RabbitMQ", &[15672]),
    ("Milvus", &[19530]),
];

/// Linux and container engines choose their random ports from here.
const EPHEMERAL_PORTS: RangeInclusive<u16> = 32768..=60999;

fn known_ports() -> impl Iterator<Item = u16> {
    DATABASE_PORTS.iter().chain(HTTP_DATABASE_PORTS).flat_map(|(_, ports)| ports.iter().copied())
}

/// Whether a server there speaks no HTTP. An ephemeral port may be anybody's, and says nothing.
pub(crate) fn is_database_port(port: u16) -> bool {
    !EPHEMERAL_PORTS.contains(&port)
        && DATABASE_PORTS.iter().any(|(_, ports)| ports.contains(&port))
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

/// The engine whose usual socket this is, in whichever folder.
pub(crate) fn engine_of_socket(path: &Path) -> Option<Engine> {
    let name = path.file_name()?.to_str()?;
    let starts = |starts: [&str; 2]| starts.iter().any(|start| name.starts_with(start));
    match name {
        ".s.PGSQL.5432" => Some(Engine::Postgres),
        _ if starts(["mysql", "mariadb"]) && !name.starts_with("mysqlx") => Some(Engine::Mysql),
        _ => starts(["redis", "valkey"]).then_some(Engine::Redis),
    }
}

/// For `host:port` or a socket's path: which engine is likely there, and whether that is its
/// usual place.
pub(crate) fn engine_of_destination(destination: &str) -> Option<(Engine, bool)> {
    if destination.contains('/') {
        let is_postgres = destination.contains("/.s.PGSQL.").then_some((Engine::Postgres, false));
        return engine_of_socket(destination.as_ref()).map(|it| (it, true)).or(is_postgres);
    }
    let port = destination.rsplit_once(':')?.1.parse().ok()?;
    let engine = match DATABASE_PORTS.iter().find(|(_, ports)| ports.contains(&port))?.0 {
        "PostgreSQL" | "PgBouncer" | "Supabase" => Engine::Postgres,
        "MySQL" | "ProxySQL" => Engine::Mysql,
        "Redis" => Engine::Redis,
        _ => return None,
    };
    Some((engine, port == engine.default_port()))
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
