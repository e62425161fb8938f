//! The `[defaults]` table: options for every guarded test and command.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use glob::Pattern;
use serde::Deserialize;
use serde::de::{Deserializer, SeqAccess, Visitor};
use toml::Spanned;

use super::check::OptionError;
use super::check::syntax::Unusual::Refuse;
use super::check::syntax::{self, Problem};
use super::grant::{BadValue, check_variable, name_patterns};
use super::paths::real;
use super::{AllowWrite, Database};

/// Why no test could take a default.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DefaultError {
    #[error(transparent)]
    Option(#[from] OptionError),
    #[error("{0:?} {1}")]
    Name(String, BadValue),
    #[error("{0:?} is both set by `env` and a decoy")]
    SetAndDecoy(String),
    #[error("there is no [[database]] named {0:?}")]
    Database(String),
    #[error("cannot find {0:?}, starting from this file's folder: {1}")]
    Missing(String, io::Error),
    #[error("{0:?} is no stubs file, but a folder")]
    StubsFolder(String),
}

#[derive(Debug, Default)]
pub(crate) struct Defaults {
    /// Values may hold placeholders.
    pub env: BTreeMap<String, String>,
    pub decoys: Vec<String>,
    /// Absolute. They may lie in several packages.
    pub files: Vec<PathBuf>,
    pub allow_write: Vec<String>,
    pub databases: Vec<String>,
    /// Absolute.
    pub stubs: Option<PathBuf>,
    pub timeout: Option<Duration>,
    /// Variables that count as credentials, under the seal too.
    pub(super) withhold: Vec<Pattern>,
}

/// The table as it stands in the file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Table {
    env: BTreeMap<Spanned<String>, String>,
    #[serde(deserialize_with = "strings")]
    decoy: Vec<Spanned<String>>,
    #[serde(deserialize_with = "strings")]
    files: Vec<Spanned<String>>,
    #[serde(deserialize_with = "strings")]
    allow_write: Vec<Spanned<String>>,
    #[serde(deserialize_with = "strings")]
    database: Vec<Spanned<String>>,
    stubs: Option<Spanned<String>>,
    timeout: Option<Spanned<String>>,
    #[serde(deserialize_with = "name_patterns")]
    withhold: Vec<Pattern>,
}

/// With the offset in the file of what is wrong.
type Checked<T> = Result<T, (usize, DefaultError)>;

impl Table {
    /// `base` is the file's folder.
    pub fn checked(self, base: &Path, databases: &[Database]) -> Checked<Defaults> {
        let database = |name: &str| match databases.iter().any(|it| it.name == name) {
            true => Ok(name.to_owned()),
            false => Err(DefaultError::Database(name.to_owned())),
        };
        let existing = |text: &str| {
            let path = real(base).join(text);
            path.metadata().map(|_| path).map_err(|why| DefaultError::Missing(text.into(), why))
        };
        let env = each(self.env.keys(), |name| {
            let value = &self.env[name];
            check_variable(name).map_err(|why| DefaultError::Name(name.into(), why))?;
            // The error names the variable, since its value may be a secret.
            follows("env", name, |_| syntax::text(value).and_then(|()| syntax::template(value)))?;
            syntax::databases_in(value).iter().try_for_each(|name| database(name).map(drop))?;
            Ok((name.to_owned(), value.clone()))
        })?;
        let decoys = each(&self.decoy, |name| {
            follows("decoy", name, |name| syntax::decoy(name, Refuse))?;
            match self.env.contains_key(name) {
                true => Err(DefaultError::SetAndDecoy(name.into())),
                false => Ok(name.to_owned()),
            }
        })?;
        let files = each(&self.files, |path| {
            follows("files", path, |path| syntax::files(path, Refuse))?;
            existing(path)
        })?;
        let allow_write = each(&self.allow_write, |glob| {
            follows("allow_write", glob, |glob| syntax::glob(glob, Refuse))?;
            Ok(AllowWrite::new(&[glob.to_owned()]).map(|_| glob.to_owned())?)
        })?;
        let mut stubs = each(&self.stubs, |path| match existing(path)? {
            folder if folder.is_dir() => Err(DefaultError::StubsFolder(path.into())),
            file => Ok(file),
        })?;
        let mut timeout =
            each(&self.timeout, |limit| Ok(follows("timeout", limit, syntax::time_limit)?))?;
        Ok(Defaults {
            env: env.into_iter().collect(),
            decoys,
            files,
            allow_write,
            databases: each(&self.database, database)?,
            stubs: stubs.pop(),
            timeout: timeout.pop(),
            withhold: self.withhold,
        })
    }
}

fn each<'a, T>(
    texts: impl IntoIterator<Item = &'a Spanned<String>>,
    read: impl Fn(&str) -> Result<T, DefaultError>,
) -> Checked<Vec<T>> {
    let read = |text: &Spanned<String>| read(text.get_ref()).map_err(|it| (text.span().start, it));
    texts.into_iter().map(read).collect()
}

fn follows<T>(
    key: &'static str,
    text: &str,
    rule: impl FnOnce(&str) -> Result<T, Problem>,
) -> Result<T, OptionError> {
    syntax::text(text).and_then(|()| rule(text)).map_err(OptionError::of(key, text))
}

/// Reads a string or a list of strings, each with its place. An untagged enum would lose that.
fn strings<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Spanned<String>>, D::Error> {
    enum Strings {
        One(String),
        Many(Vec<Spanned<String>>),
    }
    struct Reader;

    impl<'de> Visitor<'de> for Reader {
        type Value = Strings;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("a string or a list of strings")
        }

        fn visit_str<E>(self, text: &str) -> Result<Strings, E> {
            Ok(Strings::One(text.to_owned()))
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Strings, A::Error> {
            let items = std::iter::from_fn(|| list.next_element().transpose());
            items.collect::<Result<_, _>>().map(Strings::Many)
        }
    }

    impl<'de> Deserialize<'de> for Strings {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            input.deserialize_any(Reader)
        }
    }

    let strings = Spanned::<Strings>::deserialize(input)?;
    let span = strings.span();
    Ok(match strings.into_inner() {
        Strings::One(text) => vec![Spanned::new(span, text)],
        Strings::Many(texts) => texts,
    })
}
