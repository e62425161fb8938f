//! Runs the one `#[dry_test]` for which nextest has started this process.
//!
//! libtest then runs none of the program's code, so it needs no seal and no process of its own. It
//! runs in the supervisor, and the test is forked and guarded like any other.

use std::sync::Arc;

use super::audits::RunAudit;
use super::error::Error;
use super::plain_tests::TestBinary;
use super::requests::new_runner;
use super::run::Run;
use super::seal::exit_as;
use crate::client::link;
use crate::config::Granted;
use crate::model::{Kind, Observed, Outcome, TestName};
use crate::sys::{self, Main};
use crate::verdict::Verdict;

/// Whether nextest asks for one test, and libtest will call the attribute's own code for it.
pub(super) fn is_asked_for(run: &Run, tests: &TestBinary) -> bool {
    let mode = run.environment.get("NEXTEST_EXECUTION_MODE");
    mode.is_some_and(|mode| mode == "process-per-test")
        && tests.only_name().is_some_and(|path| {
            let function = path.rsplit("::").next().unwrap_or_default();
            sys::registered().any(|test| {
                test.name == function
                    && TestName::new(test.module, test.name).path == path
                    && test.is_called_by_libtest()
            })
        })
}

/// It fails unless the process has one thread.
pub(super) fn run(run: Arc<Run>, name: String, main: Main) -> ! {
    run.sealed_grants.get_or_init(Granted::default);
    let audit = match run.open().and_then(|()| RunAudit::begin(&run)) {
        Ok(audit) => audit,
        Err(error) => exit_as(&run, &name, Err(error)),
    };
    let shared = run.clone();
    link::run_jobs_here(Box::new(move |job, spec, printer| {
        new_runner(shared.clone()).in_foreground().run(job, spec, printer)
    }));
    main.run_alone(Box::new(move |status| {
        let judge = |audits| {
            let observed = Observed { audits, ..Observed::of(Outcome::Exited(status)) };
            Ok::<_, Error>(Verdict::of(&Kind::Seal, None, observed))
        };
        exit_as(&run, &name, audit.finish(&run).and_then(judge))
    }))
}
