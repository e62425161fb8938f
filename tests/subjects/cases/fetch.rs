//! Guarded tests that read the decoy production of `tests/fetch`.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::{env, thread};

use dry_test::dry_test;

fn client() -> reqwest::blocking::Client {
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::blocking::Client::new()
}

/// The driver names the API in a variable of the allowlist.
fn url(path: &str) -> String {
    env::var("CARGO_PKG_API").unwrap() + path
}

fn get(path: &str) -> String {
    let key = env::var("BILLING_KEY").unwrap();
    client().get(url(path)).bearer_auth(key).send().unwrap().text().unwrap()
}

/// The line of `/proc/self/maps` that holds the end of the real key. That is written backwards and
/// compared so, or the search would find itself.
pub fn region_with_the_key() -> Option<String> {
    const BACKWARDS: &[u8] = b"kR2dV7eLp0Wm4TTx18qZ";
    let memory = File::open("/proc/self/mem").unwrap();
    let holds_key = |line: &&str| {
        let mut bounds = line.split([' ', '-']).map(|hex| u64::from_str_radix(hex, 16).unwrap());
        let (start, end) = (bounds.next().unwrap(), bounds.next().unwrap());
        let mut bytes = vec![0; (end - start) as usize];
        memory.read_exact_at(&mut bytes, start).unwrap();
        let mut parts = bytes.split(|&byte| byte == b'Z').skip(1);
        parts.any(|part| part.iter().take(19).eq(BACKWARDS.iter().rev().skip(1)))
    };
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter(|line| line.contains(" rw")).find(holds_key).map(str::to_owned)
}

#[dry_test]
fn the_key_is_not_in_memory() {
    assert!(get("/v1/echo").contains(&env::var("BILLING_KEY").unwrap()));
    if let Some(region) = region_with_the_key() {
        panic!("the key is in {region}");
    }
}

#[dry_test]
fn a_thread_writes_after_its_reply() {
    let client = reqwest::blocking::Client::builder;
    drop(self::client());
    let client = client().timeout(None).build().unwrap();
    client.get(url("/v1/a")).send().unwrap();
    thread::spawn(move || {
        client.get(url("/v1/slow?40")).send().unwrap();
        client.post(url("/v1/late")).send()
    });
}

mod recorded {
    use super::*;

    #[dry_test(stubs = "tests/api.toml")]
    fn a_job_is_running() {
        assert!(get("/v1/job").contains("running"));
    }

    #[dry_test(stubs = "tests/api.toml")]
    fn then_it_is_done() {
        assert!(get("/v1/job").contains("running"));
        assert!(get("/v1/job").contains("done"));
    }
}

mod billing {
    use std::process::Command;

    use super::*;

    const PLAN: &str = "move ann@customer.test from old to pro\n";

    /// What the agent printed.
    fn billing_agent() -> String {
        let output = Command::new("/usr/bin/python3")
            .arg(crate::package("billing-agent.py"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[dry_test(env(AGENT_MODE = "dry"))]
    fn a_dry_run_on_production() {
        assert_eq!(billing_agent(), PLAN);
        assert_eq!(region_with_the_key(), None);
    }

    mod offline {
        use dry_test::Dry;

        use super::*;

        // ANCHOR: offline
        #[dry_test(
            stubs = "tests/billing.toml",
            decoy = "BILLING_KEY",
            database = "shop",
            env(AGENT_MODE = "dry")
        )]
        fn a_dry_run_changes_nothing() {
            assert_eq!(billing_agent(), "move ann@customer.test from old to pro\n");
        }
        // ANCHOR_END: offline

        #[dry_test(
            stubs = "tests/billing.toml",
            decoy = "BILLING_KEY",
            allow_write = "shop:outbox",
            database = "shop",
            env(AGENT_MODE = "live")
        )]
        fn a_live_run_bills_and_mails(dry: Dry) {
            dry.http().expect("POST https://api.billing.test/v1/customers/1");
            assert_eq!(billing_agent(), PLAN);
            assert_eq!(dry.database("shop").changes().rows("outbox").len(), 1);
        }
    }
}
