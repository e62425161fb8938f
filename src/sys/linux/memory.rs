//! The memory of a thread that waits in a system call.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::checked;

#[derive(Clone, Copy)]
pub(crate) struct Memory(pub i32);

impl Memory {
    /// Why there can be no kernel guard where no process's memory can be read.
    pub const DENIED: &str = "the guard may not read the memory of the processes that it starts, \
        by process_vm_readv or through /proc (see kernel.yama.ptrace_scope, or a container's seccomp profile)";

    /// Tries whether the memory of a fork of this process can be read.
    pub fn try_fork(self) -> io::Result<()> {
        static BYTE: u8 = 1;
        self.read(&raw const BYTE as u64, 1).map(drop)
    }

    pub fn read(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: the kernel writes at most `length` bytes into our buffer.
        whole(unsafe { libc::process_vm_readv(self.0, &local, 1, &remote, 1, 0) }, length)
            .or_else(|error| {
                self.through_file(error, |file| file.read_exact_at(&mut bytes, address))
            })?;
        Ok(bytes)
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let local =
            libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        // SAFETY: the kernel only reads our buffer.
        whole(unsafe { libc::process_vm_writev(self.0, &local, 1, &remote, 1, 0) }, bytes.len())
            .or_else(|error| self.through_file(error, |file| file.write_all_at(bytes, address)))
    }

    /// Some containers deny the two calls, and some kernels lack them. The file is only slower.
    fn through_file(
        self,
        error: io::Error,
        access: impl FnOnce(File) -> io::Result<()>,
    ) -> io::Result<()> {
        if !matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES | libc::ENOSYS)) {
            return Err(error);
        }
        let file = File::options().read(true).write(true).open(format!("/proc/{}/mem", self.0));
        access(file.map_err(|_| error)?).map_err(|_| io::Error::from_raw_os_error(libc::EFAULT))
    }

    /// Reads `N` native 64-bit words.
    pub fn words<const N: usize>(self, address: u64) -> io::Result<[u64; N]> {
        let bytes = self.read(address, N * 8)?;
        Ok(std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index])))
    }

    /// Reads a C string of at most `PATH_MAX` bytes, without its NUL.
    pub fn string(self, mut address: u64) -> io::Result<Vec<u8>> {
        const PAGE: u64 = 4096;
        let mut string = Vec::new();
        while string.len() < libc::PATH_MAX as usize {
            // The next page may not be mapped.
            let length = (PAGE - address % PAGE).min(512);
            let part = self.read(address, length as usize)?;
            if let Ok(end) = CStr::from_bytes_until_nul(&part) {
                string.extend_from_slice(end.to_bytes());
                return Ok(string);
            }
            string.extend_from_slice(&part);
            address += length;
        }
        Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG))
    }
}

fn whole(result: isize, length: usize) -> io::Result<()> {
    if checked(result)? as usize == length {
        Ok(())
    } else {
        Err(io::Error::from_raw_os_error(libc::EFAULT))
    }
}
