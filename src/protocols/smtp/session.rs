//! The server's side of an SMTP session.

use std::mem;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;

use super::login::{Login, Step};
use super::parse::parse;
use super::verb::Verb;
use super::{MOST_RECIPIENTS, MailSink, Origin};
use crate::protocols::connection::Connection;
use crate::protocols::socket::Socket;
use crate::protocols::tls;
use crate::wire::sinks::{LARGEST_BODY, ParsedMail};

/// Long enough for a token in a login.
const LONGEST_COMMAND: usize = 16 << 10;
const OK: &str = "250 2.0.0 OK";
const CLOSING: u16 = 421;

pub(super) async fn serve(sink: &MailSink, socket: Socket, connection: &Arc<Connection>) {
    let mut session = Session {
        sink,
        socket,
        connection,
        replies: String::new(),
        user: None,
        login: None,
        envelope: None,
    };
    session.say("220 dry-test ESMTP");
    loop {
        let next = session.converse().await;
        session.flush().await;
        session.abandon();
        match next {
            Next::StartTls => match tls::accept(session.socket, connection, Vec::new()).await {
                Some(secured) => session.socket = secured,
                None => return,
            },
            _ => return,
        }
    }
}

struct Session<'a> {
    sink: &'a MailSink,
    socket: Socket,
    connection: &'a Arc<Connection>,
    /// Held until the client waits, so that pipelined commands are answered in one write.
    replies: String,
    user: Option<String>,
    login: Option<Login>,
    envelope: Option<Envelope>,
}

struct Envelope {
    sender: String,
    recipients: Vec<String>,
    /// A recipient was refused and recorded, after which a client may well give up.
    has_refusal: bool,
}

#[derive(PartialEq)]
enum Next {
    Command,
    StartTls,
    Close,
}

