//! Stub programs, and the record of their runs.

mod program;

use std::time::Duration;

pub(crate) use self::program::act_as;
use super::closures;
use super::rule::{Arrived, RuleHandle, Sink, caller, valid};
use crate::config::stubs::{Check, Condition, Output, Part, Program, Rule, Times};
use crate::wire::sinks::{Arrival, ProgramRun, RuleCall, Selection, SinkCall};

/// A stub program, first on `PATH`. It answers once its chain of calls ends, and can be changed later.
///
/// Left as it is, it may be run any number of times, prints nothing and succeeds. For different
/// answers to different arguments, ask for the same name again. Once any of them is narrowed, a run
/// that matches none fails the test.
///
/// ```no_run
/// # let dry = dry_test::Dry::current();
/// # fn launch() {}
/// let resolver = dry.command("resolve-key").stdout("key-123").times(1);
///
/// launch();
///
/// assert_eq!(resolver.calls()[0].args(), ["--profile", "agent"]);
/// ```
#[derive(Debug)]
pub struct Command {
    program: Program,
    handle: RuleHandle<Output>,
    /// The first change declares it, so that merely looking at the calls permits nothing.
    undeclared: Option<Rule<Output>>,
    output: Output,
}

impl Command {
    #[track_caller]
    pub(crate) fn new(name: &str) -> Self {
        let program = valid(Program::try_from(name.to_owned()));
        let handle = RuleHandle::undeclared(SinkCall::Command);
        handle.begin();
        handle.tell(SinkCall::DeclareProgram(program.clone()));
        let undeclared = Some(Rule::command(&program, caller()));
        Self { program, handle, undeclared, output: Output::default() }
    }

    /// Matches only these arguments, one for one. In each, `*` stands for any text.
    pub fn args(self, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let patterns = patterns.into_iter().map(Into::into).collect();
        self.narrow(Condition::new(Part::Arguments, Check::InOrder(patterns)))
    }

    /// Matches only if its input is like `pattern`. The program then waits for its input to end.
    pub fn stdin(self, pattern: &str) -> Self {
        self.narrow(Condition::like(Part::Input, pattern))
    }

    /// Matches only if `accepts` returns true. It runs on another thread, and a panic fails the test.
    #[track_caller]
    pub fn matching(self, accepts: impl Fn(&Invocation) -> bool + Send + Sync + 'static) -> Self {
        self.narrow(closures::condition(accepts))
    }

    /// Sets how often it must be run: `3`, `1..=3`, `1..`, or `0` to forbid it.
    #[track_caller]
    pub fn times(mut self, times: impl Into<Times>) -> Self {
        self.rule().set_times(times.into());
        self
    }

    /// Sets what it prints.
    pub fn stdout(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.change(|output| output.stdout = bytes.into().into())
    }

    /// Sets what it prints as errors.
    pub fn stderr(self, bytes: impl Into<Vec<u8>>) -> Self {
        self.change(|output| output.stderr = bytes.into().into())
    }

    /// Sets its exit status.
    pub fn status(self, status: u8) -> Self {
        self.change(|output| output.status = status)
    }

    /// Makes it read no input, as it must inside a shell's `while read` loop.
    pub fn ignore_stdin(self) -> Self {
        self.change(|output| output.leaves_input = true)
    }

    /// Every run of a program of this name so far, matching or not, in order.
    #[track_caller]
    pub fn calls(&self) -> Vec<Invocation> {
        Invocation::list(self.selection())
    }

    /// Every run, once there are `count`. It panics if that takes longer than `limit`.
    #[track_caller]
    pub fn wait_for(&self, count: usize, limit: Duration) -> Vec<Invocation> {
        Invocation::wait_for(self.selection(), count, limit)
    }

    fn selection(&self) -> Selection {
        Selection::Program(self.program.name().into())
    }

    fn rule(&mut self) -> &RuleHandle<Output> {
        if let Some(rule) = self.undeclared.take() {
            self.handle.declare(rule);
        }
        &self.handle
    }

    fn narrow(mut self, condition: Condition) -> Self {
        self.rule().change(RuleCall::Narrow, condition);
        self
    }

    fn change(mut self, change: impl FnOnce(&mut Output)) -> Self {
        change(&mut self.output);
        let output = self.output.clone();
        self.rule().change(RuleCall::SetReply, output);
        self
    }
}

/// One run of a stub program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invocation(ProgramRun);

impl Arrived for Invocation {
    type Reply = Output;
    const SINK: Sink<Output> = SinkCall::Command;
    const PLURAL: &str = "calls";

    fn of(arrival: Arrival) -> Option<Self> {
        if let Arrival::Invocation(run) = arrival { Some(Self(run)) } else { None }
    }
}

impl Invocation {
    /// The program's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its arguments. Bytes that are not UTF-8 become U+FFFD.
    pub fn args(&self) -> &[String] {
        &self.0.args
    }

    /// What it read from its standard input.
    pub fn stdin(&self) -> &[u8] {
        &self.0.stdin
    }
}
