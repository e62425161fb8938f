use std::process::{Command, Stdio};

use dry_test::{Dry, dry_test};

use crate::clients::shell;

#[dry_test]
fn arguments_input_output_and_status_are_kept(dry: Dry) {
    let tool = dry.command("tool").stdout("out").stderr("err").status(3);
    assert_eq!(shell("echo in | tool 'a b' '' 2>&1 || echo $?"), "outerr3");
    let call = &tool.calls()[0];
    assert_eq!((call.args(), call.stdin()), (&["a b", ""].map(String::from)[..], &b"in\n"[..]));
}

#[dry_test]
fn a_stub_hides_the_real_program(dry: Dry) {
    dry.command("curl");
    assert_eq!(shell("curl https://api.acme.test"), "");
    assert_eq!(dry.command("curl").calls().len(), 1);
}

#[dry_test(timeout = "20s")]
fn an_input_that_never_closes_does_not_hang_a_stub(dry: Dry) {
    dry.command("tool").times(1);
    let mut child = Command::new("tool").stdin(Stdio::piped()).spawn().unwrap();
    let _held_open = child.stdin.take();
    assert!(child.wait().unwrap().success());
}

#[dry_test]
fn a_stub_can_wait_for_slow_input(dry: Dry) {
    dry.command("tool").stdin("late\n").times(1);
    shell("(sleep 0.4; echo late) | tool");
}

#[dry_test]
fn a_stub_can_leave_its_input_to_a_loop(dry: Dry) {
    dry.command("tool").ignore_stdin().matching(|call| call.args().len() == 1).times(3);
    shell("seq 3 | while read line; do tool $line; done");
}

mod fails {
    use super::*;

    #[dry_test]
    fn a_forbidden_run(dry: Dry) {
        dry.command("resolve-key").times(0);
        shell("resolve-key --token hush-argument live");
    }

    #[dry_test(decoy = "BILLING_KEY")]
    fn a_decoy_that_goes_everywhere(dry: Dry) {
        dry.command("tool").times(0);
        shell(
            r#"curl -s -u "me:$BILLING_KEY" https://api.acme.test/a
               echo "$BILLING_KEY" | base64 | sendmail ann@customer.test
               echo "$BILLING_KEY" | tool
               echo "$BILLING_KEY" > key.txt"#,
        );
    }
}
