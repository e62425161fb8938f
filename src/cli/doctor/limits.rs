//! What the guard needs only for some programs. Where it is missing, the rest still holds.

use std::process::{Command, Stdio};
use std::{env, fs, io};

use clap::ValueEnum;

use super::decoy::Decoy;
use super::probe::{Channel, GOT_IT, TRIED};
use crate::sys;

const NOBODY: u32 = 65_534;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Ability {
    Tracing,
    OtherUsers,
}

impl Ability {
    fn without_it(self) -> &'static str {
        match self {
            Self::Tracing => {
                "The guard may not use ptrace here. Programs still run, but a signal whose handler\n\
                 lacks SA_RESTART can fail a call with EINTR, so a shell's glob may come back empty.\n\
                 A call of /usr/sbin/sendmail is refused, and reaches no stub.\n\
                 Allow ptrace in the container's seccomp profile, and run outside any debugger."
            }
            Self::OtherUsers => {
                "The guard cannot look into another user's process here, so a test fails if it drops\n\
                 from root to another user. It needs CAP_SYS_PTRACE: `docker run --cap-add SYS_PTRACE`."
            }
        }
    }

    /// Runs in the probe, under the guard.
    pub fn try_out(self) -> io::Result<()> {
        match self {
            Self::Tracing => {
                let tracer = || {
                    let status = fs::read_to_string("/proc/self/status")?;
                    let line = status.lines().find(|line| line.starts_with("TracerPid:"));
                    io::Result::Ok(line.map(str::to_owned))
                };
                let before = tracer()?;
                sys::catch_wake_signal();
                if tracer()? == before {
                    Err(io::ErrorKind::PermissionDenied.into())
                } else {
                    Ok(())
                }
            }
            // Where the probe cannot become another user, neither can a test.
            Self::OtherUsers => {
                rustix::thread::set_thread_uid(rustix::thread::Uid::from_raw(NOBODY))
                    .map_or(Ok(()), |()| fs::File::open("/dev/null").map(drop))
            }
        }
    }

    fn is_missing(self) -> io::Result<bool> {
        let own = env::current_exe()?;
        let name = self.to_possible_value().map(|value| value.get_name().to_owned());
        let mut command = Command::new(&own);
        command.args(["run", "--timeout=30s", "--"]).arg(&own);
        command.args(["probe", "--ability", &name.unwrap_or_default()]);
        // It is not tried, but gives the probe a home and a project of its own.
        let decoy = Decoy::new(Channel::Variable, &own)?;
        decoy.aim(&mut command);
        let output = command.stdin(Stdio::null()).output()?;
        let printed = String::from_utf8_lossy(&output.stdout);
        Ok(printed.contains(TRIED) && !printed.contains(GOT_IT))
    }
}

/// A paragraph for each ability that the guard lacks on this machine.
pub(super) fn limits() -> io::Result<Vec<&'static str>> {
    let mut limits = Vec::new();
    for ability in Ability::value_variants() {
        if ability.is_missing()? {
            limits.push(ability.without_it());
        }
    }
    Ok(limits)
}
