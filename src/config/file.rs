//! `dry-test.toml`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::defaults::{self, DefaultError, Defaults};
use super::grant::GrantError;
use super::{Database, DatabaseError, Grant, Location, Source};
use crate::printable::{escape_controls, shown};

pub(crate) const FILE_NAME: &str = "dry-test.toml";
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error("{} is larger than 1 MiB", shown(.0))]
    TooLarge(PathBuf),
    #[error("cannot read {}: {}", shown(.0), .1)]
    Unreadable(PathBuf, io::Error),
    #[error(
        "{} is not read, so its grants and audits do not apply; the file must be {}",
        shown(found),
        shown(wanted)
    )]
    Misnamed { found: PathBuf, wanted: PathBuf },
    #[error("{}:{line}: {}\n  | {quoted}", shown(file), escape_controls(&mistake.to_string()))]
    Invalid { file: PathBuf, line: usize, mistake: Box<Mistake>, quoted: String },
    #[error("{}", escape_controls(&format!("{FILE_NAME} has no [[{table}]] named {name:?}; it has {known:?}")))]
    Unknown { table: &'static str, name: String, known: Vec<String> },
}

/// What is wrong at one place in the file.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Mistake {
    /// The parser's own error would quote the line, which may hold a password.
    #[error("{0}")]
    Syntax(String),
    #[error(transparent)]
    Default(DefaultError),
    #[error("a second audit is named {0:?}")]
    SecondAudit(String),
    #[error("a second database is named {0:?}")]
    SecondDatabase(String),
    #[error("`query` names {0:?}, which is no [[audit]] source on a database server")]
    Query(String),
    #[error(transparent)]
    Database(DatabaseError),
    #[error("{0} is an audit's own credential, which no test may see; grant another variable")]
    AuditCredential(String),
    #[error(
        "{0} holds a real key of a `keys` grant, which no test may see; grant another variable"
    )]
    RealKey(String),
    #[error(transparent)]
    Grant(GrantError),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum GuardChoice {
    #[default]
    Kernel,
    BestAvailable,
}

#[derive(Debug, Default)]
pub(crate) struct Config {
    pub file: Option<PathBuf>,
    pub guard: GuardChoice,
    pub defaults: Defaults,
    pub grants: Vec<Grant>,
    pub sources: Vec<Source>,
    pub databases: Vec<Database>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(default)]
    defaults: defaults::Table,
    #[serde(default)]
    guard: GuardChoice,
    #[serde(default)]
    grant: Vec<Spanned<Grant>>,
    #[serde(default)]
    audit: Vec<Spanned<Source>>,
    #[serde(default)]
    database: Vec<Spanned<Database>>,
}

impl Config {
    /// Reads the nearest file from `start` upwards, looking no higher than `top`.
    pub fn find(
        start: &Path,
        top: Option<&Path>,
        home: Option<&Path>,
    ) -> Result<Self, ConfigError> {
        for folder in start.ancestors() {
            let file = folder.join(FILE_NAME);
            let mut text = String::new();
            match File::open(&file)
                .and_then(|opened| opened.take(LARGEST_FILE + 1).read_to_string(&mut text))
            {
                Ok(size) if size as u64 > LARGEST_FILE => {
                    return Err(ConfigError::TooLarge(file));
                }
                // The parser would keep CRLF inside a multi-line string.
                Ok(_) => return Self::parse(&text.replace("\r\n", "\n"), file, home),
                Err(error) if error.kind() == io::ErrorKind::NotFound && !file.is_symlink() => {}
                Err(error) => return Err(ConfigError::Unreadable(file, error)),
            }
            if let Some(found) = misnamed_in(folder) {
                return Err(ConfigError::Misnamed { found, wanted: file });
            }
            if Some(folder) == top {
                break;
            }
        }
        Ok(Self::default())
    }

