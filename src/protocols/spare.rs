//! Tells a pool's spare connection from an attempt to reach something.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Mutex;

use super::endpoint::Endpoint;
use crate::lock;
use crate::model::{Action, Actor, Effect, Ledger};

const MOST_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub(super) struct Spares(Mutex<Endpoints>);

#[derive(Default)]
struct Endpoints {
    /// Where a message arrived, which is an effect in its own right.
    served: HashSet<Endpoint>,
    /// How many TLS connections went unused, and are spares only if a message follows.
    deferred: HashMap<(Endpoint, Actor), u64>,
}

impl Spares {
    pub fn note_served(&self, dialled: &Endpoint, named: &Endpoint) {
        let served = &mut lock(&self.0).served;
        if served.len() < MOST_REMEMBERED {
            served.insert(dialled.clone());
            if named != dialled {
                served.insert(named.clone());
            }
        }
    }

    pub fn was_served(&self, endpoint: &Endpoint) -> bool {
        lock(&self.0).served.contains(endpoint)
    }

    /// Leaves an unused TLS connection to be judged when the test ends. False if there are too many.
    pub fn defer(&self, endpoint: &Endpoint, by: &Actor) -> bool {
        let deferred = &mut lock(&self.0).deferred;
        let has_room = deferred.len() < MOST_REMEMBERED;
        if has_room {
            *deferred.entry((endpoint.clone(), by.clone())).or_default() += 1;
        }
        has_room
    }

    /// Records the deferred connections to servers that never got a message.
    pub fn record_unexplained(&self, ledger: &Ledger) {
        let Endpoints { served, deferred } = mem::take(&mut *lock(&self.0));
        for ((endpoint, by), times) in deferred {
            if !served.contains(&endpoint) {
                let action = Action::UntrustedCertificate { host: endpoint.host };
                ledger.record(Effect { times, ..Effect::new(action, by) });
            }
        }
    }
}
