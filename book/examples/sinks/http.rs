use std::thread;
use std::time::Duration;

use dry_test::{Dry, Response, dry_test};
use serde_json::{Value, json};

use crate::clients::http as client;

// ANCHOR: basics
#[dry_test]
fn a_live_run_updates_each_customer(dry: Dry) {
    dry.http().stub("GET https://api.billing.test/customers").reply_json(["ann", "bo"]);
    dry.http().expect("POST https://api.billing.test/customers/*").times(2).reply(204);

    upgrade_customers();

    assert_eq!(dry.http().requests()[1].path(), "/customers/ann");
}
// ANCHOR_END: basics

// ANCHOR: matching
#[dry_test]
fn the_upgrade_is_to_gold(dry: Dry) {
    dry.http().stub("GET /customers").reply_json(["ann"]);
    dry.http()
        .expect("POST /customers/ann")
        .query("notify", "false")
        .header("authorization", "Bearer *")
        .json_includes(json!({ "plan": "gold" }))
        .matching(|request| request.json::<Value>()["seats"].as_u64() < Some(10));

    upgrade_customers();
}
// ANCHOR_END: matching

// ANCHOR: replies
#[dry_test]
fn a_busy_server_is_tried_again(dry: Dry) {
    dry.http()
        .expect("GET /usage")
        .reply(503)
        .reply(Response::new(503).header("retry-after", "0"))
        .reply_with(|request| Response::new(200).text(request.query("month").unwrap()));

    assert_eq!(usage_with_retries("may"), "may");
}
// ANCHOR_END: replies

// ANCHOR: waiting
#[dry_test]
fn the_worker_reports_in(dry: Dry) {
    let heartbeat = dry.http().expect("PUT /heartbeat");

    start_worker();

    assert_eq!(heartbeat.wait_for(1, Duration::from_secs(30))[0].text(), "alive");
}
// ANCHOR_END: waiting

fn upgrade_customers() {
    let (client, url) = (client(), "https://api.billing.test/customers");
    for name in client.get(url).send().unwrap().json::<Vec<String>>().unwrap() {
        let request = client.post(format!("{url}/{name}?notify=false")).bearer_auth("key");
        request.json(&json!({ "plan": "gold", "seats": 2 })).send().unwrap();
    }
}

fn usage_with_retries(month: &str) -> String {
    let fetch =
        |_| client().get(format!("https://api.billing.test/usage?month={month}")).send().unwrap();
    (0..5).map(fetch).find(|reply| reply.status().is_success()).unwrap().text().unwrap()
}

fn start_worker() {
    thread::spawn(|| client().put("https://api.billing.test/heartbeat").body("alive").send());
}
