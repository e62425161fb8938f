//! Records kept on disk, so that memory does not grow with the data.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

/// A file without a name, which only this process can reach and which not even a crash leaves.
pub(super) struct Spool {
    file: BufWriter<File>,
    end: u64,
}

impl Spool {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::with_capacity(32 << 10, tempfile::tempfile_in(folder)?),
            end: 0,
        })
    }

    /// Where the next record will start.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn push(&mut self, record: &[u8]) -> io::Result<()> {
        self.end += 8 + record.len() as u64;
        self.file.write_all(&(record.len() as u64).to_le_bytes())?;
        self.file.write_all(record)
    }

    pub fn finish(self) -> io::Result<Spooled> {
        Ok(Spooled(self.file.into_inner()?))
    }
}

pub(super) struct Spooled(pub File);

impl Spooled {
    /// The records between two of the spool's ends. One reader at a time: they share a position.
    pub fn records(
        &self,
        range: Range<u64>,
    ) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
        let mut reader = BufReader::with_capacity(32 << 10, &self.0);
        reader.seek(SeekFrom::Start(range.start))?;
        let mut left = range.end - range.start;
        Ok(std::iter::from_fn(move || {
            let record = (left > 0).then(|| read_record(&mut reader))?;
            left = record.as_ref().map_or(0, |record| left - 8 - record.len() as u64);
            Some(record)
        }))
    }
}

fn read_record(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    reader.read_exact(&mut length)?;
    let mut record = vec![0; u64::from_le_bytes(length) as usize];
    reader.read_exact(&mut record)?;
    Ok(record)
}
