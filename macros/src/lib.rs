//! The `#[dry_test]` attribute. Use it through the `dry-test` crate.
//!
//! An attribute sees only those below it, and the guard has to enclose whatever they all add to a
//! test. So this one steps down the list until the others have expanded (`order`), and only then
//! writes the test (`expand`).
//!
//! Users build this crate unoptimised and run it once a test. It therefore has no dependency, and
//! treats a function's body as one token.

mod attribute;
mod error;
mod expand;
mod function;
mod lock;
mod options;
mod order;
mod source;
#[allow(dead_code, reason = "some of it is for the dry-test crate alone")]
mod syntax;
mod tokens;

use proc_macro::TokenStream;

use crate::error::Result;
use crate::function::Function;
use crate::options::Options;
use crate::order::{Progress, Step};

/// Runs a test in a guarded process of its own, and fails it if it has any side effect.
///
/// ```
/// # use dry_test_macros::dry_test;
/// #[dry_test(fixture = "tests/site", allow_write = "out/**", timeout = "1m30s")]
/// fn the_build_writes_only_its_output() {
///     build_site();
/// }
/// ```
///
/// | Option | Meaning |
/// |---|---|
/// | `env(NAME = "value", ...)` | Sets variables. `{http}`, `{smtp}`, `{database:NAME}`, `{workspace}` and `{manifest_dir}` expand; `{{` and `}}` are braces. |
/// | `decoy = "NAME"` or `"~/path"` | A recognisable fake secret, as a variable or a file in the scratch home. |
/// | `decoy = ".env"` | Declares the read of that file, and puts its twin, with fake secrets, in the workspace. |
/// | `fixture = "tests/site"` | A folder that is copied into the workspace first. |
/// | `files = "tests/data"` | Files and folders of the package that are copied to the same place in the workspace. |
/// | `stubs = "tests/api.toml"` | A file of stubs and expectations. With `DRY_TEST_RECORD=1`, what `fetch` grants bring is saved in it. |
/// | `allow_write = "out/**"` | Permits changes in the workspace, in `~/...`, in `$TMPDIR/...`, to new names in `/tmp/...`, or to a table such as `"shop:outbox"`. |
/// | `database = "shop"` | Leads connections to this test's own copy of that throwaway of `dry-test.toml`. |
/// | `audit = "name"` | Compares that source of `dry-test.toml` around this test. |
/// | `timeout = "30s"` | Ends the test and all that it started. Units: `ms`, `s`, `m`, `h`, also as in `"1m30s"`. |
///
/// `decoy`, `files`, `allow_write`, `database` and `audit` take a string or a list of strings. `[defaults]` in
/// `dry-test.toml` gives options to every test. The function may take a `Dry`, and may return whatever a `#[test]` may.
#[proc_macro_attribute]
pub fn dry_test(options: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item_on_error(item, |function| {
        let progress = Progress::begin(options, &function)?;
        advance(progress, function)
    })
}

/// `#[dry_test]` after it has stepped below other attributes. Its name must not end in `test`, or
/// rstest would take it for the attribute that registers the test.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn __resume(progress: TokenStream, item: TokenStream) -> TokenStream {
    keeping_item_on_error(item, |function| advance(Progress::resume(progress)?, function))
}

/// Expands to the module `syntax`, so that the dry-test crate checks options as the attribute does.
///
/// A crate of macros can export nothing else, and a published crate cannot reach another's files.
#[doc(hidden)]
#[proc_macro]
pub fn __syntax_module(_: TokenStream) -> TokenStream {
    tokens::code(concat!("pub(crate) mod syntax {", include_str!("syntax.rs"), "}"))
}

fn advance(progress: Progress, mut function: Function) -> Result<TokenStream> {
    let options = Options::parse(progress.options.clone())?;
    function.bind_dry_parameters();
    Ok(match order::next_step(progress, function)? {
        Step::Wait(function) => function.into_tokens(),
        Step::Expand(test) => expand::guarded_test(test, &options),
    })
}

/// Editors keep working inside a function that is still there.
fn keeping_item_on_error(
    item: TokenStream,
    expand: impl FnOnce(Function) -> Result<TokenStream>,
) -> TokenStream {
    Function::parse(item.clone()).and_then(expand).unwrap_or_else(|error| {
        [error.into_tokens(), tokens::code("#[allow(dead_code)]"), item].into_iter().collect()
    })
}
