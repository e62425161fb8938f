//! Roots that are compiled into a program, as those of the webpki-roots crate are.
//!
//! The guard overwrites the public key of one of them with a key of this run, in the memory of the
//! process that connects. The kernel gives that process a private copy of the page, as it does for a
//! debugger's breakpoint. rustls reads its roots where they lie, so the handshake sees the new key.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Mutex;

use crate::backend::linux::guard::Guard;
use crate::config::DNS_PORT;
use crate::lock;
use crate::protocols::replaced_root_key;
use crate::sys::{self, procfs};

const PLAIN_PORTS: [u16; 2] = [DNS_PORT, 80];
const PIECE: usize = 64 << 10;

/// A file's device, inode and change time.
type FileId = (u64, u64, i64, i64);

/// Where each executable has the key. Most have none, and then a connection costs one `stat`.
static OFFSETS: Mutex<BTreeMap<FileId, Vec<u64>>> = Mutex::new(BTreeMap::new());

/// A read-only part of the executable, as a process has mapped it.
struct Segment {
    address: u64,
    in_file: Range<u64>,
}

impl Guard<'_> {
    /// For a thread that waits in `connect`, on its way to a sink.
    pub(in crate::backend::linux::guard) fn replace_built_in_root(&self, thread: i32, port: u16) {
        if !PLAIN_PORTS.contains(&port) && !self.may_meet_real_certificate() {
            // Some kernels forbid the write. The client then refuses the sink, which is reported.
            let _ = self.overwrite_keys(thread);
        }
    }

    fn overwrite_keys(&self, thread: i32) -> io::Result<()> {
        let offsets = key_offsets(thread)?;
        if offsets.is_empty() {
            return Ok(());
        }
        let (old, new) = (replaced_root_key(), self.launch.sinks.stand_in_root_key()?);
        let memory = File::options().read(true).write(true).open(format!("/proc/{thread}/mem"))?;
        for Segment { address, in_file } in data_segments(thread)? {
            for offset in offsets.iter().filter(|offset| in_file.contains(offset)) {
                let (address, mut found) = (address + offset - in_file.start, [0; 65]);
                memory.read_exact_at(&mut found, address)?;
                if found == old {
                    memory.write_all_at(&new, address)?;
                    self.launch.sinks.offer_stand_in_root();
                }
            }
        }
        Ok(())
    }
}

fn key_offsets(thread: i32) -> io::Result<Vec<u64>> {
    let executable = format!("/proc/{thread}/exe");
    let file = fs::metadata(&executable)?;
    let id = (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
    let mut known = lock(&OFFSETS);
    if let Some(offsets) = known.get(&id) {
        return Ok(offsets.clone());
    }
    let (opened, key, mut offsets) = (File::open(executable)?, replaced_root_key(), Vec::new());
    for Segment { in_file, .. } in data_segments(thread)? {
        let part = in_file.start..in_file.end.min(file.len());
        offsets.extend(places_in_file(&key, &opened, part, PIECE)?);
    }
    known.insert(id, offsets.clone());
    Ok(offsets)
}

/// Reads `part` a piece at a time, since fresh memory for all of it would cost more than the search.
fn places_in_file(key: &[u8], file: &File, part: Range<u64>, piece: usize) -> io::Result<Vec<u64>> {
    // A piece runs on into the next one, for a key that begins at its end.
    let (mut buffer, mut places) = (vec![0; piece + key.len() - 1], Vec::new());
    for start in part.clone().step_by(piece) {
        let length = buffer.len().min((part.end - start) as usize);
        file.read_exact_at(&mut buffer[..length], start)?;
        places.extend(places_of(key, &buffer[..length]).map(|at| start + at as u64));
    }
    Ok(places)
}

fn places_of<'a>(key: &'a [u8], bytes: &'a [u8]) -> impl Iterator<Item = usize> {
    let from = |start: usize| Some(start + sys::find(&bytes[start..], key)?);
    std::iter::successors(from(0), move |place| from(place + 1))
}

fn data_segments(thread: i32) -> io::Result<Vec<Segment>> {
    let executable = fs::read_link(format!("/proc/{thread}/exe"))?;
    let name = format!(" {}", executable.display());
    let maps = procfs::read(thread, "maps");
    if maps.is_empty() {
        // The process has gone, which says nothing about its executable.
        return Err(io::ErrorKind::NotFound.into());
    }
    Ok(maps.lines().filter(|line| line.ends_with(&name)).filter_map(data_segment).collect())
}

/// From a line of `/proc/PID/maps`. Only a private mapping will do, whose writes never reach the file.
fn data_segment(mapping: &str) -> Option<Segment> {
    let number = |hex| u64::from_str_radix(hex, 16).ok();
    let mut fields = mapping.split_whitespace();
    let ((start, end), access) = (fields.next()?.split_once('-')?, fields.next()?);
    let (start, end, offset) = (number(start)?, number(end)?, number(fields.next()?)?);
    // Some linkers put constants and code into one first segment.
    (access == "r--p" || (access == "r-xp" && offset == 0))
        .then(|| Segment { address: start, in_file: offset..offset + end - start })
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::secret::seeded())]

    #[test]
    fn every_copy_of_a_key_is_found(key in "[ab]{1,4}", text in "[abc]{0,60}", piece in 1..9_usize) {
        let expected: Vec<_> = (0..text.len()).filter(|&at| text[at..].starts_with(&key)).collect();
        let file = tempfile::tempfile()?;
        file.write_all_at(text.as_bytes(), 0)?;
        let found = places_in_file(key.as_bytes(), &file, 0..text.len() as u64, piece)?;
        let found: Vec<_> = found.into_iter().map(|at| at as usize).collect();
        proptest::prop_assert_eq!(found, expected);
    }
}
