//! tonic, tungstenite and AWS's SDK, which are too heavy for this package's own build.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rstest::rstest;

use crate::support::network::in_private_network;
use crate::support::{Lab, ROOT, built, cargo, run};

/// The project stays in one place, so it is built once and needs no network from then on.
fn subject() -> PathBuf {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let build = || {
        let project = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clients");
        fs::create_dir_all(&project).unwrap();
        // The same tests run again inside their private networks, at any time.
        let turn = fs::File::create(project.join("turn")).unwrap();
        turn.lock().unwrap();
        let manifest = include_str!("rust/manifest.toml").replace("ROOT", ROOT);
        fs::write(project.join("Cargo.toml"), manifest).unwrap();
        if !project.join("Cargo.lock").exists() {
            fs::copy(format!("{ROOT}/Cargo.lock"), project.join("Cargo.lock")).unwrap();
        }
        built(
            cargo().args(["test", "--no-run", "--target-dir=target"]).current_dir(project),
            "subject",
        )
    };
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
