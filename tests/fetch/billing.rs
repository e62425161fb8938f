//! The billing incident: a dry run on production's real API and database, recorded and replayed.

use std::fs;
use std::process::Command;

use crate::api::{Api, KEY_TAIL, REAL_KEY};
use crate::support::network::in_private_network;
use crate::support::postgres::{self, PASSWORD, Postgres};
use crate::support::under::PYTHON;
use crate::support::{CASES, run, skip};

const AGENT: &str = include_str!("../../book/examples/fetch/billing-agent.py");
const SHOP: &str = include_str!("../../book/examples/fetch/shop.sql");
const CONFIG: &str = include_str!("../../book/examples/fetch/dry-test.toml");
const PLAN: &str = "move ann@customer.test from old to pro";

#[test]
fn a_dry_run_reads_production_and_replays_offline() {
    let Some(programs) = postgres::installed() else { return };
    if !Command::new(PYTHON).args(["-c", "import psycopg2"]).status().unwrap().success() {
        return skip("psycopg2");
    }
    in_private_network(&[CASES], || {
        read_record_and_replay(Api::on_other_machine(), Postgres::start(&programs, SHOP));
    });
}

fn read_record_and_replay(mut api: Api, shop: Postgres) {
    let mails = || shop.value("SELECT count(*) FROM outbox");
    // The agent is given the real ones, as on an operator's machine.
    let with_production = |command: &mut Command, mode: &str| {
        api.equip(command).env("AGENT_MODE", mode);
        command.envs([("BILLING_KEY", REAL_KEY), ("BILLING_READ_KEY", REAL_KEY)]);
        run(command.envs([("DATABASE_URL", shop.url()), ("SHOP_AUDIT_URL", shop.url())]))
    };
    let agent = |mode| {
        let words = ["run", "--record=tests/billing.toml", "--json=report.json", "--"];
        let ran =
            with_production(api.lab.dry_test(&words).args([PYTHON, "billing-agent.py"]), mode);
        ran.never_says(KEY_TAIL).never_says(PASSWORD);
        ran
    };
    api.lab.write("package/billing-agent.py", AGENT);
    api.lab.write("package/dry-test.toml", CONFIG);

    agent("dry").has_status(0).says(PLAN).says("1 request").says("statement");
    let recording = api.lab.read("package/tests/billing.toml");
    agent("live").has_status(1).says("/v1/customers/1").says("INSERT INTO outbox");
    assert_eq!(api.heard(), ["GET /v1/customers Bearer KEY"; 2]);
    assert_eq!((mails(), api.lab.read("package/tests/billing.toml")), ("0".into(), recording));

    let mut test = api.lab.case("billing::a_dry_run_on_production");
    with_production(&mut test, "").passed().never_says(KEY_TAIL).never_says(PASSWORD);
    assert_eq!(api.heard(), ["GET /v1/customers Bearer KEY"]);

    // Unguarded, the same live run does change production.
    with_production(api.lab.command(PYTHON).arg("billing-agent.py"), "live").has_status(0);
    assert_eq!((api.heard().len(), mails()), (2, "1".into()));

    drop(shop);
    api.stop();
    api.lab.write("package/shop.sql", SHOP);
    let throwaway = "[[database]]\nname = 'shop'\nengine = 'postgres'\nsetup = 'shop.sql'";
    api.lab.write("package/dry-test.toml", throwaway);
    run(&mut api.lab.cases("billing::offline::")).passed().says("2 passed");

    for folder in ["package", "home", "tmp"] {
        for entry in walkdir::WalkDir::new(api.lab.path(folder)).into_iter().flatten() {
            let content =
                if entry.file_type().is_file() { fs::read(entry.path()) } else { continue };
            let content = String::from_utf8_lossy(&content.unwrap()).into_owned();
            assert!(!content.contains(KEY_TAIL) && !content.contains(PASSWORD), "{entry:?}");
        }
    }
}
