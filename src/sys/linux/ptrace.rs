//! Tracing another process. The kernel takes requests only from the thread that attached.

use std::ffi::CStr;
use std::io;
use std::mem::zeroed;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;

use super::{Memory, SignalInfo, checked};

/// As the answer to a trapped call of an interrupted tracee, it makes the kernel repeat the call.
pub(crate) const ERESTARTNOINTR: i32 = 513;
/// It becomes EINTR if a handler without `SA_RESTART` runs. Otherwise the call is repeated.
pub(super) const ERESTARTSYS: i32 = 512;
const NT_PRSTATUS: usize = 1;
const PTRACE_EVENT_STOP: i32 = 128;
/// Clear of the 128 bytes below the stack pointer that x86-64 code may use.
const RED_ZONE: u64 = 256;
/// Ignored by default, and debuggers let it pass in silence.
const WAKE_SIGNAL: i32 = libc::SIGURG;

/// Why a traced thread has stopped.
pub(crate) enum Stop {
    /// It is about to receive this signal.
    Signal(i32),
    /// Job control has stopped its process.
    Group,
    /// It has become another program. If it was not the main thread, it had another id until now.
    Exec {
        former: i32,
    },
    /// It is new, has started a thread or process, was interrupted or was continued.
    Other,
    Ended,
}

/// A system call's number and arguments.
pub(crate) struct SystemCall {
    pub number: i64,
    pub args: [u64; 6],
}

/// A thread of another process. A request fails with ESRCH once the thread has been killed.
#[derive(Clone, Copy)]
pub(crate) struct Tracee(pub i32);

