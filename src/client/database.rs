//! [`Database`].

use super::link;
use crate::model::audit::Diff;
use crate::wire::Request;

/// The test's own copy of a database, from [`Dry::database`](super::Dry::database).
///
/// ```
/// use dry_test::{Dry, dry_test};
/// # fn sync_customers() {}
///
/// #[dry_test(database = "shop", allow_write = "shop:outbox")]
/// fn a_live_run_queues_one_mail(dry: Dry) {
///     sync_customers();
///     assert_eq!(dry.database("shop").changes().added("outbox").len(), 1);
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Database {
    pub(super) name: String,
}

impl Database {
    /// How it differs from what its set-up and [`Dry::arrange`](super::Dry::arrange) left: every
    /// committed row, with its values. Asking permits nothing.
    ///
    /// # Panics
    /// If the test has no such database, or it cannot be read.
    #[track_caller]
    pub fn changes(&self) -> Diff {
        link::answer(&Request::Changes(self.name.clone()))
    }
}
