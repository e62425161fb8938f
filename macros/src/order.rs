//! Decides whether the test can be written now, or other attributes have to expand first.

use proc_macro::{Delimiter, Literal, TokenStream, TokenTree};

use crate::attribute::{Attribute, Role};
use crate::error::{Error, Result};
use crate::function::Function;
use crate::lock::{self, Lock};
use crate::options::Text;
use crate::source::{self, Neighbours};
use crate::tokens::{code, flatten, group, is_word};

/// The state that the attribute passes on each time that it moves below other attributes.
pub struct Progress {
    pub options: TokenStream,
    /// A test attribute has expanded above. Unless it left a `#[test]` in sight, the test is
    /// registered already.
    registered: bool,
    /// A lock was written above, so one has to be found in the body.
    locked: bool,
    /// The attributes that it last moved below. If they are all still there, they are not macros.
    waited_for: String,
    /// From a `#[should_panic]` that was taken away before libtest could see it.
    expected_panic: Option<String>,
}

pub enum Step {
    /// The function, with the attribute further down.
    Wait(Function),
    Expand(Test),
}

/// A function that no other attribute will change, apart from taking locks around it.
pub struct Test {
    pub function: Function,
    pub locks: Vec<Lock>,
    pub expected_panic: Option<String>,
    /// Another attribute has made it a test.
    pub registered_above: bool,
    /// libtest has seen the `#[should_panic]`, and would take a failure for a pass.
    pub libtest_expects_panic: bool,
}

impl Progress {
    pub fn begin(options: TokenStream, function: &Function) -> Result<Self> {
        let written = source::neighbours(function.name.span());
        check_cases(written.as_ref(), function)?;
        let written = written.unwrap_or_default();
        check_dry_parameter(&written)?;
        check_test_case(&written, function)?;
        Ok(Self {
            options,
            registered: written
                .directly_above()
                .any(|role| role.registers() || role == Role::OtherTest),
            locked: written.directly_above().any(|role| role == Role::Lock),
            waited_for: String::new(),
            expected_panic: None,
        })
    }

    pub fn resume(tokens: TokenStream) -> Result<Self> {
        match &flatten(tokens)[..] {
            [TokenTree::Group(options), registered, locked, waited_for, expected_panic @ ..] => {
                let expected_panic = expected_panic.first().map(Text::parse).transpose()?;
                Ok(Self {
                    options: options.stream(),
                    registered: is_word(registered, "true"),
                    locked: is_word(locked, "true"),
                    waited_for: Text::parse(waited_for)?.value,
                    expected_panic: expected_panic.map(|text| text.value),
                })
            }
            _ => Err(Error::at_attribute("this attribute is internal: write #[dry_test]")),
        }
    }

    fn into_attribute(self) -> Attribute {
        let Self { options, registered, locked, waited_for, expected_panic } = self;
        let texts = [Some(waited_for), expected_panic].into_iter().flatten();
        let parts = [
            group(Delimiter::Parenthesis, [options]).into(),
            code(&format!("{registered} {locked}")),
            texts.map(|text| TokenTree::from(Literal::string(&text))).collect(),
        ];
        Attribute::new(
            "::dry_test::__private::__resume",
            group(Delimiter::Parenthesis, parts).into(),
        )
    }
}

