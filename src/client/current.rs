//! [`Dry`]: the handle of the test that this process runs.

use std::path::{Path, PathBuf};

use super::{Command, Database, Effects, Http, Mail, link};
use crate::backend::TEST_CONTEXT;
use crate::wire::Request;

/// A guarded test's way to its workspace, its stubs and its effects.
///
/// Take it as the test's parameter, or from [`Dry::current`] anywhere in the test's process.
///
/// ```
/// use dry_test::{Dry, dry_test};
///
/// #[dry_test]
/// fn a_live_run_bills_once(dry: Dry) {
///     dry.http().expect("POST https://api.billing.test/v1/invoices").reply(201);
///     bill_customers();
/// }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Dry {
    workspace: &'static Path,
}

impl Dry {
    /// The handle of the test that this process runs.
    ///
    /// # Panics
    /// Outside a `#[dry_test]`, where nothing would be guarded.
    #[track_caller]
    pub fn current() -> Self {
        let context = TEST_CONTEXT
            .get()
            .expect("`Dry` works only inside a #[dry_test]; this code is not guarded");
        Self { workspace: &context.workspace }
    }

    /// The scratch working directory.
    pub fn workspace(&self) -> &'static Path {
        self.workspace
    }

    /// The sink that every HTTP and HTTPS request reaches.
    pub fn http(&self) -> Http {
        Http::new()
    }

    /// The sink that every mail reaches.
    pub fn mail(&self) -> Mail {
        Mail::new()
    }

    /// Puts a recording stub program of this name first on `PATH`.
    #[track_caller]
    pub fn command(&self, name: &str) -> Command {
        Command::new(name)
    }

    /// The test's own copy of the database of this name, which its attribute names too.
    pub fn database(&self, name: &str) -> Database {
        Database { name: name.to_owned() }
    }

    /// Runs `code` as set-up, and returns what it returns.
    ///
    /// What changes meanwhile in the scratch area and in the test's databases fails nothing, and is
    /// what they are compared with from then on. Every other effect still counts. If `code` panics,
    /// so do those changes.
    #[track_caller]
    pub fn arrange<T>(&self, code: impl FnOnce() -> T) -> T {
        link::answer::<()>(&Request::BeginArrange);
        let result = code();
        link::answer::<()>(&Request::EndArrange);
        result
    }

    /// As [`Self::arrange`], for set-up that is awaited.
    pub async fn arrange_async<T>(&self, code: impl IntoFuture<Output = T>) -> T {
        link::answer::<()>(&Request::BeginArrange);
        let result = code.await;
        link::answer::<()>(&Request::EndArrange);
        result
    }

    /// Runs `code`, and returns the effects that the test had meanwhile, from any thread or program.
    ///
    /// They are still blocked, but no longer fail the test. If `code` panics, they count after all.
    #[track_caller]
    #[must_use = "captured effects no longer fail the test, so assert on them"]
    pub fn capture<T>(&self, code: impl FnOnce() -> T) -> Effects {
        link::answer::<()>(&Request::BeginCapture);
        drop(code());
        Effects::new(link::answer(&Request::EndCapture))
    }

    /// A fresh copy of the SQLite source of this name in `dry-test.toml`, to change freely.
    #[track_caller]
    pub fn staging(&self, source: &str) -> PathBuf {
        link::answer(&Request::Stage(source.to_owned()))
    }
}

/// [`Dry`] as an rstest fixture: with `use dry_test::dry`, a case can take `dry: Dry`.
#[cfg(feature = "rstest")]
pub fn dry() -> Dry {
    Dry::current()
}

/// rstest gets a fixture by calling `default` on the type of its name, in whichever version the test
/// uses. `#[fixture]` would write this type too, but every project would have to build rstest for it.
#[cfg(feature = "rstest")]
#[doc(hidden)]
#[allow(non_camel_case_types)]
pub struct dry {}

#[cfg(feature = "rstest")]
#[allow(missing_docs, clippy::should_implement_trait)]
impl dry {
    pub fn default() -> Dry {
        dry()
    }
}
