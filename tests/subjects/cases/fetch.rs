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
