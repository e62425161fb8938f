use std::thread;

use dry_test::{Dry, dry_test};
use lettre::message::{Attachment, MultiPart};
use lettre::{Message, SmtpTransport, Transport};

use crate::clients::{login, message, python, send, shell};

#[dry_test]
fn lettre_insists_on_starttls_and_logs_in(dry: Dry) {
    dry.mail().expect().from("billing@acme.test").to("ann@customer.test").subject("Hi");
    send(&message("ann@customer.test", "Hi")).unwrap();
    let mail = &dry.mail().messages()[0];
    assert_eq!((mail.user(), mail.text()), (Some("billing"), "Hello"));
}

#[dry_test]
fn lettre_starts_in_tls_and_keeps_a_pool(dry: Dry) {
    dry.mail().expect().times(3);
    let transport = SmtpTransport::relay("smtp.acme.test").unwrap().credentials(login()).build();
    assert!(transport.test_connection().unwrap());
    for _ in 0..3 {
        transport.send(&message("ann@customer.test", "Hi")).unwrap();
    }
}

#[dry_test]
fn lettre_may_be_told_where_to_go(dry: Dry) {
    dry.mail().expect().matching(|mail| mail.subject().len() == 2);
    let address = dry.mail().addr();
    let transport =
        SmtpTransport::builder_dangerous(address.ip().to_string()).port(address.port()).build();
    transport.send(&message("ann@customer.test", "Hi")).unwrap();
}

#[dry_test]
fn bcc_html_attachments_and_a_long_subject_are_decoded(dry: Dry) {
    let subject = "Änderung Ihres Tarifs: größere Grüße aus dem schönen Köln, für Jörg";
    dry.mail()
        .expect()
        .to("audit@acme.test")
        .subject(subject)
        .html_contains("Pay")
        .attachment("*.pdf");
    let html = r#"<a href="https://acme.test/pay?a=1&amp;b=2">Pay</a>"#;
    let parts = MultiPart::mixed()
        .multipart(MultiPart::alternative_plain_html("Grüße".to_owned(), html.to_owned()))
        .singlepart(
            Attachment::new("bill.pdf".into())
                .body(vec![0, 255], "application/pdf".parse().unwrap()),
        );
    let builder = Message::builder().from("billing@acme.test".parse().unwrap()).subject(subject);
    let builder =
        builder.to("ann@customer.test".parse().unwrap()).bcc("audit@acme.test".parse().unwrap());
    send(&builder.multipart(parts).unwrap()).unwrap();

    let mail = &dry.mail().messages()[0];
    assert!(String::from_utf8_lossy(mail.raw()).matches("=?utf-8?").count() >= 2);
    assert_eq!((mail.bcc(), mail.text()), (vec!["audit@acme.test"], "Grüße"));
    assert_eq!(mail.links(), ["https://acme.test/pay?a=1&b=2"]);
    assert_eq!(mail.attachments()[0].content(), [0, 255]);
}

#[dry_test]
fn smtplib_sends_over_both_kinds_of_tls(dry: Dry) {
    dry.mail().expect().from("").to("jörg@bücher.test").text_contains("Grüße").times(2);
    python(
        r"
import smtplib, ssl
context = ssl.create_default_context()
upgraded = smtplib.SMTP('smtp.acme.test', 587)
upgraded.starttls(context=context)
for client in upgraded, smtplib.SMTP_SSL('smtp.acme.test', context=context):
    client.login('billing', 'smtp-password-1')
    text = b'content-type: text/plain; charset=utf-8\r\ncontent-transfer-encoding: base64\r\n\r\nR3LDvMOfZQ=='
    client.sendmail('', ['jörg@bücher.test'], text, mail_options=['SMTPUTF8'])
    client.quit()
",
    );
}

#[dry_test]
fn smtplib_has_one_recipient_refused(dry: Dry) {
    dry.mail().expect().to("gone@customer.test").reply(550);
    dry.mail().expect().only_to(["ann@customer.test"]);
    let script = "import smtplib\n\
        refused = smtplib.SMTP('localhost').sendmail('a@acme.test', ['gone@customer.test', 'ann@customer.test'], 'Hi')\n\
        print({to: code for to, (code, _) in refused.items()})";
    assert_eq!(python(script), "{'gone@customer.test': 550}");
    assert_eq!(dry.mail().refused()[0].recipients(), ["gone@customer.test"]);
}

#[dry_test]
fn curl_sends_mail(dry: Dry) {
    dry.mail().expect().subject("Hi");
    shell(
        r"printf 'Subject: Hi\r\n\r\nHello' | curl -sS --ssl-reqd smtp://smtp.acme.test --mail-rcpt ann@customer.test -T -",
    );
}

#[dry_test]
fn sendmail_reaches_the_sink(dry: Dry) {
    dry.mail().expect().from("cron@acme.test").to("ann@customer.test").subject("Hi");
    shell(
        r"printf 'To: ann@customer.test\nSubject: Hi\n\nHello\n' | sendmail -t -f cron@acme.test",
    );
    assert_eq!(dry.mail().messages()[0].text(), "Hello");
}

#[dry_test]
fn sendmail_finds_the_recipients_of_a_mail_that_is_sent_on(dry: Dry) {
    dry.mail().expect().times(2);
    let first = r#"From: a@acme.test\nTo: "Doe, Ann" <ann@customer.test>\n\nHello\n"#;
    let resent =
        r"Resent-From: b@acme.test\nResent-To: bo@customer.test\nResent-Bcc: cy@customer.test\n";
    shell(&format!("printf '{first}' | sendmail -t; printf '{resent}{first}' | sendmail -t"));
    let messages = dry.mail().messages();
    assert_eq!(messages[0].recipients(), ["ann@customer.test"]);
    assert_eq!(messages[1].recipients(), ["bo@customer.test", "cy@customer.test"]);
    assert_eq!(messages[1].sender(), "b@acme.test");
}

#[dry_test]
fn multi_byte_charsets_are_decoded(dry: Dry) {
    let charsets = ["iso-2022-jp", "euc-jp", "shift_jis", "gb2312", "gb18030", "big5", "euc-kr"];
    dry.mail().expect().times(charsets.len());
    python(&format!(
        r"import base64, smtplib
for charset in {charsets:?}:
    text = '日本'.encode(charset)
    word = '=?%s?b?%s?=' % (charset, base64.b64encode(text).decode())
    head = 'Subject: %s\r\n %s\r\nContent-Type: text/plain; charset=%s\r\n\r\n' % (word, word, charset)
    with smtplib.SMTP('localhost') as server:
        server.sendmail('a@acme.test', ['ann@customer.test'], head.encode() + text)"
    ));
    for (message, charset) in dry.mail().messages().iter().zip(charsets) {
        assert_eq!((message.subject(), message.text()), ("日本日本", "日本"), "{charset}");
    }
}

mod fails {
    use super::*;

    #[dry_test]
    fn mail_from_a_background_thread() {
        thread::spawn(|| send(&message("ann@customer.test", "Your plan changed")))
            .join()
            .unwrap()
            .unwrap();
        println!("logged in with smtp-password-1");
    }

    #[dry_test]
    fn mail_to_someone_else(dry: Dry) {
        dry.mail().expect().to("ann@customer.test");
        send(&message("bo@customer.test", "Hi")).unwrap();
    }

    #[dry_test]
    fn unexpected_sendmail() {
        shell("echo Hello | sendmail ann@customer.test");
    }
}
