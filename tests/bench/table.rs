//! Timing, and printing a row.

use std::env;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Rounds go on until this much time has gone into a row.
const BUDGET: Duration = Duration::from_secs(6);
const FEWEST_ROUNDS: usize = 3;
/// Not even those go on after this. So long a round varies little.
const LONGEST: Duration = Duration::from_secs(12);

pub struct Table {
    words: Vec<String>,
}

pub struct Row<'a> {
    pub work: &'a str,
    pub peer: &'a str,
    /// The highest ratio that meets the goal.
    pub goal: Option<f64>,
}

impl Table {
    pub fn begin() -> Self {
        println!("| Work | Peer | dry-test | Peer | Ratio | Goal |\n|---|---|---|---|---|---|");
        Self { words: env::args().skip(1).filter(|word| !word.starts_with("--")).collect() }
    }

    pub fn wants(&self, work: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| work.contains(word))
    }

    /// Each closure does the work once, and says how long it took.
    pub fn compare(
        &self,
        row: Row,
        mut ours: impl FnMut() -> Duration,
        mut theirs: impl FnMut() -> Duration,
    ) {
        if !self.wants(row.work) {
            return;
        }
        // The first round builds, and fills caches.
        let _ = (ours(), theirs());
        let (start, mut rounds) = (Instant::now(), Vec::new());
        while start.elapsed() < if rounds.len() < FEWEST_ROUNDS { LONGEST } else { BUDGET } {
            // Each side goes first in turn.
            let early = (rounds.len() % 2 == 1).then(&mut theirs);
            rounds.push((ours(), early.unwrap_or_else(&mut theirs)));
        }
        let (ours, theirs) = rounds.into_iter().unzip();
        let (ours, theirs) = (median(ours), median(theirs));
        self.print(&row, [ours, theirs].map(shown), ours.div_duration_f64(theirs));
    }

    pub fn print(&self, Row { work, peer, goal }: &Row, [ours, theirs]: [String; 2], ratio: f64) {
        let goal = goal
            .map(|goal| {
                format!("{goal}x{}", if ratio > goal + 0.005 { ", **missed**" } else { "" })
            })
            .unwrap_or_default();
        println!("| {work} | {peer} | {ours} | {theirs} | {ratio:.2}x | {goal} |");
    }
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn shown(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 1.0.. => format!("{seconds:.2} s"),
        seconds @ 0.01.. => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{:.2} ms", seconds * 1e3),
    }
}

/// The wall time of a command, which must succeed.
pub fn time(command: &mut Command) -> Duration {
    let start = Instant::now();
    let output = command
        .stdin(Stdio::null())
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let elapsed = start.elapsed();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && !text.contains("running 0 tests"), "{command:?}\n{text}");
    elapsed
}
