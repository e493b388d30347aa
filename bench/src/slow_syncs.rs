//! Makes each sync of a process slower, as on a cloud disk.
//!
//! A seccomp filter holds the system call until this process lets it go on. That works for etcd too, which uses no
//! C library, and costs other system calls almost nothing, unlike a tracer.

#![expect(unsafe_code, reason = "the kernel offers seccomp only as system calls")]

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, thread};

use anyhow::{Context, Result, anyhow, ensure};
use libc::{
    BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_notif, seccomp_notif_resp, sock_filter,
};
use rustix::event::{PollFd, PollFlags, poll};

/// Runs `spawn`, and delays each sync of the processes that it starts.
pub fn with_delay<T: Send>(delay: Duration, spawn: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    // A filter stays with its thread for good, and passes to all that this thread starts.
    let filtered =
        || anyhow::Ok((install_filter().context("cannot slow syncs, which needs Linux 5.19")?, spawn()?));
    let (listener, spawned) = thread::scope(|scope| scope.spawn(filtered).join())
        .map_err(|_| anyhow!("a start has panicked"))??;
    thread::spawn(move || delay_calls(listener.into(), delay));
    Ok(spawned)
}

fn install_filter() -> Result<OwnedFd> {
    let step = |code: u32, k: u32, jt: u8| sock_filter { code: code as u16, jt, jf: 0, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, mem::offset_of!(libc::seccomp_data, nr) as u32, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_fsync as u32, 2),
        step(BPF_JMP | BPF_JEQ, libc::SYS_fdatasync as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
        step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // Without the second flag, each signal of Go's scheduler would begin the delay again.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: `program` and its steps outlive the call.
    let listener =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) };
    ensure!(listener >= 0, io::Error::last_os_error());
    // SAFETY: The call has returned a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}

/// Returns once no process has the filter any more.
fn delay_calls(listener: Arc<OwnedFd>, delay: Duration) -> io::Result<()> {
    loop {
        let mut waiting = [PollFd::new(&listener, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut waiting, None))?;
        if !waiting[0].revents().contains(PollFlags::IN) {
            return Ok(());
        }
        // SAFETY: The structure holds only integers, and the kernel wants it zeroed.
        let mut call: seccomp_notif = unsafe { mem::zeroed() };
        // SAFETY: This request writes one such structure.
        if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) } == 0 {
            let (listener, flags) = (listener.clone(), libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
            thread::spawn(move || {
                thread::sleep(delay);
                let mut go_on = seccomp_notif_resp { id: call.id, val: 0, error: 0, flags };
                // SAFETY: This request reads one such structure. It fails only if the caller has been killed.
                unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &mut go_on) }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;
    use std::time::Instant;

    use super::*;

    #[test]
    fn a_sync_succeeds_and_takes_at_least_the_delay() {
        let (file, delay, began) =
            (tempfile::NamedTempFile::new().unwrap(), Duration::from_millis(300), Instant::now());
        let spawn = || Ok(Command::new("sync").arg("--data").arg(file.path()).spawn()?);
        assert!(with_delay(delay, spawn).unwrap().wait().unwrap().success());
        assert!(began.elapsed() >= delay);
    }
}