    fn parse(text: &str, file: PathBuf, home: Option<&Path>) -> Result<Self, ConfigError> {
        let at = |offset: usize, mistake| {
            let line = text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count();
            let quoted = quotable(text.lines().nth(line).unwrap_or_default());
            ConfigError::Invalid {
                file: file.clone(),
                line: line + 1,
                mistake: Box::new(mistake),
                quoted,
            }
        };
        let document: Document = toml::from_str(text).map_err(|error| {
            at(error.span().unwrap_or_default().start, Mistake::Syntax(error.message().into()))
        })?;
        let base = file.parent().unwrap_or(&file);
        let mut config = Self { guard: document.guard, ..Self::default() };
        for source in document.audit {
            let (start, mut source) = (source.span().start, source.into_inner());
            if config.sources.iter().any(|other| other.name() == source.name()) {
                return Err(at(start, Mistake::SecondAudit(source.name().into())));
            }
            source.anchor(base);
            config.sources.push(source);
        }
        for database in document.database {
            let (start, mut database) = (database.span().start, database.into_inner());
            if config.database(&database.name).is_ok() {
                return Err(at(start, Mistake::SecondDatabase(database.name)));
            }
            database
                .anchor(base, &config.sources)
                .map_err(|it| at(start, Mistake::Database(it)))?;
            config.databases.push(database);
        }
        let defaults = document.defaults.checked(base, &config.databases);
        config.defaults = defaults.map_err(|(start, it)| at(start, Mistake::Default(it)))?;
        let real_keys = document.grant.iter().flat_map(|grant| grant.get_ref().keys.0.values());
        let real_keys: Vec<_> = real_keys.cloned().collect();
        for grant in document.grant {
            let (start, mut grant) = (grant.span().start, grant.into_inner());
            if let Some(name) = grant.env.iter().find(|name| real_keys.contains(name)) {
                return Err(at(start, Mistake::RealKey(name.clone())));
            }
            if let Some(name) = grant.env.iter().find(|name| config.is_audit_variable(name)) {
                return Err(at(start, Mistake::AuditCredential(name.clone())));
            }
            let is_server = |source: &Source| matches!(source.location(), Location::Server(..));
            if let Some(name) =
                grant.query.iter().find(|it| !config.source(it).is_ok_and(is_server))
            {
                return Err(at(start, Mistake::Query(name.clone())));
            }
            grant.anchor(base, home).map_err(|error| at(start, Mistake::Grant(error)))?;
            config.grants.push(grant);
        }
        Ok(Self { file: Some(file), ..config })
    }

    pub fn is_audit_variable(&self, name: &str) -> bool {
        self.sources.iter().any(|source| source.variable() == Some(name))
    }

    pub fn is_real_key(&self, name: &str) -> bool {
        self.grants.iter().flat_map(|grant| grant.keys.0.values()).any(|it| it == name)
    }

    /// Whether this file says that the variable is a credential, whatever it holds.
    pub fn withholds(&self, name: &str) -> bool {
        self.is_audit_variable(name)
            || self.grants.iter().any(|grant| grant.keys.0.contains_key(name))
            || self.is_real_key(name)
            || self.databases.iter().any(|database| database.variable() == Some(name))
            || self.defaults.withhold.iter().any(|it| it.matches(name))
    }

    pub fn source(&self, name: &str) -> Result<&Source, ConfigError> {
        self.sources.iter().find(|source| source.name() == name).ok_or_else(|| {
            let known = self.sources.iter().map(|source| source.name().to_owned()).collect();
            ConfigError::Unknown { table: "audit", name: name.to_owned(), known }
        })
    }

    pub fn database(&self, name: &str) -> Result<&Database, ConfigError> {
        self.databases.iter().find(|database| database.name == name).ok_or_else(|| {
            let known = self.databases.iter().map(|database| database.name.clone()).collect();
            ConfigError::Unknown { table: "database", name: name.to_owned(), known }
        })
    }
}

/// A line of the file as an error may quote it.
fn quotable(line: &str) -> String {
    // A file with bare carriage returns is all one line.
    let line = line.trim().split(|letter: char| letter.is_control() && letter != '\t').next();
    let line = line.unwrap_or_default().replace('\t', " ");
    // The mistake may be a password.
    if line.contains("://") || line.starts_with("keys") || line.contains("password") {
        "...".into()
    } else {
        escape_controls(&line)
    }
}

