//! What can be wrong with a rule, whether a test or a file declares it.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RuleError {
    #[error("bad pattern {0:?}: {1}")]
    Pattern(String, PatternError),
    #[error("{0:?} cannot be a stub, which takes only GET, HEAD and OPTIONS: use `expect`")]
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
    #[error("the scheme {0:?} is not http, https or `*`")]
    Scheme(String),
    #[error("{0:?} is not an ASCII host name or an address")]
    Host(String),
    #[error("the port {0:?} is neither a port number nor `*`")]
    Port(String),
}
