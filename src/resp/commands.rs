//! What a command does, by the server's own table of commands.
//!
//! The table flags what writes keys and what only reads them. Any other command is taken to be
//! about the whole server, unless it is known to be harmless.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use super::{Client, Error, Reply, shown};
use crate::config::{Endpoint, ServerUrl};
use crate::lock;

/// These change nothing but the connection, or the server's cache of scripts.
const HARMLESS: &str = "acl|cat acl|genpass acl|whoami client|list client|no-evict \
    cluster|countkeysinslot cluster|getkeysinslot cluster|info cluster|keyslot cluster|links \
    cluster|myid cluster|nodes cluster|shards cluster|slots config|get function|dump function|list \
    function|stats info lastsave latency|doctor latency|graph latency|histogram latency|history \
    latency|latest memory|doctor memory|malloc-stats memory|stats module|list psubscribe \
    pubsub|channels pubsub|numpat pubsub|numsub pubsub|shardchannels pubsub|shardnumsub \
    punsubscribe role script|exists script|load slowlog|get slowlog|len ssubscribe subscribe \
    sunsubscribe time unsubscribe wait waitaof";

/// The table flags these as writes, but they write only with one of the options.
const WRITING_OPTIONS: [(&str, &[&str]); 4] = [
    ("bitfield", &["set", "incrby"]),
    ("georadius", &["store", "storedist"]),
    ("georadiusbymember", &["store", "storedist"]),
    ("sort", &["store"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// It changes nothing but the connection.
    Read,
    /// A read that must be sent as its `_RO` form for the server to hold it to that.
    ReadByOptions,
    Script,
    Write,
    Publish,
    /// It acts on the server, or on other clients or servers.
    ServerWide,
    Unknown,
}

struct Entry {
    kind: Kind,
    has_subcommands: bool,
    may_block: bool,
}

/// By name in lower case. A subcommand's name is like `config|set`.
pub(crate) struct Commands(HashMap<String, Entry>);

impl Commands {
    /// Asks each server once, since the table is long.
    pub fn of(url: &ServerUrl) -> Result<Arc<Self>, Error> {
        static KNOWN: LazyLock<Mutex<HashMap<Endpoint, Arc<Commands>>>> =
            LazyLock::new(Mutex::default);
        if let Some(known) = lock(&KNOWN).get(&url.endpoint()) {
            return Ok(known.clone());
        }
        let (mut client, mut commands) = (Client::connect(url)?, Self(HashMap::new()));
        client.info()?;
        commands.add(client.call(&["COMMAND"])?)?;
        Ok(lock(&KNOWN).entry(url.endpoint()).or_insert(Arc::new(commands)).clone())
    }

    fn add(&mut self, list: Reply) -> Result<(), Error> {
        for command in list.into_list()? {
            let [name, _, flags, _, _, _, categories, _, _, subcommands] = command.into_array()?;
            let name = String::from_utf8_lossy(&name.into_bytes()?).to_ascii_lowercase();
            let marks = [flags.into_strings()?, categories.into_strings()?].concat();
            let has = |wanted: &str| marks.iter().any(|mark| mark == wanted.as_bytes());
            let kind = match name.strip_suffix("_ro").unwrap_or(&name) {
                "eval" | "evalsha" | "fcall" => Kind::Script,
                "publish" | "spublish" => Kind::Publish,
                "migrate" => Kind::ServerWide,
                _ if HARMLESS.split(' ').any(|harmless| harmless == name) => Kind::Read,
                _ if has("admin") => Kind::ServerWide,
                _ if has("write") => Kind::Write,
                _ if has("readonly") || has("@connection") || has("@transaction") => Kind::Read,
                _ if name.ends_with("|help") => Kind::Read,
                _ => Kind::ServerWide,
            };
            let entry = Entry {
                kind,
                has_subcommands: subcommands != Reply::List(Vec::new()),
                may_block: has("blocking"),
            };
            self.0.insert(name, entry);
            self.add(subcommands)?;
        }
        Ok(())
    }

    /// The name by which the table has, or would have, this command.
    pub fn name_of(&self, words: &[Vec<u8>]) -> String {
        let lower = |word: &Vec<u8>| String::from_utf8_lossy(word).to_ascii_lowercase();
        let name = words.first().map(lower).unwrap_or_default();
        match (self.0.get(&name), words.get(1)) {
            (Some(entry), Some(next)) if entry.has_subcommands => format!("{name}|{}", lower(next)),
            // The server takes `config|get` for no command, and so must we.
            _ => name.replace('|', " "),
        }
    }

    /// As a report shows it: its name and first argument. Values and passwords come later.
    pub fn statement(&self, words: &[Vec<u8>]) -> String {
        shown(words, 2 + usize::from(self.name_of(words).contains('|')))
    }

    /// Whether the server may rightly be silent after it for any time.
    pub fn may_block(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|entry| entry.may_block)
    }

    pub fn kind_by_name(&self, name: &str) -> Kind {
        self.0.get(name).map_or(Kind::Unknown, |entry| entry.kind)
    }

    pub fn kind_of(&self, words: &[Vec<u8>]) -> Kind {
        let name = self.name_of(words);
        let is_given = |option: &&str| {
            words.iter().skip(2).any(|word| word.eq_ignore_ascii_case(option.as_bytes()))
        };
        let options = WRITING_OPTIONS.iter().find(|(own, _)| *own == name);
        match (self.kind_by_name(&name), options) {
            (Kind::Write, Some((_, options))) if !options.iter().any(is_given) => {
                Kind::ReadByOptions
            }
            (Kind::Write, _) if name == "getex" && words.len() == 2 => Kind::Read,
            (kind, _) => kind,
        }
    }

    /// A command about the whole server that a script's text calls. The server keeps most of them
    /// from scripts, but not `SLOWLOG RESET` or `MIGRATE`.
    pub fn server_wide_call_in(&self, script: &[u8]) -> Option<String> {
        let script = String::from_utf8_lossy(script).to_ascii_lowercase();
        script.split("call").skip(1).find_map(|arguments| {
            let mut parts = arguments.split(['"', '\'']);
            parts.next().filter(|opening| matches!(opening.trim(), "(" | ","))?;
            let name = self.name_of(&parts.step_by(2).take(2).map(Vec::from).collect::<Vec<_>>());
            let entry = self.0.get(&name).filter(|entry| !entry.has_subcommands)?;
            (entry.kind == Kind::ServerWide).then_some(name)
        })
    }
}
