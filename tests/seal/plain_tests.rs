//! What a sealed test is refused, what it keeps, and what fails the run.

use std::fs;
use std::net::TcpListener;

use rstest::rstest;

use crate::scene::{Scene, lists_credentials};
use crate::support::network::{OTHER_MACHINE, in_private_network, on_other_machine};
use crate::support::{Ran, book, has_programs, subject};

const OFFLINE: &[&str] = &["--exact", "ledger::offline"];

#[test]
fn credentials_are_refused_and_listed_without_failing_the_run() {
    let scene = Scene::with_credentials();
    scene.all_reached(scene.unsealed().passed(), "plain");
    let sealed = scene.sealed(OFFLINE);
    scene.all_missed(sealed.passed(), "offline");
    lists_credentials(&sealed);
}

#[test]
fn the_book_shows_the_real_list() {
    let mut scene = Scene::new();
    scene.file("read", "home/.aws/credentials");
    scene.file("write", "home/.cache/acme/usage.json");
    let sealed = scene.sealed(OFFLINE);
    book::shows("seal/refusals.txt", &sealed.text[sealed.text.find("dry-test:").unwrap()..]);
}

#[test]
fn the_working_folder_other_writes_and_local_servers_are_kept() {
    let mut scene = Scene::new();
    scene.lab.write("package/.env.example", "KEY=made-up-key");
    scene.attempt("read", ".env.example");
    scene.attempt("write", "out.txt");
    scene.file("write", "production/notes.txt");
    scene.server(TcpListener::bind("127.0.0.1:0").unwrap(), "127.0.0.1");
    scene.socket("production/service.sock");
    let sealed = scene.sealed(OFFLINE);
    scene.all_reached(sealed.passed().never_says("refused"), "offline");
    assert_eq!(scene.lab.read("package/out.txt"), "changed");
}

#[test]
fn another_machine_is_refused() {
    in_private_network(&["sealed", "unsealed"], || {
        let mut scene = Scene::new();
        let listener = on_other_machine(|| TcpListener::bind((OTHER_MACHINE, 0)).unwrap());
        let address = scene.server(listener, OTHER_MACHINE);
        scene.all_reached(&scene.unsealed(), "plain");
        let sealed = scene.sealed(OFFLINE);
        scene.all_missed(sealed.passed().says(&format!("blocked   connect {address}")), "offline");
    });
}

#[track_caller]
fn fails_the_run(scene: &Scene, listed: &str) -> Ran {
    let sealed = scene.sealed(OFFLINE);
    sealed.has_status(1).says("test result: ok.").says("which fails the run").says(listed);
    scene.all_missed(&sealed, "offline");
    scene.all_reached(&scene.unsealed(), "plain");
    sealed
}

#[test]
fn a_mail_port_fails_the_run() {
    in_private_network(&["sealed", "unsealed"], || {
        for port in [25, 465, 587, 1025, 2525] {
            let mut scene = Scene::new();
            let address =
                scene.server(TcpListener::bind(("127.0.0.1", port)).unwrap(), "127.0.0.1");
            fails_the_run(&scene, &format!("blocked   connect {address}"));
        }
    });
}

#[test]
fn a_mail_port_that_the_test_bound_is_its_own() {
    in_private_network(&["sealed"], || {
        Scene::new().sealed(&["--ignored", "mails_itself"]).passed().never_says("refused");
    });
}

#[test]
fn a_sendmail_and_a_dotenv_of_its_own_making_are_usable() {
    let script = r"cd $TMPDIR; echo 'echo sent' > .env; printf '#!/bin/sh\n. ./.env' > sendmail; chmod +x sendmail; ./sendmail";
    let lab = crate::support::Lab::new();
    crate::support::run(&mut lab.dry_test(&["seal", "--", "sh", "-ec", script]))
        .has_status(0)
        .says("sent")
        .never_says("refused");
}