/// A file that was meant to be the configuration. Ignoring it would skip its audits in silence.
fn misnamed_in(folder: &Path) -> Option<PathBuf> {
    /// Every run looks, and a temp folder can be huge.
    const MOST_ENTRIES: usize = 5_000;
    let is_near = |name: &[u8]| {
        let letters = name.iter().filter(|byte| byte.is_ascii_alphanumeric());
        let letters: Vec<_> = letters.map(u8::to_ascii_lowercase).collect();
        let ending =
            letters.strip_prefix(b"drytest").map(|rest| rest.strip_prefix(b"s").unwrap_or(rest));
        matches!(ending, Some(b"toml" | b"tml" | b"tmol" | b"tomltxt" | b"tomltoml"))
    };
    let names = fs::read_dir(folder).into_iter().flatten().flatten().take(MOST_ENTRIES);
    let near = names.map(|entry| entry.file_name()).filter(|name| {
        matches!(name.as_encoded_bytes(), [b'd' | b'D' | b'.' | b'_' | b' ', ..])
            && is_near(name.as_encoded_bytes())
    });
    // Where cargo and nextest keep their own.
    let misplaced = [".cargo", ".config"].map(|inner| folder.join(inner).join(FILE_NAME));
    near.map(|name| folder.join(name)).chain(misplaced).find(|file| file.is_file())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn parse(text: &str) -> Result<Config, ConfigError> {
        Config::parse(text, PathBuf::from("/project/dry-test.toml"), Some(Path::new("/decoy-home")))
    }

    #[rstest]
    #[case("\ngaurd = 'kernel'", ":2:", "gaurd")]
    #[case("guard = 'a\u{202e}b'", ":1:", r"| guard = 'a\u{202e}b'")]
    #[case("[[grant]]\nreason = 'r'\nenv = 1", ":3:", "a string or a list of strings")]
    #[case("guard = 'none'", ":1:", "none")]
    #[case("[defaults]\nwithold = ['A']", ":2:", "withold")]
    #[case("[defaults]\nwithhold = ['A=1']", ":2:", "A=1")]
    #[case("[defaults]\nenv = { 'A B' = '1' }", ":2:", "A B")]
    #[case("[defaults.env]\nA = '1'\nB = '{htp}'", ":3:", "{htp}")]
    #[case("[defaults]\nenv.A = '{database:shop}'", ":2:", "no [[database]] named \"shop\"")]
    #[case("[defaults]\n\ndatabase = 'shop'", ":3:", "no [[database]] named \"shop\"")]
    #[case("[defaults]\ndecoy = '/etc/key'", ":2:", "/etc/key")]
    #[case("[defaults]\nenv.A = '1'\ndecoy = 'A'", ":3:", "both set")]
    #[case("[defaults]\nfiles = 'missing'", ":2:", "cannot find \"missing\"")]
    #[case("[defaults]\nfiles = '../data'", ":2:", "no place in the workspace")]
    #[case("[defaults]\nfiles = 'tests/*'", ":2:", "not one file or folder")]
    #[case("[defaults]\nfiles = 1", ":2:", "a string or a list of strings")]
    #[case("[defaults]\nallow_write = [\n'a',\n'b[',\n]", ":4:", "never closed")]
    #[case("[defaults]\nallow_write = '/srv/**'", ":2:", "outside the scratch area")]
    #[case("[defaults]\nstubs = 'missing.toml'", ":2:", "missing.toml")]
    #[case("[defaults]\nstubs = '/'", ":2:", "a folder")]
    #[case("[defaults]\ntimeout = '30'", ":2:", "no time limit")]
    #[case("[defaults]\nfixture = 'a'", ":2:", "`files`")]
    #[case("[[grant]]\nenv = ['A']", ":1:", "reason")]
    #[case("[[grant]]\nreason = ' '\nenv = ['A']", ":2:", "reason")]
    #[case("[[grant]]\nreason = 'r'", ":1:", "grants nothing")]
    #[case("[[grant]]\nreason = 'r'\nconnect = ['db.test']", ":3:", "db.test")]
    #[case("[[grant]]\nreason = 'r'\nenv = ['A=1']", ":3:", "A=1")]
    #[case("[[grant]]\nreason = 'r'\nread = ['keys/*']", ":3:", "keys/*")]
    #[case("[[grant]]\nreason = 'r'\ntests = 'a['\nenv = ['A']", ":3:", "a[")]
    #[case(
        "[[audit]]\nname = 'a'\npostgres = 'env:URL'\n[[grant]]\nreason = 'r'\nenv = ['URL']",
        ":4:",
        "URL"
    )]
    #[case("[[audit]]\nname = 'a'\ndir = 'x'\n[[audit]]\nname = 'a'\ndir = 'y'", ":4:", "\"a\"")]
    fn an_error_names_file_line_and_value(
        #[case] text: &str,
        #[case] line: &str,
        #[case] value: &str,
    ) {
        let error = parse(text).unwrap_err().to_string();
        assert!(
            error.contains(&format!("dry-test.toml{line}")) && error.contains(value),
            "{error}"
        );
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let config = parse("\u{feff}guard = 'best-available'\r\n[[grant]]\r\nreason = 'r'\r\nread = ['~/k', 'd']\r\n").unwrap();
        assert_eq!(config.guard, GuardChoice::BestAvailable);
        assert_eq!(config.grants[0].read, [Path::new("/decoy-home/k"), Path::new("/project/d")]);
    }
}
