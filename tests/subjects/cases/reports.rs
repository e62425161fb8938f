use std::fs;

use dry_test::{Dry, dry_test};

#[dry_test]
fn writes_many_lines(dry: Dry) {
    dry.arrange(|| fs::write("notes", "set up\n")).unwrap();
    fs::write("notes", (0..100).map(|line| format!("line {line}\n")).collect::<String>()).unwrap();
}

#[dry_test]
fn ureq_gets_its_reply(dry: Dry) {
    crate::clients::choose_ring();
    dry.http().expect("POST https://api.acme.test/plan").reply(201);
    assert_eq!(ureq::post("https://api.acme.test/plan").send_empty().unwrap().status(), 201);
    // A client that follows SSL_CERT_FILE accepts the longer chain too.
    dry.http().stub("GET https://api.acme.test/plan");
    crate::clients::http().get("https://api.acme.test/plan").send().unwrap();
}
