//! Stands in for a kernel that lacks some system calls, or a container that denies them.

use std::{env, thread};

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Without these there is only the portable guard.
pub const KERNEL_GUARD: &[i64] = &[libc::SYS_landlock_create_ruleset, libc::SYS_seccomp];

/// Runs `body` where these calls fail with `errno`, as they do in every program that it starts.
pub fn failing<T: Send>(calls: &[i64], errno: i32, body: impl FnOnce() -> T + Send) -> T {
    let rules = calls.iter().map(|&call| (call, Vec::new())).collect();
    let (failure, arch) = (SeccompAction::Errno(errno as u32), env::consts::ARCH);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, failure, arch.try_into().unwrap());
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // A filter cannot be removed, so it gets a thread of its own.
    let filtered = || seccompiler::apply_filter(&program).map(|()| body()).unwrap();
    thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}
