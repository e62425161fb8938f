use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use dry_test::{Dry, Response, dry_test};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;

use crate::clients::{http, output, python, shell};

const URL: &str = "https://api.acme.test/usage";

fn answers(dry: Dry, version: &str, fetch: impl FnOnce() -> String) {
    dry.http().expect(&format!("GET {URL}")).reply_text("42");
    assert_eq!(fetch(), "42");
    let request = &dry.http().requests()[0];
    assert_eq!((request.url(), request.version()), (URL, version));
}

#[dry_test]
fn https_from_reqwest(dry: Dry) {
    answers(dry, "HTTP/2.0", || http().get(URL).send().unwrap().text().unwrap());
}

#[dry_test]
fn https_from_curl(dry: Dry) {
    answers(dry, "HTTP/2.0", || output("curl", &["-sSf", URL]));
}

#[dry_test]
fn https_from_curl_with_tls_1_2(dry: Dry) {
    answers(dry, "HTTP/1.1", || output("curl", &["-sSf", "--http1.1", "--tls-max", "1.2", URL]));
}

#[dry_test]
fn https_from_urllib_with_strict_verification(dry: Dry) {
    let script = format!(
        "import ssl, urllib.request\n\
         context = ssl.create_default_context()\n\
         context.verify_flags |= ssl.VERIFY_X509_STRICT\n\
         print(urllib.request.urlopen('{URL}', context=context).read().decode())"
    );
    answers(dry, "HTTP/1.1", || python(&script));
}

#[dry_test]
fn https_from_requests(dry: Dry) {
    answers(dry, "HTTP/1.1", || {
        python(&format!("import requests; print(requests.get('{URL}').text)"))
    });
}

#[dry_test]
fn https_from_node(dry: Dry) {
    let script = format!("fetch('{URL}').then(reply => reply.text()).then(console.log)");
    answers(dry, "HTTP/1.1", || output("node", &["-e", &script]));
}

#[dry_test]
fn https_to_an_address_and_an_unusual_port(dry: Dry) {
    dry.http().expect("GET https://192.0.2.7:8443/");
    dry.http().expect("GET https://[2001:db8::7]/");
    assert_eq!(shell("curl -sSf https://192.0.2.7:8443/ 'https://[2001:db8::7]/'"), "{}{}");
}

#[dry_test]
fn http_from_ureq(dry: Dry) {
    dry.http().expect("POST http://api.acme.test/a").form("plan", "gold plus").reply(201);
    let reply = ureq::post("http://api.acme.test/a").send_form([("plan", "gold plus")]).unwrap();
    assert_eq!(reply.status(), 201);
}

#[dry_test]
fn cleartext_http2_from_hyper(dry: Dry) {
    dry.http()
        .expect("PUT http://api.acme.test/big")
        .reply_with(|request| Response::new(200).bytes(request.body()));
    let body = Bytes::from(vec![7; 3 << 20]);
    let request =
        hyper::Request::put("http://api.acme.test/big").body(Full::new(body.clone())).unwrap();
    let echoed = runtime().block_on(async {
        let stream =
            TokioIo::new(tokio::net::TcpStream::connect("api.acme.test:80").await.unwrap());
        let (mut sender, connection) =
            hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
        tokio::spawn(connection);
        sender.send_request(request).await.unwrap().collect().await.unwrap().to_bytes()
    });
    assert!(echoed == body);
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

#[dry_test]
fn the_test_may_use_sockets_and_servers_of_its_own(dry: Dry) {
    use std::os::unix::net::{UnixListener, UnixStream};
    let folder = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
    let by_path =
        (UnixStream::connect(folder.path().join("socket")).unwrap(), listener.accept().unwrap().0);
    for (mut near, mut far) in [by_path, UnixStream::pair().unwrap()] {
        near.write_all(b"!").unwrap();
        assert_eq!(far.read(&mut [0]).unwrap(), 1);
    }
    let runtime = runtime();
    let server = runtime.block_on(wiremock::MockServer::start());
    assert_eq!(http().get(server.uri()).send().unwrap().status(), 404);
    assert!(dry.http().requests().is_empty());
}

#[dry_test(env(API = "{http}"))]
fn a_client_may_be_told_where_to_go(dry: Dry) {
    dry.http().expect("GET /a");
    dry.http().expect("GET http://localhost:8123/b");
    assert_eq!(std::env::var("API").unwrap(), dry.http().url());
    assert_eq!(shell("curl -sSf $API/a localhost:8123/b"), "{}{}");
}

#[dry_test]
fn effects_leave_out_the_port_that_changes_with_each_run(dry: Dry) {
    let (url, mail) = (dry.http().url(), dry.mail().addr());
    let effects = dry.capture(|| {
        shell(&format!("curl -sSf -d x '{url}/a?token=made-up-token'"));
        shell(&format!("curl -sSf -H 'Host: api.acme.test' {url}/b"));
        for (address, bytes) in
            [(&url["http://".len()..], "\0"), (&mail.to_string(), "MAIL FROM:<")]
        {
            let mut sink = TcpStream::connect(address).unwrap();
            sink.write_all(bytes.as_bytes()).unwrap();
            sink.shutdown(std::net::Shutdown::Write).unwrap();
            std::io::copy(&mut sink, &mut std::io::sink()).unwrap();
        }
    });
    assert_eq!(
        effects.lines(),
        [
            "stubbed POST /a?token=<redacted>",
            "stubbed GET http://api.acme.test/b",
            "blocked connect the HTTP sink",
            "blocked connect the mail sink"
        ]
    );
    assert_eq!(dry.http().requests()[0].url(), format!("{url}/a?token=made-up-token"));
}

#[dry_test]
fn the_same_header_twice_is_kept_in_order(dry: Dry) {
    dry.http().expect("GET /a").header("X-Tag", "two");
    shell("curl -sSf -H 'x-tag: one' -H 'accept: a' -H 'X-Tag: two' api.acme.test/a");
    assert_eq!(dry.http().requests()[0].header_values("x-tag"), ["one", "two"]);
}

#[dry_test]
fn a_large_chunked_gzip_upload_arrives_whole(dry: Dry) {
    dry.http().expect("PUT /log").header("expect", "100-continue").body_contains("\n300000\n");
    shell("seq 300000 | gzip | curl -sSf -H 'content-encoding: gzip' -T - api.acme.test/log");
}

#[dry_test]
fn replies_can_be_files_late_or_missing(dry: Dry) {
    let mut file = tempfile::Builder::new().suffix(".json").tempfile().unwrap();
    file.write_all(b"[1]").unwrap();
    let delay = Duration::from_millis(100);
    dry.http()
        .expect("GET /a")
        .reply(Response::new(200).file(&file).delay(delay))
        .reply(Response::drop_connection());
    let (client, started) = (http(), Instant::now());
    let reply = client.get("https://api.acme.test/a").send().unwrap();
    assert!(started.elapsed() >= delay);
    assert_eq!(reply.headers()["content-type"], "application/json");
    assert_eq!(reply.text().unwrap(), "[1]");
    assert!(client.get("https://api.acme.test/a").send().is_err());
}

#[dry_test]
fn a_closure_sees_a_request_whose_reply_nobody_reads(dry: Dry) {
    dry.http().expect("POST /a").matching(|request| request.body().is_empty());
    TcpStream::connect("api.acme.test:80").unwrap().write_all(b"POST /a HTTP/1.1\r\n\r\n").unwrap();
}

#[dry_test]
fn a_closure_may_use_the_handle(dry: Dry) {
    dry.http()
        .stub("GET /count")
        .reply_with(move |_| Response::new(200).json(dry.http().requests().len()));
    assert_eq!(shell("curl -sSf api.acme.test/count api.acme.test/count"), "12");
}

#[dry_test]
fn many_threads_are_counted_exactly(dry: Dry) {
    dry.http().expect("POST https://api.acme.test/customers/*").times(16 * 20);
    let client = http();
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                (0..20).for_each(|n| {
                    drop(
                        client.post(format!("https://api.acme.test/customers/{n}")).send().unwrap(),
                    )
                })
            });
        }
    });
}

