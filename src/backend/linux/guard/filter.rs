//! Compiles the table of calls into a seccomp program.
//!
//! The kernel runs a new filter once for every call number to fill its cache, so a search tree
//! installs much faster than a list.

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::calls::{ABSENT, FIRST_UNKNOWN, Filter, NATIVE_ARCH};
use super::trap::When;

const ALLOW: sock_filter = statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW);
const NOTIFY: sock_filter = statement(BPF_RET | BPF_K, libc::SECCOMP_RET_USER_NOTIF);
const NO_SUCH_CALL: sock_filter =
    statement(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);

const fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

const fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

const fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt, jf, k }
}

const fn skip(count: usize) -> sock_filter {
    jump(BPF_JGE, 0, count as u8, 0)
}

#[derive(Clone, Copy)]
enum Answer {
    Allow,
    Absent,
    Trap(When),
}

const LONGEST: usize = 512;

/// Built while compiling, since every test process installs one.
pub(super) struct Program {
    code: [sock_filter; LONGEST],
    length: usize,
}

static PROGRAMS: [Program; 3] = [
    Program::new(Filter::Sealed),
    Program::new(Filter::InPlace),
    Program::new(Filter::InWorkspace),
];

const CALLS: usize = FIRST_UNKNOWN as usize + 1;

