//! Clients as applications set them up, knowing nothing of the sinks.

use std::process::{Command, Output};

use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::Credentials;
use lettre::{Message, SmtpTransport, Transport};

/// reqwest and ureq are built without their default provider, which is slow to compile.
#[allow(deprecated)]
pub fn choose_ring() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn http() -> reqwest::blocking::Client {
    choose_ring();
    reqwest::blocking::Client::new()
}

pub fn message(to: &str, subject: &str) -> Message {
    let builder = Message::builder().from("billing@acme.test".parse().unwrap());
    builder.to(to.parse().unwrap()).subject(subject).body("Hello".to_owned()).unwrap()
}

pub fn login() -> Credentials {
    Credentials::new("billing".into(), "smtp-password-1".into())
}

/// Insists on STARTTLS, and logs in.
pub fn send(message: &Message) -> Result<(), Error> {
    let transport = SmtpTransport::starttls_relay("smtp.acme.test")?.credentials(login()).build();
    transport.send(message).map(drop)
}

/// What a program printed. It must succeed.
#[track_caller]
pub fn output(program: &str, args: &[&str]) -> String {
    let Output { status, stdout, stderr } = Command::new(program).args(args).output().unwrap();
    assert!(status.success(), "{program}: {status}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap().trim_end().to_owned()
}

#[track_caller]
pub fn shell(script: &str) -> String {
    output("sh", &["-ec", script])
}

#[track_caller]
pub fn python(script: &str) -> String {
    output("python3", &["-c", script])
}
