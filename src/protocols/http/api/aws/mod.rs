//! AWS's styles of API. Its SDKs skip what they do not know in a reply, but choke on another format.

mod s3;

use bytes::Bytes;
use serde_json::{Value, json};

use super::{Call, Intent};
use crate::config::stubs::HttpResponse;
use crate::wire::sinks::{HttpRequest, field_values};

#[derive(Clone, Copy)]
pub(super) enum Style {
    Json,
    Cbor,
    Query,
    /// As `Query`, but with results at the top of the reply.
    Ec2,
    S3,
    /// XML at paths of its own, which tell the calls apart.
    RestXml,
}

/// Operations that begin with one of these words change nothing.
const READING_VERBS: [&str; 11] = [
    "BatchGet",
    "Describe",
    "Filter",
    "Get",
    "Head",
    "List",
    "Lookup",
    "Query",
    "Scan",
    "Search",
    "TransactGet",
];
/// Stands for every identifier that AWS would make up.
const ID: &str = "00000000-0000-4000-8000-000000000000";

pub(super) fn call(request: &HttpRequest) -> Option<Call> {
    let service = service(request);
    let (style, name) = if let Some(target) = request.header("x-amz-target") {
        (Style::Json, target.rsplit('.').next()?.to_owned())
    } else if request.header("smithy-protocol") == Some("rpc-v2-cbor") {
        (Style::Cbor, request.path().rsplit('/').next()?.to_owned())
    } else if service.as_deref() == Some("s3") {
        (Style::S3, s3::operation(request))
    } else if let Some(action) = field(request, "Action")
        && (service.is_some() || field(request, "Version").is_some())
    {
        (if service.as_deref() == Some("ec2") { Style::Ec2 } else { Style::Query }, action)
    } else {
        let is_xml = matches!(service?.as_str(), "cloudfront" | "route53");
        return is_xml
            .then(|| Call { style: super::Style::Aws(Style::RestXml), ..Call::default() });
    };
    let reads = READING_VERBS.iter().any(|verb| name.starts_with(verb));
    // The name goes into the XML of the reply.
    let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let intent = if reads { Intent::Reads } else { Intent::Writes };
    is_name.then(|| Call::named(&name, intent, super::Style::Aws(style)))
}

/// The service that the request is signed for, which holds at any endpoint, or else that of its host.
fn service(request: &HttpRequest) -> Option<String> {
    let in_query = field_values(request.query_string().as_bytes(), "X-Amz-Credential");
    let mut signatures =
        request.header("authorization").into_iter().chain(in_query.iter().map(|v| &**v));
    let signed = signatures.find_map(|text| text.split_once("/aws4_request")?.0.rsplit('/').next());
    let hosted = || {
        let mut labels = request.host().strip_suffix(".amazonaws.com")?.rsplit('.');
        labels.find(|label| matches!(*label, "s3" | "ec2"))
    };
    signed.or_else(hosted).map(str::to_owned)
}

/// A parameter of the query style, which is in the form or in the URL.
fn field(request: &HttpRequest, name: &str) -> Option<String> {
    let is_form = request.media_type() == "application/x-www-form-urlencoded";
    let fields = if is_form { &request.body } else { request.query_string().as_bytes() };
    field_values(fields, name).into_iter().next().map(String::from)
}

pub(super) fn success(style: Style, name: &str, request: &HttpRequest) -> HttpResponse {
    let ok = HttpResponse::ok();
    let listed = name.strip_prefix("Describe").or(name.strip_prefix("List"));
    let listed = listed.filter(|things| things.ends_with('s') && !things.ends_with("Status"));
    match style {
        Style::Json => {
            let body = json_result(name, request).to_string();
            ok.with_body(&request.media_type(), body.into())
        }
        Style::Cbor => {
            const EMPTY_MAP: &[u8] = &[0xa0];
            let headers = vec![("smithy-protocol".into(), "rpc-v2-cbor".into())];
            HttpResponse { headers, ..ok }.with_body("application/cbor", EMPTY_MAP.into())
        }
        Style::Query => {
            let result = match (listed, field(request, "MessageBody")) {
                (Some(things), _) => element(things, ""),
                (_, Some(sent)) => element("MessageId", ID) + &element(SQS_DIGEST, &md5(sent)),
                _ if matches!(name, "Publish" | "SendEmail") => element("MessageId", ID),
                _ => String::new(),
            };
            let content = element(&format!("{name}Result"), &result)
                + &element("ResponseMetadata", &element("RequestId", ID));
            xml(&format!("{name}Response"), &content)
        }
        Style::Ec2 => {
            let list = ec2_list(name, listed).map(|list| element(&list, "")).unwrap_or_default();
            xml(&format!("{name}Response"), &(element("requestId", ID) + &list))
        }
        Style::S3 => s3::success(name, request),
        Style::RestXml => ok.with_body("text/xml", Bytes::new()),
    }
}

/// Some SDKs compare it with the message that they sent.
const SQS_DIGEST: &str = "MD5OfMessageBody";

/// Here a field of the wrong type is an error, so nothing is guessed from the name.
fn json_result(name: &str, request: &HttpRequest) -> Value {
    let sent = || serde_json::from_slice::<Value>(&request.body).unwrap_or_default();
    let receipt = |message: &Value| {
        let digest = md5(message["MessageBody"].as_str().unwrap_or_default());
        json!({"MessageId": ID, SQS_DIGEST: digest})
    };
    match (service(request).unwrap_or_default().as_str(), name) {
        ("sqs", "SendMessage") => receipt(&sent()),
        ("sqs", "SendMessageBatch") => {
            let entries = sent()["Entries"].take();
            let receipts = super::batch(&entries).iter().map(|entry| {
                let mut receipt = receipt(entry);
                receipt["Id"] = entry["Id"].clone();
                receipt
            });
            json!({"Successful": receipts.collect::<Value>(), "Failed": []})
        }
        ("dynamodb", "Query" | "Scan") => json!({"Items": [], "Count": 0, "ScannedCount": 0}),
        ("dynamodb", "BatchWriteItem") => json!({"UnprocessedItems": {}}),
        ("dynamodb", "ListTables") => json!({"TableNames": []}),
        _ => json!({}),
    }
}

/// The element that holds an operation's list, since code loops over that without looking first.
fn ec2_list(name: &str, listed: Option<&str>) -> Option<String> {
    let irregular = match name {
        "DescribeAddresses" => "addressesSet",
        "DescribeAvailabilityZones" => "availabilityZoneInfo",
        "DescribeImages" => "imagesSet",
        "DescribeInstances" => "reservationSet",
        "DescribeKeyPairs" => "keySet",
        "DescribeRegions" => "regionInfo",
        "DescribeSecurityGroups" => "securityGroupInfo",
        _ if listed.is_none() && name.ends_with("Instances") => "instancesSet",
        _ => {
            let (initial, rest) = listed?.strip_suffix('s')?.split_at_checked(1)?;
            return Some(format!("{}{rest}Set", initial.to_lowercase()));
        }
    };
    Some(irregular.into())
}

fn element(name: &str, content: &str) -> String {
    format!("<{name}>{content}</{name}>")
}

fn xml(root: &str, content: &str) -> HttpResponse {
    HttpResponse::ok().with_body("text/xml", element(root, content).into())
}

fn md5(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", md5::compute(bytes))
}
