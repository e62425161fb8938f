//! The structures that the kernel fills in.

/// # Safety
/// Any bytes are a valid value of the type.
pub(super) unsafe trait Plain: Sized {
    fn zeroed() -> Self {
        // SAFETY: as the trait demands.
        unsafe { std::mem::zeroed() }
    }
}

macro_rules! plain {
    ($($type:ty),*) => {
        // SAFETY: each holds only integers and nullable pointers.
        $(unsafe impl Plain for $type {})*
    };
}

plain!(i32, u32, u64, [u32; 37], libc::timeval, libc::ucred, libc::flock, libc::user_regs_struct);
plain!(libc::sigaction, libc::sigevent, libc::sigset_t);
plain!(libc::seccomp_notif, libc::seccomp_notif_addfd, libc::seccomp_notif_resp);
