//! What can be wrong with a rule, whether a test or a file declares it.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RuleError {
    #[error("bad pattern {0:?}: {1}")]
    Pattern(String, PatternError),
    #[error(
        "{0:?} cannot be a stub, which takes only GET, HEAD, OPTIONS, POST and SEND: use `expect`"
    )]
    WritingStub(String),
    #[error("bad command name {0:?}: give a bare name, such as \"kubectl\"")]
    ProgramName(String),
    #[error("no count is at least {0} and less than {1}")]
    EmptyRange(usize, usize),
    #[error("the status {0} is not from 200 to 599")]
    Status(u16),
    #[error("the reply {0} is neither 250 nor from 400 to 599")]
    SmtpCode(u16),
    #[error("{0:?} is not a header name")]
    HeaderName(String),
    #[error("the header {0:?} has a control character in its value")]
    HeaderValue(String),
    #[error("the gRPC status {0} is not from 0 to 16")]
    GrpcStatus(u8),
    #[error("a WebSocket cannot be closed with the code {0}: try 1000")]
    CloseCode(u16),
    #[error("the event name {0:?} has a line break")]
    EventName(String),
    #[error("bad protobuf at `{0}`: give a table by field number, such as {{ 1 = \"Ann\" }}")]
    Protobuf(String),
    #[error("cannot read {0:?}: {1}")]
    BodyFile(PathBuf, io::Error),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PatternError {
    #[error("write a method and a URL or path, such as \"GET https://api.test/v1/*\"")]
    Shape,
    #[error("the method {0:?} is neither in capitals nor `*`")]
    Method(String),
    #[error("clients never send the part after `#`")]
    Fragment,
    #[error("name each query field, or leave the query out to match any")]
    WildcardField,
    #[error("the scheme {0:?} is not http, https, ws, wss or `*`")]
    Scheme(String),
    #[error("{0:?} is not an ASCII host name or an address")]
    Host(String),
    #[error("the port {0:?} is neither a port number nor `*`")]
    Port(String),
}
