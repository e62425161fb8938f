use super::*;
use crate::config::stubs::Output;
use crate::wire::sinks::Input;

fn start(sinks: &Sinks, line: &str) -> (u64, Input) {
    let mut words = line.split(' ').map(String::from);
    let started = SinkCall::ProgramStarted { name: words.next().unwrap(), args: words.collect() };
    let SinkReply::Read { ticket, input } = sinks.call(started, &Actor::default()) else {
        panic!()
    };
    (ticket, input)
}

pub(super) fn run(sinks: &Sinks, line: &str, input: &[u8]) -> Output {
    let read = SinkCall::ProgramRead { ticket: start(sinks, line).0, input: input.to_vec().into() };
    let SinkReply::Exit(output) = sinks.call(read, &Actor::default()) else { panic!() };
    output
}

#[test]
fn a_program_answers_by_its_arguments() {
    let sinks =
        sinks_with("[[command]]\nname = 'kubectl'\nargs = ['get', '*']\nstdout = 'x'\nstatus = 3");
    assert_eq!(sinks.command_names(), ["kubectl"]);
    let output = run(&sinks, "kubectl get pods", sinks.decoy().as_bytes());
    assert_eq!((&output.stdout[..], output.status), (&b"x"[..], 3));
    assert_eq!(run(&sinks, "kubectl delete pods", b""), Output::default());
    let expected = [r#"ok kubectl ["get", "pods"] ["KEY"]"#, r#"kubectl ["delete", "pods"]"#];
    assert_eq!(sinks.outcome(), expected);
}

#[test]
fn a_program_waits_for_input_only_if_a_rule_needs_it() {
    let sinks = sinks_with(
        "[[command]]\nname = 'a'\n[[command]]\nname = 'b'\nstdin = '*'\n\
         [[command]]\nname = 'c'\nignore_stdin = true",
    );
    let inputs = ["a", "b", "c", "sendmail -t", "sendmail -ti"].map(|line| start(&sinks, line).1);
    assert_eq!(inputs, [Input::Ready, Input::All, Input::Nothing, Input::UpToDot, Input::All]);
}

#[test]
fn a_program_that_is_killed_while_it_reads_still_counts() {
    let sinks = sinks_with("[[command]]\nname = 'deploy'\ntimes = 0");
    start(&sinks, "deploy now");
    assert_eq!(sinks.outcome(), [r#"deploy ["now"]"#]);
}

#[test]
fn sendmail_goes_to_the_mail_sink() {
    let sinks = sinks_with("[[mail]]\nto = 'gone@*'\nreply = 550");
    let text = b"From: me@a.test\nTo: ann@b.test\nBcc: bo@b.test\nSubject: s\n\nHello\n";
    assert_eq!(run(&sinks, "sendmail -t", text).status, 0);
    assert_eq!(sinks.messages()[0].bcc(), ["bo@b.test"]);
    sinks.recorded();
    assert_eq!(run(&sinks, "sendmail -f x@a.test gone@b.test", text).status, 69);
    run(&sinks, "sendmail -q", b"");
    assert_eq!(sinks.outcome(), [r#"ok <x@a.test> gone@b.test "" 550"#, r#"sendmail ["-q"]"#]);
}
