//! WebSocket. The handshake is a GET, and each message that the client sends is a request too.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::StatusCode;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::sync::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use super::HttpSink;
use super::body::BadBody;
use super::exchange::{self, Decision};
use super::reply::{self, Replier};
use super::request::{Received, WEBSOCKET_KEY};
use crate::config::stubs::{HttpResponse, SEND, Step};
use crate::protocols::connection::Connection;
use crate::protocols::tasks::Tasks;
use crate::wire::sinks::{HttpRequest, LARGEST_BODY};

const SUBPROTOCOL: &str = "sec-websocket-protocol";
/// RFC 6455 has the server hash this with the client's key.
const KEY_SUFFIX: &str = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

const CONTINUATION: u8 = 0;
const TEXT: u8 = 1;
const BINARY: u8 = 2;
const CLOSE: u8 = 8;
const PING: u8 = 9;
const PONG: u8 = 10;
const FINAL: u8 = 0x80;
const MASKED: u8 = 0x80;

const GOING_AWAY: u16 = 1001;
const PROTOCOL_ERROR: u16 = 1002;
const TOO_BIG: u16 = 1009;
const IDLE: &str = "dry-test has no reply for this socket";

type Input = BufReader<ReadHalf<TokioIo<Upgraded>>>;

/// Answers a handshake as `decision` says, and then serves the socket.
pub(super) async fn serve(
    sink: &HttpSink,
    connection: &Arc<Connection>,
    mut opening: Received,
    Decision { response, mut coverage }: Decision,
    to: Replier,
    upgrade: OnUpgrade,
) {
    if response.status.is_none_or(|status| status >= 300) {
        return reply::send(connection, to, response).await;
    }
    reply::send(connection, to, acceptance(&opening.request, &response)).await;
    let Ok(upgraded) = upgrade.await else { return };
    let (context, (input, output)) =
        (&connection.context, tokio::io::split(TokioIo::new(upgraded)));
    let (mut input, output) = (BufReader::new(input), Arc::new(Output(Mutex::new(Some(output)))));
    // Replies have a task of their own, so that messages are recorded during a pause too.
    let (replies, queue) = unbounded_channel();
    let _ = context.tasks.spawn(Box::pin(output.clone().play(queue, context.tasks.clone())));
    drop(replies.send(HttpResponse { delay: Default::default(), ..response }));
    opening.request.method = SEND.into();
    loop {
        if timeout(coverage.idle_limit(&context.shared), input.fill_buf()).await.is_err() {
            output.close(&[&GOING_AWAY.to_be_bytes(), IDLE.as_bytes()].concat()).await;
        }
        if !input.fill_buf().await.is_ok_and(|ahead| !ahead.is_empty()) {
            // The end of TLS takes bytes too, which began no message.
            connection.understood();
            return output.hang_up().await;
        }
        connection.begin_message();
        let mut message = Vec::new();
        match read_message(&mut input, &output, &mut message).await {
            Ok(true) => {
                let decision = sink.decide(connection, opening.with_body(message.into())).await;
                coverage = coverage.max(decision.coverage);
                drop(replies.send(decision.response));
            }
            Ok(false) => {
                connection.understood();
                connection.served();
            }
            Err(problem) => {
                exchange::refuse(connection, &opening.with_body(message.into()), problem);
                let is_large = matches!(problem, BadBody::TooLarge);
                let code = if is_large { TOO_BIG } else { PROTOCOL_ERROR };
                return output.close(&code.to_be_bytes()).await;
            }
        }
    }
}

fn acceptance(request: &HttpRequest, response: &HttpResponse) -> HttpResponse {
    let key = [request.header(WEBSOCKET_KEY).unwrap_or_default(), KEY_SUFFIX].concat();
    let proof = STANDARD.encode(sha1_smol::Sha1::from(key).digest().bytes());
    let own =
        [("connection", "upgrade"), ("upgrade", "websocket"), ("sec-websocket-accept", &proof)];
    // A client that offers subprotocols may insist on one.
    let offered = request.header(SUBPROTOCOL).filter(|_| response.header(SUBPROTOCOL).is_none());
    let chosen = offered.and_then(|all| all.split(',').next()).map(|one| (SUBPROTOCOL, one.trim()));
    let own = own.into_iter().chain(chosen).map(|(name, value)| (name.into(), value.into()));
    HttpResponse {
        headers: own.chain(response.headers.clone()).collect(),
        delay: response.delay,
        ..exchange::with_status(StatusCode::SWITCHING_PROTOCOLS)
    }
}

