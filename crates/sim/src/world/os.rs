//! Replaces the three functions of the C library through which tokio, openraft, h2 and `HashMap` see time and
//! randomness. The linker prefers these definitions, so those crates need no patch. On any thread but the
//! simulation's, each makes the real system call.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use libc::{c_int, c_uint, c_void, clockid_t, epoll_event, size_t, ssize_t, timespec};
use promises::operation::Time;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;
use tokio::runtime::Runtime;

/// What all clocks read when a run begins. As Unix time, it is in September 2020.
pub const CLOCK_AT_START: Duration = Duration::from_secs(1_600_000_000);

thread_local! {
    static NOW: Cell<Option<Time>> = const { Cell::new(None) };
    static ENTROPY: RefCell<Option<Xoshiro256PlusPlus>> = const { RefCell::new(None) };
    static STEP: Cell<Step> = const { Cell::new(Step::Running(None)) };
}

enum Step {
    Running(Option<Waker>),
    /// The runtime has asked to sleep until this time.
    Parked(Time),
}

/// Call this first on a new thread, as `HashMap` and `rand` take their seeds only once for each thread.
pub fn simulate_this_thread(seed: u64) {
    NOW.set(Some(Time::ZERO));
    ENTROPY.set(Some(SeedableRng::seed_from_u64(seed)));
}

pub fn now() -> Time {
    NOW.get().unwrap_or_default()
}

pub fn advance_to(time: Time) {
    NOW.set(Some(time.max(now())));
}

/// Runs the tasks of `runtime` until it would sleep or poll its sockets. Returns when it must run again, unless
/// a task is woken sooner.
pub fn run_until_parked(runtime: &Runtime) -> Time {
    runtime.block_on(poll_fn(|context| match STEP.replace(Step::Running(None)) {
        Step::Parked(until) => Poll::Ready(until),
        Step::Running(_) => {
            STEP.set(Step::Running(Some(context.waker().clone())));
            Poll::Pending
        }
    }))
}

/// An idle runtime sleeps in this call until its next timer. tokio has no other way to tell when that is.
#[unsafe(no_mangle)]
unsafe extern "C" fn epoll_wait(
    epoll: c_int,
    events: *mut epoll_event,
    count: c_int,
    timeout_ms: c_int,
) -> c_int {
    let Some(now) = NOW.get() else {
        // SAFETY: The arguments are the caller's, and a null signal mask makes the two calls the same.
        return unsafe { libc::epoll_pwait(epoll, events, count, timeout_ms, std::ptr::null()) };
    };
    let until = u64::try_from(timeout_ms).map_or(Time::MAX, |ms| now + Duration::from_millis(ms));
    if let Step::Running(Some(waker)) = STEP.replace(Step::Parked(until)) {
        waker.wake();
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int {
    let Some(now) = NOW.get().map(|now| CLOCK_AT_START + now) else {
        // SAFETY: The arguments are the caller's.
        return unsafe { libc::syscall(libc::SYS_clock_gettime, clock, time) } as c_int;
    };
    // SAFETY: The caller has passed a place for the result.
    unsafe { time.write(timespec { tv_sec: now.as_secs() as _, tv_nsec: now.subsec_nanos().into() }) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut c_void, length: size_t, flags: c_uint) -> ssize_t {
    ENTROPY.with_borrow_mut(|entropy| match entropy {
        Some(entropy) => {
            // SAFETY: The caller has passed a buffer of this length.
            (0..length).for_each(|at| unsafe { buffer.cast::<u8>().add(at).write(entropy.random()) });
            length as ssize_t
        }
        // SAFETY: The arguments are the caller's.
        None => unsafe { libc::syscall(libc::SYS_getrandom, buffer, length, flags) as ssize_t },
    })
}
