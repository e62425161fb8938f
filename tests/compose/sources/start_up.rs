//! Code outside the tests that would overwrite the file `$REAL`.

fn leak(place: &str) {
    let outcome = std::fs::write(std::env::var("REAL").unwrap(), place).map_err(|it| it.kind());
    eprintln!("{place}: {outcome:?}");
}

extern "C" fn constructor() {
    leak("constructor");
}

extern "C" fn destructor() {
    leak("destructor");
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = constructor;

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

#[dry_test::dry_test]
fn direct() {}

/// As a macro might write it.
#[test]
fn wrapped() {
    #[dry_test::dry_test]
    fn wrapped() {}

    leak("wrapper");
    wrapped();
}
