//! An `LD_PRELOAD` library that injects sync and clock faults into a node.
//!
//! Each switch is a file in the directory `JEPSEN_SWITCHES`. Once a switch has had an effect, a file of the
//! same name with the extension `used` appears, so that the suite knows the fault fired.

use std::ffi::{CStr, c_int, c_void};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, mem, thread};

use libc::{clockid_t, timespec, timeval};

static SWITCHES: LazyLock<Option<PathBuf>> = LazyLock::new(|| env::var_os("JEPSEN_SWITCHES").map(Into::into));

struct Switch {
    path: PathBuf,
    value: String,
}

impl Switch {
    fn read(name: &str) -> Option<Self> {
        let path = SWITCHES.as_ref()?.join(name);
        Some(Self { value: fs::read_to_string(&path).ok()?, path })
    }

    fn mark_used(self) -> String {
        fs::hard_link(&self.path, self.path.with_extension("used")).ok();
        self.value
    }

    /// The rename is atomic, so only one thread gets `true`.
    fn consume(&self) -> bool {
        fs::rename(&self.path, self.path.with_extension("used")).is_ok()
    }
}

fn number(switch: &str) -> u32 {
    Switch::read(switch).and_then(|switch| switch.mark_used().parse().ok()).unwrap_or(0)
}

/// Looks up the C library's own function.
///
/// # Safety
/// `F` is the type of a pointer to the function of that name.
unsafe fn real<F>(name: &CStr) -> F {
    // SAFETY: The name ends in NUL, and the caller guarantees the type.
    unsafe { mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
}

/// The log and RocksDB sync their files with this function.
#[unsafe(no_mangle)]
extern "C" fn fdatasync(fd: c_int) -> c_int {
    // SAFETY: It is this function's own signature.
    static REAL: LazyLock<extern "C" fn(c_int) -> c_int> = LazyLock::new(|| unsafe { real(c"fdatasync") });

    thread::sleep(Duration::from_millis(number("sync-delay-ms").into()));
    if let Some(switch) = Switch::read("fail-one-sync").filter(Switch::consume) {
        // SAFETY: It points to this thread's `errno`.
        unsafe { *libc::__errno_location() = switch.value.parse().unwrap_or(libc::EIO) };
        return -1;
    }
    if Switch::read("skip-syncs").map(Switch::mark_used).is_some() { 0 } else { REAL(fd) }
}

/// The clock is only shifted forward, because a timed wait for a deadline in the real past would spin.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, time: &mut timespec) -> c_int {
    type Clock = extern "C" fn(clockid_t, &mut timespec) -> c_int;
    // SAFETY: It is this function's own signature.
    static REAL: LazyLock<Clock> = LazyLock::new(|| unsafe { real(c"clock_gettime") });

    let result = REAL(clock, time);
    if result == 0 && clock == libc::CLOCK_REALTIME {
        time.tv_sec += i64::from(number("clock-ahead-s"));
    }
    result
}

#[unsafe(no_mangle)]
unsafe extern "C" fn gettimeofday(time: &mut timeval, _zone: *mut c_void) -> c_int {
    let mut exact = timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `exact` is there to be written.
    let result = unsafe { clock_gettime(libc::CLOCK_REALTIME, &mut exact) };
    *time = timeval { tv_sec: exact.tv_sec, tv_usec: exact.tv_nsec / 1000 };
    result
}