impl Tracee {
    /// Waits for one of the calling thread's tracees. Fails with EINTR after [`wake_tracer`].
    pub fn next_stop() -> io::Result<(Self, Stop)> {
        let mut status = 0;
        // SAFETY: the kernel writes only the status.
        let thread = unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) };
        let tracee = Self(checked(thread)? as i32);
        let stop = match (status >> 16, libc::WSTOPSIG(status)) {
            _ if !libc::WIFSTOPPED(status) => Stop::Ended,
            (0, signal) => Stop::Signal(signal),
            (PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Group,
            (libc::PTRACE_EVENT_EXEC, _) => {
                Stop::Exec { former: tracee.event_message().map_or(thread, |former| former as i32) }
            }
            _ => Stop::Other,
        };
        Ok((tracee, stop))
    }

    /// Collects a thread that has ended, and says whether it had. Any thread may call this.
    pub fn reap(self) -> bool {
        // SAFETY: the status may be null.
        unsafe { libc::waitpid(self.0, std::ptr::null_mut(), libc::__WALL | libc::WNOHANG) > 0 }
    }

    /// Traces the thread and all it starts, without stopping it.
    pub fn seize(self) -> io::Result<()> {
        let options = libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC;
        // SAFETY: the data is a plain number.
        unsafe { self.request(libc::PTRACE_SEIZE as _, 0, options as usize) }
    }

    /// Makes it stop soon. This fails unless the calling thread traces it.
    pub fn interrupt(self) -> io::Result<()> {
        // SAFETY: it takes no data.
        unsafe { self.request(libc::PTRACE_INTERRUPT as _, 0, 0) }
    }

    /// Lets it go on and receive `signal`, or none for 0.
    pub fn resume(self, signal: i32) -> io::Result<()> {
        // SAFETY: the data is a plain number.
        unsafe { self.request(libc::PTRACE_CONT as _, 0, signal as usize) }
    }

    /// Leaves it stopped by job control, until SIGCONT comes.
    pub fn listen(self) -> io::Result<()> {
        // SAFETY: it takes no data.
        unsafe { self.request(libc::PTRACE_LISTEN as _, 0, 0) }
    }

    pub fn detach(self, signal: i32) -> io::Result<()> {
        // SAFETY: the data is a plain number.
        unsafe { self.request(libc::PTRACE_DETACH as _, 0, signal as usize) }
    }

    pub fn signal_info(self) -> io::Result<SignalInfo> {
        let mut info = SignalInfo::default();
        // SAFETY: the kernel writes one `siginfo_t`, which this type mirrors.
        unsafe { self.request(libc::PTRACE_GETSIGINFO as _, 0, &raw mut info as usize) }?;
        Ok(info)
    }

    pub fn set_signal_info(self, info: &SignalInfo) -> io::Result<()> {
        // SAFETY: the kernel reads one `siginfo_t`, which this type mirrors.
        unsafe { self.request(libc::PTRACE_SETSIGINFO as _, 0, &raw const *info as usize) }
    }

    /// The call that a signal has broken off, and that the kernel repeats unless a handler runs.
    #[cfg(target_arch = "x86_64")]
    pub fn restartable_call(self) -> io::Result<Option<SystemCall>> {
        self.call_with_result(-i64::from(ERESTARTSYS))
    }

    /// The call that a signal has broken off, and that the kernel repeats unless a handler runs.
    ///
    /// Here the kernel has already stepped back to the call, so this also finds one that was about
    /// to begin. The thread makes it next in either case.
    #[cfg(target_arch = "aarch64")]
    pub fn restartable_call(self) -> io::Result<Option<SystemCall>> {
        const SVC: [u8; 4] = 0xd400_0001_u32.to_le_bytes();
        let libc::user_regs_struct { regs, pc, .. } = self.registers()?;
        let is_at_call = Memory(self.0).read(pc, SVC.len()).is_ok_and(|code| code == SVC);
        let args = std::array::from_fn(|index| regs[index]);
        Ok(is_at_call.then_some(SystemCall { number: regs[8] as i64, args }))
    }

    /// The call that has just failed with EINTR.
    #[cfg(target_arch = "x86_64")]
    pub fn failed_call(self) -> io::Result<Option<SystemCall>> {
        self.call_with_result(-i64::from(libc::EINTR))
    }

    /// Has the kernel repeat the [`failed_call`](Self::failed_call), unless a handler runs first.
    #[cfg(target_arch = "x86_64")]
    pub fn repeat_failed_call(self) -> io::Result<()> {
        const ERESTARTNOHAND: i64 = 514;
        let rax = -ERESTARTNOHAND as u64;
        self.set_registers(libc::user_regs_struct { rax, ..self.registers()? })
    }

    #[cfg(target_arch = "x86_64")]
    fn call_with_result(self, result: i64) -> io::Result<Option<SystemCall>> {
        let libc::user_regs_struct { orig_rax, rax, rdi, rsi, rdx, r10, r8, r9, .. } =
            self.registers()?;
        let call = SystemCall { number: orig_rax as i64, args: [rdi, rsi, rdx, r10, r8, r9] };
        Ok((call.number >= 0 && rax as i64 == result).then_some(call))
    }

    /// Points the first argument of the call that it is about to repeat at a copy of `path`.
    ///
    /// The old string stays as it is, since a parent that waits in `vfork` may share it.
    pub fn replace_path(self, path: &CStr) -> io::Result<()> {
        let (path, mut registers) = (path.to_bytes_with_nul(), self.registers()?);
        #[cfg(target_arch = "x86_64")]
        let (stack, first_argument) = (registers.rsp, &mut registers.rdi);
        #[cfg(target_arch = "aarch64")]
        let (stack, first_argument) = (registers.sp, &mut registers.regs[0]);
        *first_argument = stack.wrapping_sub(RED_ZONE + path.len() as u64);
        Memory(self.0).write(*first_argument, path)?;
        self.set_registers(registers)
    }

    fn event_message(self) -> io::Result<libc::c_ulong> {
        let mut message: libc::c_ulong = 0;
        // SAFETY: the kernel writes one number of this type.
        unsafe { self.request(libc::PTRACE_GETEVENTMSG as _, 0, &raw mut message as usize) }?;
        Ok(message)
    }

    fn registers(self) -> io::Result<libc::user_regs_struct> {
        // SAFETY: any bytes are valid registers, and the kernel writes no more than `set` allows.
        unsafe {
            let mut registers: libc::user_regs_struct = zeroed();
            let mut set = register_set(&mut registers);
            self.request(libc::PTRACE_GETREGSET as _, NT_PRSTATUS, &raw mut set as usize)?;
            // A 32-bit program has other registers.
            if set.iov_len != size_of_val(&registers) {
                return Err(io::ErrorKind::Unsupported.into());
            }
            Ok(registers)
        }
    }

    fn set_registers(self, mut registers: libc::user_regs_struct) -> io::Result<()> {
        let mut set = register_set(&mut registers);
        // SAFETY: the kernel reads the registers, and writes only the length in `set`.
        unsafe { self.request(libc::PTRACE_SETREGSET as _, NT_PRSTATUS, &raw mut set as usize) }
    }

    /// # Safety
    /// Where the request takes a pointer, `data` points to a value of the type that it expects.
    unsafe fn request(self, request: libc::c_long, address: usize, data: usize) -> io::Result<()> {
        let thread = libc::c_long::from(self.0);
        // SAFETY: as the caller promises.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, address, data) })
            .map(drop)
    }
}

fn register_set(registers: &mut libc::user_regs_struct) -> libc::iovec {
    libc::iovec { iov_len: size_of_val(registers), iov_base: std::ptr::from_mut(registers).cast() }
}

/// Lets [`wake_tracer`] end the calling thread's waits.
pub(crate) fn catch_wake_signal() {
    extern "C" fn nothing(_: i32) {}
    // SAFETY: zero is a valid `sigaction` and an empty set, and the handler does nothing.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = nothing as *const () as usize;
        libc::sigaction(WAKE_SIGNAL, &action, std::ptr::null_mut());
        let mut set = zeroed();
        libc::sigaddset(&mut set, WAKE_SIGNAL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
    }
}

/// Ends a wait in [`Tracee::next_stop`]. It is lost on a thread that is only about to wait.
pub(crate) fn wake_tracer(tracer: &JoinHandle<()>) {
    // SAFETY: the thread has not been joined, as its handle is still there.
    unsafe { libc::pthread_kill(tracer.as_pthread_t() as _, WAKE_SIGNAL) };
}
