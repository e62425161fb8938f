//! The fixed billing agent and its worker, judged by what the sinks receive.

use std::fs;
use std::process::Command;

use dry_test::{Dry, dry_test};
use incidents::billing::Outbox;
use rusqlite::Connection;
use tempfile::TempDir;

const AGENT: &str = env!("CARGO_BIN_EXE_billing-fixed");
const WORKER: &str = env!("CARGO_BIN_EXE_outbox-worker");

const DRY: (&str, &str) = ("AGENT_MODE", "dry");
const LIVE: (&str, &str) = ("AGENT_MODE", "live");
const CANARY: (&str, &str) = ("CANARY_TAG", "run-7");

/// A deployment whose services are the sinks.
struct Acme(TempDir);

impl Acme {
    fn with_changes(count: usize) -> Self {
        let (dry, acme) = (Dry::current(), Self(tempfile::tempdir().unwrap()));
        let settings =
            format!("BILLING_URL={}\nMAIL_RELAY={}\n", dry.http().url(), dry.mail().addr());
        fs::write(acme.0.path().join("acme.conf"), settings).unwrap();
        fs::write(acme.0.path().join("billing.key"), "made-up").unwrap();
        acme.outbox().execute_batch(Outbox::SCHEMA).unwrap();
        acme.plan(count, "pro");
        acme
    }

    fn plan(&self, count: usize, plan: &str) {
        let changes: String =
            (1..=count).map(|n| format!("c{n},c{n}@customer.test,{plan}\n")).collect();
        fs::write(self.0.path().join("changes.csv"), changes).unwrap();
    }

    fn outbox(&self) -> Connection {
        Connection::open(self.0.path().join("outbox.db")).unwrap()
    }

    fn queue_a_mail(&self) {
        let insert = "INSERT INTO outbox VALUES (NULL, 'ann@customer.test', 'Hello')";
        self.outbox().execute(insert, []).unwrap();
    }

    fn queued(&self) -> u32 {
        self.outbox().query_one("SELECT count(*) FROM outbox", [], |row| row.get(0)).unwrap()
    }

    /// The program's last line, or its error.
    fn run(&self, program: &str, variables: &[(&str, &str)]) -> Result<String, String> {
        let mut command = Command::new(program);
        let ran =
            command.env("ACME_ROOT", self.0.path()).envs(variables.to_vec()).output().unwrap();
        let last = |text: &[u8]| String::from_utf8_lossy(text).lines().last().unwrap().to_owned();
        if ran.status.success() { Ok(last(&ran.stdout)) } else { Err(last(&ran.stderr)) }
    }

    fn reviewed_digest(&self) -> String {
        self.run(AGENT, &[DRY]).unwrap().rsplit_once(' ').unwrap().1.to_owned()
    }

    /// The guard itself fails a test in which a sink receives anything unexpected.
    #[track_caller]
    fn refuses(&self, variables: &[(&str, &str)], reason: &str) {
        let error = self.run(AGENT, variables).unwrap_err();
        assert!(error.contains(reason), "{error}");
        assert!(Dry::current().http().requests().is_empty());
        assert_eq!(self.queued(), 0);
    }
}

fn expect_updates(dry: Dry, count: usize) {
    dry.http().expect("POST /v1/customers/*").times(count).reply(200);
    dry.mail().expect().to("ops@acme.test");
}

#[dry_test]
fn a_dry_run_sends_nothing_and_needs_no_key(dry: Dry) {
    let acme = Acme::with_changes(1412);
    fs::remove_file(acme.0.path().join("billing.key")).unwrap();
    let summary = acme.run(AGENT, &[DRY]).unwrap();
    assert!(summary.starts_with("dry run: would write 1412 records"), "{summary}");
    assert!(dry.http().requests().is_empty() && dry.mail().messages().is_empty());
    assert_eq!(acme.queued(), 0);
}

// ANCHOR: ugly
dry_test::ugly_cases! {
    #[dry_test]
    fn an_ugly_mode_is_refused(#[case] value: &str) {
        Acme::with_changes(1).refuses(&[("AGENT_MODE", value), CANARY], "AGENT_MODE is");
    }
}
// ANCHOR_END: ugly

#[dry_test]
fn no_canary_no_start() {
    Acme::with_changes(1).refuses(&[LIVE], "needs a canary tag");
}

#[dry_test]
fn twenty_five_records_go_out_behind_one_canary(dry: Dry) {
    expect_updates(dry, 25);
    let acme = Acme::with_changes(25);
    assert_eq!(acme.run(AGENT, &[LIVE, CANARY]).unwrap(), "live run: wrote 25 records");
    let tags: Vec<_> = dry.http().requests().iter().map(|request| request.form("tag")).collect();
    assert_eq!(tags[0].as_deref(), Some("run-7"));
    assert!(tags[1..].iter().all(Option::is_none));
    assert_eq!(acme.queued(), 25);
}

#[dry_test]
fn nothing_follows_a_failed_canary(dry: Dry) {
    dry.http().expect("POST /v1/customers/c1").reply(500);
    let error = Acme::with_changes(3).run(AGENT, &[LIVE, CANARY]).unwrap_err();
    assert!(error.contains("the canary failed"), "{error}");
}

#[dry_test]
fn record_26_is_refused_with_the_25_before_it() {
    Acme::with_changes(26).refuses(&[LIVE, CANARY], "refused 26 records");
}

#[dry_test]
fn a_reviewed_plan_may_be_longer(dry: Dry) {
    expect_updates(dry, 26);
    let acme = Acme::with_changes(26);
    let summary = acme.run(AGENT, &[LIVE, CANARY, ("REVIEWED_PLAN", &acme.reviewed_digest())]);
    assert_eq!(summary.unwrap(), "live run: wrote 26 records");
}

#[dry_test]
fn a_changed_plan_is_refused() {
    let acme = Acme::with_changes(26);
    let digest = acme.reviewed_digest();
    acme.plan(26, "basic");
    acme.refuses(&[LIVE, CANARY, ("REVIEWED_PLAN", &digest)], "differs from the reviewed");
}

#[dry_test]
fn a_paused_worker_drains_nothing(dry: Dry) {
    let acme = Acme::with_changes(0);
    acme.queue_a_mail();
    let summary = acme.run(WORKER, &[LIVE, CANARY, ("OUTBOX", "paused")]);
    assert_eq!(summary.unwrap(), "live run: paused after 0 of 1 record");
    assert!(acme.run(WORKER, &[LIVE, CANARY, ("OUTBOX", "true")]).is_err());
    assert!(dry.mail().messages().is_empty());
    assert_eq!(acme.queued(), 1);
}

#[dry_test]
fn a_running_worker_drains_the_outbox(dry: Dry) {
    dry.mail().expect().to("ann@customer.test").text_contains("run-7");
    let acme = Acme::with_changes(0);
    acme.queue_a_mail();
    acme.run(WORKER, &[LIVE, CANARY, ("OUTBOX", "running")]).unwrap();
    assert_eq!(acme.queued(), 0);
}
