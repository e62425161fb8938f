//! Stand-ins for the outside world: DNS, HTTP, mail and programs.
//!
//! They run in the supervisor, so what they record outlives a test that crashes. Whatever reaches
//! them ends in the ledger, as a request, mail or command if it was whole and as a connection if
//! it was not. Each has a folder, implements [`protocol::Protocol`], and is listed in [`Sinks::new`].

#[cfg(feature = "tls")]
mod authority;
mod closures;
mod command;
mod connection;
mod context;
mod database;
mod database_sink;
mod dispatch;
mod dns;
mod endpoint;
mod fetch;
mod http;
mod listener;
#[cfg(feature = "mysql")]
pub(crate) mod mysql;
#[cfg(feature = "postgres")]
mod postgres;
mod protocol;
#[cfg(feature = "redis")]
mod redis;
mod rules;
mod smtp;
mod socket;
mod spare;
mod tasks;
#[cfg(test)]
mod tests;
mod threads;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

#[cfg(feature = "tls")]
pub(crate) use self::authority::replaced_root_key;
use self::command::CommandSink;
use self::connection::Connection;
use self::context::Context;
pub(crate) use self::context::Shared;
pub(crate) use self::database::{Route, ServerCopy, Target};
use self::database_sink::DatabaseSink;
use self::dispatch::Dispatcher;
use self::dns::DnsSink;
use self::endpoint::Endpoint;
pub(crate) use self::fetch::{Fetcher, Recorded};
use self::http::HttpSink;
use self::protocol::Protocol;
#[cfg(feature = "cli")]
pub(crate) use self::smtp::MAIL_PORTS;
use self::smtp::MailSink;
use self::tasks::Tasks;
use crate::config::stubs::Stubs;
use crate::lock;
use crate::model::{Actor, Ledger, Unmet};
use crate::secret::{Decoys, Redactor};
use crate::wire::sinks::{SinkCall, SinkReply};

const MOST_SETTLING_ROUNDS: usize = 1_000;

/// The sinks of one test.
#[derive(Clone)]
pub(crate) struct Sinks {
    context: Arc<Context>,
    dispatcher: Arc<Dispatcher>,
    // A protocol needs a field only if the guard or the test addresses it by name.
    databases: Arc<DatabaseSink>,
    dns: Arc<DnsSink>,
    http: Arc<HttpSink>,
    mail: Arc<MailSink>,
    commands: Arc<CommandSink>,
}

impl Sinks {
    pub fn new(
        shared: Arc<Shared>,
        ledger: Arc<Ledger>,
        redactor: Arc<Redactor>,
        decoys: Arc<Decoys>,
    ) -> Self {
        let context = Arc::new(Context {
            tasks: Tasks::new(shared.idle_threads.clone()),
            shared,
            ledger,
            redactor,
            decoys,
            closures: Default::default(),
            spares: Default::default(),
            #[cfg(feature = "tls")]
            offers_stand_in_root: Default::default(),
            listening: Default::default(),
            apply_notes: Default::default(),
        });
        let databases = DatabaseSink::new(&context);
        let dns = DnsSink::new(&context);
        let http = HttpSink::new(&context);
        let mail = MailSink::new(&context);
        let commands = CommandSink::new(&context, mail.clone());
        let protocols: Vec<Arc<dyn Protocol>> =
            vec![databases.clone(), dns.clone(), http.clone(), mail.clone(), commands.clone()];
        let dispatcher = Arc::new(Dispatcher { context: context.clone(), protocols });
        Self { context, dispatcher, databases, dns, http, mail, commands }
    }

    /// Takes over a connection whose client dialled `destination`, and returns at once.
    pub fn serve_tcp(&self, stream: TcpStream, destination: SocketAddr, by: Actor) {
        let dialled = self.endpoint(destination);
        Connection::new(self.dispatcher.clone(), dialled, by, false).accept(stream);
    }

