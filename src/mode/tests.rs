use std::fs;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use proptest::collection::vec;
use proptest::prelude::*;
use rstest::rstest;

use super::*;

/// Logs that it was built, and each write. It cannot write the record `bad`.
#[derive(Clone, Default)]
struct Client(Arc<Mutex<Vec<String>>>);

impl Client {
    fn log(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    fn connect(&self) -> Result<Self, &'static str> {
        self.0.lock().unwrap().push("connect".into());
        Ok(self.clone())
    }

    /// The summary or the error, as printed.
    fn run(&self, gate: GateBuilder, records: &[String]) -> String {
        let outcome = gate.build(|| self.connect()).unwrap().run(records);
        outcome.map_or_else(|error| error.to_string(), |summary| summary.to_string())
    }
}

impl Writer for Client {
    type Record = String;
    type Error = &'static str;

    fn write(&mut self, permit: Permit<'_, String>) -> Result<(), &'static str> {
        let tag = permit.canary().map(|tag| format!(" [{tag}]")).unwrap_or_default();
        self.0.lock().unwrap().push(format!("{}{tag}", permit.record()));
        if permit.record() == "bad" { Err("no") } else { Ok(()) }
    }
}

impl AsyncWriter for Client {
    type Record = String;
    type Error = &'static str;

    async fn write(&mut self, permit: Permit<'_, String>) -> Result<(), &'static str> {
        Writer::write(self, permit)
    }
}

fn live() -> GateBuilder {
    Gate::builder(Mode::Live).canary("tag")
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

crate::ugly_cases! {
    fn an_ugly_value_is_refused_and_quoted(#[case] value: &str) {
        assert!(UGLY_VALUES.contains(&value));
        assert!(value.parse::<Mode>().unwrap_err().to_string().contains(&format!("{value:?}")));
        assert!(value.parse::<Flow>().is_err());
    }
}

#[test]
fn an_unset_switch_is_an_error_that_names_it() {
    let error = Mode::from_env("NO_SUCH_SWITCH").unwrap_err();
    assert_eq!(error.to_string(), r#"NO_SUCH_SWITCH is not set, but must be "dry" or "live""#);
}

#[test]
fn a_dry_run_appends_to_its_journal_and_builds_no_client() {
    let (client, folder) = (Client::default(), tempfile::tempdir().unwrap());
    let journal = folder.path().join("journal");
    let dry = || Gate::builder(Mode::Dry).limit(0).journal(&journal);
    assert_eq!(
        client.run(dry(), &words("a bé")),
        "dry run: would write 2 records; plan 6f44faedde9b8d56"
    );
    client.run(dry(), &["two\nlines\\".to_owned()]);
    assert_eq!(fs::read_to_string(&journal).unwrap(), "a\nbé\ntwo\\nlines\\\\\n");
    assert!(client.run(dry().journal(folder.path()), &[]).starts_with("cannot append to"));
    assert!(client.log().is_empty());
}

#[rstest]
fn a_live_gate_needs_a_canary_tag(#[values("", " ")] tag: &str) {
    assert_eq!(live().canary(tag).build(()).err(), Some(Refusal::NoCanary));
}

#[rstest]
#[case("", "live run: wrote 0 records", &[])]
#[case("a b", "live run: wrote 2 records", &["connect", "a [tag]", "b"])]
#[case("bad b", "the canary failed: no", &["connect", "bad [tag]"])]
#[case("a bad c", "stopped after 1 record: no", &["connect", "a [tag]", "bad"])]
fn the_canary_goes_first_and_a_failure_stops_the_rest(
    #[case] records: &str,
    #[case] outcome: &str,
    #[case] log: &[&str],
) {
    let (blocking, asynchronous) = (Client::default(), Client::default());
    assert_eq!(blocking.run(live(), &words(records)), outcome);
    assert_eq!(blocking.log(), log);

    fn sendable<T: Send>(future: T) -> T {
        future
    }
    let records = words(records);
    let gate = live().build(async || asynchronous.connect()).unwrap();
    let run = pin!(sendable(gate.run_async(&records)));
    assert!(matches!(run.poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(_)));
    assert_eq!(asynchronous.log(), log);
}

#[rstest]
#[case(0, "paused", "live run: paused after 0 of 3 records")]
#[case(2, "paused", "live run: paused after 1 of 3 records")]
#[case(2, "no", r#"stopped after 1 record: the switch is "no", but must be "running" or "paused""#)]
fn the_pause_switch_is_read_before_every_record(
    #[case] logged: usize,
    #[case] then: &'static str,
    #[case] outcome: &str,
) {
    let client = Client::default();
    let seen = client.clone();
    let switch = move || if seen.log().len() < logged { "running" } else { then }.parse();
    assert_eq!(client.run(live().pause_switch(switch), &words("a b c")), outcome);
    assert_eq!(client.log().len(), logged);
}

#[test]
fn a_client_that_cannot_be_built_fails_the_run() {
    let gate = live().reader(7).build(|| Err::<Client, _>("no key")).unwrap();
    assert_eq!((gate.mode(), gate.reader()), (Mode::Live, &7));
    assert!(matches!(gate.run(&words("a")), Err(RunError::Connect("no key"))));
}

#[rstest]
fn only_a_whole_digest_parses(
    #[values("", "1f", "+123456789abcdef", "0123456789abcdef0")] text: &str,
) {
    assert!(text.parse::<Digest>().unwrap_err().to_string().starts_with(&format!("{text:?}")));
}

proptest! {
    #[test]
    fn only_the_exact_words_are_modes(text in " ?(dry|live|Dry|LIVE|.{0,4})\n?") {
        let parsed = text.parse::<Mode>().ok().map(|mode| mode.to_string());
        prop_assert_eq!(parsed, ["dry", "live"].contains(&&*text).then_some(text));
    }

    #[test]
    fn an_unreviewed_plan_is_written_whole_or_not_at_all(
        size in 1..60_usize,
        limit in proptest::option::of(0..60_usize),
    ) {
        let client = Client::default();
        client.run(limit.map_or_else(live, |limit| live().limit(limit)), &vec!["a".into(); size]);
        prop_assert_eq!(client.log().len(), if size <= limit.unwrap_or(25) { size + 1 } else { 0 });
    }

    #[test]
    fn a_digest_admits_its_own_plan_and_no_other(
        reviewed in vec("[ab\n]{0,2}", 1..4),
        other in vec("[ab\n]{0,2}", 0..4),
    ) {
        let digest: Digest = Plan::of(&reviewed).digest().to_string().parse().unwrap();
        for plan in [&reviewed, &other] {
            let client = Client::default();
            let outcome = client.run(live().limit(0).reviewed(digest), plan);
            prop_assert_eq!(outcome.starts_with("refused"), *plan != reviewed);
            prop_assert_eq!(client.log().is_empty(), *plan != reviewed);
        }
    }
}
