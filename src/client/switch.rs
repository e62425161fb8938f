//! The switch check from a Rust test.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fmt, thread};

use super::link;
use crate::config::stubs::StubsError;
use crate::config::{OptionError, Spec, Stubs, check_options};
use crate::model::{Body, Code, Entry, TestName};
use crate::report::{self, Palette};
use crate::switch::{self, Breach, Leeway, Plan, Table};
use crate::sys::{self, Test, registered};

/// Finds a broken dry-run switch by its effects.
///
/// It runs a function or a program, guarded and afresh each time, under the dry value, the live
/// value, no value, and every ugly one. The switch is sound only if
///
/// - the dry value succeeds without effects, and the live value has some;
/// - the two can be told apart by their output;
/// - there are no effects when the variable is unset;
/// - every other value is refused without effects, by a panic or a failing exit status.
///
/// A stubbed GET, HEAD or OPTIONS request is no effect, and neither is what
/// [`allow_write`](Self::allow_write) covers. Everything else is, also when expected.
///
/// Use it in a `#[dry_test]`, or in a plain test of a binary that holds one or [`seal!()`](crate::seal).
///
/// ```no_run
/// # fn sync_from_env() -> Result<(), String> { Ok(()) }
/// dry_test::Switch::new("AGENT_MODE")
///     .dry("dry")
///     .live("live")
///     .decoy("BILLING_KEY")
///     .check(|| sync_from_env().unwrap());
///
/// dry_test::Switch::new("DRY_RUN").preset_bool().dry("true").check_program(["sync"]);
/// dry_test::Switch::flag("--dry-run").check_program(["deploy", "staging"]);
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing runs until `check` or `check_program`"]
pub struct Switch {
    plan: Plan,
    spec: Spec,
    stubs: Option<PathBuf>,
}

impl Switch {
    /// The switch that this environment variable holds.
    ///
    /// If an argument of the program holds `{value}`, each value goes there instead.
    pub fn new(variable: &str) -> Self {
        Self::of(Plan { name: Some(variable.to_owned()), ..Plan::default() })
    }

    /// A flag that makes a program dry, such as `--dry-run`. It is run with and without.
    ///
    /// The flag goes last, or where an argument holds `{flag}`. [`dry`](Self::dry) and
    /// [`live`](Self::live) name further flags.
    pub fn flag(flag: &str) -> Self {
        Self::of(Plan { is_flag: true, ..Plan::default() }).dry(flag)
    }

    /// As [`flag`](Self::flag), for one that makes a program live, such as `--apply`.
    pub fn live_flag(flag: &str) -> Self {
        Self::of(Plan { is_flag: true, ..Plan::default() }).live(flag)
    }

    fn of(plan: Plan) -> Self {
        Self { plan, spec: Spec::default(), stubs: None }
    }

    /// The value that means "dry". Call it again for each further spelling.
    pub fn dry(mut self, value: &str) -> Self {
        self.plan.dry.push(value.to_owned());
        self
    }

    /// The value that means "live". Call it again for each further spelling.
    pub fn live(mut self, value: &str) -> Self {
        self.plan.live.push(value.to_owned());
        self
    }

    /// The switch is a boolean. After `dry("true")`, `false` must be live, every other word for
    /// true must be dry or refused, and every other word for false live or refused.
    pub fn preset_bool(self) -> Self {
        self.with(Leeway::Bool)
    }

    /// A value may mean the same in another letter case, or with stray spaces.
    pub fn any_case(self) -> Self {
        self.with(Leeway::AnyCase)
    }

    /// A value need not be refused, as long as it has no effects.
    pub fn fail_safe(self) -> Self {
        self.with(Leeway::FailSafe)
    }

    /// The code is live when the variable is unset, and may be when it is empty.
    pub fn live_by_default(self) -> Self {
        self.with(Leeway::LiveByDefault)
    }

    fn with(mut self, leeway: Leeway) -> Self {
        self.plan.leeway.push(leeway);
        self
    }

    /// Changes that match, such as a log's, count for no value. The pattern is as the attribute's.
    pub fn allow_write(mut self, glob: &str) -> Self {
        self.spec.allow_write.push(glob.to_owned());
        self
    }

    /// Sets another variable in every run, as the attribute's `env` does.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.spec.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Plants a fake secret in every run, as the attribute's `decoy` does.
    pub fn decoy(mut self, name: &str) -> Self {
        self.spec.decoys.push(name.to_owned());
        self
    }

    /// Starts every run in a fresh copy of this folder, which is relative to the package.
    pub fn fixture(mut self, folder: impl AsRef<Path>) -> Self {
        self.spec.fixture = Some(folder.as_ref().to_owned());
        self
    }

