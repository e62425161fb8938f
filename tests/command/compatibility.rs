//! The files of version 0.1.0 still load, and its JSON reports have only gained fields.
//!
//! `samples/` uses every key of that version, and has the reports that it wrote. Never edit them to
//! make a test pass. A new key or field belongs in a new sample.

use std::fs;

use rstest::rstest;
use serde_json::Value;

use crate::support::network::in_private_network;
use crate::support::{Lab, ROOT, has_programs, run};

/// The package holds the samples.
fn lab_with_samples() -> Lab {
    let lab = Lab::new();
    for sample in fs::read_dir(format!("{ROOT}/tests/command/samples")).unwrap() {
        let sample = sample.unwrap();
        fs::copy(sample.path(), lab.path("package").join(sample.file_name())).unwrap();
    }
    lab
}

#[test]
fn every_key_of_the_configuration_loads() {
    let lab = lab_with_samples();
    lab.write("package/dry-test.toml", &lab.read("package/config.toml"));
    let ran = run(lab.dry_test(&["blocks"]).env("AUDIT_URL", "postgres://db.acme.test/billing"));
    for listed in [
        "ledger::live_*, shop::smoke: lists",
        "STAGING_URL, STAGING_KEY",
        "~/keys/staging, ./certificates",
        "./data, ~/notes",
        "db.staging.test:5432, [::1]:5433, ",
        "app.sock",
        "reports::*: single strings",
        "REPORTS_KEY",
        "~/reports",
        "./out",
        "127.0.0.1:8081",
        "uploads: ./uploads",
        "colony: ./colony.db",
        "billing: $AUDIT_URL, db.acme.test:5432",
        "shop: shop.acme.test:3306",
    ] {
        ran.has_status(0).says(listed);
    }
}

#[test]
fn every_key_of_the_stubs_file_works() {
    in_private_network(&[], || {
        if has_programs(&["curl"]) {
            let words = ["run", "--stubs=stubs.toml", "--", "sh", "meets_every_stub.sh"];
            run(&mut lab_with_samples().dry_test(&words)).has_status(0).says(
                "plans 203 two\n{\"id\":7}\nfrom a file\ndropped\n{}first refused\n\
                 applied\na warning\nstatus 4\n",
            );
        }
    });
}

#[rstest]
#[case::run(
    "run.json",
    "run --stubs=few_stubs.toml --decoy=BILLING_KEY --audit=books -- sh has_every_effect.sh"
)]
#[case::switch("switch.json", "switch MODE --dry=dry --live=live -- sh has_a_broken_switch.sh")]
fn a_report_has_only_gained_fields(#[case] sample: &str, #[case] line: &str) {
    in_private_network(&[], || {
        if !has_programs(&["curl"]) {
            return;
        }
        let lab = lab_with_samples();
        lab.write("package/dry-test.toml", "[[audit]]\nname = 'books'\ndir = '../production'");
        let mut words: Vec<_> = line.split(' ').collect();
        words.insert(1, "--json=../report.json");
        // The sample's curl refuses the sink without SSL_CERT_FILE, which now takes a pinned root.
        let pinned = "--cacert ${SSL_CERT_FILE:-/etc/ssl/certs/ISRG_Root_X1.pem}";
        lab.write(
            "bin/curl",
            &format!("#!/bin/sh\nPATH=${{PATH#*/bin:}} exec curl {pinned} \"$@\""),
        );
        let path = format!("{}:{}", lab.path_text("bin"), std::env::var("PATH").unwrap());
        run(lab.dry_test(&words).env("PATH", path)).has_status(1);
        let today = lab.read("report.json").replace(&lab.path_text("package"), "/srv/app");
        let released = lab.read(&format!("package/{sample}"));
        let [released, today] = [released, today].map(|text| serde_json::from_str(&text).unwrap());
        pretty_assertions::assert_eq!(released, without_new_fields(today, &released));
    });
}

fn without_new_fields(today: Value, released: &Value) -> Value {
    match (today, released) {
        (Value::Object(fields), Value::Object(known)) => {
            let keep = |(name, value): (String, _)| {
                known.get(&name).map(|old| (name, without_new_fields(value, old)))
            };
            Value::Object(fields.into_iter().filter_map(keep).collect())
        }
        (Value::Array(items), Value::Array(known)) if items.len() == known.len() => {
            items.into_iter().zip(known).map(|(item, old)| without_new_fields(item, old)).collect()
        }
        (value, _) => value,
    }
}
