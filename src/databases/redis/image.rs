//! A template as a file of the commands that restore it. Its keys' lifetimes start anew in every
//! copy, so that a cached template does not wither.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Write};
use std::path::Path;

use crate::config::ServerUrl;
use crate::databases::error::{Error, Result};
use crate::resp::{self, Client, Reply, Scan, encode};

/// How many keys share a round trip.
const BATCH: usize = 100;

/// Saves what a server holds: the database that its URL names, or else all. It only reads.
pub(super) fn save(url: &ServerUrl, path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = BufWriter::new(tempfile::NamedTempFile::new_in(folder)?);
    let mut write = |words: &[&[u8]]| {
        let mut bytes = Vec::new();
        encode(words, &mut bytes);
        file.write_all(&bytes)
    };
    let mut client = Client::connect(url)?;
    for library in client.call(&["FUNCTION", "LIST", "WITHCODE"])?.into_list()? {
        write(&[b"FUNCTION", b"LOAD", library.field("library_code")?])?;
    }
    for number in client.databases(url)? {
        let number = number.to_string();
        client.call(&["SELECT", &number])?;
        write(&[b"SELECT", number.as_bytes()])?;
        let mut scan = Scan::new(BATCH);
        while !scan.is_over() {
            scan.send(&mut client);
            let names = scan.receive(&mut client)?;
            for name in &names {
                client.send(&[&b"PTTL"[..], name]);
                client.send(&[&b"DUMP"[..], name]);
            }
            for name in &names {
                // To `RESTORE`, a lifetime of 0 is for ever.
                let lifetime = match client.receive()?.into_number::<i64>()? {
                    -1 => 0,
                    left => left.max(1),
                };
                if let Reply::Bytes(dump) = client.receive()?.checked()? {
                    write(&[b"RESTORE", name, lifetime.to_string().as_bytes(), &dump])?;
                }
            }
        }
    }
    let file = file.into_inner().map_err(io::Error::from)?;
    file.persist(path).map(drop).map_err(|failed| Error::at(path)(failed.error))
}

/// Fills an empty server. Lifetimes count from `epoch`, in milliseconds since 1970.
pub(super) fn load(path: &Path, url: &ServerUrl, epoch: i64) -> Result<()> {
    let mut file = BufReader::new(File::open(path).map_err(Error::at(path))?);
    let (mut client, mut unanswered) = (Client::connect(url)?, 0);
    loop {
        let mut words = match Reply::read(&mut file) {
            Err(resp::Error::Closed) => return confirm(&mut client, unanswered),
            words => words?.into_strings()?,
        };
        if let [_, _, lifetime, _] = &mut words[..] {
            if let Some(left @ 1..) = resp::number::<i64>(lifetime) {
                *lifetime = epoch.saturating_add(left).to_string().into();
            }
            // A scan may have given a key twice.
            words.extend([b"ABSTTL".into(), b"REPLACE".into()]);
        }
        client.send(&words);
        unanswered += 1;
        if unanswered == BATCH {
            confirm(&mut client, std::mem::take(&mut unanswered))?;
        }
    }
}

fn confirm(client: &mut Client, count: usize) -> Result<()> {
    (0..count).try_for_each(|_| match client.receive()? {
        Reply::Error(why) if why.contains("payload version") => Err(Error::engine(
            "the keys come from a newer Redis than the throwaway's, or from another make",
        )(why)),
        reply => Ok(reply.checked().map(drop)?),
    })
}