impl Session<'_> {
    async fn converse(&mut self) -> Next {
        loop {
            if self.socket.ahead().is_empty() {
                self.connection.understood();
                self.flush().await;
            } else if !self.socket.ahead().contains(&b'\n') {
                self.flush().await;
            }
            let line = self.socket.line(LONGEST_COMMAND).await;
            if line.is_empty() {
                return Next::Close;
            }
            let next = if !line.ends_with(b"\n") || line.len() > LONGEST_COMMAND {
                self.connection.trace(&line);
                self.complain("500 5.5.2", "a truncated or overlong SMTP command");
                Next::Close
            } else if let Some(login) = self.login.take() {
                self.log_in(login, line.trim_ascii());
                Next::Command
            } else {
                self.command(&line).await
            };
            if next != Next::Command {
                return next;
            }
        }
    }

    async fn command(&mut self, line: &[u8]) -> Next {
        let can_start_tls = cfg!(feature = "tls") && self.connection.secured.get().is_none();
        match Verb::parse(&String::from_utf8_lossy(line)) {
            Some(Verb::Ehlo) => {
                self.abandon();
                self.say("250-dry-test\r\n250-PIPELINING\r\n250-8BITMIME\r\n250-SMTPUTF8");
                if can_start_tls {
                    self.say("250-STARTTLS");
                }
                self.say(&format!("250-SIZE {LARGEST_BODY}\r\n250 AUTH {}", Login::MECHANISMS));
            }
            Some(Verb::Reset) => {
                self.abandon();
                self.say(OK);
            }
            Some(Verb::StartTls) if can_start_tls => {
                self.say("220 2.0.0 Go ahead");
                return Next::StartTls;
            }
            Some(Verb::Auth { mechanism, response }) => match Login::start(mechanism) {
                Some(login) if response.is_empty() => self.prompt(login),
                Some(login) => self.log_in(login, response.as_bytes()),
                None => self.complain("504 5.5.4", "an SMTP login of a kind that the sink lacks"),
            },
            Some(Verb::Mail { size, .. }) if size > Some(LARGEST_BODY as u64) => self.refuse_size(),
            Some(Verb::Mail { sender, .. }) => {
                self.abandon();
                self.connection.begin_message();
                let sender = sender.into();
                self.envelope =
                    Some(Envelope { sender, recipients: Vec::new(), has_refusal: false });
                self.say(OK);
            }
            Some(Verb::Rcpt { recipient }) => return self.recipient(recipient),
            Some(Verb::Data) => return self.data(line.ends_with(b"\r\n")).await,
            Some(Verb::Harmless) => self.say(OK),

            Some(Verb::Quit) => {
                self.connection.understood();
                self.say("221 2.0.0 Bye");
                return Next::Close;
            }
            // The line is not quoted, since it may be a password.
            Some(Verb::StartTls) | None => {
                self.connection.trace(line);
                self.complain("500 5.5.2", "an unknown or malformed SMTP command");
            }
        }
        Next::Command
    }

    fn prompt(&mut self, login: Login) {
        self.say(login.prompt());
        self.login = Some(login);
    }

    fn log_in(&mut self, login: Login, encoded: &[u8]) {
        match login.take(encoded, self.connection) {
            Step::Next(login) => self.prompt(login),
            Step::LoggedIn { user } => {
                self.user = Some(user);
                self.say("235 2.7.0 Logged in");
            }
            Step::Malformed => self.complain("501 5.5.2", "a malformed SMTP login"),
        }
    }

    fn recipient(&mut self, address: &str) -> Next {
        let origin = Origin { by: &self.connection.by, decoys: self.connection.decoys() };
        let Some(envelope) = &mut self.envelope else {
            self.complain("503 5.5.1", "an SMTP recipient before any sender");
            return Next::Command;
        };
        if envelope.recipients.len() >= MOST_RECIPIENTS {
            self.complain("552 5.5.3", &format!("a mail to over {MOST_RECIPIENTS} recipients"));
            return Next::Command;
        }
        let alone = ParsedMail {
            sender: envelope.sender.clone(),
            recipients: vec![address.into()],
            user: self.user.clone(),
            ..ParsedMail::default()
        };
        let refusal = self.sink.refuse_recipient(alone, origin);
        match refusal {
            Some(_) => envelope.has_refusal = true,
            None => envelope.recipients.push(address.into()),
        }
        self.conclude(refusal)
    }

    async fn data(&mut self, uses_crlf: bool) -> Next {
        match &self.envelope {
            Some(envelope) if !envelope.recipients.is_empty() => self.say("354 End with a dot"),
            Some(Envelope { has_refusal: true, .. }) => {
                self.say("554 5.5.1 No valid recipients");
                return Next::Command;
            }
            _ => {
                self.complain("503 5.5.1", "SMTP data before any recipient");
                return Next::Command;
            }
        }
        self.flush().await;
        let mut raw = Vec::new();
        loop {
            let line = self.socket.line(LARGEST_BODY - raw.len()).await;
            match &line[..] {
                b".\r\n" => break,
                b".\n" if !uses_crlf => break,
                line if raw.len() + line.len() > LARGEST_BODY => self.refuse_size(),
                [b'.', line @ ..] | line if line.ends_with(b"\n") => {
                    raw.extend_from_slice(line);
                    continue;
                }
                _ => self.report_envelope("was cut off or stalled"),
            }
            self.connection.trace(&raw);
            return Next::Close;
        }
        let Some(Envelope { sender, recipients, .. }) = self.envelope.take() else {
            return Next::Close;
        };
        let message =
            ParsedMail { sender, recipients, user: self.user.clone(), ..parse(raw.into()).0 };
        let origin = Origin { by: &self.connection.by, decoys: self.connection.decoys() };
        let refusal = self.sink.deliver(message, origin).await;
        self.connection.served();
        self.conclude(refusal)
    }

    fn conclude(&mut self, refusal: Option<u16>) -> Next {
        match refusal {
            Some(code) => {
                self.say(&format!("{code} {}.0.0 Refused, as the test asked", code / 100))
            }
            None => self.say(OK),
        }
        if refusal == Some(CLOSING) { Next::Close } else { Next::Command }
    }

    /// Ends the mail that is under way, if there is one, without its data.
    fn abandon(&mut self) {
        let Some(envelope) = &self.envelope else { return };
        if !envelope.has_refusal {
            self.report_envelope("was begun and given up");
        }
        self.connection.served();
        self.envelope = None;
    }

    fn report_envelope(&self, fate: &str) {
        if let Some(Envelope { sender, recipients, .. }) = &self.envelope {
            let to = recipients.join(", ");
            self.connection.report(&format!("a mail from <{sender}> to <{to}> {fate}"));
        }
    }

    fn refuse_size(&mut self) {
        self.complain("552 5.3.4", &format!("a mail over the limit of {} MB", LARGEST_BODY >> 20));
    }

    fn complain(&mut self, code: &str, problem: &str) {
        self.connection.report(problem);
        self.say(&format!("{code} Refused: {}", problem.escape_default()));
    }

    fn say(&mut self, reply: &str) {
        self.replies.extend([reply, "\r\n"]);
    }

    async fn flush(&mut self) {
        // Writing to a `Socket` never fails.
        let _ = self.socket.write_all(mem::take(&mut self.replies).as_bytes()).await;
        let _ = self.socket.flush().await;
    }
}
