#!/bin/sh
# Written by `dry-test init`, which also updates it. Commit it.
# Cargo starts every program through this script. Tests, benchmarks and doctests are sealed.

# Their names end in a hash, or are rustdoc's. Those of `cargo run` do not.
hex='[0-9a-f][0-9a-f][0-9a-f][0-9a-f]'
case ${1##*/} in
    *-$hex$hex$hex$hex) ;;
    # rustdoc does not set this for a runner. Without it, merged doctests share one process.
    rust_out) export RUSTDOC_DOCTEST_BIN_PATH="$1" ;;
    *) exec "$@" ;;
esac

if ! command -v dry-test > /dev/null; then
    echo 'The tests of this project run sealed, which needs the dry-test command. In a clone of dry-test, run:' >&2
    echo '    cargo install --locked --path . --features cli' >&2
    exit 2
fi
exec dry-test seal-test-binary -- "$@"
