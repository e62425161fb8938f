//! Calls that share a URL, and the replies that their clients take for success.

use rstest::rstest;
use serde_json::{Value, json};

use super::http::request;
use super::*;

const S3: &str = "authorization: AWS4-HMAC-SHA256 Credential=K/20240101/x/s3/aws4_request\r\n";
const FORM: &str = "content-type: application/x-www-form-urlencoded\r\n";

fn post(json: Value) -> Vec<u8> {
    request("POST /api", "", json.to_string().as_bytes())
}

fn graphql(document: &str) -> Vec<u8> {
    post(json!({ "query": document }))
}

fn rpc(method: &str, id: u32) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "id": id})
}

fn body_of(reply: &str) -> Value {
    serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[rstest]
#[case(
    graphql("query Users($n: Int) { users(first: $n) { id } }"),
    "query Users",
    r#"{"users":{}}"#
)]
#[case(graphql("{ a: me @skip(if: true) { id } ...F }"), "query me, query ...", r#"{"a":{}}"#)]
#[case(graphql("fragment F on U { id } mutation { purge }"), "mutation purge", r#"{"purge":null}"#)]
#[case(
    post(json!({"query": "query A { a } mutation B { b }", "operationName": "B"})),
    "mutation B",
    r#"{"data":{"b":null}}"#
)]
#[case(
    post(json!({"operationName": "A", "extensions": {"persistedQuery": {"sha256Hash": "1"}}})),
    "A",
    r#"{"data":{}}"#
)]
#[case(request("GET /graphql?query=%7Bme%7D", "", b""), "query me", r#"{"me":null}"#)]
#[case(post(rpc("eth_call", 7)), "eth_call", r#""id":7"#)]
#[case(post(json!([rpc("a", 1), rpc("b", 2)])), "a, b", r#"},{"id":2"#)]
#[case(request("POST /", "x-amz-target: AmazonSQS.PurgeQueue\r\n", b"{}"), "PurgeQueue", "{}")]
#[case(request("POST /", FORM, b"Action=ListUsers&Version=1"), "ListUsers", "<Users></Users>")]
#[case(request("PUT /b/k", S3, b"abc"), "PutObject", "900150983cd24fb0d6963f7d28e17f72")]
#[case(request("PUT /b", S3, b""), "CreateBucket", "200 OK")]
#[case(request("DELETE /b?policy", S3, b""), "DeleteBucketPolicy", "204")]
#[case(request("GET /b?prefix=", S3, b""), "ListObjects", "<IsTruncated>false")]
fn a_call_is_named_and_succeeds(
    #[case] sent: Vec<u8>,
    #[case] operation: &str,
    #[case] success: &str,
    #[values("", "reply.status = 200")] reply: &str,
) {
    let sinks =
        sinks_with(&format!("[[http]]\nexpect = '* /*'\noperation = '{operation}'\n{reply}"));
    let replies = [sinks.exchange(80, &sent), sinks.exchange(80, &sent)];
    assert!(replies[1].contains(success), "{replies:?}");
    assert!(success == "204" || replies[0] == replies[1], "{replies:?}");
    let outcome = sinks.outcome();
    assert!(outcome[0].starts_with("ok") && outcome[0].ends_with(&format!(" ({operation})")));
    assert!(outcome[1].contains("count: once / more"), "{outcome:?}");
}

#[rstest]
#[case(post(json!({"query": "query about cats"})))]
#[case(post(json!({"query": "{job=\"api\"}"})))]
#[case(post(json!({"query": {"match_all": {}}})))]
#[case(post(json!({"method": "card", "id": 1})))]
#[case(request("GET /search?query=%7Bme%7D&Action=Go", "", b""))]
fn a_lookalike_stays_a_plain_request(#[case] sent: Vec<u8>) {
    let sinks = sinks_with("");
    assert_eq!(body_of(&sinks.exchange(80, sent)), json!({}));
    assert!(!sinks.outcome()[0].contains('('));
}