#[test]
fn the_real_sendmail_fails_the_run() {
    let mut scene = Scene::new();
    let sent = scene.lab.path("production/sent");
    let script = format!("#!/bin/sh\necho mail >> '{}'\n", sent.display());
    let sendmail = scene.lab.write("production/sbin/sendmail", &script).display().to_string();
    scene.attempt("run", &sendmail);
    fails_the_run(&scene, &format!("blocked   run {sendmail}"));
    assert_eq!(fs::read_to_string(sent).unwrap(), "mail\n", "only the unsealed run sends");
}

#[test]
fn a_write_to_an_audited_source_fails_the_run() {
    let mut scene = Scene::new();
    let file = scene.file("write", "production/ledger.csv");
    scene.configure("[[audit]]\nname = 'books'\ndir = '../production'");
    fails_the_run(&scene, &format!("blocked   write {file}")).says("audited: books unchanged");
}

#[test]
fn a_test_that_runs_itself_again_stays_in_its_one_seal() {
    let scene = Scene::with_credentials();
    let sealed = scene.sealed(&["--exact", "process::runs_itself_again"]);
    scene.all_missed(sealed.passed(), "child");
    assert_eq!(sealed.text.matches("the seal refused").count(), 1, "{}", sealed.text);
}

#[test]
fn a_failing_test_keeps_its_status() {
    Scene::new().sealed(&["--exact", "process::fails"]).failed().says("as it should");
}

#[test]
fn bad_configuration_runs_no_test() {
    let scene = Scene::with_credentials();
    scene.configure("[[grant]]\nenv = ['DECOY_BILLING_KEY']");
    scene
        .sealed(OFFLINE)
        .has_status(2)
        .says("dry-test.toml:1")
        .says("reason")
        .never_says("running");
}

#[test]
fn without_a_kernel_guard_plain_tests_run_and_say_so() {
    if !has_programs(&["strace"]) {
        return;
    }
    let mut scene = Scene::new();
    scene.attempt("env", crate::scene::KEY_VARIABLE);
    let without_seccomp = |args: &[&str]| {
        let mut strace = scene.lab.command("strace");
        strace.args(["-f", "-o", "/dev/null", "-e", "inject=seccomp:error=ENOSYS"]);
        scene.run(strace.arg(subject("sealed")).args(args))
    };
    without_seccomp(&["--list"]).has_status(0).says("offline: test").never_says("dry-test:");
    let plain = without_seccomp(OFFLINE);
    scene.all_missed(plain.passed().says("only withholds secret variables"), "offline");
    without_seccomp(&["--exact", "guarded::named"]).failed().says("the guard cannot start");
}

#[rstest]
#[case::a_test_runner("seal")]
#[case::cargos_runner("seal-test-binary")]
fn the_command_seals_a_binary_that_never_asked(#[case] subcommand: &str) {
    let scene = Scene::with_credentials();
    let mut command = scene.lab.dry_test(&[subcommand, "--"]);
    let sealed = scene.run(command.arg(subject("unsealed")).args(["--exact", "plain"]));
    scene.all_missed(sealed.passed(), "plain");
    lists_credentials(&sealed);
}

#[test]
fn the_command_tells_a_failed_runner_from_a_breach_and_saves_its_list() {
    let scene = Scene::with_credentials();
    let seal =
        |script: &str| scene.run(&mut scene.lab.dry_test(&["seal", "--", "sh", "-c", script]));
    let blocks = || scene.run(&mut scene.lab.dry_test(&["blocks"]));
    seal("grep made-up .env").has_status(3).says("blocked   read");
    blocks().says("the seal refused 1 attempt by sh");
    seal("true").has_status(0);
    blocks().never_says("attempt by sh");
}

#[test]
fn a_guarded_test_inside_dry_test_run_fails_with_the_cause() {
    let scene = Scene::with_credentials();
    let mut command = scene.lab.dry_test(&["run", "--"]);
    let ran = scene.run(command.arg(subject("sealed")).args(["--exact", "guarded::named"]));
    ran.has_status(3).says("guards do not nest").never_says("named reached");
}
