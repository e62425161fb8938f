//! Changes the path of a trapped `execve`.
//!
//! A notification cannot change arguments, and the string itself may be shared with a parent that
//! waits in `vfork`. So the thread is traced for a moment, and repeats its call with a new pointer.

use std::ffi::CStr;
use std::io;
use std::mem::zeroed;

use super::{Listener, Memory, Notification, Reply, checked};

/// Makes the kernel repeat the call on the way back from a stop.
const ERESTARTNOINTR: i32 = 513;
const NT_PRSTATUS: usize = 1;
/// Clear of the 128 bytes below the stack pointer that x86-64 code may use.
const RED_ZONE: u64 = 256;

/// On an error the call has not been answered.
pub(crate) fn restart_with_path(
    listener: &Listener,
    call: &Notification,
    path: &CStr,
) -> io::Result<()> {
    let thread = call.thread;
    let path = path.to_bytes_with_nul();
    // SAFETY: these requests act on another process, and write only into `registers`.
    unsafe {
        checked(libc::ptrace(libc::PTRACE_SEIZE, thread, 0usize, 0usize))?;
        libc::ptrace(libc::PTRACE_INTERRUPT, thread, 0usize, 0usize);
        listener.reply(call, Reply::Fail(ERESTARTNOINTR));
        let mut status = 0;
        libc::waitpid(thread, &mut status, libc::__WALL);
        let mut registers: libc::user_regs_struct = zeroed();
        let mut set =
            libc::iovec { iov_base: (&raw mut registers).cast(), iov_len: size_of_val(&registers) };
        if libc::ptrace(libc::PTRACE_GETREGSET, thread, NT_PRSTATUS, &mut set) == 0 {
            #[cfg(target_arch = "x86_64")]
            let (stack, first_argument) = (registers.rsp, &mut registers.rdi);
            #[cfg(target_arch = "aarch64")]
            let (stack, first_argument) = (registers.sp, &mut registers.regs[0]);
            *first_argument = stack - RED_ZONE - path.len() as u64;
            if Memory(thread).write(*first_argument, path).is_err() {
                libc::kill(thread, libc::SIGKILL);
            }
            set.iov_base = (&raw mut registers).cast();
            libc::ptrace(libc::PTRACE_SETREGSET, thread, NT_PRSTATUS, &mut set);
        }
        // A real signal may have stopped it first, and must not be lost.
        let pending = if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 };
        libc::ptrace(libc::PTRACE_DETACH, thread, 0usize, pending as usize);
    }
    Ok(())
}
