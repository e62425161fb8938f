//! Stand-ins for the outside world: DNS, HTTP, mail and programs.
//!
//! They run in the supervisor, so what they record outlives a test that crashes. Whatever reaches
//! them ends in the ledger, as a request, mail or command if it was whole and as a connection if
//! it was not.

mod closures;
mod command;
mod connection;
mod dns;
mod history;
mod http;
mod listener;
mod matching;
mod rulebook;
mod rules;
mod search;
mod smtp;
mod socket;
mod spare;
mod tasks;
#[cfg(test)]
mod tests;
#[cfg(feature = "tls")]
mod tls;
mod workers;

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::closures::Closures;
use self::connection::Endpoint;
use self::listener::Listener;
use self::rulebook::Rulebook;
use self::rules::LazyRules;
use self::tasks::Tasks;
use self::workers::Workers;
use crate::config::stubs::Stubs;
use crate::lock;
use crate::model::{Action, Actor, Effect, Ledger, Unmet};
use crate::secret::{Decoys, Redactor};
use crate::wire::sinks::{RuleCall, SinkCall, SinkReply};

pub(crate) const MAIL_PORTS: [u16; 5] = [25, 465, 587, 1025, 2525];
const MOST_SETTLING_ROUNDS: usize = 1_000;

/// What the sinks of all tests share. Each part is made when it is first needed.
pub(crate) struct Shared {
    workers: Workers,
    /// How long a client may be silent before its first byte, at a port where none is expected.
    greeting_limit: Duration,
    /// How long a client may be silent in the middle of a message.
    stall_limit: Duration,
    #[cfg(feature = "tls")]
    authority: tls::LazyAuthority,
}

impl Shared {
    pub fn new() -> Self {
        Self {
            workers: Workers::default(),
            greeting_limit: Duration::from_secs(3),
            stall_limit: Duration::from_secs(15),
            #[cfg(feature = "tls")]
            authority: tls::LazyAuthority::default(),
        }
    }

    /// The certificate that clients must trust. Its key stays in memory.
    #[cfg(feature = "tls")]
    pub fn authority_pem(&self) -> io::Result<String> {
        Ok(self.authority.get()?.pem())
    }
}

/// The sinks of one test.
#[derive(Clone)]
pub(crate) struct Sinks(Arc<State>);

/// What [`Sinks`] points to.
pub(crate) struct State {
    shared: Arc<Shared>,
    ledger: Arc<Ledger>,
    redactor: Arc<Redactor>,
    decoys: Arc<Decoys>,
    tasks: Arc<Tasks>,
    closures: Closures,
    names: dns::Names,
    spares: spare::Spares,
    programs: command::Programs,
    rules: LazyRules,
    http_listener: Listener,
    mail_listener: Listener,
}

impl Deref for Sinks {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

impl Sinks {
    pub fn new(
        shared: Arc<Shared>,
        ledger: Arc<Ledger>,
        redactor: Arc<Redactor>,
        decoys: Arc<Decoys>,
    ) -> Self {
        Self(Arc::new(State {
            tasks: Arc::new(Tasks::new(shared.workers.clone())),
            shared,
            ledger,
            redactor,
            decoys,
            closures: Closures::default(),
            names: dns::Names::default(),
            spares: spare::Spares::default(),
            programs: command::Programs::default(),
            rules: LazyRules::default(),
            http_listener: Listener::default(),
            mail_listener: Listener::default(),
        }))
    }

    /// Takes over a connection whose client dialled `destination`, and returns at once.
    pub fn serve_tcp(&self, stream: TcpStream, destination: SocketAddr, by: Actor) {
        let address = destination.ip().to_canonical();
        let endpoint = match self.host_name(address) {
            Some(host) => Endpoint { host, port: destination.port() },
            None => Endpoint::numeric(address, destination.port()),
        };
        connection::accept(self, stream, endpoint, by);
    }

    /// Whether a local port leads to the sinks even though nothing listens there.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn claims(&self, port: u16) -> bool {
        self.is_mail_port(port)
            || self.http_listener.port() == Some(port)
            || self.names_local_port(port)
    }

    /// Answers one DNS packet. A malformed one is recorded, and may get no answer.
    pub fn answer_dns(&self, query: &[u8], by: &dyn Fn() -> Actor) -> Option<Vec<u8>> {
        self.names.answer(query).unwrap_or_else(|malformed| {
            let problem = "a malformed DNS query".into();
            let action = Action::Connection { destination: "nameserver:53".into(), problem };
            self.record(action, by(), false, self.decoys.found_in(query));
            malformed.reply
        })
    }

    /// The name that resolved to `ip`.
    pub fn host_name(&self, ip: IpAddr) -> Option<String> {
        self.names.name_of(ip)
    }

