//! Checks a property of a decoder on bad input.
//!
//! Under `scripts/fuzz` the inputs come from libFuzzer, which starts from the samples and is guided by
//! coverage. An ordinary test run checks a fixed set of damaged samples instead.

/// `property` panics, or asserts what must hold of whatever is decoded.
#[cfg(fuzzing)]
#[expect(unsafe_code, reason = "libFuzzer has a C interface, and its callback takes no closure")]
pub fn run(samples: &[impl AsRef<[u8]>], property: impl Fn(&[u8])) {
    use std::cell::Cell;
    use std::ffi::{CString, c_char, c_int};

    type Property<'a> = &'a dyn Fn(&[u8]);
    type Callback = unsafe extern "C" fn(*const u8, usize) -> c_int;
    thread_local!(static PROPERTY: Cell<Option<Property<'static>>> = const { Cell::new(None) });
    libfuzzer_sys::fuzz_target!(|input: &[u8]| PROPERTY.get().unwrap()(input));
    unsafe extern "C" {
        fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> c_int;
        fn LLVMFuzzerRunDriver(argc: &mut c_int, argv: &mut *const *const c_char, test: Callback) -> c_int;
    }

    let [corpus, seconds] = ["FUZZ_CORPUS", "FUZZ_SECONDS"].map(|name| std::env::var(name).expect(name));
    for (number, sample) in samples.iter().enumerate() {
        std::fs::write(format!("{corpus}/sample-{number}"), sample).unwrap();
    }
    let (failures, time) = (format!("-artifact_prefix={corpus}/"), format!("-max_total_time={seconds}"));
    let arguments =
        ["fuzz", &corpus, &failures, &time, "-timeout=10", "-verbosity=0", "-print_final_stats=1"]
            .map(|argument| CString::new(argument).unwrap());
    let argv = arguments.each_ref().map(|argument| argument.as_ptr());
    // SAFETY: The driver calls back on this thread and ends the process, so all of these outlive their use.
    unsafe {
        PROPERTY.set(Some(std::mem::transmute::<Property<'_>, Property<'static>>(&property)));
        LLVMFuzzerRunDriver(&mut (argv.len() as c_int), &mut argv.as_ptr(), LLVMFuzzerTestOneInput);
    }
}

/// `property` panics, or asserts what must hold of whatever is decoded.
#[cfg(not(fuzzing))]
pub fn run(samples: &[impl AsRef<[u8]>], property: impl Fn(&[u8])) {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    /// Decoders branch on these, and random bytes would seldom form them.
    const TOKENS: &[&[u8]] = &[
        b"\xff\xff\xff\xff",
        b"\xfd\xff\xff\xff\xff\xff\xff\xff\x7f",
        b"\xe9\x85\x8d",
        b"\xef\xbb\xbf",
        b"%2",
        b"..",
        b"\r\n",
        b"null",
        b"18446744073709551616",
    ];

    let config =
        Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let inserted = prop_oneof![
        prop::collection::vec(any::<u8>(), 0..4),
        prop::sample::select(TOKENS).prop_map(Vec::from)
    ];
    let damaged =
        (any::<[Index; 2]>(), 0..8_usize, inserted).prop_map(|([sample, start], removed, inserted)| {
            let sample = sample.get(samples).as_ref();
            let (before, after) = sample.split_at(start.index(sample.len() + 1));
            [before, &inserted, after.get(removed..).unwrap_or_default()].concat()
        });
    let check = |input: Vec<u8>| {
        property(&input);
        Ok(())
    };
    TestRunner::new(config).run(&damaged, check).unwrap();
}

/// Like [`run`], for a decoder that takes text.
pub fn run_on_text(samples: &[&str], property: impl Fn(&str)) {
    run(samples, |bytes| property(&String::from_utf8_lossy(bytes)));
}
