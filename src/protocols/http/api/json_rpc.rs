//! JSON-RPC, whose replies must repeat each call's id.

use serde_json::{Value, json};

use super::{Call, Intent, Style, batch};
use crate::config::stubs::HttpResponse;

/// The calls that await a reply. A notification has no id, and gets none.
pub(super) struct Ids {
    ids: Vec<Value>,
    is_batch: bool,
}

pub(super) fn call(json: &Value) -> Option<Call> {
    let calls = batch(json);
    calls.iter().find(|call| call.get("jsonrpc").is_some() && call["method"].is_string())?;
    let method = |call: &Value| call["method"].as_str().unwrap_or("no method").to_owned();
    let ids = calls.iter().filter_map(|call| call.get("id").cloned()).collect();
    Some(Call {
        operations: calls.iter().map(method).collect(),
        intent: Intent::Unknown,
        style: Style::JsonRpc(Ids { ids, is_batch: json.is_array() }),
    })
}

/// Whether this is a result or an error that is addressed to no call yet.
pub(super) fn lacks_id(outcome: &Value) -> bool {
    outcome.get("id").is_none() && outcome.get("result").or(outcome.get("error")).is_some()
}

/// Gives `reply` a body in which every call has `outcome`, which is an object.
pub(super) fn answer(calls: &Ids, outcome: &Value, reply: HttpResponse) -> HttpResponse {
    let addressed = |id: &Value| {
        let mut answer = outcome.clone();
        (answer["jsonrpc"], answer["id"]) = (json!("2.0"), id.clone());
        answer
    };
    match &calls.ids[..] {
        [] => HttpResponse { content_type: None, body: Default::default(), ..reply },
        [id] if !calls.is_batch => reply.with_json(&addressed(id)),
        ids => reply.with_json(&ids.iter().map(addressed).collect()),
    }
}
