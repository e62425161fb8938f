//! Real clients that ignore `SSL_CERT_FILE`, unmodified.

use std::fs;
use std::path::Path;

use rstest::rstest;

use crate::guarded;
use crate::support::network::in_private_network;
use crate::support::{CASES, Lab, ROOT, book, built, cargo, has_programs, run, skip};

const SYSTEM_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
const STUBS: &str = "
    [[http]]
    stub = 'GET https://api.acme.test/plan'
    reply = { text = 'the stub answered' }
    [[http]]
    expect = 'POST https://api.acme.test/v1/customers'
    times = { at_most = 1 }
    reply = { json = { id = 'the stub answered' } }";
const JAVA: &str = r#"class Get { public static void main(String[] a) throws Exception {
    java.net.URI.create("https://api.acme.test/plan").toURL().openStream().transferTo(System.out); } }"#;

/// `needs` is a program, or a module of the system's Python.
fn with_client(needs: &str, body: impl FnOnce(Lab)) {
    in_private_network(&[], || {
        let lab = Lab::new();
        lab.write("package/stubs.toml", STUBS);
        lab.write("package/Get.java", JAVA);
        let imports = || lab.command("/usr/bin/python3").args(["-c", needs]).output();
        match needs.starts_with("import") {
            true if !imports().is_ok_and(|ran| ran.status.success()) => skip(needs),
            false if !has_programs(&[needs]) => {}
            _ => body(lab),
        }
    });
}

#[rstest]
#[case::wget("wget", "wget --no-hsts -qO- https://api.acme.test/plan")]
#[case::java("java", "java Get.java")]
#[case::java_with_a_password("java", "java -Djavax.net.ssl.trustStorePassword=changeit Get.java")]
#[case::stripe(
    "import stripe",
    r#"/usr/bin/python3 -c 'import stripe; stripe.api_key = "sk_test_madeup1412"
stripe.api_base = "https://api.acme.test"; print(stripe.Customer.create(name="Ann").id)'"#
)]
#[case::certifi(
    "import certifi",
    r#"/usr/bin/python3 -c 'import certifi, ssl, urllib.request as web
roots = ssl.create_default_context(cafile=certifi.where())
print(web.urlopen("https://api.acme.test/plan", context=roots).read())'"#
)]
fn a_client_with_a_bundle_gets_its_reply(#[case] needs: &str, #[case] script: &str) {
    with_client(needs, |lab| {
        run(&mut guarded(&lab, &["--stubs=stubs.toml"], script))
            .has_status(0)
            .says("the stub answered");
    });
}

#[test]
fn the_books_example_gets_through_the_handshake() {
    with_client("wget", |lab| {
        book::run_script(&lab, "release/wget.sh").says("stubbed   GET https://api.acme.test/plan");
    });
}

#[test]
fn pythons_grpc_gets_its_reply() {
    with_client("import grpc", |lab| {
        let script = r#"/usr/bin/python3 -c 'import grpc
channel = grpc.secure_channel("rpc.acme.test:443", grpc.ssl_channel_credentials())
print("got", channel.unary_unary("/shop.Orders/Cancel")(b"", timeout=60))'"#;
        run(&mut guarded(&lab, &[], script))
            .says("POST https://rpc.acme.test/shop.Orders/Cancel")
            .says("got b''");
    });
}

#[test]
fn java_reads_a_store_that_is_not_jks() {
    with_client("keytool", |lab| {
        let make = "keytool -importcert -noprompt -storetype PKCS12 -storepass changeit -keystore cacerts -file";
        run(lab.command("sh").args(["-c", &format!("{make} {SYSTEM_BUNDLE}")])).has_status(0);
        let script = "java -Djavax.net.ssl.trustStore=cacerts Get.java";
        run(&mut guarded(&lab, &["--stubs=stubs.toml"], script))
            .has_status(0)
            .says("the stub answered");
    });
}

#[test]
fn tools_that_copy_a_bundle_get_the_real_one() {
    with_client("sha256sum", |lab| {
        let script = format!("cp {SYSTEM_BUNDLE} $TMPDIR/a; sha256sum < $TMPDIR/a; rm $TMPDIR/a");
        let unguarded = run(lab.command("sh").args(["-c", &script]));
        run(&mut guarded(&lab, &[], &script)).has_status(0).says(&unguarded.has_status(0).text);
    });
}

/// Each client is first given one root of its own, and then what its hint says.
#[rstest]
#[case::curl("curl", "curl -s --cacert ROOTS https://api.acme.test/plan", "curl --cacert")]
#[case::python(
    "import requests",
    r#"/usr/bin/python3 -c "import requests
print(requests.get('https://api.acme.test/plan', verify='ROOTS').text)""#,
    "as verify="
)]
fn a_pinned_authority_stays_pinned(#[case] needs: &str, #[case] script: &str, #[case] hint: &str) {
    with_client(needs, |lab| {
        let bundle = fs::read_to_string(SYSTEM_BUNDLE).unwrap();
        lab.write(
            "package/cacert.pem",
            bundle.split_inclusive("END CERTIFICATE-----\n").next().unwrap(),
        );
        let with = |roots| {
            run(&mut guarded(&lab, &["--stubs=stubs.toml"], &script.replace("ROOTS", roots)))
        };
        with("cacert.pem").has_status(1).says("did not trust").says(hint).never_says("dry.http()");
        with("$SSL_CERT_FILE").has_status(0).says("the stub answered");
    });
}

#[test]
fn ureq_gets_its_reply_in_a_test() {
    in_private_network(&[CASES], || {
        run(&mut Lab::new().case("ureq_gets_its_reply")).passed();
    });
}

#[test]
fn beside_a_connect_grant_built_in_roots_are_left_alone() {
    in_private_network(&[CASES], || {
        let lab = Lab::new();
        lab.grant("connect = '192.0.2.2:443'");
        run(&mut lab.case("ureq_gets_its_reply"))
            .failed()
            .says("UnknownIssuer")
            .says("platform-verifier");
    });
}

#[test]
fn ureq_and_reqwest_with_their_usual_features_get_replies_in_a_program() {
    // It stays in one place, so cargo has nothing left to do when this runs again without a network.
    let project = Path::new(env!("CARGO_TARGET_TMPDIR")).join("built-in-roots");
    fs::create_dir_all(&project).unwrap();
    let manifest = include_str!("built-in-roots/manifest.toml").replace("ROOT", ROOT);
    fs::write(project.join("Cargo.toml"), manifest).unwrap();
    if !project.join("Cargo.lock").exists() {
        fs::copy(format!("{ROOT}/Cargo.lock"), project.join("Cargo.lock")).unwrap();
    }
    let program =
        built(cargo().args(["build", "--target-dir=."]).current_dir(project), "built-in-roots");
    with_client("sh", |lab| {
        let before = fs::read(&program).unwrap();
        run(&mut guarded(&lab, &["--stubs=stubs.toml"], program.to_str().unwrap()))
            .has_status(0)
            .says("ureq: the stub answered\nreqwest: the stub answered\n");
        assert!(fs::read(&program).unwrap() == before);
    });
}