impl Program {
    pub fn of(filter: Filter) -> &'static Self {
        &PROGRAMS[filter as usize]
    }

    pub fn code(&self) -> &[sock_filter] {
        &self.code[..self.length]
    }

    const fn new(filter: Filter) -> Self {
        let mut answers = [Answer::Allow; CALLS];
        let mut table = 0;
        while table < filter.tables().len() {
            let mut traps = filter.tables()[table];
            while let [trap, rest @ ..] = traps {
                answers[trap.number as usize] = Answer::Trap(trap.when);
                traps = rest;
            }
            table += 1;
        }
        let mut row = 0;
        while row < ABSENT.len() {
            answers[ABSENT[row] as usize] = Answer::Absent;
            row += 1;
        }
        answers[FIRST_UNKNOWN as usize] = Answer::Absent;

        // Neighbours with the same answer make one range.
        let mut ranges = [(0, answers[0]); CALLS];
        let (mut count, mut number) = (1, 1);
        while number < CALLS {
            let is_same = matches!(
                (answers[number - 1], answers[number]),
                (Answer::Allow, Answer::Allow)
                    | (Answer::Absent, Answer::Absent)
                    | (Answer::Trap(When::Always), Answer::Trap(When::Always))
            );
            if !is_same {
                ranges[count] = (number as u32, answers[number]);
                count += 1;
            }
            number += 1;
        }

        let mut program = Self { code: [ALLOW; LONGEST], length: 0 };
        program.push(&[load(4), jump(BPF_JEQ, NATIVE_ARCH, 1, 0), NOTIFY, load(0)]);
        program.search(ranges.split_at(count).0);
        program
    }

    const fn push(&mut self, mut code: &[sock_filter]) {
        while let [first, rest @ ..] = code {
            self.code[self.length] = *first;
            self.length += 1;
            code = rest;
        }
    }

    const fn search(&mut self, ranges: &[(u32, Answer)]) {
        if let [(_, answer)] = ranges {
            return self.answer(*answer);
        }
        let (lower, upper) = ranges.split_at(ranges.len() / 2);
        let branch = self.length;
        self.length += 1;
        self.search(lower);
        let skipped = self.length - branch - 1;
        assert!(skipped <= u8::MAX as usize, "a jump in the filter is too long");
        self.code[branch] = jump(BPF_JGE, upper[0].0, skipped as u8, 0);
        self.search(upper);
    }

    const fn answer(&mut self, answer: Answer) {
        match answer {
            Answer::Allow => self.push(&[ALLOW]),
            Answer::Absent => self.push(&[NO_SUCH_CALL]),
            Answer::Trap(when) => {
                self.allow_unless(when);
                self.push(&[NOTIFY]);
            }
        }
    }

    /// Goes on to the next instruction if the condition holds.
    const fn allow_unless(&mut self, when: When) {
        const fn low(argument: u8) -> u32 {
            16 + 8 * argument as u32
        }
        match when {
            When::Always => {}
            When::Set(argument) => self.push(&[
                load(low(argument)),
                jump(BPF_JEQ, 0, 0, 3),
                load(low(argument) + 4),
                jump(BPF_JEQ, 0, 0, 1),
                ALLOW,
            ]),
            When::OneOf(argument, values) | When::NoneOf(argument, values) => {
                let is_wanted = matches!(when, When::OneOf(..));
                self.push(&[load(low(argument))]);
                let mut rest = values;
                // The list is followed by one instruction, which allows the call.
                while let [value, later @ ..] = rest {
                    let on_match = later.len() as u8 + is_wanted as u8;
                    let otherwise = (later.is_empty() && !is_wanted) as u8;
                    self.push(&[jump(BPF_JEQ, *value, on_match, otherwise)]);
                    rest = later;
                }
                self.push(&[ALLOW]);
            }
            When::Between(argument, start, end) => self.push(&[
                load(low(argument)),
                jump(BPF_JGE, start, 0, 1),
                jump(BPF_JGE, end, 0, 1),
                ALLOW,
            ]),
            When::Both(first, second) => {
                self.allow_unless(*first);
                self.allow_unless(*second);
            }
            When::Either(first, second) => {
                let mut at = self.length;
                self.allow_unless(*first);
                let exit = self.length;
                self.length += 1;
                // Where the first would allow the call, the second is asked.
                while at < exit {
                    if self.code[at].code == ALLOW.code {
                        self.code[at] = skip(exit - at);
                    }
                    at += 1;
                }
                self.allow_unless(*second);
                self.code[exit] = skip(self.length - exit - 1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::backend::linux::guard::HANDOVER_FLAGS;
    use crate::backend::linux::guard::calls::is_trapped;

    fn run(program: &Program, arch: u32, number: u32, args: [u64; 6]) -> u32 {
        let mut words = vec![number, arch, 0, 0];
        words.extend(args.iter().flat_map(|&argument| [argument as u32, (argument >> 32) as u32]));
        let (mut at, mut value) = (0, 0);
        loop {
            let sock_filter { code, jt, jf, k } = program.code()[at];
            at += 1;
            match u32::from(code) {
                BPF_RET => return k,
                code if code == BPF_JMP | BPF_JEQ => {
                    at += usize::from(if value == k { jt } else { jf })
                }
                code if code == BPF_JMP | BPF_JGE => {
                    at += usize::from(if value >= k { jt } else { jf })
                }
                _ => value = words[k as usize / 4],
            }
        }
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn the_program_answers_every_call_as_the_table_does(
            args in prop::array::uniform6(prop::sample::select(vec![0, 1, 2, 6, 11, 16, 33, 100, 767, 768, 1023, 1024, 0x5412, 1 << 32, libc::AT_FDCWD as u64, u64::from(HANDOVER_FLAGS)])),
        ) {
            for number in (0..600).chain([0x4000_0001]) {
                let is_trapped = is_trapped(number, &args, Filter::InWorkspace);
                let is_absent = number >= FIRST_UNKNOWN || ABSENT.contains(&number);
                let expected = if is_absent { NO_SUCH_CALL } else if is_trapped { NOTIFY } else { ALLOW };
                prop_assert_eq!(run(Program::of(Filter::InWorkspace), NATIVE_ARCH, number as u32, args), expected.k, "call {}", number);
                prop_assert_eq!(run(Program::of(Filter::Sealed), 0x4000_0003, number as u32, args), NOTIFY.k);
            }
        }
    }
}
