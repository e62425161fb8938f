use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rstest::rstest;

use super::*;
use crate::wire::sinks::LARGEST_BODY;

pub(super) fn mail(to: &[&str], content: &str) -> String {
    let recipients: String = to.iter().map(|to| format!("RCPT TO:<{to}>\r\n")).collect();
    format!("MAIL FROM:<me@a.test>\r\n{recipients}DATA\r\n{content}\r\n.\r\n")
}

pub(super) const MULTIPART: &str = "\
    subject: =?utf-8?q?Gr=C3=BC?=\r\n =?utf-8?b?w59l?=\r\nto: Ann <ann@b.test>\r\n\
    x-note: =?iso-8859-1?q?caf=E9?=\r\ncontent-type: multipart/mixed; boundary=m\r\n\r\n\
    --m\r\ncontent-type: multipart/alternative; boundary=a\r\n\r\n\
    --a\r\ncontent-transfer-encoding: base64\r\n\r\nSGVsbG8=\r\n\
    --a\r\ncontent-type: text/html\r\n\r\n<a href=\"https://b.test/x\">Hello</a>\r\n--a--\r\n\
    --m\r\ncontent-type: text/csv\r\ncontent-disposition: attachment; filename=a.csv\r\n\r\n\
    1,2\r\n--m--";