#[rstest]
#[case("", graphql("{ me }"), true)]
#[case("", request("POST /api", "", b"search"), true)]
#[case("", graphql("mutation Wipe { wipe }"), false)]
#[case("", post(json!([{"query": "{ me }"}, {"query": "mutation { wipe }"}])), false)]
#[case("", post(json!([{"query": "{"}, {"query": "mutation { wipe }"}])), false)]
#[case("", request("POST /api", "x-amz-target: A.PurgeQueue\r\n", b"{}"), false)]
#[case("operation = 'Login'", graphql("mutation Login { login }"), true)]
#[case("operation = 'query *'", graphql("mutation Login { login }"), false)]
#[case("operation = '*'", request("POST /api", "", b"search"), false)]
#[case("operation = 'get*'", post(json!([rpc("getA", 1), rpc("getB", 2)])), true)]
#[case("operation = 'get*'", post(json!([rpc("getA", 1), rpc("send", 2)])), false)]
fn a_post_that_is_declared_a_read_covers_no_write(
    #[case] narrowing: &str,
    #[case] sent: Vec<u8>,
    #[case] is_covered: bool,
) {
    let sinks = sinks_with(&format!("[[http]]\nstub = 'POST /api'\n{narrowing}"));
    sinks.exchange(80, sent);
    let [effect] = &sinks.context.ledger.take().kept[..] else { panic!("not one effect") };
    assert_eq!(effect.permitted, is_covered);
    assert!(matches!(effect.action, Action::Request { is_read, .. } if is_read == is_covered));
}

#[test]
fn a_json_rpc_result_gets_the_id_of_its_call_and_a_notification_gets_nothing() {
    let sinks = sinks_with("[[http]]\nstub = 'POST /api'\nreply.json.result = '0x1'");
    let reply = body_of(&sinks.exchange(80, post(rpc("a", 41))));
    assert_eq!(reply, json!({"jsonrpc": "2.0", "id": 41, "result": "0x1"}));
    let reply = sinks.exchange(80, post(json!({"jsonrpc": "2.0", "method": "a"})));
    assert!(reply.ends_with("\r\n\r\n"), "{reply}");
}

#[test]
fn a_multipart_form_is_matched_and_its_secrets_are_hidden() {
    let sinks = sinks_with("[[http]]\nexpect = 'POST /a'\nform = { plan = 'pro', list = 'a,*' }");
    let part = |name: &str, value: &str| {
        format!("--edge\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}\r\n")
    };
    let body = part("\"plan\"", "pro")
        + &part("\"list\"; filename=\"a.csv\"", "a,b\r\n1,2")
        + &part("password", "in-a-part")
        + &part("large", &"x".repeat(1 << 20))
        + "--edge--\r\n";
    let header = "content-type: multipart/form-data; boundary=edge\r\n";
    sinks.exchange(80, request("POST /a", header, body.as_bytes()));
    assert_eq!(sinks.outcome(), ["ok POST http://api.test/a"]);
    assert_eq!(sinks.context.redactor.text("in-a-part"), "<redacted>");
}

#[rstest]
#[case(
    "2;chunk-signature=ab\r\nhe\r\n3\r\nllo\r\n0\r\nx-amz-checksum-crc32:AA==\r\n\r\n",
    "ok PUT"
)]
#[case("5\r\nhello\r\n", "not in its Content-Encoding")]
#[case("ffffffffffffffff\r\nhello\r\n0\r\n", "not in its Content-Encoding")]
fn aws_chunks_are_joined(
    #[case] body: &str,
    #[case] outcome: &str,
    #[values("content-encoding: aws-chunked\r\n", "x-amz-content-sha256: STREAMING-A\r\n")]
    header: &str,
) {
    let sinks = sinks_with("[[http]]\nexpect = 'PUT /a'\nbody = 'hello'\ntimes.at_most = 1");
    sinks.exchange(80, request("PUT /a", header, body.as_bytes()));
    assert_one(sinks.outcome(), outcome);
}
