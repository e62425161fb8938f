//! Decides what becomes of each command. Pure.

use super::replies::Answer;
use crate::resp::{Commands, Kind, Words};

/// `CONFIG GET` would give these to code that must hold no real credential.
const SECRET_SETTINGS: [&str; 5] =
    ["requirepass", "masterauth", "primaryauth", "tls-key-file-pass", "tls-client-key-file-pass"];

pub(super) struct Judge<'a> {
    pub commands: &'a Commands,
    /// Whether the server is a real one, which may only be read.
    pub is_real: bool,
    /// Whether the relay logs in with a password.
    pub has_password: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Ruling {
    /// Send it on as it is now.
    Send,
    /// Send it on to a throwaway, whose log may name it.
    SendWrite,
    /// Send it on to a real server, if a trial shows that this script does not write.
    Try,
    /// Answer in the server's place. It is no effect.
    Answer(Answer),
    Stop(Refusal),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("it writes")]
    Writes,
    #[error("subscribers would act on it")]
    Publishes,
    #[error("it is about the whole server")]
    ServerWide,
    #[error("it would show the server's passwords")]
    ShowsPasswords,
    #[error("the server has no such command")]
    Unknown,
    #[error("the script calls {0}")]
    ScriptCalls(String),
    #[error("the script is not read-only")]
    ScriptWrites,
    #[error("the script could not be tried: {0}")]
    ScriptNotTried(String),
}

impl Refusal {
    pub fn script_calls(names: &[String]) -> Self {
        Self::ScriptCalls(names.join(", ").replace('|', " ").to_ascii_uppercase())
    }

    pub fn answer(&self) -> Answer {
        match self {
            Self::ServerWide | Self::ShowsPasswords => Answer::NotPermitted,
            Self::Unknown => Answer::Unknown,
            _ => Answer::ReadOnly,
        }
    }
}

impl Judge<'_> {
    /// May rewrite the command, which must have a word.
    pub fn rule(&self, words: &mut Words) -> Ruling {
        let name = self.commands.name_of(words);
        let has_secrets = self.is_real || self.has_password;
        match name.as_str() {
            "auth" => return Ruling::Answer(Answer::Ok),
            "hello" => drop_login(words),
            "config|get" if has_secrets && words[2..].iter().any(|it| may_name_a_secret(it)) => {
                return Ruling::Stop(Refusal::ShowsPasswords);
            }
            // With one key it stores the count in it, and has the replicas do so too.
            "pfcount" if self.is_real && words.len() == 2 => words.push(words[1].clone()),
            "eval" | "eval_ro" | "script|load" => {
                let script = words.get(1 + usize::from(name == "script|load"));
                if let Some(call) = script.and_then(|it| self.commands.server_wide_call_in(it)) {
                    return Ruling::Stop(Refusal::script_calls(&[call]));
                }
            }
            _ => {}
        }
        match (self.commands.kind_of(words), self.is_real) {
            // Clients offer `CLIENT SETINFO` and the like to any server, and expect some to decline.
            (Kind::Unknown, _) if name.starts_with("client|") => Ruling::Answer(Answer::Unknown),
            (Kind::Unknown, _) => Ruling::Stop(Refusal::Unknown),
            (Kind::ServerWide, _) => Ruling::Stop(Refusal::ServerWide),
            (Kind::Read, _) | (Kind::ReadByOptions, false) => Ruling::Send,
            (Kind::Write | Kind::Publish | Kind::Script, false) => Ruling::SendWrite,
            (Kind::Write, true) => Ruling::Stop(Refusal::Writes),
            (Kind::Publish, true) => Ruling::Stop(Refusal::Publishes),
            (kind @ (Kind::ReadByOptions | Kind::Script), true) => {
                if !name.ends_with("_ro") {
                    words[0].extend_from_slice(b"_RO");
                }
                if kind == Kind::Script { Ruling::Try } else { Ruling::Send }
            }
        }
    }
}

/// Takes `AUTH user password` out of a `HELLO`. The relay has logged in already.
fn drop_login(words: &mut Words) {
    let mut place = 2;
    while let Some(option) = words.get(place) {
        if option.eq_ignore_ascii_case(b"auth") {
            words.drain(place..words.len().min(place + 3));
        } else {
            place += 2;
        }
    }
}

fn may_name_a_secret(pattern: &[u8]) -> bool {
    let pattern = String::from_utf8_lossy(pattern).to_ascii_lowercase();
    // The server's patterns differ from ours in these.
    pattern.contains(['[', '\\', '\0'])
        || glob::Pattern::new(&pattern)
            .map_or(true, |pattern| SECRET_SETTINGS.iter().any(|name| pattern.matches(name)))
}
