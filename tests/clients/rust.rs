//! tonic, tungstenite and AWS's SDK, which are too heavy for this package's own build.

use std::path::PathBuf;
use std::sync::OnceLock;

use rstest::rstest;

use crate::support::network::in_private_network;
use crate::support::{Lab, built_apart, run};

fn subject() -> PathBuf {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let manifest = include_str!("rust/manifest.toml");
    let build = || built_apart("clients", manifest, &["test", "--no-run"], "subject");
    BUILT.get_or_init(build).clone()
}

#[test]
fn intended_calls_pass() {
    let subject = subject();
    in_private_network(&[], || {
        run(Lab::new().command(subject).args(["--skip", "fails::"])).passed();
    });
}

#[rstest]
#[case::aws("aws", &["2 side effects", "(GetCallerIdentity)", r#".operation("AssumeRole")"#])]
#[case::tonic("grpc", &["1 side effect", "POST https://orders.test/shop.Orders/Get"])]
#[case::tungstenite("websocket", &["1 side effect", "SEND wss://feed.test/live"])]
fn an_unexpected_call_goes_on_and_is_reported(#[case] test: &str, #[case] texts: &[&str]) {
    let subject = subject();
    in_private_network(&[], || {
        let ran = run(Lab::new().command(subject).args(["--exact", &format!("fails::{test}")]));
        for text in texts {
            ran.failed().says("passed its assertions").says(text);
        }
    });
}
