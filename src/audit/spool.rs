//! Records kept on disk, so that memory does not grow with the data.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

/// A file without a name, which only this process can reach and which not even a crash leaves.
pub(super) struct Spool(BufWriter<File>);

impl Spool {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self(BufWriter::with_capacity(32 << 10, tempfile::tempfile_in(folder)?)))
    }

    pub fn push(&mut self, record: &[u8]) -> io::Result<()> {
        self.0.write_all(&(record.len() as u64).to_le_bytes())?;
        self.0.write_all(record)
    }

    pub fn into_records(self) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>>> {
        let mut file = self.0.into_inner()?;
        file.rewind()?;
        let mut reader = BufReader::new(file);
        Ok(std::iter::from_fn(move || read_record(&mut reader).transpose()))
    }
}

fn read_record(reader: &mut BufReader<File>) -> io::Result<Option<Vec<u8>>> {
    if reader.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; 8];
    reader.read_exact(&mut length)?;
    let mut record = vec![0; u64::from_le_bytes(length) as usize];
    reader.read_exact(&mut record)?;
    Ok(Some(record))
}