/// Reads a message, or else a control frame and gives false. On failure, `message` has what came.
async fn read_message(
    input: &mut Input,
    output: &Output,
    message: &mut Vec<u8>,
) -> Result<bool, BadBody> {
    let mut kind = None;
    loop {
        let [first, second] = bytes(input).await?;
        // The opcode keeps the reserved bits, which no extension was agreed for.
        let (is_final, opcode) = (first & FINAL != 0, first & !FINAL);
        let length = match second.checked_sub(MASKED).ok_or(BadBody::Frame("it has no mask"))? {
            126 => u16::from_be_bytes(bytes(input).await?).into(),
            127 => u64::from_be_bytes(bytes(input).await?),
            short => short.into(),
        };
        match (opcode, kind) {
            (CLOSE | PING | PONG, _) if is_final && length < 126 => {
                let mut payload = Vec::new();
                read_payload(input, length, &mut payload).await?;
                match opcode {
                    CLOSE => output.close(&payload).await,
                    PING => output.send(PONG, &payload).await,
                    _ => {}
                }
                match kind {
                    Some(_) => continue,
                    None => return Ok(false),
                }
            }
            (TEXT | BINARY, None) => kind = Some(opcode),
            (CONTINUATION, Some(_)) => {}
            _ => return Err(BadBody::Frame("its opcode is unknown or out of place")),
        }
        read_payload(input, length, message).await?;
        if is_final {
            let is_valid = kind == Some(BINARY) || str::from_utf8(message).is_ok();
            return is_valid.then_some(true).ok_or(BadBody::Frame("its text is not UTF-8"));
        }
    }
}

async fn bytes<const N: usize>(input: &mut Input) -> Result<[u8; N], BadBody> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).await.map_err(|_| BadBody::Truncated)?;
    Ok(bytes)
}

/// Reads a mask and what it hides, onto the end of `message`.
async fn read_payload(
    input: &mut Input,
    length: u64,
    message: &mut Vec<u8>,
) -> Result<(), BadBody> {
    let start = message.len();
    if length > (LARGEST_BODY - start) as u64 {
        return Err(BadBody::TooLarge);
    }
    let mask: [u8; 4] = bytes(input).await?;
    let read = input.take(length).read_to_end(message).await;
    message[start..].iter_mut().zip(mask.iter().cycle()).for_each(|(byte, mask)| *byte ^= mask);
    if read.is_ok_and(|read| read as u64 == length) { Ok(()) } else { Err(BadBody::Truncated) }
}

/// The server's side of the socket, until it is closed.
struct Output(Mutex<Option<WriteHalf<TokioIo<Upgraded>>>>);

impl Output {
    async fn play(self: Arc<Self>, mut queue: UnboundedReceiver<HttpResponse>, tasks: Arc<Tasks>) {
        while let Some(reply) = queue.recv().await {
            if !reply.delay.is_zero() {
                tasks.delay(reply.delay).await;
            }
            if reply.status.is_none() {
                return self.hang_up().await;
            }
            for step in reply.steps() {
                match step {
                    Step::Send(message) if message.is_text => self.send(TEXT, &message.body).await,
                    Step::Send(message) => self.send(BINARY, &message.body).await,
                    Step::Pause(length) => tasks.delay(length).await,
                    Step::Close(code) => return self.close(&code.to_be_bytes()).await,
                }
            }
        }
    }

    async fn send(&self, opcode: u8, payload: &[u8]) {
        let length = match payload.len() {
            short @ ..126 => vec![short as u8],
            medium @ ..0x1_0000 => [&[126][..], &(medium as u16).to_be_bytes()].concat(),
            long => [&[127][..], &(long as u64).to_be_bytes()].concat(),
        };
        if let Some(output) = &mut *self.0.lock().await {
            // Writing to a client that has gone succeeds.
            let _ = output.write_all(&[&[FINAL | opcode][..], &length, payload].concat()).await;
            let _ = output.flush().await;
        }
    }

    async fn close(&self, payload: &[u8]) {
        self.send(CLOSE, payload).await;
        self.hang_up().await;
    }

    async fn hang_up(&self) {
        if let Some(mut output) = self.0.lock().await.take() {
            let _ = output.shutdown().await;
        }
    }
}