fn codes(replies: &str) -> String {
    let last_lines = replies.lines().filter(|line| line.as_bytes()[3] == b' ');
    last_lines.map(|line| &line[..3]).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_pipelined_mail_is_decoded() {
    let sinks = sinks_with("[[mail]]\nto = 'ANN@*'\nsubject = 'Grü*'\nattachment = '*.csv'");
    let session = format!("EHLO a\r\n{}QUIT\r\n", mail(&["ann@b.test", "bo@b.test"], MULTIPART));
    assert_eq!(codes(&sinks.exchange(25, session)), "220 250 250 250 250 354 250 221");
    let message = &sinks.messages()[0];
    assert_eq!((message.text(), message.header("X-Note")), ("Hello", Some("café")));
    assert_eq!(
        (message.bcc(), message.links()),
        (vec!["bo@b.test"], vec!["https://b.test/x".into()])
    );
    let file = &message.attachments()[0];
    assert_eq!(
        (file.name(), file.content_type(), file.content()),
        ("a.csv", "text/csv", &b"1,2"[..])
    );
    assert_eq!(sinks.outcome(), [r#"ok <me@a.test> ann@b.test,bo@b.test "Grüße""#]);
}

#[rstest]
#[case(
    "MAIL FROM:<> BODY=8BITMIME SMTPUTF8\r\nRCPT TO:<jörg@bücher.test>\r\n",
    "<> jörg@bücher.test"
)]
#[case("mail from: <a@b.test> size=10\r\nrcpt to:<root>\r\n", "<a@b.test> root")]
#[case("MAIL FROM:<app>\r\nRCPT TO:<a@[127.0.0.1]>\r\n", "<app> a@[127.0.0.1]")]
#[case("MAIL FROM:a@b.test\r\nRCPT TO:<o'b+tag@localhost>\r\n", "<a@b.test> o'b+tag@localhost")]
fn unusual_envelopes_are_accepted(#[case] envelope: &str, #[case] expected: &str) {
    let sinks = sinks_with("");
    sinks.exchange(25, format!("HELO [127.0.0.1]\r\n{envelope}DATA\r\n.\r\n"));
    assert_eq!(sinks.outcome(), [format!("{expected} \"\"")]);
}

#[test]
fn stuffed_dots_are_restored() {
    let sinks = sinks_with("");
    sinks.exchange(25, mail(&["a@b.test"], "subject: s\r\n\r\n..\r\n..a\r\nb"));
    assert_eq!(sinks.messages()[0].text(), ".\n.a\nb");
}

#[test]
fn one_recipient_is_refused_and_the_other_gets_the_mail() {
    let sinks = sinks_with("[[mail]]\nto = 'gone@*'\nreply = 550\n[[mail]]\nonly_to = ['ann@*']");
    let replies = sinks.exchange(25, mail(&["gone@b.test", "ann@b.test"], "subject: s\r\n"));
    assert_eq!(codes(&replies), "220 250 550 250 354 250");
    let expected = [r#"ok <me@a.test> gone@b.test "" 550"#, r#"ok <me@a.test> ann@b.test "s""#];
    assert_eq!(sinks.outcome(), expected);
}

#[test]
fn a_mail_is_deferred_once_and_then_accepted() {
    let sinks = sinks_with("[[mail]]\nreplies = [451, 250]");
    let replies = sinks.exchange(587, mail(&["a@b.test"], "subject: s\r\n").repeat(2));
    assert_eq!(codes(&replies), "220 250 250 354 451 250 250 354 250");
    assert_eq!(sinks.messages().len(), 1);
    assert_eq!(sinks.outcome().len(), 2);
}

#[rstest]
#[case("AUTH PLAIN {plain}\r\n")]
#[case("AUTH PLAIN\r\n{plain}\r\n")]
#[case("AUTH LOGIN\r\nYW5u\r\n{password}\r\n")]
#[case("AUTH LOGIN YW5u\r\n{password}\r\n")]
#[case("AUTH XOAUTH2 {bearer}\r\n")]
fn a_login_is_traced_and_hidden(#[case] login: &str) {
    let sinks = sinks_with("");
    let password = sinks.decoy();
    let login = login
        .replace("{plain}", &STANDARD.encode(format!("\0ann\0{password}")))
        .replace(
            "{bearer}",
            &STANDARD.encode(format!("user=ann\x01auth=Bearer {password}\x01\x01")),
        )
        .replace("{password}", &STANDARD.encode(password));
    assert!(sinks.exchange(587, login + &mail(&["a@b.test"], "")).contains("\n235 "));
    assert_eq!(sinks.messages()[0].user(), Some("ann"));
    assert_eq!(sinks.context.redactor.text(password), "<redacted>");
    assert_eq!(sinks.outcome(), [r#"<me@a.test> a@b.test "" ["KEY"]"#]);
}

#[rstest]
#[case(
    "MAIL FROM:<a@b.test>\r\nRCPT TO:<c@d.test>\r\nQUIT\r\n",
    "to <c@d.test> was begun and given up"
)]
#[case("MAIL FROM:<a@b.test>\r\nRCPT TO:<c@d.test>\r\nDATA\r\nsubj", "was cut off or stalled")]
#[case("EHLO a\r\nMAIL FR", "truncated")]
#[case("FROB\r\nQUIT\r\n", "malformed SMTP")]
#[case("DATA\r\nQUIT\r\n", "before any recipient")]
#[case("AUTH PLAIN *\r\nQUIT\r\n", "login")]
#[case(&format!("MAIL FROM:<> SIZE={}\r\nQUIT\r\n", LARGEST_BODY + 1), "limit of 64 MB")]
fn a_broken_or_stalled_session_is_recorded(#[case] session: &str, #[case] problem: &str) {
    let sinks = sinks_with("[[mail]]\ntimes = { at_least = 0 }");
    let mut client = sinks.dial(25);
    client.write_all(session.as_bytes()).unwrap();
    read_all(&mut client);
    assert_one(sinks.outcome(), problem);
}

#[test]
fn a_mail_over_the_limit_is_refused() {
    let sinks = sinks_with("");
    let content = format!("{}\r\n", "a".repeat(1 << 20)).repeat(64);
    let _ = sinks.dial(25).write_all(mail(&["a@b.test"], &content).as_bytes());
    assert_one(sinks.outcome(), "limit of 64 MB");
}

#[test]
fn a_session_without_mail_counts_unless_mail_is_expected() {
    let sinks = sinks_with("");
    sinks.exchange(25, "EHLO a\r\nNOOP\r\nQUIT\r\n");
    assert_one(sinks.outcome(), "sent no mail");
    let sinks = sinks_with("[[mail]]\ntimes = { at_most = 1 }");
    sinks.exchange(25, "EHLO a\r\nNOOP\r\nQUIT\r\n");
    assert!(sinks.outcome().is_empty());
}

#[test]
fn mail_written_just_before_exit_is_recorded() {
    let sinks = sinks_with("");
    sinks.dial(25).write_all(mail(&["a@b.test"], "").repeat(3).as_bytes()).unwrap();
    assert_eq!(sinks.outcome(), [r#"<me@a.test> a@b.test "" x3"#]);
}
