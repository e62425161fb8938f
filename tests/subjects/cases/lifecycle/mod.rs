//! Tests that end in every way, and use every option.

mod in_a_row;

use std::io::Write;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, thread};

use dry_test::{Dry, dry_test};

use crate::package;

static CONSTRUCTED: AtomicBool = AtomicBool::new(false);

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn construct() {
        CONSTRUCTED.store(true, Ordering::Relaxed);
    }
}

fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success());
}

#[test]
fn plain() {
    assert!(env::var_os("DECOY_API_KEY").is_none());
    assert!(env::home_dir().unwrap().ends_with("sealed-home"));
}

#[dry_test]
fn empty() {}

#[dry_test]
fn starts_like_a_plain_test(dry: Dry) {
    assert!(CONSTRUCTED.load(Ordering::Relaxed));
    assert_eq!(thread::current().name(), Some("lifecycle::starts_like_a_plain_test"));
    assert_eq!(env::current_dir().unwrap(), dry.workspace());
    assert!(env::var_os("DECOY_API_KEY").is_none());
    let (reader, mut writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(writer.write(b"x").unwrap_err().kind(), std::io::ErrorKind::BrokenPipe);
}

#[dry_test]
fn keeps_a_temp_folder_in_a_thread_local() {
    thread_local!(static FOLDER: tempfile::TempDir = tempfile::tempdir().unwrap());
    FOLDER.with(|folder| assert!(folder.path().exists()));
}

#[dry_test]
fn prints_and_panics() {
    println!("first, on stdout");
    eprintln!("second, on stderr");
    fs::write("left", "kept for inspection").unwrap();
    panic!("third, the panic");
}

#[dry_test]
fn aborts() {
    fs::write("left", "").unwrap();
    std::process::abort();
}

#[dry_test]
fn exits() {
    fs::write("left", "").unwrap();
    std::process::exit(0);
}

#[dry_test]
#[allow(unconditional_recursion)]
fn overflows_its_stack() {
    fn deeper(depth: u64) -> u64 {
        std::hint::black_box(deeper(depth + 1)) + depth
    }
    deeper(0);
}

#[dry_test(timeout = "300ms")]
fn hangs_past_its_timeout() {
    shell("echo > left; sleep 600 & echo child $!; sleep 600");
}

#[dry_test]
fn hangs() {
    shell("setsid sleep 600 & echo processes $PPID $$ $!; sleep 600");
}

#[dry_test]
fn leaves_a_process() {
    shell("sleep 60 & echo child $!");
}

#[dry_test]
fn locks_its_folders() {
    shell(
        r#"for folder in . "$HOME" "$TMPDIR"; do mkdir -p "$folder/a/b"; echo > "$folder/a/b/c"; chmod 0 "$folder/a/b" "$folder/a" "$folder"; done"#,
    );
}

#[dry_test]
fn mails_from_a_thread_that_outlives_it() {
    thread::spawn(|| {
        thread::sleep(Duration::from_millis(50));
        shell("echo 'Subject: Late' | sendmail ann@customer.test");
    });
}

#[dry_test(env(
    URL = "{http}/v1",
    MAIL = "{smtp}",
    HERE = "{workspace}",
    THERE = "{manifest_dir}",
    JSON = r#"{"a":{"b":1}}"#
))]
fn reads_its_variables(dry: Dry) {
    let variable = |name| env::var(name).unwrap();
    assert_eq!(variable("URL"), dry.http().url() + "/v1");
    assert_eq!(variable("MAIL"), dry.mail().addr().to_string());
    assert_eq!(Path::new(&variable("HERE")), dry.workspace());
    assert_eq!(Path::new(&variable("THERE")), package(""));
    assert_eq!(variable("JSON"), r#"{"a":{"b":1}}"#);
}

#[dry_test(allow_write = ["out/deep/**", "~/.cache/app/*.log", "$TMPDIR/left"])]
fn writes_what_is_allowed() {
    shell(
        r#"mkdir -p out/deep/a ~/.cache/app; echo > out/deep/a/b; echo > out/deep/c; rm out/deep/c; echo > ~/.cache/app/a.log; echo > "$TMPDIR/left""#,
    );
}

#[dry_test(allow_write = "out/deep/**")]
fn writes_beside_what_is_allowed() {
    shell("mkdir -p out/deep; echo > out/deep/a; echo > out/beside");
}

#[dry_test(fixture = "site")]
fn reads_its_fixture() {
    shell(
        "./run.sh; test -L dangling; test -d empty; test pages/index -ot run.sh; test \"$(cat link)\" = page",
    );
}

#[dry_test(fixture = "no-such-folder")]
fn lacks_its_fixture() {
    println!("the body ran");
}

#[dry_test]
fn misses_a_relative_path() {
    fs::read("data/input.csv").unwrap();
}

#[dry_test(decoy = ["BILLING_KEY", "~/.config/acme/key"])]
fn spreads_its_decoys() {
    shell(r#"printf %s "$BILLING_KEY" | base64 > copied; cp ~/.config/acme/key second"#);
}

#[dry_test]
fn saves_and_prints_a_secret() {
    let secret = fs::read_to_string(package("same-as-the-variable")).unwrap();
    println!("the key is {secret}");
    fs::write("cache", format!("key: {secret}")).unwrap();
}

#[dry_test]
fn captures(dry: Dry) {
    let effects = dry.capture(|| {
        shell("echo > made; echo > gone; rm gone");
        let _ = fs::write(package("real"), "");
        let mut sink = TcpStream::connect(dry.http().url().trim_start_matches("http://")).unwrap();
        sink.write_all(b"POST /a?api_key=made-up-key HTTP/1.1\r\nHost: api.test\r\n\r\n").unwrap();
    });
    let blocked = format!("blocked create {}", package("real").display());
    assert_eq!(effects.lines()[..3], ["created made", "created gone, then deleted it", &blocked]);
    assert_eq!(effects.lines()[3], "stubbed POST http://api.test/a?api_key=<redacted>");
    assert_eq!(
        serde_json::from_str::<dry_test::Effects>(&serde_json::to_string(&effects).unwrap())
            .unwrap(),
        effects
    );
    assert!(dry.capture(|| ()).is_empty());
}

#[dry_test]
fn leaks_around_a_capture(dry: Dry) {
    fs::write("before", "").unwrap();
    assert_eq!(dry.capture(|| fs::write("during", "")).to_string(), "created during");
    fs::write("after", "").unwrap();
}

#[dry_test]
fn panics_inside_a_capture(dry: Dry) {
    let _ = std::panic::catch_unwind(|| {
        dry.capture(|| {
            fs::write("unseen", "").map(|()| panic!("before the effects are handed over"))
        })
    });
}

#[dry_test]
fn finds_a_database_port_closed() {
    let _ = TcpStream::connect("127.0.0.1:5432");
}

#[dry_test]
fn finds_a_mail_port_closed(dry: Dry) {
    dry.http().stub("GET http://127.0.0.1:8080/health");
    TcpStream::connect("127.0.0.1:8080")
        .unwrap()
        .write_all(b"GET /health HTTP/1.1\r\nHost: 127.0.0.1:8080\r\n\r\n")
        .unwrap();
    dry.mail().expect();
    shell("echo 'Subject: Hi' | curl -s smtp://127.0.0.1:1025 --mail-rcpt ann@customer.test -T -");
    assert_eq!(dry.http().requests().len(), 1);
}

#[dry_test]
fn makes_a_million_effects() {
    let production = package("");
    for number in 0..500_000 {
        let _ = fs::write(production.join(number.to_string()), "");
        fs::create_dir(number.to_string())
            .and_then(|()| fs::remove_dir(number.to_string()))
            .unwrap();
    }
}

#[dry_test]
fn runs_a_script() {
    shell(&fs::read_to_string(package("script")).unwrap());
}