    /// Makes a granted host resolve to its real addresses.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn pin_host(&self, name: &str, addresses: Vec<IpAddr>) {
        self.names.pin(name, addresses);
    }

    /// The HTTP sink's own address, which also serves as a proxy.
    pub fn http_addr(&self) -> io::Result<SocketAddr> {
        self.http_listener.address(self)
    }

    /// The mail sink's own address.
    pub fn mail_addr(&self) -> io::Result<SocketAddr> {
        self.mail_listener.address(self)
    }

    /// Does what a test or a stub program asks. It may block until [`Self::finish`].
    pub fn call(&self, call: SinkCall, by: &Actor) -> SinkReply {
        let address = |bound: io::Result<SocketAddr>| match bound {
            Ok(address) => SinkReply::Address(address),
            Err(error) => SinkReply::Failed(format!("the sink cannot listen: {error}")),
        };
        match call {
            SinkCall::Http(call) => self.rule_call(&self.rules().http, call),
            SinkCall::Mail(call) => self.rule_call(&self.rules().mail, call),
            SinkCall::Command(call) => self.rule_call(&self.rules().commands, call),
            SinkCall::HttpAddress => address(self.http_addr()),
            SinkCall::MailAddress => address(self.mail_addr()),
            SinkCall::DeclareProgram(program) => {
                self.programs.declare(&program);
                SinkReply::Done
            }
            SinkCall::ProgramStarted { name, args } => self.program_started(name, args, by),
            SinkCall::ProgramRead { ticket, input } => self.program_read(ticket, input),
            SinkCall::NextQuestion => self.closures.next_question(),
            SinkCall::Answer { ticket, answer } => {
                self.closures.answer(ticket, answer);
                SinkReply::Done
            }
        }
    }

    fn rule_call<R: Clone>(&self, rules: &Rulebook<R>, call: RuleCall<R>) -> SinkReply {
        if matches!(call, RuleCall::Seen { .. }) {
            // It does not wait for closures, since one of them may be asking.
            self.tasks.settle();
        }
        rules.call(call)
    }

    /// The stub programs that have been declared. `sendmail` needs no declaring.
    pub fn command_names(&self) -> Vec<String> {
        self.programs.names()
    }

    /// Declares the rules of a stubs file.
    pub fn load(&self, stubs: &Stubs) {
        let rules = self.rules();
        for (id, rule) in (0..).zip(&stubs.http) {
            rules.http.declare(id, rule.clone());
        }
        for (id, rule) in (0..).zip(&stubs.mail) {
            rules.mail.declare(id, rule.clone());
        }
        for (id, (program, rule)) in (0..).zip(&stubs.commands) {
            self.programs.declare(program);
            rules.commands.declare(id, rule.clone());
        }
    }

    /// Waits, for some seconds at most, until what clients have already sent is recorded.
    ///
    /// That can take the test's closures, so a thread that answers the test's system calls must
    /// use [`Self::is_settled`] instead.
    pub fn settle(&self) {
        // An answer can lead to the next question, as a matcher's does to a reply's.
        for _ in 0..MOST_SETTLING_ROUNDS {
            if self.is_settled() || !self.closures.wait_until_idle() {
                return;
            }
        }
    }

    /// Records what it can without waiting for the test's closures, and says if that was all.
    pub fn is_settled(&self) -> bool {
        let answered = self.closures.answered();
        self.tasks.settle();
        self.closures.is_idle() && self.closures.answered() == answered
    }

    /// Whether no sink will send anything before `until`, unless a client speaks first.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub fn is_idle_until(&self, until: Instant) -> bool {
        // Settled again, since a reply whose delay has just ended may not be written yet.
        self.is_settled() && !self.tasks.has_reply_due(until) && self.is_settled()
    }

    /// Records what is left and closes everything. Every client must be dead by now.
    pub fn finish(&self) -> Vec<Unmet> {
        self.closures.close();
        self.record_unfinished_programs();
        self.tasks.finish();
        self.record_unexplained_spares();
        let mut unmet = self.closures.panics();
        unmet.extend(self.close_rules());
        for unmet in &mut unmet {
            unmet.rule = self.redactor.text(&unmet.rule);
            unmet.wanted = self.redactor.text(&unmet.wanted);
        }
        unmet
    }

    /// What reports call the sink whose own address this is, since that is another on each run.
    fn own_sink_at(&self, endpoint: &Endpoint) -> Option<&'static str> {
        let name = match Some(endpoint.port) {
            port if port == self.http_listener.port() => "the HTTP sink",
            port if port == self.mail_listener.port() => "the mail sink",
            _ => return None,
        };
        endpoint.is_local().then_some(name)
    }

    fn is_mail_port(&self, port: u16) -> bool {
        MAIL_PORTS.contains(&port) || self.mail_listener.port() == Some(port)
    }

    fn record(&self, action: Action, by: Actor, permitted: bool, mut decoys: Vec<String>) {
        decoys.sort();
        decoys.dedup();
        self.ledger.record(Effect { permitted, decoys, ..Effect::new(action, by) });
    }

    /// `text`, short enough to keep. It is redacted first, since half a secret is not recognised.
    fn clip(&self, text: &str) -> String {
        const LONGEST: usize = 2_000;
        if text.len() <= LONGEST {
            return text.into();
        }
        let start = self.redactor.text(&text[..text.floor_char_boundary(8 * LONGEST)]);
        format!("{}... ({} bytes)", &start[..start.floor_char_boundary(LONGEST)], text.len())
    }
}
