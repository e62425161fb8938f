//! Reads stubs and expectations from a TOML file.

mod reply;

use std::collections::BTreeMap;
use std::error::Error;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Deserialize;
use serde_json::Value;
use toml::Spanned;

use self::reply::ReplyEntry;
use super::{
    Check, Condition, HttpReply, Json, Output, Part, Program, Rule, SmtpCode, Stubs, Times,
};
use crate::config::recordings::{Recordings, plain_lines};

/// Why a stubs file cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StubsError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("{place}: {problem}")]
    Invalid { place: String, problem: Box<dyn Error + Send + Sync> },
}

type Fields = BTreeMap<Spanned<String>, String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    http: Vec<Spanned<HttpEntry>>,
    mail: Vec<Spanned<MailEntry>>,
    command: Vec<Spanned<CommandEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct HttpEntry {
    stub: Option<Spanned<String>>,
    expect: Option<Spanned<String>>,
    operation: Option<String>,
    query: Fields,
    exact_query: bool,
    headers: Fields,
    form: Fields,
    body: Option<String>,
    body_contains: Option<String>,
    json: Option<Value>,
    json_includes: Option<Value>,
    times: Option<Spanned<Value>>,
    reply: Option<Spanned<ReplyEntry>>,
    replies: Vec<Spanned<ReplyEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct MailEntry {
    from: Option<String>,
    to: Option<String>,
    only_to: Option<Vec<String>>,
    subject: Option<String>,
    text_contains: Option<String>,
    html_contains: Option<String>,
    attachment: Option<String>,
    headers: Fields,
    times: Option<Spanned<Value>>,
    reply: Option<SmtpCode>,
    replies: Vec<SmtpCode>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CommandEntry {
    name: Program,
    args: Option<Vec<String>>,
    stdin: Option<String>,
    ignore_stdin: Option<bool>,
    stdout: Option<String>,
    stderr: Option<String>,
    status: Option<u8>,
    times: Option<Spanned<Value>>,
}

impl Stubs {
    pub fn read(path: impl AsRef<Path>) -> Result<Self, StubsError> {
        let path = path.as_ref();
        let text =
            fs::read_to_string(path).map_err(|error| StubsError::Unreadable(path.into(), error))?;
        Self::parse(path, &text)
    }

    pub fn parse(path: impl AsRef<Path>, text: &str) -> Result<Self, StubsError> {
        Self::parse_from_line(path.as_ref(), &plain_lines(text.into()), 1)
    }

    /// For a part of a file's [`plain_lines`].
    pub(super) fn parse_from_line(
        path: &Path,
        text: &str,
        first_line: usize,
    ) -> Result<Self, StubsError> {
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        let source = Source { path, first_line, line_ends };
        let file: File = toml::from_str(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            // Syntax errors do not quote what they are about.
            let quoted = text.get(span.clone()).filter(|quoted| {
                !quoted.contains('\n') && !error.message().contains(quoted.trim_matches('"'))
            });
            let about = quoted.map(|quoted| format!(", at `{quoted}`")).unwrap_or_default();
            source.error(span, format!("{}{about}", error.message()))
        })?;
        let mut stubs = Self { has_recording: Recordings::are_in(text), ..Self::default() };
        for entry in file.http {
            stubs.http.push(source.http(entry.span(), entry.into_inner())?);
        }
        for entry in file.mail {
            stubs.mail.push(source.mail(entry.span(), entry.into_inner())?);
        }
        for entry in file.command {
            stubs.commands.push(source.command(entry.span(), entry.into_inner())?);
        }
        Ok(stubs)
    }
}

type Span = Range<usize>;

struct Source<'a> {
    path: &'a Path,
    first_line: usize,
    line_ends: Vec<usize>,
}

