//! Reads a request's body whole, and undoes its compression.

use std::io::Read;

use bytes::Bytes;
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_ENCODING;
use hyper::{HeaderMap, StatusCode};

use crate::wire::sinks::LARGEST_BODY;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum BadBody {
    #[error("its body is over the limit of {} MB", LARGEST_BODY >> 20)]
    TooLarge,
    #[error("its body was malformed, cut off or stalled")]
    Truncated,
    #[error("its body is not in its Content-Encoding")]
    Undecodable,
}

impl BadBody {
    pub fn status(self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Truncated | Self::Undecodable => StatusCode::BAD_REQUEST,
        }
    }
}

/// On failure, `whole` has what did arrive.
pub(super) async fn read(
    headers: &HeaderMap,
    body: Incoming,
    whole: &mut Bytes,
) -> Result<(), BadBody> {
    let mut bytes = Vec::new();
    let outcome = collect(body, &mut bytes).await;
    *whole = bytes.into();
    outcome?;
    let Some(encoding) = headers.get(CONTENT_ENCODING).filter(|_| !whole.is_empty()) else {
        return Ok(());
    };
    let decoder: Box<dyn Read> = match &encoding.as_bytes().to_ascii_lowercase()[..] {
        b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(&whole[..])),
        b"deflate" => Box::new(ZlibDecoder::new(&whole[..])),
        _ => return Ok(()),
    };
    let mut decoded = Vec::new();
    let read = decoder.take(LARGEST_BODY as u64 + 1).read_to_end(&mut decoded);
    if read.map_err(|_| BadBody::Undecodable)? > LARGEST_BODY {
        return Err(BadBody::TooLarge);
    }
    *whole = decoded.into();
    Ok(())
}

async fn collect(mut body: Incoming, bytes: &mut Vec<u8>) -> Result<(), BadBody> {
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