mod fails {
    use super::*;

    #[dry_test]
    fn a_swallowed_call() {
        let _ = http().delete("https://api.acme.test/customers/7").send();
    }

    #[dry_test]
    fn a_request_just_before_the_end() {
        TcpStream::connect("api.acme.test:80")
            .unwrap()
            .write_all(b"POST /late HTTP/1.1\r\n\r\n")
            .unwrap();
    }

    /// The driver listens there.
    #[dry_test]
    fn a_client_that_ignores_proxies() {
        let _ =
            ureq::post("http://192.0.2.2:8080/charge").config().proxy(None).build().send_empty();
    }

    #[dry_test]
    fn curl_with_other_roots(dry: Dry) {
        dry.http().stub(&format!("GET {URL}"));
        shell(&format!("curl -s --cacert /etc/ssl/certs/ISRG_Root_X1.pem {URL} || true"));
    }

    #[dry_test]
    fn node_with_other_roots(dry: Dry) {
        dry.http().stub(&format!("GET {URL}"));
        shell(&format!(
            "env -u NODE_EXTRA_CA_CERTS -u SSL_CERT_FILE node -e \"fetch('{URL}').catch(() => 0)\""
        ));
    }

    #[dry_test]
    fn secrets_in_a_request(dry: Dry) {
        let request = http().post(format!("{URL}?api_key=hush-query")).bearer_auth("hush-bearer");
        request
            .header("cookie", "sid=hush-cookie")
            .json(&json!({"password": "hush-body"}))
            .send()
            .unwrap();
        println!("{:?} hush-bearer hush-cookie hush-query hush-body", dry.http().requests());
    }

    #[dry_test]
    fn another_method(dry: Dry) {
        dry.http().expect("POST /a");
        shell("curl -s api.acme.test/a");
    }

    #[dry_test]
    fn other_json(dry: Dry) {
        dry.http().expect("POST /a").json(json!({"plan": "gold", "seats": 2}));
        http()
            .post("http://api.acme.test/a")
            .json(&json!({"plan": "gold", "seats": 200}))
            .send()
            .unwrap();
    }

    #[dry_test]
    fn a_call_too_many(dry: Dry) {
        dry.http().expect("GET /a");
        shell("curl -s api.acme.test/a api.acme.test/a");
    }

    #[dry_test]
    fn a_closure_that_panics(dry: Dry) {
        dry.http().stub("GET /a").reply_with(|_| -> u16 { panic!("boom") });
        shell("curl -s api.acme.test/a");
    }

    #[dry_test]
    fn a_malformed_pattern(dry: Dry) {
        println!("expected at {}:{}", file!(), line!() + 1);
        dry.http().expect("api.acme.test/a");
    }

    #[dry_test]
    fn waiting_in_vain(dry: Dry) {
        dry.http().wait_for(1, Duration::from_millis(20));
    }
}
