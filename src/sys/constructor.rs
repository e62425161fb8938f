//! Takes control of a test binary before `main`.
//!
//! Cargo links this crate into users' real programs too, so the constructor acts only where the
//! attribute or `seal!()` has left an entry in a linker section. It reaches the harness through that
//! entry alone, so other programs do not even link it.

use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::config::Options;

/// What the attribute knows about one test. `seal!()` registers one without a name.
#[allow(missing_docs)]
pub struct Test {
    pub module: &'static str,
    pub name: &'static str,
    pub file: &'static str,
    pub manifest_dir: &'static str,
    pub options: &'static Options,
    pub body: fn() -> ExitCode,
    pub start: fn(&'static Test),
    /// The name of a type `__DryTest` in the test's function, if the attribute has added its `#[test]`
    /// and it takes no lock.
    pub place: Option<fn() -> &'static str>,
}

impl Test {
    /// False if another attribute has made it a test, or runs code of its own around it.
    pub(crate) fn is_called_by_libtest(&self) -> bool {
        self.place
            .is_some_and(|place| place() == format!("{}::{}::__DryTest", self.module, self.name))
    }
}

type Entry = Option<&'static Test>;

/// Declares a static [`Test`] and lists it in the linker section.
#[doc(hidden)]
#[macro_export]
macro_rules! __register {
    ($name:ident = $test:expr) => {
        static $name: $crate::__private::Test = $test;
        $crate::__entry!(__DRY_TEST_ENTRY = ::core::option::Option::Some(&$name));
    };
}

#[doc(hidden)]
#[macro_export]
#[cfg(not(any(target_vendor = "apple", windows)))]
macro_rules! __entry {
    ($name:ident = $entry:expr) => {
        #[used]
        #[unsafe(link_section = "dry_test_entries")]
        static $name: ::core::option::Option<&$crate::__private::Test> = $entry;
    };
}

#[doc(hidden)]
#[macro_export]
#[cfg(target_vendor = "apple")]
macro_rules! __entry {
    ($name:ident = $entry:expr) => {
        #[used]
        #[unsafe(link_section = "__DATA,__dry_test,regular,no_dead_strip")]
        static $name: ::core::option::Option<&$crate::__private::Test> = $entry;
    };
}

#[doc(hidden)]
#[macro_export]
#[cfg(windows)]
macro_rules! __entry {
    ($name:ident = $entry:expr) => {
        #[used]
        #[unsafe(link_section = ".drytest$b")]
        static $name: ::core::option::Option<&$crate::__private::Test> = $entry;
    };
}

// The section must exist for its bounds to be defined.
__entry!(EMPTY = None);

#[cfg(not(windows))]
unsafe extern "Rust" {
    #[cfg_attr(target_vendor = "apple", link_name = "\x01section$start$__DATA$__dry_test")]
    #[cfg_attr(not(target_vendor = "apple"), link_name = "__start_dry_test_entries")]
    static FIRST: [Entry; 0];
    #[cfg_attr(target_vendor = "apple", link_name = "\x01section$end$__DATA$__dry_test")]
    #[cfg_attr(not(target_vendor = "apple"), link_name = "__stop_dry_test_entries")]
    static END: [Entry; 0];
}

#[cfg(windows)]
#[unsafe(link_section = ".drytest$a")]
static FIRST: [Entry; 0] = [];
#[cfg(windows)]
#[unsafe(link_section = ".drytest$c")]
static END: [Entry; 0] = [];

/// The values that the linker laid out between two addresses.
///
/// # Safety
/// The memory between them holds only valid, immutable values of `T`.
pub(super) unsafe fn between<T>(first: *const T, end: *const T) -> &'static [T] {
    // The compiler must not reason from the size of the statics that mark the bounds.
    let first = std::hint::black_box(first);
    // SAFETY: as the caller promises.
    unsafe { std::slice::from_raw_parts(first, (end.addr() - first.addr()) / size_of::<T>()) }
}

fn entries() -> &'static [Entry] {
    // SAFETY: only `__entry!` writes to the section, and a linker's zero padding reads as `None`.
    unsafe { between((&raw const FIRST).cast(), (&raw const END).cast()) }
}

/// Every `#[dry_test]` and `seal!()` of this executable.
pub(crate) fn registered() -> impl Iterator<Item = &'static Test> {
    entries().iter().flatten().copied()
}

/// The place of a test's entry in the section. It is the same in each process of this executable.
pub(crate) fn index_of(entry: &'static Entry) -> usize {
    std::ptr::from_ref(entry).addr().wrapping_sub(entries().as_ptr().addr()) / size_of::<Entry>()
}

pub(super) fn test_at(index: usize) -> Option<&'static Test> {
    *entries().get(index)?
}

fn enter() {
    // A test's process runs the remaining constructors, and with them perhaps this one again.
    static ENTERED: AtomicBool = AtomicBool::new(false);
    if ENTERED.swap(true, Ordering::Relaxed) {
        return;
    }
    if let Some(test) = registered().next() {
        (test.start)(test);
    }
}

// Directly after std's own constructor, so that the program's constructors are sealed too.
#[cfg(target_os = "linux")]
ctor::declarative::ctor! {
    #[ctor(unsafe, priority = 100)]
    fn seal() {
        enter();
    }
}

// Last, since a test body started from here needs the others to have run.
#[cfg(not(target_os = "linux"))]
ctor::declarative::ctor! {
    #[ctor(unsafe, priority = late)]
    fn seal() {
        enter();
    }
}
