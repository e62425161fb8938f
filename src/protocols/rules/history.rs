//! What reached one sink, kept in bounded memory for the test to look at.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::lock;
use crate::wire::sinks::{Arrival, RuleId, Selection, SinkReply};

/// Past either limit, arrivals are still judged and recorded, but not kept.
const MOST_BYTES: usize = 256 << 20;
const MOST_ARRIVALS: usize = 50_000;
/// Later arrivals wait in a file.
const MOST_IN_MEMORY: usize = 8 << 20;

#[derive(Default)]
pub(in crate::protocols) struct History {
    kept: Mutex<Kept>,
    grown: Condvar,
}

#[derive(Default)]
struct Kept {
    /// Each with the rule that took it.
    arrivals: Vec<(Place, Option<RuleId>)>,
    /// It has no name, so only this process can reach it, and not even a crash leaves it.
    file: Option<File>,
    size: usize,
    /// Why they can no longer be listed.
    loss: Option<String>,
    is_closed: bool,
}

enum Place {
    Memory(Arrival),
    File(Range<u64>),
}

impl History {
    pub fn add(&self, arrival: Arrival, rule: Option<RuleId>) {
        let mut kept = lock(&self.kept);
        if kept.is_closed || kept.loss.is_some() {
            return;
        }
        kept.size += size_of_arrival(&arrival);
        match kept.store(arrival) {
            Ok(place) => kept.arrivals.push((place, rule)),
            Err(loss) => *kept = Kept { loss: Some(loss), ..Kept::default() },
        }
        self.grown.notify_all();
    }

    /// Lists the selected arrivals, once there are `count` of them or `limit` has passed.
    pub fn list(&self, among: &Selection, count: usize, limit: Duration) -> SinkReply {
        let (mut listed, mut looked_at, mut read) = (Vec::new(), 0, Ok(()));
        let waited = self.grown.wait_timeout_while(lock(&self.kept), limit, |kept| {
            read = kept.select(looked_at, among, &mut listed);
            looked_at = kept.arrivals.len();
            read.is_ok() && listed.len() < count && kept.loss.is_none() && !kept.is_closed
        });
        let loss = waited.unwrap_or_else(PoisonError::into_inner).0.loss.clone();
        loss.or(read.err().map(lost)).map_or(SinkReply::Seen(listed), SinkReply::Failed)
    }

    pub fn close(&self) {
        *lock(&self.kept) = Kept { is_closed: true, ..Kept::default() };
        self.grown.notify_all();
    }
}

impl Kept {
    fn store(&mut self, arrival: Arrival) -> Result<Place, String> {
        if self.size > MOST_BYTES || self.arrivals.len() >= MOST_ARRIVALS {
            let most = MOST_BYTES >> 20;
            Err(format!(
                "over {MOST_ARRIVALS} messages or {most} MB arrived, which is too much to list"
            ))
        } else if self.size > MOST_IN_MEMORY {
            self.write(&arrival).map(Place::File).map_err(lost)
        } else {
            Ok(Place::Memory(arrival))
        }
    }

    fn write(&mut self, arrival: &Arrival) -> io::Result<Range<u64>> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let file = self.file.insert(file);
        let start = file.seek(SeekFrom::End(0))?;
        let mut written =
            postcard::to_io(arrival, BufWriter::new(file)).map_err(io::Error::other)?;
        Ok(start..written.stream_position()?)
    }

    fn read(&self, Range { start, end }: &Range<u64>) -> io::Result<Arrival> {
        let mut file = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = vec![0; (end - start) as usize];
        file.seek(SeekFrom::Start(*start))?;
        file.read_exact(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    fn select(&self, first: usize, among: &Selection, listed: &mut Vec<Arrival>) -> io::Result<()> {
        for (place, rule) in self.arrivals.iter().skip(first) {
            let arrival = match place {
                _ if matches!(among, Selection::TakenBy(wanted) if *rule != Some(*wanted)) => {
                    continue;
                }
                Place::Memory(arrival) => arrival.clone(),
                Place::File(range) => self.read(range)?,
            };
            listed.extend(Some(arrival).filter(|arrival| selects(among, arrival)));
        }
        Ok(())
    }
}

fn lost(cause: io::Error) -> String {
    format!("what arrived could not be kept in the temp folder: {cause}")
}

/// Whichever rule took it.
fn selects(selection: &Selection, arrival: &Arrival) -> bool {
    let is_refused = matches!(arrival, Arrival::Message(message) if message.refused.is_some());
    match selection {
        Selection::Accepted => !is_refused,
        Selection::Refused => is_refused,
        Selection::TakenBy(_) => true,
        Selection::Program(name) => {
            matches!(arrival, Arrival::Invocation(run) if run.name == *name)
        }
    }
}

/// Roughly the memory that it takes.
fn size_of_arrival(arrival: &Arrival) -> usize {
    const PER_STRING: usize = 48;
    let strings = |all: &[String]| all.iter().map(|one| one.len() + PER_STRING).sum::<usize>();
    let headers = |all: &[(String, String)]| {
        all.iter().map(|(name, value)| name.len() + value.len() + 2 * PER_STRING).sum::<usize>()
    };
    512 + match arrival {
        Arrival::Request(request) => {
            request.url.len() + headers(&request.headers) + request.body.len()
        }
        // It is kept both raw and decoded.
        Arrival::Message(mail) => {
            2 * mail.raw.len() + headers(&mail.headers) + strings(&mail.recipients)
        }
        Arrival::Invocation(run) => strings(&run.args) + run.stdin.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::sinks::ProgramRun;

    #[test]
    fn past_its_limit_it_refuses_to_list_and_keeps_nothing() {
        let history = History::default();
        let run = ProgramRun { name: "git".into(), args: Vec::new(), stdin: Default::default() };
        let add = || history.add(Arrival::Invocation(run.clone()), None);
        let list = || history.list(&Selection::Accepted, 0, Duration::ZERO);
        (0..MOST_ARRIVALS).for_each(|_| add());
        assert!(matches!(list(), SinkReply::Seen(all) if all.len() == MOST_ARRIVALS));
        add();
        assert!(matches!(list(), SinkReply::Failed(why) if why.contains("too much to list")));
        assert!(lock(&history.kept).arrivals.is_empty());
    }

    #[test]
    fn arrivals_that_wait_in_the_file_come_back_whole_and_in_order() {
        let history = History::default();
        let run = |number: u8| ProgramRun {
            name: ["even", "odd"][usize::from(number % 2)].into(),
            args: vec![number.to_string()],
            stdin: vec![number; 1 << 20].into(),
        };
        let list = |among| {
            let SinkReply::Seen(seen) = history.list(&among, 0, Duration::ZERO) else { panic!() };
            let run = |it| if let Arrival::Invocation(run) = it { run } else { panic!() };
            seen.into_iter().map(run).collect::<Vec<_>>()
        };
        for number in 0..12 {
            history.add(Arrival::Invocation(run(number)), Some(u64::from(number % 3)));
            // A listing moves the file's position.
            assert!(
                list(Selection::TakenBy(1)) == Vec::from_iter((1..=number).step_by(3).map(run))
            );
        }
        assert!(matches!(lock(&history.kept).arrivals[8], (Place::File(_), _)));
        assert!(list(Selection::Accepted) == Vec::from_iter((0..12).map(run)));
        assert!(list(Selection::Program("odd".into())) == [1, 3, 5, 7, 9, 11].map(run));
    }
}
