//! Real programs under the guard, through the command and through the attribute.

use std::process::Command;

use crate::project::{COMMAND, PACKAGE, Suite, write};
use crate::suites::{OURS, PLAIN};
use crate::table::{Row, Table, time};

const IMPORTS: &str = "/usr/bin/python3 -c 'import asyncio, email.mime.text, http.client, json, logging, sqlite3, ssl, unittest, xml.dom.minidom'";
const BUILD: &str = r#"target=$(mktemp -d); cargo build -q --offline --manifest-path small/Cargo.toml --target-dir "$target"; rm -r "$target""#;
const PROGRAMS: &str = "for _ in $(seq 1000); do /bin/true; done";
const OPENS: &str = "/usr/bin/python3 -c 'import os\nfor _ in range(100_000): os.close(os.open(\"/etc/group\", 0))'";
const STRACE: &[&str] = &["strace", "-f", "--seccomp-bpf", "-e", "trace=file", "-o", "/dev/null"];

fn in_package(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(&*PACKAGE).env_remove("LD_LIBRARY_PATH");
    command
}

fn guarded(words: &[&str]) -> Command {
    in_package(&[&[COMMAND.to_str().unwrap(), "run", "--"], words].concat())
}

pub fn measure(table: &Table) {
    let row = Row {
        work: "`dry-test run -- true`",
        peer: "`bwrap --unshare-all`, read-only root",
        goal: Some(0.75),
    };
    let bubblewrap = [
        "bwrap",
        "--unshare-all",
        "--ro-bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        "true",
    ];
    table.compare(row, || time(&mut guarded(&["true"])), || time(&mut in_package(&bubblewrap)));

    let small = PACKAGE.join("small");
    write(
        &small.join("Cargo.toml"),
        "[package]\nname = 'small'\nedition = '2024'\n[workspace]\n[dependencies]\nglob = '0.3'\nmemchr = '2'",
    );
    write(
        &small.join("src/main.rs"),
        "fn main() { println!(\"{:?}\", glob::glob(\"*\").is_ok()); }",
    );
    time(crate::support::cargo().arg("fetch").current_dir(&small));
    let body = r#"assert!(std::process::Command::new("sh").arg("script").current_dir(env!("CARGO_MANIFEST_DIR")).env_remove("LD_LIBRARY_PATH").status().unwrap().success());"#;
    let [ours, plain] = [("ours_script", OURS), ("plain_script", PLAIN)]
        .map(|(name, suite)| Suite { name, body, count: 1, ..suite });

    for (work, script, tracer, goal) in [
        ("Python's imports", IMPORTS, &[][..], 1.15),
        ("A shell that starts 1,000 programs", PROGRAMS, &[], 1.15),
        ("A `cargo build`", BUILD, &[], 1.1),
        ("100,000 opens", OPENS, STRACE, 0.5),
    ] {
        write(&PACKAGE.join("script"), &format!("set -e\n{script}"));
        let peer =
            if tracer.is_empty() { "unguarded" } else { "`strace -f --seccomp-bpf -e trace=file`" };
        let (by_command, by_attribute) =
            (format!("{work}, by the command"), format!("{work}, by the attribute"));
        let row = |work| Row { work, peer, goal: Some(goal) };
        table.compare(
            row(&by_command),
            || time(&mut guarded(&["sh", "script"])),
            || time(&mut in_package(&[tracer, &["sh", "script"]].concat())),
        );
        table.compare(
            row(&by_attribute),
            || time(&mut ours.command()),
            || time(&mut in_package(&[tracer, &[plain.binary().to_str().unwrap()]].concat())),
        );
    }
}
