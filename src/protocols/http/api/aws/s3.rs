//! S3, where the method, the depth of the path and the query together name an operation.

use bytes::Bytes;

use super::{ID, element, md5, xml};
use crate::config::stubs::HttpResponse;
use crate::wire::sinks::HttpRequest;

pub(super) fn operation(request: &HttpRequest) -> String {
    let query: Vec<_> = form_urlencoded::parse(request.query_string().as_bytes()).collect();
    let has = |wanted: &str| query.iter().any(|(name, _)| name == wanted);
    let copies = request.header("x-amz-copy-source").is_some();
    // A part of a bucket or object, such as `?tagging`. The others are options that may be empty.
    let options = ["prefix", "delimiter", "marker", "start-after", "continuation-token"];
    let part = query.iter().find(|(name, value)| value.is_empty() && !options.contains(&&**name));
    let method = request.method.as_str();
    let name = match (method, target(request), part.map(|(name, _)| &**name)) {
        ("PUT", ..) if has("uploadId") && copies => "UploadPartCopy",
        ("PUT", ..) if has("uploadId") => "UploadPart",
        ("POST", ..) if has("uploadId") => "CompleteMultipartUpload",
        ("DELETE", ..) if has("uploadId") => "AbortMultipartUpload",
        ("GET", ..) if has("uploadId") => "ListParts",
        ("POST", _, Some("uploads")) => "CreateMultipartUpload",
        ("POST", _, Some("delete")) => "DeleteObjects",
        ("POST", _, Some("restore")) => "RestoreObject",
        ("POST", _, Some("select")) => "SelectObjectContent",
        ("POST", _, None) => "PostObject",
        ("GET", _, Some("uploads")) => "ListMultipartUploads",
        ("GET", _, Some("versions")) => "ListObjectVersions",
        ("GET", ..) if has("list-type") => "ListObjectsV2",
        ("GET", None, None) => "ListBuckets",
        ("GET", Some("Bucket"), None) => "ListObjects",
        ("PUT", _, None) if copies => "CopyObject",
        ("PUT", Some("Bucket"), None) => "CreateBucket",
        (_, target, part) => {
            let words = [&method.to_lowercase(), target.unwrap_or_default()];
            let words = words.into_iter().chain(part.unwrap_or_default().split('-'));
            return words.map(capitalised).collect();
        }
    };
    name.into()
}

/// Whether the URL names a bucket, an object or neither.
fn target(request: &HttpRequest) -> Option<&'static str> {
    let is_bucket_in_host = [".s3.", ".s3-"].iter().any(|label| request.host().contains(label));
    let in_path = request.path().trim_start_matches('/').splitn(2, '/').filter(|s| !s.is_empty());
    match usize::from(is_bucket_in_host) + in_path.count() {
        0 => None,
        1 => Some("Bucket"),
        _ => Some("Object"),
    }
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

pub(super) fn success(name: &str, request: &HttpRequest) -> HttpResponse {
    // Some SDKs compare an object's tag with the digest of what they sent or received.
    let tag = |content: &[u8]| format!("\"{}\"", md5(content));
    let tagged = |content: &[u8]| HttpResponse {
        headers: vec![("etag".into(), tag(content))],
        ..HttpResponse::ok().with_bytes(Bytes::new())
    };
    let (empty_tag, no_more) = (element("ETag", &tag(b"")), element("IsTruncated", "false"));
    match name {
        "PutObject" | "UploadPart" => tagged(&request.body),
        "GetObject" | "HeadObject" => {
            let mut object = tagged(b"");
            object.headers.push(("content-length".into(), "0".into()));
            object
        }
        "CopyObject" => xml("CopyObjectResult", &empty_tag),
        "UploadPartCopy" => xml("CopyPartResult", &empty_tag),
        "CreateMultipartUpload" => xml("InitiateMultipartUploadResult", &element("UploadId", ID)),
        "CompleteMultipartUpload" => xml("CompleteMultipartUploadResult", &empty_tag),
        "DeleteObjects" => xml("DeleteResult", ""),
        "GetBucketLocation" => xml("LocationConstraint", ""),
        "ListBuckets" => xml("ListAllMyBucketsResult", &element("Buckets", "")),
        "ListMultipartUploads" => xml("ListMultipartUploadsResult", &no_more),
        "ListObjectVersions" => xml("ListVersionsResult", &no_more),
        "ListParts" => xml("ListPartsResult", &no_more),
        "ListObjects" | "ListObjectsV2" => {
            xml("ListBucketResult", &(no_more + &element("KeyCount", "0")))
        }
        _ if request.method == "DELETE" => HttpResponse { status: Some(204), ..HttpResponse::ok() },
        _ => HttpResponse::ok(),
    }
}