    /// The same for a Unix socket that [`Self::takes_socket`].
    #[cfg(unix)]
    pub fn serve_unix(&self, stream: std::os::unix::net::UnixStream, path: &Path, by: Actor) {
        let dialled = Endpoint::of_socket(path);
        Connection::new(self.dispatcher.clone(), dialled, by, false).spawn(move || {
            stream.set_nonblocking(true)?;
            Ok(Box::new(tokio::net::UnixStream::from_std(stream)?))
        });
    }

    fn endpoint(&self, destination: SocketAddr) -> Endpoint {
        let address = destination.ip().to_canonical();
        match self.host_name(address) {
            Some(host) => Endpoint { host, port: destination.port() },
            None => Endpoint::numeric(address, destination.port()),
        }
    }

    /// Says where the test's databases are. Call it once, before the test starts.
    pub fn open_databases(&self, routes: Vec<Route>) {
        self.databases.open(routes);
    }

    /// Saves memory where no test can ask what has arrived.
    pub fn keep_no_history(&self) {
        self.http.rules.history.close();
        self.mail.rules.history.close();
        self.commands.rules.history.close();
    }

    pub fn has_databases(&self) -> bool {
        !self.databases.routes().is_empty()
    }

    pub fn has_database_at(&self, destination: SocketAddr) -> bool {
        self.has_databases() && self.databases.takes(&self.endpoint(destination))
    }

    pub fn takes_socket(&self, path: &Path) -> bool {
        self.databases.takes(&Endpoint::of_socket(path))
    }

    /// An address of its own for the database of this name.
    pub fn database_addr(&self, name: &str) -> io::Result<SocketAddr> {
        listener::address(self.dispatcher.clone(), &database::sink_name(name))
    }

    /// Whether a local port leads to the sinks even though nothing listens there.
    pub fn claims(&self, port: u16) -> bool {
        self.context.sink_on_port(port).is_some()
            || self.dispatcher.protocols.iter().any(|protocol| protocol.claims_local_port(port))
    }

    /// Whether an HTTP rule gives this port by its number, for any host.
    pub fn names_port(&self, port: u16) -> bool {
        self.http.names_port(port, |_| true)
    }

    /// Whether a bare path or a wildcard could permit a request to this local port.
    pub fn may_stub_local_port(&self, port: u16) -> bool {
        self.http.may_stub_local_port(port)
    }

    pub fn permits_requests(&self) -> bool {
        self.http.permits(|_| true)
    }

    /// Answers one DNS packet. A malformed one is recorded, and may get no answer.
    pub fn answer_dns(&self, query: &[u8], by: &dyn Fn() -> Actor) -> Option<Vec<u8>> {
        self.dns.answer(query, by)
    }

    /// The name that resolved to `ip`.
    pub fn host_name(&self, ip: IpAddr) -> Option<String> {
        self.dns.name_of(ip)
    }

    /// Makes a granted host resolve to its real addresses.
    pub fn pin_host(&self, name: &str, addresses: Vec<IpAddr>) {
        self.dns.pin(name, addresses);
    }

    /// The HTTP sink's own address, which also serves as a proxy.
    pub fn http_addr(&self) -> io::Result<SocketAddr> {
        listener::address(self.dispatcher.clone(), HttpSink::NAME)
    }

    /// The mail sink's own address.
    pub fn mail_addr(&self) -> io::Result<SocketAddr> {
        listener::address(self.dispatcher.clone(), MailSink::NAME)
    }

    /// The stub programs that have been declared. `sendmail` needs no declaring.
    pub fn command_names(&self) -> Vec<String> {
        self.commands.names()
    }

    /// Lets the requests that `fetcher` covers reach their real hosts.
    pub fn fetch_with(&self, fetcher: Arc<Fetcher>) {
        self.http.fetcher.get_or_init(|| fetcher);
    }

    /// Declares the rules of a stubs file.
    pub fn load(&self, stubs: &Stubs) {
        self.dispatcher.protocols.iter().for_each(|protocol| protocol.load(stubs));
    }

