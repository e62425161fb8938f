//! Makes the names of databases in a statement mean the copy.
//!
//! A name is replaced only where it can be nothing but a database's. One that stays is refused by
//! the server, since the copy's login reaches no other database.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use super::dialect::{Dialect, Words};
use super::quoted;
use crate::sql::{Kind, Token};

/// These describe the session and its copy, so every login may read them.
const CATALOGS: &str = "information_schema performance_schema";
const SYSTEM: &str = "information_schema performance_schema mysql sys";
const MOST_ALIASES: usize = 1_000;

pub(crate) struct Renamer {
    copy: String,
    /// The names by which this session has meant the copy.
    aliases: BTreeSet<String>,
}

type Edits = Vec<(Range<usize>, String)>;

impl Renamer {
    pub fn new(copy: &str, alias: &str) -> Self {
        Self { copy: copy.to_owned(), aliases: [copy, alias].map(str::to_owned).into() }
    }

    /// The database that a session gets when it asks for this one.
    pub fn choose(&mut self, name: &str) -> String {
        let is_among = |names: &str| names.split(' ').any(|it| it.eq_ignore_ascii_case(name));
        if !is_among(SYSTEM) && self.aliases.len() < MOST_ALIASES {
            self.aliases.insert(name.to_owned());
        }
        if is_among(CATALOGS) { name.to_owned() } else { self.copy.clone() }
    }

    pub fn rename<'a>(&mut self, text: &'a [u8], dialect: Dialect) -> Cow<'a, [u8]> {
        let changes_rows =
            dialect.tokens(text).next().is_some_and(|it| it.among("INSERT UPDATE DELETE"));
        if changes_rows && !text.contains(&b'.') && !text.contains(&b';') {
            return text.into();
        }
        // The values of a large INSERT name nothing.
        let is_number = |it: &Token| it.text.iter().all(u8::is_ascii_digit);
        let mut last_was_value = false;
        let tokens = dialect.tokens(text).filter(|token| {
            let is_value = token.text[0] == b'\'' || is_number(token) || token.among(", NULL");
            !(std::mem::replace(&mut last_was_value, is_value) && is_value)
        });
        let (tokens, mut edits) = (tokens.collect::<Vec<_>>(), Edits::new());
        for statement in tokens.split(|token| token.is(";")) {
            self.replace_qualifiers(statement, &mut edits);
            self.replace_whole_names(statement, &mut edits);
            remove_definer(statement, &mut edits);
        }
        if edits.is_empty() {
            return text.into();
        }
        edits.sort_by_key(|(place, _)| place.start);
        edits.dedup_by_key(|(place, _)| place.start);
        let (mut renamed, mut done) = (Vec::with_capacity(text.len()), 0);
        for (place, replacement) in edits {
            renamed.extend([&text[done..place.start], replacement.as_bytes()].concat());
            done = place.end;
        }
        renamed.extend(&text[done..]);
        renamed.into()
    }

    fn is_alias(&self, token: &Token) -> bool {
        token.name().is_some_and(|name| self.aliases.contains(&*name))
    }

    /// The `shop` of `shop.orders`, which could also be a table and its column.
    fn replace_qualifiers(&mut self, tokens: &[Token], edits: &mut Edits) {
        let is = |at: usize, words| tokens.get(at).is_some_and(|token| token.among(words));
        // For each open parenthesis, whether a query has begun in it. `EXTRACT` has a FROM too.
        let (mut is_query, mut outer) = (false, Vec::new());
        let (mut doubtful, mut unqualified) = (Vec::new(), BTreeSet::new());
        for (at, token) in tokens.iter().enumerate() {
            let before = |words| is(at.wrapping_sub(1), words);
            if token.is("(") {
                outer.push(std::mem::take(&mut is_query));
            } else if token.is(")") {
                is_query = outer.pop().unwrap_or_default();
            }
            is_query |= token.among("SELECT DELETE SHOW");
            if !is(at + 1, ".") {
                unqualified.extend(token.name());
                continue;
            }
            let qualifies = tokens.get(at + 2).is_some_and(|it| it.name().is_some());
            let is_number = token.text.iter().all(u8::is_ascii_digit);
            if !qualifies || is_number || before(". @") || token.names(SYSTEM) {
                continue;
            }
            let Some(name) = token.name() else { continue };
            let is_table_next = before("JOIN TABLE VIEW TRUNCATE REFERENCES EXISTS CALL")
                || before(if is_query { "FROM" } else { "INTO" })
                || (at == 1 && before("UPDATE DESCRIBE DESC"));
            if is_table_next || is(at + 3, ".") {
                edits.push((token.start..token.end(), quoted(&self.choose(&name))));
            } else {
                doubtful.push((name, token));
            }
        }
        for (name, token) in doubtful {
            if self.aliases.contains(&*name) && !unqualified.contains(&name) {
                edits.push((token.start..token.end(), quoted(&self.copy)));
            }
        }
    }

    /// As in `USE shop`, `SHOW TABLES FROM shop` and `table_schema = 'shop'`.
    fn replace_whole_names(&mut self, tokens: &[Token], edits: &mut Edits) {
        let mut replace = |token: &Token, by| edits.push((token.start..token.end(), by));
        let [verb, rest @ ..] = tokens else { return };
        if let (true, [database]) = (verb.is("USE"), rest) {
            return database
                .name()
                .into_iter()
                .for_each(|it| replace(database, quoted(&self.choose(&it))));
        }
        // The first FROM of these names a table.
        let mut awaits_table =
            rest.iter().take(3).any(|it| it.among("COLUMNS FIELDS INDEX INDEXES KEYS"));
        let reads_catalog = tokens.iter().any(|token| token.names("information_schema"));
        for (at, token) in tokens.iter().enumerate().skip(2) {
            let (earlier, before) = (tokens[at - 2], tokens[at - 1]);
            let is_shown =
                verb.is("SHOW") && before.among("FROM IN") && !std::mem::take(&mut awaits_table);
            let is_defined = verb.among("ALTER SHOW") && before.among("DATABASE SCHEMA")
                || at == 5 && before.is("EXISTS") && rest[0].among("DATABASE SCHEMA");
            let is_compared = || {
                let column = earlier.name().unwrap_or_default().to_ascii_lowercase();
                before.among("= LIKE") && (column.ends_with("_schema") || column == "schema_name")
            };
            if (is_shown || is_defined) && self.is_alias(token) {
                replace(token, quoted(&self.copy));
            } else if reads_catalog && token.kind == Kind::Text && is_compared() {
                let is_alias = self.aliases.contains(&*String::from_utf8_lossy(token.inner()));
                is_alias.then(|| replace(token, format!("'{}'", self.copy)));
            }
        }
    }
}

/// Dumps name the account that a view or stored program runs as. Here that is the copy's login.
fn remove_definer(tokens: &[Token], edits: &mut Edits) {
    if tokens.first().is_some_and(|verb| verb.among("CREATE ALTER"))
        && let Some(at) =
            tokens.windows(2).take(8).position(|it| it[0].is("DEFINER") && it[1].is("="))
    {
        let ends = "SQL VIEW TRIGGER PROCEDURE FUNCTION EVENT AGGREGATE PACKAGE";
        let clause = tokens[at..].iter().take_while(|token| !token.among(ends));
        edits.extend(clause.map(|token| (token.start..token.end(), String::new())));
    }
}
