//! Searching megabytes, which Rust code does too slowly in a debug build.

/// Where `needle` first occurs in `bytes`.
pub(crate) fn find(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    let start = bytes.as_ptr().cast();
    // SAFETY: it only reads the two slices.
    let found = unsafe { libc::memmem(start, bytes.len(), needle.as_ptr().cast(), needle.len()) };
    (!found.is_null()).then(|| found.addr() - start.addr())
}
