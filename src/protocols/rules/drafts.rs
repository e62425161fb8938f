//! Tells whether a rule is still being built.
//!
//! A builder has no final call. A chain that is a whole statement ends when its handle is dropped.
//! One whose handle is kept in a variable gives no sign, so it counts as ended once its thread goes
//! to sleep, as that does when it waits for the code under test.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::time::{Duration, Instant};

use crate::wire::sinks::RuleId;

pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(1);
/// More than one, since a thread may sleep for a moment on a lock in the middle of a chain.
const CHECKS_ASLEEP: u32 = 5;
/// A thread that never sleeps has left the chain if it makes no change for this long.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// The rules whose handles still exist.
#[derive(Default)]
pub(super) struct Drafts(BTreeMap<RuleId, Draft>);

struct Draft {
    /// With none, the thread is known to be in a builder's method, even if it sleeps.
    thread: Option<i32>,
    changed_at: Instant,
    checks_asleep: u32,
}

impl Drafts {
    pub fn begin(&mut self, id: RuleId, thread: Option<i32>) {
        self.0.insert(id, Draft { thread, changed_at: Instant::now(), checks_asleep: 0 });
    }

    /// Any change may be the start of a new chain.
    pub fn note_change(&mut self, id: RuleId) {
        if let Some(draft) = self.0.get(&id) {
            self.begin(id, draft.thread);
        }
    }

    pub fn finish(&mut self, id: RuleId) {
        self.0.remove(&id);
    }

    /// Whether any rule may be half built. Until none is, ask again after [`CHECK_INTERVAL`].
    pub fn check(&mut self) -> bool {
        let (mut is_any_open, mut asleep) = (false, HashMap::new());
        for Draft { thread, changed_at, checks_asleep } in self.0.values_mut() {
            if *checks_asleep < CHECKS_ASLEEP && changed_at.elapsed() < LONGEST_PAUSE {
                is_any_open = true;
                let sleeps = asleep.entry(*thread).or_insert_with(|| thread.is_some_and(is_asleep));
                *checks_asleep += u32::from(*sleeps);
            }
        }
        is_any_open
    }
}

/// Also true for a thread that has ended, and on a system without `/proc`.
fn is_asleep(thread: i32) -> bool {
    let stat = fs::read(format!("/proc/{thread}/stat")).unwrap_or_default();
    // The state follows the name in brackets: `R` is running or ready to, and `D` waits for a disk.
    !matches!(stat.rsplit(|&byte| byte == b')').next(), Some([b' ', b'R' | b'D', ..]))
}
