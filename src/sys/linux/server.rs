//! What a process does to itself before it becomes a private database server.

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

use super::checked;

/// Makes this call fail from now on, in this thread and all that it starts.
pub(crate) fn refuse_call(number: libc::c_long) -> io::Result<()> {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut code = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, number as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true)?;
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
    // SAFETY: the kernel copies the program.
    checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &program) }).map(drop)
}

/// It fails unless the process has one thread.
pub(crate) fn enter_user_namespace() -> io::Result<()> {
    // SAFETY: this flag changes nothing that Rust relies on, such as the descriptors.
    checked(unsafe { libc::unshare(libc::CLONE_NEWUSER) }).map(drop)
}
