//! Every kind of hint is pasted as a user would, under the command and into a Rust test. Both must
//! then be clean twice. A new kind of hint needs a row in [`KINDS`].

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use serde_json::Value;

use crate::support::network::{in_private_network, on_other_machine};
use crate::support::redis::{self, Redis};
use crate::support::{CASES, Lab, ROOT, Ran, cargo, has_programs, run};

struct Kind {
    name: &'static str,
    /// For `sh -e`. `$LAB` holds the made-up home, package and production.
    script: &'static str,
    /// Which to take of the ways that a hint offers. Each further one starts with "or".
    way: usize,
}

const fn kind(name: &'static str, script: &'static str) -> Kind {
    Kind { name, script, way: 0 }
}

const LOCAL_REQUEST: &str = "curl -s http://127.0.0.1:8081/health";
const TO_REDIS: &str = "bash -c ': > /dev/tcp/192.0.2.2/6379'";

#[rustfmt::skip]
const KINDS: &[Kind] = &[
    kind("a_read", "curl -s 'https://api.acme.test/a?page=1'"),
    kind("a_write_twice", "for n in 1 2; do curl -s -d x https://api.acme.test:8443/a; done"),
    kind("writes_that_differ_by_query", "for n in a b; do curl -s -d x http://api.acme.test/a?to=$n; done"),
    kind("writes_that_are_folded", "for n in 1 2 3 4 5; do curl -s -X PUT http://api.acme.test/v1/$n; done"),
    kind("a_new_uuid", "curl -s -X PUT http://api.acme.test/jobs/$(cat /proc/sys/kernel/random/uuid).json"),
    kind("awkward_text", r#"curl -sg -d x 'http://api.acme.test/"a\b/é%20'"#),
    kind("a_secret_in_the_path", "curl -s -H 'Authorization: Bearer made-up-1412' -d x http://api.acme.test/made-up-1412/a"),
    kind("the_sinks_own_address", "curl -s -d x $SINK/a; curl -s -H 'Host: api.acme.test' $SINK/b"),
    kind("operations", r#"for call in 'query Plans { plans }' 'mutation Drop { drop }'; do
        curl -s --json "{\"query\": \"$call\"}" https://api.acme.test/graphql; done"#),
    kind("a_local_port", LOCAL_REQUEST),
    kind("mails", "for n in a b; do echo \"Subject: $n\" | sendmail \"o'hara@acme.test\"; done"),
    kind("folded_mails", "for n in 1 2 3 4; do echo 'Subject: a' | sendmail boss@acme.test $n@acme.test; done"),
    kind("a_program", "kubectl apply; kubectl delete"),
    kind("three_folders", "mkdir -p out/a ~/.cache/b; : > out/a/1; : > ~/.cache/b/2; : > $TMPDIR/left"),
    kind("a_tools_caches", "mkdir -p ~/.cache/go-build/$$ ~/.config/go/telemetry/local; : > ~/.cache/go-build/$$/a"),
    kind("missed_files", "[ -f data/plans.csv ] || : > unplanned; cat data/*.csv \"it's\""),
    kind("awkward_names", r#": > "it's [a] \$(b) \\ \"c\""; : > ./-rf; : > '$a'; : > 'two
lines'; mkdir empty"#),
    kind("sed_in_the_workspace", "sed -i s/old/new/ list"),
    kind("random_names", "mktemp; mktemp -d -t ssh-XXXXXXXXXXXX; mktemp -p . .tmpXXXXXX"),
    kind("pids", ": > plan.$$; : > /tmp/dry-test-hints.$$"),
    kind("a_dotenv", "cat $LAB/package/.env"),
    kind("a_file_in_the_home", "cat \"$LAB/home/a \\\"key\\\"\""),
    kind("a_program_in_the_home", "$LAB/home/tool"),
    kind("a_real_file", "echo new > $LAB/production/ledger"),
    kind("sed_on_a_real_file", "sed -i s/old/new/ $LAB/production/ledger"),
    kind("real_files_by_pid", "cd $LAB/production; : > plan.$$; rm plan.$$"),
    kind("a_unix_socket", "curl -sm 1 --unix-socket $LAB/production/app.sock http://app/ || [ $? = 28 ]"),
    kind("a_datagram", "bash -c 'echo a > /dev/udp/192.0.2.2/8125'"),
    kind("another_protocol", r"bash -c 'printf \\1 > /dev/tcp/192.0.2.2/9000'"),
    kind("rows_of_a_real_sqlite_file", "sqlite3 $LAB/production/shop.db 'INSERT INTO outbox VALUES (1)'"),
    Kind { way: 1, ..kind("a_real_reply", "curl -s http://192.0.2.2:8080/plans | grep real") },
    Kind { way: 1, ..kind("a_real_reply_to_a_key", r#"curl -s --oauth2-bearer "$PLANS_KEY" http://192.0.2.2:8080/plans | grep real"#) },
    Kind { way: 1, ..kind("a_real_reply_to_an_operation", r#"curl -s --json '{"query": "query Plans { plans }"}' http://192.0.2.2:8080/graphql | grep real"#) },
    Kind { way: 1, ..kind("a_database_to_read", "redis-cli get plan | grep real") },
    kind("a_throwaway", "redis-cli -h 192.0.2.2 ping | grep PONG"),
    Kind { way: 2, ..kind("a_real_database", TO_REDIS) },
];

/// What a user has pasted, by where it goes.
#[derive(Default)]
struct Pasted {
    flags: String,
    stubs: String,
    options: String,
    statements: String,
    config: String,
}

impl Pasted {
    fn from(ran: &Ran, way: usize) -> Self {
        let mut pasted = Self::default();
        let text = ran.says(" intended: ").text.replace(" needed: ", " intended: ");
        let hints: Vec<_> = text.split(" intended: ").skip(1).collect();
        for hint in hints {
            let (first, rest) = hint.split_once('\n').unwrap();
            let rest = rest.lines().map_while(|line| line.strip_prefix("      "));
            let lines: Vec<_> = [first].into_iter().chain(rest).collect();
            let mut ways = lines.chunk_by(|_, next| !next.starts_with("or "));
            pasted.follow(ways.nth(way).unwrap());
        }
        pasted
    }

    fn follow(&mut self, way: &[&str]) {
        let (first, table) = (way[0], way[1..].join("\n") + "\n");
        let from = |start| first.find(start).map(|at| &first[at..]);
        if first.ends_with("--stubs file") {
            self.stubs += &table;
        } else if let Some((_, keys)) = first.split_once("[[grant]] with a reason and") {
            self.config += &format!("[[grant]]\nreason = 'pasted'\n{keys}\n{table}");
        } else if let Some((_, option)) = first.split_once("#[dry_test(") {
            self.options += &format!(", {}", option.rsplit_once(")]").unwrap().0);
            self.config += &table;
        } else if first.starts_with("or to read the real one") {
            self.config += &table;
        } else if let Some(statement) = from("dry.") {
            self.statements += statement;
        } else {
            let flag = from("--").unwrap_or_else(|| panic!("nothing to paste in {way:?}"));
            self.flags += &format!(" {}", flag.trim_end_matches(" and in dry-test.toml"));
            self.config += &table;
        }
    }
}

/// The listener is production's Unix socket.
fn scene() -> (Lab, UnixListener) {
    let lab = Lab::new();
    lab.write("package/fixture/list", "old\n");
    lab.write("package/data/plans.csv", "");
    lab.write("package/it's", "");
    lab.write("package/.env", "API_KEY=made-up-1412\n");
    lab.write("home/a \"key\"", "a decoy");
    lab.write("home/tool", "#!/bin/sh\n");
    lab.write("production/ledger", "old\n");
    let shop = rusqlite::Connection::open(lab.path("production/shop.db")).unwrap();
    shop.execute_batch("CREATE TABLE outbox (id)").unwrap();
    let socket = UnixListener::bind(lab.path("production/app.sock")).unwrap();
    (lab, socket)
}

fn script(kind: &Kind) -> String {
    format!("LAB=${{CARGO_MANIFEST_DIR%/*}}; {}", kind.script)
}

fn under_the_command(lab: &Lab, kind: &Kind, pasted: &Pasted) -> Ran {
    let Pasted { flags, stubs, config, .. } = pasted;
    lab.write("package/dry-test.toml", config);
    lab.write(
        "package/stubs.toml",
        &format!("[[command]]\nname = 'kubectl'\nargs = ['get']\n{stubs}"),
    );
    let line = format!(
        r#""$0" run --fixture fixture --stubs stubs.toml --env SINK={{http}} --decoy PLANS_KEY {flags} -- sh -ec "$1""#
    );
    let words = ["-c", &line, env!("CARGO_BIN_EXE_dry-test"), &script(kind)];
    run(with_credentials(lab.command("sh").args(words)))
}

/// Those that the hints tell the user to set.
fn with_credentials(command: &mut Command) -> &mut Command {
    let url = format!("redis://:{}@127.0.0.1", redis::PASSWORD);
    command.env("AUDIT_URL", url).env("PLANS_KEY", "made-up-7Tb1Kc4fQ9x2")
}

/// The library that this package's own tests link, which saves building it again.
fn library() -> PathBuf {
    let build = ["test", "--offline", "--no-run", "--message-format=json", "--test", CASES];
    let output = cargo().args(build).current_dir(ROOT).output().unwrap();
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let library = messages
        .flatten()
        .find(|it| it["target"]["name"] == "dry_test" && it["filenames"].is_array());
    library.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)))["filenames"][0]
        .as_str()
        .unwrap()
        .into()
}

/// A test binary with one test for each kind.
fn compile(library: &Path, project: &Lab, pasted: &[Pasted]) -> PathBuf {
    let test = |(kind, Pasted { options, statements, .. }): (&Kind, &Pasted)| {
        // An option is given once, and another kind pastes this one.
        let decoy = if kind.script.contains("PLANS_KEY") { r#", decoy = "PLANS_KEY""# } else { "" };
        format!(
            r#"#[dry_test::dry_test(fixture = "fixture", env(SINK = "{{http}}"){decoy}{options})]
            fn {}(dry: dry_test::Dry) {{
                dry.command("kubectl").args(["get"]);
                {statements}
                assert!(std::process::Command::new("sh").args(["-ec", {:?}]).status().unwrap().success());
            }}"#,
            kind.name,
            script(kind)
        )
    };
    let source =
        project.write("package/pasted.rs", &KINDS.iter().zip(pasted).map(test).collect::<String>());
    let mut rustc: Command = project.command(Path::new(env!("CARGO")).with_file_name("rustc"));
    rustc.args(["--test", "--edition=2024", "-Dwarnings", "-Cstrip=debuginfo"]).arg(source);
    rustc.arg(format!("--extern=dry_test={}", library.display()));
    run(rustc.arg("-L").arg(library.parent().unwrap())).has_status(0);
    project.path("package/pasted")
}

#[test]
fn every_hint_works_when_pasted_and_on_the_next_run() {
    in_private_network(&[CASES], || {
        if !has_programs(&["curl", "bash", "sqlite3", "redis-cli", "redis-server"]) {
            return;
        }
        let listen = |port| TcpListener::bind(("192.0.2.2", port)).unwrap();
        let _production =
            on_other_machine(|| ([6379, 9000].map(listen), UdpSocket::bind("192.0.2.2:8125")));
        let cache = Redis::start_with(6379, &[]).unwrap();
        ::redis::cmd("SET").arg(&["plan", "real"]).exec(&mut cache.connect()).unwrap();
        let api = on_other_machine(|| listen(8080));
        thread::spawn(move || {
            for mut client in api.incoming().flatten() {
                BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
                client.write_all(b"HTTP/1.0 200 OK\r\n\r\nreal").unwrap();
                // Closing with a body unread would reset the connection.
                let _ = client.shutdown(Shutdown::Write);
                let _ = io::copy(&mut client, &mut io::sink());
            }
        });

        for kind in KINDS {
            let (lab, _socket) = scene();
            let first = under_the_command(&lab, kind, &Pasted::default());
            first.has_status(1).never_says("dry.").never_says("#[");
            let pasted = Pasted::from(&first, kind.way);
            (0..2).for_each(|_| _ = under_the_command(&lab, kind, &pasted).has_status(0));
        }

        let lab = Lab::new();
        let sealed = || run(&mut lab.dry_test(&["seal", "--", "sh", "-c", TO_REDIS]));
        lab.write("package/dry-test.toml", &Pasted::from(&sealed(), 1).config);
        (0..2).for_each(|_| _ = sealed().has_status(0).never_says("refused"));

        let (library, project) = (library(), Lab::new());
        let in_a_test = |binary: &Path, lab: &Lab, kind: &Kind| {
            run(with_credentials(lab.command(binary).args(["--exact", kind.name])))
        };
        let scenes: Vec<_> = KINDS.iter().map(|kind| (scene(), kind)).collect();
        let binary =
            compile(&library, &project, &Vec::from_iter(KINDS.iter().map(|_| Pasted::default())));
        let paste = |((lab, _), kind): &((Lab, _), &Kind)| {
            Pasted::from(in_a_test(&binary, lab, kind).failed(), kind.way)
        };
        let pasted: Vec<_> = scenes.iter().map(paste).collect();
        let binary = compile(&library, &project, &pasted);
        for (((lab, _), kind), pasted) in scenes.iter().zip(&pasted) {
            lab.write("package/dry-test.toml", &pasted.config);
            (0..2).for_each(|_| _ = in_a_test(&binary, lab, kind).passed());
        }
    });
}
