//! 10,000 tests of ten kinds. Each leak is named after the test that makes it.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::{env, fs, thread};

use dry_test::Dry;

fn own_name() -> String {
    thread::current().name().unwrap().replace("::", "_")
}

fn post() {
    let mut sink =
        TcpStream::connect(Dry::current().http().url().trim_start_matches("http://")).unwrap();
    write!(sink, "POST /{} HTTP/1.1\r\nHost: api.test\r\n\r\n", own_name()).unwrap();
}

fn expected_post() {
    Dry::current().http().expect(&format!("POST /{}", own_name()));
    post();
}

fn own_server() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
    assert_eq!(server.accept().unwrap().1, client.local_addr().unwrap());
}

fn fresh_folders() {
    for folder in [env::current_dir().unwrap(), env::home_dir().unwrap(), env::temp_dir()] {
        assert_eq!(fs::read_dir(folder).unwrap().count(), 0);
    }
}

fn shell(script: &str) {
    Command::new("sh").args(["-c", script, &own_name()]).status().unwrap();
}

macro_rules! tests {
    ($($name:ident: $body:expr;)*) => { $(#[dry_test::dry_test] fn $name() { $body; })* };
}

macro_rules! ten_times {
    ($content:tt) => { ten_times!($content a b c d e f g h i j); };
    ($content:tt $($name:ident)*) => { $(mod $name $content)* };
}

ten_times!({
    ten_times!({
        ten_times!({
            tests! {
                clean_folders: crate::fresh_folders();
                clean_post: crate::expected_post();
                clean_server: crate::own_server();
                clean_shell: crate::shell(r#"echo > "$TMPDIR/$0"; rm "$TMPDIR/$0""#);
                clean_temp: tempfile::tempdir().unwrap();
                leaky_post: crate::post();
                leaky_real: crate::shell(r#"echo > "$CARGO_MANIFEST_DIR/$0""#);
                leaky_home: crate::shell(r#"echo > "$HOME/$0""#);
                leaky_undone: std::fs::create_dir(crate::own_name()).and_then(|()| std::fs::remove_dir(crate::own_name())).unwrap();
                leaky_crash: std::fs::write(std::env::temp_dir().join(crate::own_name()), "").map(|()| std::process::exit(0)).unwrap_or(());
            }
        });
    });
});
