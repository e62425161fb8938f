//! Tracing another process. The kernel takes requests only from the thread that attached.

use std::ffi::CStr;
use std::io;

use super::plain::Plain;
use super::{Memory, SignalInfo, checked};

/// As the answer to a trapped call of an interrupted tracee, it makes the kernel repeat the call.
pub(crate) const ERESTARTNOINTR: i32 = 513;
/// It becomes EINTR if a handler without `SA_RESTART` runs. Otherwise the call is repeated.
pub(super) const ERESTARTSYS: i32 = 512;
const NT_PRSTATUS: usize = 1;
const PTRACE_EVENT_STOP: i32 = 128;
/// Clear of the 128 bytes below the stack pointer that x86-64 code may use.
const RED_ZONE: u64 = 256;

/// Why a traced thread has stopped.
pub(crate) enum Stop {
    /// It is about to receive this signal.
    Signal(i32),
    /// Job control has stopped its process.
    Group,
    /// It has become another program.
    Exec,
    /// It is new, has started a thread or process, was interrupted or was continued.
    Other,
    Ended,
}

/// A system call's number and arguments.
pub(crate) struct SystemCall {
    pub number: i64,
    pub args: [u64; 6],
}

/// A ptrace request, with the data of the type that it takes.
pub(crate) enum Ptrace<'a> {
    Seize(i32),
    /// Makes it stop soon. This fails unless the calling thread traces it.
    Interrupt,
    /// Lets it go on and receive this signal, or none for 0.
    Resume(i32),
    /// Leaves it stopped by job control, until SIGCONT comes.
    Listen,
    Detach(i32),
    GetSignalInfo(&'a mut SignalInfo),
    SetSignalInfo(&'a SignalInfo),
    GetEventMessage(&'a mut libc::c_ulong),
    GetRegisters(&'a mut libc::user_regs_struct),
    SetRegisters(&'a libc::user_regs_struct),
}

/// A thread of another process. A request fails with ESRCH once the thread has been killed.
#[derive(Clone, Copy)]
pub(crate) struct Tracee(pub i32);

/// The thread that has changed its state, or 0 for none, and its status.
fn wait(thread: i32, options: i32) -> io::Result<(i32, i32)> {
    let mut status = 0;
    // SAFETY: the kernel writes only the status.
    let changed = checked(unsafe { libc::waitpid(thread, &mut status, libc::__WALL | options) })?;
    Ok((changed, status))
}

impl Tracee {
    /// Waits for one of the calling thread's tracees. A signal ends the wait with EINTR.
    pub fn next_stop() -> io::Result<(Self, Stop)> {
        let (thread, status) = wait(-1, libc::__WNOTHREAD)?;
        let stop = match (status >> 16, libc::WSTOPSIG(status)) {
            _ if !libc::WIFSTOPPED(status) => Stop::Ended,
            (0, signal) => Stop::Signal(signal),
            (PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Group,
            (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
            _ => Stop::Other,
        };
        Ok((Self(thread), stop))
    }

    /// Collects a thread that has ended, and says whether it had. Any thread may call this.
    pub fn reap(self) -> bool {
        wait(self.0, libc::WNOHANG).is_ok_and(|(changed, _)| changed != 0)
    }

    /// Traces the thread and all it starts, without stopping it.
    pub fn seize(self) -> io::Result<()> {
        // Not a child of `vfork`, which only starts a program. It has no children to signal it, and
        // a signal that fails its `execve` would have ended that program a moment later.
        let options =
            libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXEC;
        self.request(Ptrace::Seize(options))
    }

    pub fn signal_info(self) -> io::Result<SignalInfo> {
        let mut info = SignalInfo::default();
        self.request(Ptrace::GetSignalInfo(&mut info)).map(|()| info)
    }

    /// At [`Stop::Exec`], the id that it had until now. Only the main thread keeps its id.
    pub fn former_id(self) -> io::Result<i32> {
        let mut id = 0;
        self.request(Ptrace::GetEventMessage(&mut id)).map(|()| id as i32)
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
        self.request(Ptrace::SetRegisters(&libc::user_regs_struct { rax, ..self.registers()? }))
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
        self.request(Ptrace::SetRegisters(&registers))
    }

    fn registers(self) -> io::Result<libc::user_regs_struct> {
        let mut registers = Plain::zeroed();
        self.request(Ptrace::GetRegisters(&mut registers)).map(|()| registers)
    }

    pub fn request(self, operation: Ptrace) -> io::Result<()> {
        const LENGTH: usize = size_of::<libc::user_regs_struct>();
        let mut set = libc::iovec { iov_base: std::ptr::null_mut(), iov_len: LENGTH };
        let mut set_at = |registers: usize| {
            set.iov_base = registers as *mut _;
            &raw mut set as usize
        };
        let (request, address, data) = match operation {
            Ptrace::Seize(options) => (libc::PTRACE_SEIZE, 0, options as usize),
            Ptrace::Interrupt => (libc::PTRACE_INTERRUPT, 0, 0),
            Ptrace::Resume(signal) => (libc::PTRACE_CONT, 0, signal as usize),
            Ptrace::Listen => (libc::PTRACE_LISTEN, 0, 0),
            Ptrace::Detach(signal) => (libc::PTRACE_DETACH, 0, signal as usize),
            Ptrace::GetSignalInfo(to) => (libc::PTRACE_GETSIGINFO, 0, &raw mut *to as usize),
            Ptrace::SetSignalInfo(it) => (libc::PTRACE_SETSIGINFO, 0, &raw const *it as usize),
            Ptrace::GetEventMessage(to) => (libc::PTRACE_GETEVENTMSG, 0, &raw mut *to as usize),
            Ptrace::GetRegisters(to) => {
                (libc::PTRACE_GETREGSET, NT_PRSTATUS, set_at(&raw mut *to as usize))
            }
            Ptrace::SetRegisters(it) => {
                (libc::PTRACE_SETREGSET, NT_PRSTATUS, set_at(&raw const *it as usize))
            }
        };
        let (request, thread) = (libc::c_long::from(request), libc::c_long::from(self.0));
        // SAFETY: where the request takes a pointer, `data` leads to a borrowed value of that type.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, address, data) })?;
        // A 32-bit program has fewer registers.
        if set.iov_len == LENGTH { Ok(()) } else { Err(io::ErrorKind::Unsupported.into()) }
    }
}