pub fn next_step(mut progress: Progress, mut function: Function) -> Result<Step> {
    if let Some(other) = function.attributes.iter().find(|other| other.role == Role::Guard) {
        // With `use dry_test::test`, the `#[test]` that rstest adds is this attribute again.
        if other.path.ends_with("__resume") && progress.options.is_empty() {
            function.attributes.push(Attribute::built_in_test());
            return Ok(Step::Wait(function));
        }
        return Err(Error::new(other.span(), "#[dry_test] is given twice: put all options in one"));
    }

    let rewriters = function.attributes.iter().filter(|other| other.role.may_rewrite());
    let rewriters = rewriters.map(|other| other.path.as_str()).collect::<Vec<_>>().join(" ");
    if !rewriters.is_empty() && rewriters != progress.waited_for {
        if progress.waited_for.is_empty() {
            function.require_guard();
        }
        progress.waited_for = rewriters;
        progress.registered |= function.has(Role::OtherTest);
        let tests = function.take(Role::registers);
        let locks = take_locks_of_every_case(&mut function);
        let last = function.attributes.iter().rposition(|other| other.role.may_rewrite());
        function.attributes.insert(last.map_or(0, |last| last + 1), progress.into_attribute());
        function.attributes.extend(locks);
        function.attributes.extend(tests);
        return Ok(Step::Wait(function));
    }

    let should_panic = function.take(|role| role == Role::ShouldPanic);
    if let Some(attribute) = should_panic.first() {
        progress.expected_panic = Some(attribute.expected_panic()?);
    }

    // It may be test-log's or tokio's, imported under that name, so it has to expand.
    if let Some(test) = function.take(|role| role == Role::BareTest).pop() {
        progress.registered = true;
        function.take(Role::registers);
        function.attributes.splice(..0, [test, progress.into_attribute()]);
        return Ok(Step::Wait(function));
    }

    check_signature(&function)?;
    let locks = lock::lift(&mut function.body);
    if (progress.locked && locks.is_empty()) || lock::remains_in(&function.body) {
        return Err(Error::at_attribute(
            "a lock would be taken inside the test's own process, where it excludes nothing: \
             put #[dry_test] first, and the lock last among this function's attributes",
        ));
    }
    let registered_above =
        !function.has(Role::BuiltInTest) && (progress.registered || is_from_test_case(&function));
    if !registered_above {
        function.take(Role::registers);
        function.attributes.insert(0, Attribute::built_in_test());
    }
    Ok(Step::Expand(Test {
        function,
        locks,
        expected_panic: progress.expected_panic,
        registered_above,
        libtest_expects_panic: registered_above && !should_panic.is_empty(),
    }))
}

/// A lock that expands after this attribute encloses the guard, however it is implemented.
fn take_locks_of_every_case(function: &mut Function) -> Vec<Attribute> {
    let last_case = function.attributes.iter().rposition(|other| other.role == Role::Case);
    let shared = last_case.map_or(0, |last| last + 1)..;
    function.attributes.extract_if(shared, |other| other.role == Role::Lock).collect()
}

/// test-case puts its `#[test]` first, where this attribute cannot see it, but marks each function
/// that it writes.
fn is_from_test_case(function: &Function) -> bool {
    function.attributes.iter().any(|other| other.mentions("bool_assert_comparison"))
        && function.body.to_string().replace([' ', '\n'], "").contains("let_result=super::")
}

/// Whether libtest has seen a case already depends on how test-case writes it.
fn check_test_case(written: &Neighbours, function: &Function) -> Result<()> {
    let is_registered = |other: &Attribute| other.role.registers() || other.role == Role::OtherTest;
    if written.above.contains(&Role::TestCase)
        && !is_from_test_case(function)
        && !function.attributes.iter().any(is_registered)
        && !written.above.contains(&Role::OtherTest)
    {
        return Err(Error::at_attribute(
            "this version of #[test_case] writes its tests in an unknown way: put #[dry_test] first",
        ));
    }
    Ok(())
}

fn check_cases(written: Option<&Neighbours>, function: &Function) -> Result<()> {
    // With no source to read, the name that rstest gives a case is the only sign.
    let is_named_as_a_case = || {
        let name = function.name.to_string();
        name.strip_prefix("case_").is_some_and(|rest| rest.starts_with(char::is_numeric))
    };
    if written.map_or_else(is_named_as_a_case, Neighbours::leaves_a_case_out)
        && !function.has(Role::Case)
        && !is_from_test_case(function)
    {
        return Err(Error::at_attribute(
            "rstest gives an attribute in this place to the next #[case] alone, so the others \
             would run unguarded: put #[dry_test] above #[rstest], or below the last #[case]",
        ));
    }
    Ok(())
}

fn check_dry_parameter(written: &Neighbours) -> Result<()> {
    let drops_parameters = |role: Role| role == Role::Lock || role.registers();
    if written.takes_dry
        && !written.above.contains(&Role::Rstest)
        && written.above.iter().copied().any(drops_parameters)
    {
        return Err(Error::at_attribute(
            "an attribute above this one allows no `Dry` parameter: put #[dry_test] first",
        ));
    }
    Ok(())
}

fn check_signature(function: &Function) -> Result<()> {
    if let Some(keyword) = function.asyncness() {
        return Err(Error::new(
            keyword.span(),
            "an async test needs a runtime: add #[tokio::test], or your runtime's own test \
             attribute, below #[dry_test]",
        ));
    }
    match function.parameters.stream().into_iter().next() {
        None => Ok(()),
        Some(parameter) => Err(Error::new(
            parameter.span(),
            "#[dry_test] supplies only a parameter of type `Dry`: for cases and fixtures, add \
             #[rstest] below it",
        )),
    }
}
