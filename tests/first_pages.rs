//! The README and the book's first pages show what their examples really print.
#![cfg(target_os = "linux")]

mod support;

use std::fs;
use std::path::Path;

use support::network::in_private_network;
use support::{Lab, ROOT, book, has_programs, run, skip};

/// The report that the one test of this subject fails with.
fn report_of(lab: &Lab, subject: &str) -> String {
    let ran = run(&mut lab.test(subject, "a_dry_run_changes_nothing"));
    let start = ran.failed().text.find("a_dry_run_changes_nothing passed").expect(&ran.text);
    // The last line, if any, has this machine's path to the kept workspace.
    let ends = ["\n  workspace kept in", "\nfailures:"];
    let end = ends.iter().find_map(|end| ran.text[start..].find(end)).unwrap();
    ran.text[start..][..end].trim_end().to_owned() + "\n"
}

/// Replaces the content of the page's first code block in this language.
fn with_block(page: &str, language: &str, content: &str) -> String {
    let fence = format!("```{language}\n");
    let (before, rest) = page.split_once(&fence).unwrap();
    format!("{before}{fence}{content}{}", &rest[rest.find("```").unwrap()..])
}

#[test]
fn the_readme() {
    in_private_network(&["readme"], || {
        if !has_programs(&["curl"]) {
            return;
        }
        let source = include_str!("../book/examples/readme.rs");
        let (_, test) = source.split_once("// ANCHOR: test\n").unwrap();
        let (test, _) = test.split_once("// ANCHOR_END").unwrap();
        let readme = fs::read_to_string(format!("{ROOT}/README.md")).unwrap();
        let readme = with_block(&readme, "rust", test);
        let lab = Lab::new();
        lab.write("package/tests/shop/plans.csv", "ann,free\n");
        let shop = rusqlite::Connection::open(lab.path("package/tests/shop/shop.db")).unwrap();
        shop.execute("CREATE TABLE outbox (id INTEGER PRIMARY KEY, address, body)", []).unwrap();
        book::is_current("README.md", &with_block(&readme, "text", &report_of(&lab, "readme")));
        assert_eq!(shop.query_row("SELECT count(*) FROM outbox", [], |row| row.get(0)), Ok(0));
        assert_eq!(lab.read("package/tests/shop/plans.csv"), "ann,free\n");
    });
}

#[test]
fn the_first_test() {
    book::shows("first_test.txt", &report_of(&Lab::new(), "first_test"));
}

#[test]
fn the_first_run() {
    let lab = Lab::new();
    let mut shell = lab.command("sh");
    let ran = run(shell.arg(book::example("first_run.sh")).env("PATH", book::path_with_command()));
    let folder = lab.path("package");
    book::shows(
        "first_run.txt",
        &ran.has_status(1).text.replace(folder.to_str().unwrap(), "/srv/app"),
    );
    assert!(!lab.path("package/deploy.log").exists());
}

/// Does what "Getting started without Rust" says, block by block, in a home that has no cargo.
struct Reader {
    lab: Lab,
    /// The file that the page named last.
    file: String,
    output: String,
    statuses: Vec<i32>,
}

impl Reader {
    /// Returns what the block should hold.
    fn follow(&mut self, prose: &str, language: &str, block: &str) -> String {
        if let Some(name) = prose.trim_end().strip_suffix("`:") {
            self.file = format!("home/shop/{}", name.rsplit('`').next().unwrap());
        }
        match language {
            "python" => drop(self.lab.write(&self.file, block)),
            "diff" => {
                let (old, new) = block.strip_prefix('-').unwrap().split_once("\n+").unwrap();
                self.lab.write(&self.file, &self.lab.read(&self.file).replace(old, new.trim_end()));
            }
            // A wheel takes a release build. The release workflow installs it.
            "sh" if block.starts_with("pipx install") => {}
            "sh" => self.run(block),
            "text" => return self.output.clone(),
            _ => panic!("a block in {language:?}"),
        }
        block.to_owned()
    }

    fn run(&mut self, commands: &str) {
        let own = Path::new(env!("CARGO_BIN_EXE_dry-test")).parent().unwrap();
        let mut shell = self.lab.command("sh");
        shell.env_clear().env("PATH", format!("{}:/usr/bin:/bin", own.display()));
        shell.env("HOME", self.lab.path("home")).env("TMPDIR", self.lab.path("tmp"));
        let folder = ["home/shop", "home"].map(|it| self.lab.path(it));
        shell.current_dir(folder.iter().find(|it| it.exists()).unwrap());
        let ran = run(shell.args(["-ec", &format!("exec 2>&1\n{commands}")]));
        ran.never_says("cargo").never_says("#[").never_says("dry.");
        println!("{commands}{}", ran.text);
        self.statuses.push(ran.status.unwrap());
        // pytest says how long it took.
        let lines = ran.text.lines().map(|line| match line.split_once(" passed in ") {
            Some((count, _)) => format!("{count} passed in 0.05s\n"),
            None => format!("{line}\n"),
        });
        self.output = lines.collect();
    }
}

#[test]
fn the_page_without_rust() {
    if !Path::new("/usr/bin/pytest").exists() {
        return skip("/usr/bin/pytest");
    }
    let page = "book/src/without-rust.md";
    let text = fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    let mut reader =
        Reader { lab: Lab::new(), file: String::new(), output: String::new(), statuses: vec![] };
    let mut parts: Vec<_> = text.split("```").map(str::to_owned).collect();
    for [prose, fenced] in parts.as_chunks_mut().0 {
        let (language, block) = fenced.split_once('\n').unwrap();
        *fenced = format!("{language}\n{}", reader.follow(prose, language, block));
    }
    book::is_current(page, &parts.join("```"));
    // Only the run before the fix fails.
    assert_eq!(reader.statuses, [0, 0, 1, 0, 0, 0, 0, 0]);

    let shop = reader.lab.path("home/shop");
    let names = fs::read_dir(&shop).unwrap().map(|it| it.unwrap().file_name().into_string());
    let mut names: Vec<_> = names.flatten().filter(|name| !name.contains("cache")).collect();
    names.sort();
    assert_eq!(names.join(" "), "data dry-test.toml renew.py seal.xml switch.xml test_renew.py");
    assert_eq!(fs::read_dir(reader.lab.path("home")).unwrap().count(), 1);
    let outbox = rusqlite::Connection::open(shop.join("data/shop.db")).unwrap();
    let mails = || outbox.query_row("SELECT count(*) FROM outbox", [], |row| row.get(0));
    assert_eq!(mails(), Ok(0));
    reader.run("pytest -q");
    assert_eq!(mails(), Ok(1), "unsealed, the page's test queues a real mail");
}

#[test]
fn bash_completes_the_subcommands_that_help_lists_and_their_options() {
    let lab = Lab::new();
    let offered = |words: &str| {
        let script = format!(
            r#"source <(dry-test completions bash)
               COMP_WORDS=(dry-test {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
               _dry__test dry-test "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        run(lab.command("bash").args(["-c", &script]).env("PATH", book::path_with_command())).text
    };
    assert_eq!(offered("s"), "seal switch\n");
    assert_eq!(offered("run --fix"), "--fixture\n");
    run(&mut lab.dry_test(&["completions", "csh"])).has_status(2).says("zsh");
}
