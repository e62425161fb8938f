//! Reads a request's body whole, and undoes its encodings.

use std::io::Read;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Incoming};

use crate::wire::sinks::{HttpRequest, LARGEST_BODY};

const AWS_CHUNKED: &str = "aws-chunked";

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum BadBody {
    #[error("its body is over the limit of {} MB", LARGEST_BODY >> 20)]
    TooLarge,
    #[error("its body was malformed, cut off or stalled")]
    Truncated,
    #[error("its body is not in its Content-Encoding")]
    Undecodable,
    #[error("a frame was malformed: {0}")]
    Frame(&'static str),
}

impl BadBody {
    pub fn status(self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

/// On failure, `whole` has what did arrive.
pub(super) async fn read(
    head: &HttpRequest,
    body: Incoming,
    whole: &mut Bytes,
) -> Result<(), BadBody> {
    let mut bytes = Vec::new();
    let outcome = collect(body, &mut bytes).await;
    *whole = bytes.into();
    outcome?;
    let encodings = head.header("content-encoding").unwrap_or_default().to_ascii_lowercase();
    let mut encodings: Vec<_> = encodings.split(',').map(str::trim).collect();
    // Some of AWS's SDKs tell of their chunks only where the body's digest would be.
    let digest = head.header("x-amz-content-sha256").unwrap_or_default();
    let has_chunks = digest.starts_with("STREAMING-") && !digest.ends_with("-EVENTS");
    if !whole.is_empty() && (has_chunks || encodings.contains(&AWS_CHUNKED)) {
        *whole = join_chunks(whole).ok_or(BadBody::Undecodable)?.into();
    }
    encodings.retain(|&encoding| encoding != AWS_CHUNKED);
    if let [encoding] = encodings[..] {
        *whole = decompress(encoding, whole)?;
    }
    Ok(())
}

/// Undoes `aws-chunked`. Each chunk's signature, and the checksum after the last, are left out.
fn join_chunks(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut joined = Vec::new();
    loop {
        let (line, after) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')? + 1);
        let size = str::from_utf8(line).ok()?.trim_end().split(';').next()?;
        let (chunk, after) = after.split_at_checked(usize::from_str_radix(size, 16).ok()?)?;
        if chunk.is_empty() {
            return Some(joined);
        }
        joined.extend_from_slice(chunk);
        rest = after.strip_prefix(b"\r\n")?;
    }
}

/// An unknown encoding is kept as it is.
pub(super) fn decompress(encoding: &str, bytes: &Bytes) -> Result<Bytes, BadBody> {
    let decoder: Box<dyn Read> = match encoding {
        "gzip" | "x-gzip" if !bytes.is_empty() => Box::new(MultiGzDecoder::new(&bytes[..])),
        "deflate" if !bytes.is_empty() => Box::new(ZlibDecoder::new(&bytes[..])),
        _ => return Ok(bytes.clone()),
    };
    let mut decoded = Vec::new();
    let read = decoder.take(LARGEST_BODY as u64 + 1).read_to_end(&mut decoded);
    if read.map_err(|_| BadBody::Undecodable)? > LARGEST_BODY {
        return Err(BadBody::TooLarge);
    }
    Ok(decoded.into())
}

pub(super) async fn collect(mut body: Incoming, bytes: &mut Vec<u8>) -> Result<(), BadBody> {
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(BadBody::TooLarge);
    }
    while let Some(frame) = body.frame().await {
        let Ok(data) = frame.map_err(|_| BadBody::Truncated)?.into_data() else { continue };
        if bytes.len() + data.len() > LARGEST_BODY {
            return Err(BadBody::TooLarge);
        }
        bytes.extend_from_slice(&data);
    }
    Ok(())
}