impl Source<'_> {
    fn place(&self, span: &Span) -> String {
        let line = self.first_line + self.line_ends.partition_point(|&end| end < span.start);
        format!("{}:{line}", self.path.display())
    }

    fn error(&self, span: Span, problem: impl Into<Box<dyn Error + Send + Sync>>) -> StubsError {
        StubsError::Invalid { place: self.place(&span), problem: problem.into() }
    }

    fn http(&self, span: Span, entry: HttpEntry) -> Result<Rule<HttpReply>, StubsError> {
        let place = self.place(&span);
        let (rule, pattern) = match (entry.stub, entry.expect) {
            (Some(pattern), None) => (Rule::stub(pattern.get_ref(), place), pattern),
            (None, Some(pattern)) => (Rule::expectation(pattern.get_ref(), place), pattern),
            _ => return Err(self.error(span, "give either `stub` or `expect`")),
        };
        let mut rule = rule.map_err(|problem| self.error(pattern.span(), problem))?;
        let checks = [
            entry.body.map(Check::Equals),
            entry.body_contains.map(Check::Contains),
            entry.json.map(|json| Check::Json(Json(json))),
            entry.json_includes.map(|json| Check::JsonIncludes(Json(json))),
        ];
        let mut conditions = Vec::from_iter(entry.operation.as_deref().map(Condition::operation));
        conditions.extend(self.headers(entry.headers)?);
        for (name, value) in entry.query {
            conditions.push(Condition::like(Part::Query(name.into_inner()), &value));
        }
        for (name, value) in entry.form {
            conditions.push(Condition::like(Part::Form(name.into_inner()), &value));
        }
        conditions.extend(checks.into_iter().flatten().map(|c| Condition::new(Part::Body, c)));
        conditions.into_iter().for_each(|condition| rule.narrow(condition));
        if entry.exact_query {
            rule.conditions.push(Condition::no_other_query(&rule.conditions));
        }
        rule.times = self.times(entry.times)?.or(rule.times);
        for reply in self.in_turn(span, entry.reply, entry.replies)? {
            rule.replies.push(HttpReply::Fixed(self.response(reply.span(), reply.into_inner())?));
        }
        Ok(rule)
    }

    fn mail(&self, span: Span, entry: MailEntry) -> Result<Rule<SmtpCode>, StubsError> {
        let mut rule = Rule::mail(self.place(&span));
        let like = |part, pattern: Option<String>| Some(Condition::like(part, &pattern?));
        let contains = |part, text: Option<_>| Some(Condition::new(part, Check::Contains(text?)));
        let conditions = [
            like(Part::Sender, entry.from),
            like(Part::Recipient, entry.to),
            entry.only_to.as_deref().map(Condition::only_to),
            like(Part::Subject, entry.subject),
            contains(Part::Text, entry.text_contains),
            contains(Part::Html, entry.html_contains),
            like(Part::Attachment, entry.attachment),
        ];
        for condition in conditions.into_iter().flatten().chain(self.headers(entry.headers)?) {
            rule.narrow(condition);
        }
        rule.times = self.times(entry.times)?;
        rule.replies = self.in_turn(span, entry.reply, entry.replies)?;
        Ok(rule)
    }

    fn command(
        &self,
        span: Span,
        entry: CommandEntry,
    ) -> Result<(Program, Rule<Output>), StubsError> {
        let mut rule = Rule::command(&entry.name, self.place(&span));
        if let Some(args) = entry.args {
            rule.narrow(Condition::new(Part::Arguments, Check::InOrder(args)));
        }
        let mut reply = Output {
            stdout: entry.stdout.unwrap_or_default().into(),
            stderr: entry.stderr.unwrap_or_default().into(),
            status: entry.status.unwrap_or_default(),
            ..Output::default()
        };
        match (entry.stdin, entry.ignore_stdin) {
            (Some(_), Some(true)) => {
                return Err(self.error(span, "`stdin` is both matched and ignored"));
            }
            (Some(pattern), _) => rule.narrow(Condition::like(Part::Input, &pattern)),
            (None, ignored) => reply.leaves_input = ignored.unwrap_or_default(),
        }
        rule.replies.push(reply);
        rule.times = self.times(entry.times)?.or(rule.times);
        Ok((entry.name, rule))
    }

    fn headers(&self, headers: Fields) -> Result<Vec<Condition>, StubsError> {
        let conditions = headers.into_iter().map(|(name, value)| {
            Condition::header(name.get_ref(), &value).map_err(|why| self.error(name.span(), why))
        });
        conditions.collect()
    }

    fn in_turn<R>(&self, span: Span, one: Option<R>, many: Vec<R>) -> Result<Vec<R>, StubsError> {
        match one {
            None => Ok(many),
            Some(one) if many.is_empty() => Ok(vec![one]),
            Some(_) => Err(self.error(span, "give either `reply` or `replies`")),
        }
    }

    fn times(&self, value: Option<Spanned<Value>>) -> Result<Option<Range<usize>>, StubsError> {
        let Some(value) = value else { return Ok(None) };
        let (span, value) = (value.span(), value.into_inner());
        let Some(times) = times_of(&value) else {
            let example = "{ at_least = 1, at_most = 3 }";
            let problem = format!("`times` is {value}, not a count or a table such as {example}");
            return Err(self.error(span, problem));
        };
        times.checked().map(Some).map_err(|why| self.error(span, why))
    }
}

