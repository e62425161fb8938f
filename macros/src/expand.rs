//! Writes the test that libtest runs, with the user's function inside it.

use std::mem;

use proc_macro::{Delimiter, TokenStream, TokenTree};

use crate::attribute::{Attribute, Role};
use crate::options::Options;
use crate::order::Test;
use crate::tokens::{code, group, is_word};

/// Items are not hygienic, so this must be a name that no body uses.
const STATIC: &str = "__DRY_TEST";
/// `__register!` declares it, as the test's entry in the linker section.
const ENTRY: &str = "__DRY_TEST_ENTRY";

pub fn guarded_test(test: Test, options: &Options) -> TokenStream {
    let Test { mut function, locks, expected_panic, registered_above, libtest_expects_panic } =
        test;
    let name = function.name.clone();
    // A lock's file must lie where those of sealed tests do.
    let is_alone = !registered_above && locks.is_empty() && !function.has(Role::Lock);

    let mut outer: Vec<TokenTree> =
        mem::take(&mut function.attributes).into_iter().flat_map(Attribute::into_tokens).collect();
    outer.extend(take_visibility(&mut function.qualifiers));
    outer.extend(function.qualifiers.last().cloned());
    outer.extend([name.clone().into(), group(Delimiter::Parenthesis, [])]);

    let run = match expected_panic.as_deref().filter(|_| libtest_expects_panic) {
        None => code(&format!("::dry_test::__private::run(&{STATIC}, &{ENTRY})")),
        Some(expected) => run_and_panic_on_success(expected),
    };
    let run = locks.into_iter().rev().fold(run, |run, lock| lock.around(run));
    let registration =
        registration(&name.to_string(), options, expected_panic.as_deref(), is_alone);

    // The inner function keeps its name, from which insta names snapshots.
    outer.push(group(Delimiter::Brace, [function.into_tokens(), registration, run]));
    outer.into_iter().collect()
}

fn take_visibility(qualifiers: &mut Vec<TokenTree>) -> Vec<TokenTree> {
    let length = match &qualifiers[..] {
        [first, TokenTree::Group(_), ..] if is_word(first, "pub") => 2,
        [first, ..] if is_word(first, "pub") => 1,
        _ => 0,
    };
    qualifiers.drain(..length).collect()
}

fn registration(
    name: &str,
    options: &Options,
    expected_panic: Option<&str>,
    is_alone: bool,
) -> TokenStream {
    let options = options_expression(options, expected_panic);
    let place = if is_alone { "Some(::core::any::type_name::<__DryTest>)" } else { "None" };
    code(&format!(
        "fn __dry_test_body() -> ::std::process::ExitCode {{
            ::std::process::Termination::report({name}())
        }}
        #[allow(dead_code)] enum __DryTest {{}}
        ::dry_test::__register!({STATIC} = ::dry_test::__private::Test {{
            module: ::core::module_path!(),
            name: {name:?},
            file: ::core::file!(),
            manifest_dir: ::core::env!(\"CARGO_MANIFEST_DIR\"),
            options: &{options},
            body: __dry_test_body,
            start: ::dry_test::__private::start,
            place: ::core::option::Option::{place},
        }});"
    ))
}

/// `Debug` prints strings, pairs and vectors as Rust expressions.
fn options_expression(options: &Options, expected_panic: Option<&str>) -> String {
    const TYPE: &str = "::dry_test::__private::Options";
    const SOME: &str = "::core::option::Option::Some";
    let Options { env, decoy, fixture, files, stubs, allow_write, database, audit, timeout_ms } =
        options;
    let list = |field: &str, items: &[String]| {
        (!items.is_empty()).then(|| format!("{field}: &{items:?},"))
    };
    let fields = [
        (!env.is_empty()).then(|| format!("env: &{env:?},")),
        list("decoy", decoy),
        list("files", files),
        list("allow_write", allow_write),
        list("database", database),
        list("audit", audit),
        fixture.as_ref().map(|path| format!("fixture: {SOME}({path:?}),")),
        stubs.as_ref().map(|path| format!("stubs: {SOME}({path:?}),")),
        timeout_ms.map(|limit| format!("timeout_ms: {SOME}({limit}),")),
        expected_panic.map(|text| format!("should_panic: {SOME}({text:?}),")),
    ];
    match fields.into_iter().flatten().collect::<String>() {
        fields if fields.is_empty() => format!("{TYPE}::NONE"),
        fields => format!("{TYPE} {{ {fields} ..{TYPE}::NONE }}"),
    }
}

/// For a test that libtest passes only if it panics: the verdict reaches libtest upside down.
fn run_and_panic_on_success(expected: &str) -> TokenStream {
    code(&format!(
        "if ::std::panic::catch_unwind(|| ::dry_test::__private::run(&{STATIC}, &{ENTRY})).is_ok() {{
            ::std::panic::resume_unwind(::std::boxed::Box::new({expected:?}))
        }}"
    ))
}
