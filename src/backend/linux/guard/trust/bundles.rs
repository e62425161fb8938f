//! Lists of public roots on disk. A client that opens one gets a copy with the run's authority added.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use crate::backend::linux::guard::Guard;
use crate::backend::linux::guard::resolve::Target;
use crate::backend::linux::host::read_only_file;
use crate::config::paths::last_name;

const LARGEST: u64 = 4 << 20;
/// A shorter list pins a private authority, and a test may check that it refuses all others.
const FEWEST_ROOTS: usize = 10;

/// These handle a bundle as data, and must see the real one.
#[rustfmt::skip]
const FILE_TOOLS: &[&str] = &[
    "b2sum", "cat", "cksum", "cmp", "coreutils", "cp", "diff", "git", "grep", "gzip", "install", "md5sum", "mv",
    "rsync", "sed", "sha1sum", "sha256sum", "sha512sum", "tar", "wc", "zip",
];

/// The magic number and the version of Java's JKS format.
const KEYSTORE_HEAD: &[u8] = b"\xfe\xed\xfe\xed\0\0\0\x02";
const KEYSTORE_DIGEST_LENGTH: usize = 20;

enum Format {
    Pem,
    Keystore,
}

/// Every read is asked this, and a `match` on bytes is quick even unoptimised.
#[rustfmt::skip]
fn format_of(path: &Path) -> Option<Format> {
    match last_name(path) {
        b"ca-bundle.crt" | b"ca-bundle.pem" | b"ca-certificates.crt" | b"cacert.pem" | b"cacerts.txt"
        | b"cert.pem" | b"roots.pem" | b"tls-ca-bundle.pem" => Some(Format::Pem),
        b"cacerts" => Some(Format::Keystore),
        _ => None,
    }
}

impl Guard<'_> {
    /// For a file that may be read. `None` leaves the caller to open the real one.
    pub(in crate::backend::linux::guard) fn open_bundle(&self, target: &Target) -> Option<OwnedFd> {
        let format = format_of(&target.path).filter(|_| !self.policy.is_sealed())?;
        let program = fs::read_link(format!("/proc/{}/exe", target.thread)).ok()?;
        let file = target.path.metadata().ok()?;
        if !file.is_file()
            || file.len() > LARGEST
            || FILE_TOOLS.iter().any(|it| program.ends_with(it))
        {
            return None;
        }
        let (real, sinks) = (fs::read(&target.path).ok()?, &self.launch.sinks);
        let copy = match format {
            Format::Pem => {
                let text = String::from_utf8_lossy(&real);
                let is_public = text.matches("-----BEGIN CERTIFICATE-----").count() >= FEWEST_ROOTS;
                let authority = is_public.then(|| sinks.authority_pem().ok()).flatten()?;
                [&real[..], b"\n", authority.as_bytes()].concat()
            }
            Format::Keystore if program.ends_with("java") => {
                // Newer JDKs ship PKCS #12, which cannot be added to so simply, but they read JKS too.
                let none = || (!self.may_meet_real_certificate()).then_some((0, &[][..]));
                keystore(keystore_entries(&real).or_else(none)?, sinks.authority_der().ok()?)
            }
            Format::Keystore => return None,
        };
        read_only_file("roots", &copy).ok()
    }
}

/// How many entries a JKS file has, and their bytes.
fn keystore_entries(file: &[u8]) -> Option<(u32, &[u8])> {
    let (count, rest) = file.strip_prefix(KEYSTORE_HEAD)?.split_first_chunk()?;
    Some((u32::from_be_bytes(*count), &rest[..rest.len().checked_sub(KEYSTORE_DIGEST_LENGTH)?]))
}

/// A JKS file with one more trusted certificate, under the password that every JDK ships with.
fn keystore((count, entries): (u32, &[u8]), certificate: &[u8]) -> Vec<u8> {
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let made_at = 0u64;
    let body = [
        KEYSTORE_HEAD,
        &count.saturating_add(1).to_be_bytes(),
        entries,
        &TRUSTED_CERTIFICATE.to_be_bytes(),
        &text("dry-test"),
        &made_at.to_be_bytes(),
        &text("X.509"),
        &(certificate.len() as u32).to_be_bytes(),
        certificate,
    ]
    .concat();
    let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    // The format prescribes these words.
    let signed = [&password[..], b"Mighty Aphrodite", &body].concat();
    [&body, digest(&SHA1_FOR_LEGACY_USE_ONLY, &signed).as_ref()].concat()
}