fn times_of(value: &Value) -> Option<Times> {
    let count = |value: &Value| usize::try_from(value.as_u64()?).ok();
    let Some(bounds) = value.as_object() else { return count(value).map(Times::from) };
    let (mut least, mut most) = (0, usize::MAX);
    for (bound, value) in bounds {
        match bound.as_str() {
            "at_least" => least = count(value)?,
            "at_most" => most = count(value)?,
            _ => return None,
        }
    }
    Some((least..=most).into())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("[[http]]\nstub = 'GET /'\ntimez = 1", "s.toml:3: unknown field `timez`")]
    #[case("[[htp]]", "s.toml:1: unknown field `htp`")]
    #[case("\n[[http]]\ntimes = 1", "s.toml:2: give either `stub` or `expect`")]
    #[case("[[http]]\r\n\r\nstub = 'PUT /a'", "s.toml:3: \"PUT /a\" cannot be a stub")]
    #[case("[[http]]\nexpect = '/a'", "s.toml:2: bad pattern \"/a\"")]
    #[case("[[http]]\nstub = 'GET /'\nreply.status = 42", "s.toml:3: the status 42")]
    #[case("[[http]]\nstub = 'GET /'\nreply = 200", "s.toml:3: invalid type: integer `200`")]
    #[case("[[http]]\nstub = 'GET /'\nreply.file = 'gone'", "s.toml:3: cannot read \"gone\"")]
    #[case("[[http]]\nstub = 'GET /'\nreply.grpc_status = 17", "s.toml:3: the gRPC status 17")]
    #[case("[[http]]\nstub = 'GET /'\nreply.grpc_message = 'a'", "needs a `grpc_status`")]
    #[case("[[http]]\nstub = 'GET /'\nreply.protobuf.id = 1", "bad protobuf at `id`")]
    #[case("[[http]]\nstub = 'GET /'\nreply.close = 1005", "s.toml:3: a WebSocket cannot")]
    #[case("[[http]]\nstub = 'GET /'\nreply.stream = [\n{}]", "s.toml:4: give one of")]
    #[case("[[http]]\nstub = 'GET /'\nreply.stream = [{ status = 1 }]", "unknown field `status`")]
    #[case("[[mail]]\nreply = 200", "s.toml:2: the reply 200")]
    #[case("[[mail]]\ntimes = -1", "s.toml:2: `times` is -1")]
    #[case("[[mail]]\ntimes = { at_least = 3, at_most = 1 }", "s.toml:2: no count")]
    #[case("[[command]]\nname = '../rm'", "s.toml:2: bad command name \"../rm\"")]
    #[case("[[command]]\nname = kubectl", "at `kubectl`")]
    fn an_error_names_file_line_and_value(#[case] text: &str, #[case] expected: &str) {
        let error = Stubs::parse(Path::new("s.toml"), text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }

    #[test]
    fn multi_line_strings_are_the_same_with_either_line_ending() {
        let text = "[[http]]\nexpect = 'PUT /a'\nbody = '''\na\nb\n'''\n\
                    [[command]]\nname = 'x'\nstdout = \"\"\"\na\\r\nb \\\n  c\n\"\"\"\n";
        let [unix, windows] =
            [text, &text.replace('\n', "\r\n")].map(|text| Stubs::parse("s.toml", text).unwrap());
        assert_eq!(postcard::to_stdvec(&windows), postcard::to_stdvec(&unix));
        assert_eq!(&windows.commands[0].1.replies[0].stdout[..], b"a\r\nb c\n");
    }

    #[test]
    fn a_file_from_windows_is_read_and_survives_the_wire() {
        let folder = tempfile::tempdir().unwrap();
        let text = "\u{feff}[[http]]\r\nexpect = 'PUT /a'\r\njson = { n = 1 }\r\n\
                    reply.file = 'a.json'\r\n[[mail]]\r\nreply = 550\r\n[[command]]\r\nname = 'x'";
        fs::write(folder.path().join("stubs.toml"), text).unwrap();
        fs::write(folder.path().join("a.json"), "[]").unwrap();
        let stubs = Stubs::read(folder.path().join("stubs.toml")).unwrap();
        let stubs: Stubs = postcard::from_bytes(&postcard::to_stdvec(&stubs).unwrap()).unwrap();
        assert!(
            matches!(&stubs.http[0].replies[..], [HttpReply::Fixed(sent)] if sent.body == "[]")
        );
        assert_eq!(stubs.mail[0].replies[0].refusal(), Some(550));
        assert_eq!(stubs.commands[0].0.name(), "x");
    }
}
