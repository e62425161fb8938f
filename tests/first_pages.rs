//! The README and the book's first page show what their examples really print.
#![cfg(target_os = "linux")]

mod support;

use std::fs;

use support::network::in_private_network;
use support::{Lab, ROOT, book, has_programs, run};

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
