//! Everyday programs raise no false alarm.

use std::fs;

use rstest::rstest;

use crate::run_case;
use crate::support::network::in_private_network;
use crate::support::{CASES, Lab, has_programs, run};

pub const BACKGROUND_JOBS: &str = r#"for job in 1 2 3 4 5 6 7 8; do (echo $job > $job; cat $job) & done; for line in 1 2 3 4 5 6 7 8; do echo $line >> log; done; wait; test "$(cat ? log | wc -l)" = 16"#;
pub const PARALLEL_MAKE: &str = r"printf 'all: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n%%:\n\techo $@ > $@\n' > rules; make -s -j8 -O -f rules; test -f 16";
pub const ASYNCIO: &str = r#"python3 -c '
import asyncio
async def child(number):
    process = await asyncio.create_subprocess_exec("echo", str(number), stdout=asyncio.subprocess.PIPE)
    with open(str(number), "wb") as file:
        file.write((await process.communicate())[0])
async def main():
    await asyncio.gather(*map(child, range(8)))
asyncio.run(main())'"#;

/// The script works in a folder of its own inside the temp folder.
pub fn lab_with_script(script: &str) -> Lab {
    let lab = Lab::new();
    lab.write(
        "package/script",
        &format!("work=$(mktemp -d); cd \"$work\"\n{script}\ncd /; rm -rf \"$work\""),
    );
    lab
}

#[rstest]
#[case::sh("sh", BACKGROUND_JOBS)]
#[case::bash("bash", "bash -ec 'diff <(echo a) <(cat <<< a); coproc cat; kill $!; wait || true'")]
#[case::git(
    "git",
    "git init -q a; cd a; echo > f; git add f; git -c user.name=a -c user.email=a@a.test commit -qm a; git clone -q . ../b; git gc -q"
)]
#[case::git_in_the_project(
    "git",
    r#"cd "$CARGO_MANIFEST_DIR"; git status > /dev/null; git clone -q . "$work/copy""#
)]
#[case::curl("curl", "echo a > a; curl -sS \"file://$work/a\"")]
#[case::python(
    "python3",
    "python3 -c 'import json, ssl, sqlite3, tempfile, uuid, getpass; tempfile.TemporaryFile(); getpass.getuser()'"
)]
#[case::asyncio("python3", ASYNCIO)]
#[case::node("node", r#"node -e 'fs.promises.writeFile("a", "").then(() => child_process.execSync("ls a")); os.networkInterfaces()'"#)]
#[case::cargo(
    "cargo",
    "cargo --version; cargo new -q --vcs none a; cd a; cargo run -q --offline --target-dir target"
)]
#[case::make("make", PARALLEL_MAKE)]
#[case::sqlite(
    "sqlite3",
    "sqlite3 a.db 'pragma journal_mode = wal; create table t(a); insert into t values (1); vacuum'"
)]
#[case::tar(
    "tar",
    "mkdir a; echo > a/b; ln a/b a/c; tar czf a.tgz a; rm -r a; tar xzf a.tgz; cp -a a d"
)]
fn it_passes(#[case] program: &str, #[case] script: &str) {
    if has_programs(&[program]) {
        let lab = lab_with_script(script);
        if script.contains("git status") {
            let commit = "git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm a; touch script";
            run(lab.command("sh").args(["-ec", commit])).has_status(0);
        }
        run_case(&lab, "runs_a_script").passed();
    }
}

#[test]
fn a_static_go_program_is_guarded_too() {
    const SOURCE: &str = r#"package main
import ("net/http"; "os")
func main() {
    os.WriteFile(os.Args[1], nil, 0o600)
    if len(os.Args) > 2 { if _, err := http.Get(os.Args[2]); err != nil { panic(err) } }
}"#;
    in_private_network(&[CASES], || {
        if !has_programs(&["go"]) {
            return;
        }
        let lab = lab_with_script(r#""$CARGO_MANIFEST_DIR/main" own"#);
        lab.write("package/main.go", SOURCE);
        let cache = format!("{}/go", env!("CARGO_TARGET_TMPDIR"));
        run(lab
            .command("go")
            .args(["build", "main.go"])
            .env("CGO_ENABLED", "0")
            .env("GOCACHE", cache))
        .has_status(0);
        run_case(&lab, "runs_a_script").passed();

        lab.write("package/script", r#""$CARGO_MANIFEST_DIR/main" "$CARGO_MANIFEST_DIR/real" https://api.billing.test/usage"#);
        run_case(&lab, "runs_a_script")
            .failed()
            .says("passed its assertions")
            .says("/real")
            .says("GET https://api.billing.test/usage");
        assert!(!fs::exists(lab.path("package/real")).unwrap());
    });
}