    /// As [`fixture`](Self::fixture), but the path keeps its place. Call it again for each further one.
    pub fn files(mut self, path: impl AsRef<Path>) -> Self {
        self.spec.files.push(path.as_ref().to_owned());
        self
    }

    /// Gives every run a fresh copy of this `[[database]]` of `dry-test.toml`.
    pub fn database(mut self, name: &str) -> Self {
        self.spec.databases.push(name.to_owned());
        self
    }

    /// Answers every run from this stubs file, which is relative to the package.
    ///
    /// A function can also declare its own, through [`Dry::current`](crate::Dry::current).
    pub fn stubs(mut self, file: impl AsRef<Path>) -> Self {
        self.stubs = Some(file.as_ref().to_owned());
        self
    }

    /// Ends any one run that takes longer. That is no refusal.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.spec.timeout = Some(limit);
        self
    }

    /// Checks a function, which reads the variable itself.
    ///
    /// # Panics
    /// With the table of values, if the switch is broken. Also if it cannot be checked.
    #[track_caller]
    pub fn check(&self, code: fn()) {
        self.report(code).assert_passed();
    }

    /// Checks a program, given with its arguments. It runs in the scratch workspace.
    ///
    /// # Panics
    /// As [`check`](Self::check) does.
    #[track_caller]
    pub fn check_program(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        self.report_program(words).assert_passed();
    }

    /// Runs the check on a function, and leaves the verdict to the caller.
    ///
    /// # Panics
    /// If it cannot be checked.
    #[track_caller]
    pub fn report(&self, code: fn()) -> SwitchReport {
        self.run(Entry::Body(Body {
            code: Code::Function(sys::offset_of(code)),
            thread_name: test_path(),
        }))
    }

    /// Runs the check on a program, and leaves the verdict to the caller.
    ///
    /// # Panics
    /// If it cannot be checked.
    #[track_caller]
    pub fn report_program(
        &self,
        words: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> SwitchReport {
        let command: Vec<OsString> = words.into_iter().map(|word| word.as_ref().into()).collect();
        assert!(!command.is_empty(), "the switch check was given no program");
        self.run(Entry::Program(command))
    }

    #[track_caller]
    fn run(&self, entry: Entry) -> SwitchReport {
        match self.table(&entry) {
            Ok(table) => SwitchReport(table),
            Err(error) => panic!("the switch {} could not be checked: {error}", self.plan.title()),
        }
    }

    fn table(&self, entry: &Entry) -> Result<Table, Error> {
        let &Test { module, manifest_dir, .. } = registered().next().ok_or(Error::NoSupervisor)?;
        check_options(&self.spec.env, &self.spec.decoys)?;
        // The supervisor names the folder, which has moved if the tests were built elsewhere.
        let package =
            PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or(manifest_dir.into()));
        let stubs = self.stubs.as_ref().map(|file| Stubs::read(package.join(file)));
        let spec = Spec { stubs: stubs.transpose()?, ..self.spec.clone() };
        let caller = TestName { path: test_path(), ..TestName::new(module, "") };
        let mut execute = |job, print| link::run(job, spec.clone(), print);
        Ok(switch::check(&self.plan, Some(caller), entry, &mut execute)?)
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(
        "this test binary has no supervisor of its own; \
         add `dry_test::seal!();` to it, or make this test a #[dry_test]"
    )]
    NoSupervisor,
    #[error(transparent)]
    Option(#[from] OptionError),
    #[error(transparent)]
    Stubs(#[from] StubsError),
    #[error(transparent)]
    Switch(#[from] switch::Error),
}

/// libtest names each thread after its test.
fn test_path() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}

/// What a [`Switch`] did under each value. It displays as the table.
#[must_use = "a broken switch fails nothing unless the report is asserted on"]
pub struct SwitchReport(Table);

impl SwitchReport {
    /// Whether every rule held.
    pub fn passed(&self) -> bool {
        self.0.passed()
    }

    /// The values that had effects and should have had none. `None` stands for "unset",
    /// or for the run without a flag.
    pub fn went_live(&self) -> Vec<Option<&str>> {
        self.0.breaching(Breach::WentLive).map(|trial| trial.value.as_deref()).collect()
    }

    #[track_caller]
    fn assert_passed(&self) {
        assert!(self.passed(), "{self}");
        print!("{self}");
    }
}

impl fmt::Display for SwitchReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let report = report::inert(&report::switch(&self.0, Palette::uncoloured()));
        formatter.write_str(&report)?;
        // Hints are worded for the command.
        if !self.passed() && report.contains(": --") {
            writeln!(formatter, "each option is a method of Switch: --fail-safe is .fail_safe()")?;
        }
        Ok(())
    }
}

impl fmt::Debug for SwitchReport {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