    /// Until [`Self::finish`], applies the calls that `take_notes` gives before any rule is used.
    pub fn follow(&self, take_notes: Box<dyn Fn() -> io::Result<Vec<SinkCall>> + Send>) {
        let sinks = self.clone();
        *lock(&self.context.apply_notes) = Some(Box::new(move || match take_notes() {
            Ok(calls) => {
                calls.into_iter().for_each(|call| drop(sinks.apply(call, &Actor::default())))
            }
            Err(error) => {
                let problem = format!("a stub or expectation was lost: {error}");
                sinks.context.record_fault("the supervisor".into(), problem);
            }
        }));
    }

    /// Does what a test or a stub program asks. It may block until [`Self::finish`].
    pub fn call(&self, call: SinkCall, by: &Actor) -> SinkReply {
        self.context.catch_up();
        self.apply(call, by)
    }

    fn apply(&self, call: SinkCall, by: &Actor) -> SinkReply {
        let address = |bound: io::Result<SocketAddr>| match bound {
            Ok(address) => SinkReply::Address(address),
            Err(error) => SinkReply::Failed(format!("the sink cannot listen: {error}")),
        };
        match call {
            SinkCall::Http(call) => self.http.rules.call(call),
            SinkCall::Mail(call) => self.mail.rules.call(call),
            SinkCall::Command(call) => self.commands.rules.call(call),
            SinkCall::HttpAddress => address(self.http_addr()),
            SinkCall::MailAddress => address(self.mail_addr()),
            SinkCall::DeclareProgram(program) => {
                self.commands.declare(&program);
                SinkReply::Done
            }
            SinkCall::ProgramStarted { name, args } => {
                self.commands.program_started(name, args, by)
            }
            SinkCall::ProgramRead { ticket, input } => self.commands.program_read(ticket, input),
            SinkCall::NextQuestion => self.context.closures.next_question(),
            SinkCall::Answer { ticket, answer } => {
                self.context.closures.answer(ticket, answer);
                SinkReply::Done
            }
        }
    }

    /// Waits, for some seconds at most, until what clients have already sent is recorded.
    ///
    /// That can take the test's closures, so a thread that answers the test's system calls must
    /// use [`Self::is_settled`] instead.
    pub fn settle(&self) {
        // An answer can lead to the next question, as a matcher's does to a reply's.
        for _ in 0..MOST_SETTLING_ROUNDS {
            if self.is_settled() || !self.context.closures.wait_until_idle() {
                return;
            }
        }
    }

    /// Records what it can without waiting for the test's closures, and says if that was all.
    pub fn is_settled(&self) -> bool {
        let answered = self.context.closures.answered();
        self.context.tasks.settle();
        self.context.closures.is_idle() && self.context.closures.answered() == answered
    }

    /// Whether no sink will send anything before `until`, unless a client speaks first.
    pub fn is_idle_until(&self, until: Instant) -> bool {
        // Settled again, since a reply whose delay has just ended may not be written yet.
        self.is_settled() && !self.context.tasks.has_reply_due(until) && self.is_settled()
    }

    /// Records what is left and closes everything. Every client must be dead by now.
    pub fn finish(&self) -> Vec<Unmet> {
        let Dispatcher { context, protocols } = &*self.dispatcher;
        context.catch_up();
        // Later notes are the next test's.
        *lock(&context.apply_notes) = None;
        context.closures.close();
        self.commands.record_unfinished();
        context.tasks.finish();
        context.spares.record_unexplained(&context.ledger);
        let mut unmet = context.closures.panics();
        unmet.extend(protocols.iter().flat_map(|protocol| protocol.finish()));
        for unmet in &mut unmet {
            unmet.rule = context.redactor.text(&unmet.rule);
            unmet.wanted = context.redactor.text(&unmet.wanted);
        }
        unmet
    }
}
