//! The relay for Redis and Valkey. It judges each command, and leaves the replies to the server.

mod judge;
mod replies;
mod request;
#[cfg(test)]
mod tests;
mod trial;

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, split};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use self::judge::{Judge, Refusal, Ruling};
use self::replies::Answer;
use super::connection::{Connection, Transport};
use super::database::{Route, Target};
use super::socket::Socket;
use crate::config::TlsMode;
use crate::lock;
use crate::resp::{self, Client, Commands, Words, encode, number, session_of};

const BUFFER: usize = 64 << 10;

pub(super) async fn serve(route: Arc<Route>, socket: Socket, connection: Arc<Connection>) {
    if let Err(cause) = relay(&route, socket, &connection).await {
        route.lost(&connection, cause);
    }
}

async fn relay(route: &Route, socket: Socket, connection: &Connection) -> io::Result<()> {
    if let Target::Throwaway(copy) = &route.target {
        copy.journal.open_session(0, connection.by.clone());
    }
    let (url, logging_in) = (route.url().clone(), connection.context.tasks.awaiting());
    let commands = spawn_blocking(move || Commands::of(&url)).await??;
    let server = timeout(route.url().connect_timeout, log_in(route)).await??;
    drop(logging_in);

    let ((from_client, to_client), (from_server, to_server)) = (split(socket), split(server));
    let (login, unanswered) = (resp::login(route.url()), Mutex::new(None));
    let on_reply = || drop(lock(&unanswered).take());
    let mut replies = pin!(replies::copy(from_server, to_client, on_reply));
    let (database, for_trials) = (0, None);
    let unanswered = &unanswered;
    let session = Session { route, connection, commands, login, unanswered, database, for_trials };
    let mut requests = pin!(session.pass_on(from_client, to_server));
    // The two run side by side, since a client may send a long pipeline before it reads any reply.
    let mut has_client_left = false;
    let ended = poll_fn(|context| {
        if !has_client_left && let Poll::Ready(passed) = requests.as_mut().poll(context) {
            passed?;
            has_client_left = true;
        }
        replies.as_mut().poll(context)
    });
    let ended = ended.await;
    // A server may close a connection that is idle.
    if has_client_left || lock(unanswered).is_none() {
        return Ok(());
    }
    ended.and(Err(resp::Error::Closed.into()))
}

async fn log_in(route: &Route) -> io::Result<Box<dyn Transport>> {
    let (url, mut server) = (route.url(), route.dial().await?);
    if url.tls != TlsMode::Disable {
        server = Box::new(url.start_tls(server).await?);
    }
    let Some(login) = resp::login(url) else { return Ok(server) };
    let (mut bytes, mut reply) = (Vec::new(), String::new());
    encode(&login, &mut bytes);
    server.write_all(&bytes).await?;
    server.flush().await?;
    BufReader::new(&mut server).read_line(&mut reply).await?;
    match reply.trim_end() {
        "+OK" => Ok(server),
        refusal => Err(resp::Error::refused(refusal.trim_start_matches('-')).into()),
    }
}

/// One client's side of the relay.
struct Session<'a> {
    route: &'a Route,
    connection: &'a Connection,
    commands: Arc<Commands>,
    login: Option<Words>,
    /// Held from a command until the server next says something.
    unanswered: &'a Mutex<Option<Arc<()>>>,
    /// The one that the client has selected.
    database: u32,
    for_trials: Option<Client>,
}

impl Session<'_> {
    /// Ends with the client's input, and then has the server finish what it was sent.
    async fn pass_on(
        mut self,
        client: impl AsyncRead + Unpin,
        mut server: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let (mut client, mut unsent) = (BufReader::with_capacity(BUFFER, client), Vec::new());
        while !client.fill_buf().await?.is_empty() {
            let read = request::read(&mut client).await;
            if client.buffer().is_empty() {
                self.connection.understood();
            }
            match read {
                Ok(words) if words.is_empty() => {}
                Ok(words) => self.take(words, &mut unsent).await,
                Err(problem) => {
                    self.connection.report(&problem.to_string());
                    encode(&[Answer::ProtocolError.command()], &mut unsent);
                    break;
                }
            }
            if client.buffer().is_empty() || unsent.len() >= BUFFER {
                server.write_all(&std::mem::take(&mut unsent)).await?;
                server.flush().await?;
            }
        }
        // The end of TLS takes bytes too. A command that was cut off has been reported.
        self.connection.understood();
        server.write_all(&unsent).await?;
        server.shutdown().await
    }

    async fn take(&mut self, mut words: Words, unsent: &mut Vec<u8>) {
        let (commands, url) = (self.commands.clone(), self.route.url());
        let is_real = matches!(self.route.target, Target::Source(_));
        let judge = Judge { commands: &commands, is_real, has_password: url.password.is_some() };
        let (name, as_written) = (commands.name_of(&words), words[0].clone());
        let ruling = match judge.rule(&mut words) {
            Ruling::Try => self.try_script(&words).await.map_or(Ruling::Send, Ruling::Stop),
            ruling => ruling,
        };
        // The server may rightly be silent for as long as it likes after one of these.
        let may_block = commands.may_block(&name) || name == "client|reply";
        *lock(self.unanswered) = (!may_block).then(|| self.connection.context.tasks.awaiting());
        match (ruling, &self.route.target) {
            (Ruling::Answer(answer), _) => return encode(&[answer.command()], unsent),
            (Ruling::Stop(refusal), _) => {
                words[0] = as_written;
                let statement = commands.statement(&words);
                self.route.stopped(self.connection, &statement, &refusal.to_string());
                return encode(&[refusal.answer().command()], unsent);
            }
            (Ruling::SendWrite, Target::Throwaway(copy)) => {
                copy.journal.open_session(session_of(&words), self.connection.by.clone());
            }
            (_, Target::Throwaway(_)) => {}
            (_, Target::Source(_)) => self.route.let_through(self.connection),
        }
        // `RESET` logs the connection out.
        let login = self.login.as_ref().filter(|_| name == "reset" && words.len() == 1);
        login.inspect(|_| encode(&[Answer::BeforeReset.command()], unsent));
        encode(&words, unsent);
        login.inspect(|login| encode(login, unsent));
        match (name.as_str(), &words[1..]) {
            ("select", [digits]) => self.database = number(digits).unwrap_or(self.database),
            ("reset", []) => self.database = 0,
            // A trial may come before the server has read this.
            ("script|load", _) if is_real => {
                let _ = self.aside(move |client, _| client.call(&words)).await;
            }
            _ => {}
        }
    }

    async fn try_script(&mut self, script: &Words) -> Option<Refusal> {
        let (script, database) = (script.clone(), self.database);
        let tried = self.aside(move |client, all| trial::refusal(client, all, database, &script));
        tried.await.unwrap_or_else(|error| Some(Refusal::ScriptNotTried(error.to_string())))
    }

    /// Works on a second connection, which is dropped if that fails.
    async fn aside<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Client, &Commands) -> Result<T, resp::Error> + Send + 'static,
    ) -> io::Result<T> {
        let _awaiting = self.connection.context.tasks.awaiting();
        let (client, commands) = (self.for_trials.take(), self.commands.clone());
        let url = self.route.url().clone();
        let done = spawn_blocking(move || {
            let mut client = client.map_or_else(|| Client::connect(&url), Ok)?;
            work(&mut client, &commands).map(|outcome| (client, outcome))
        });
        let (client, outcome) = done.await??;
        self.for_trials = Some(client);
        Ok(outcome)
    }
}
