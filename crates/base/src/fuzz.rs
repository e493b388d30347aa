//! Checks a property of a decoder on bad input.
//!
//! Under `scripts/fuzz` the inputs come from libFuzzer, which starts from the samples and is guided by
//! coverage. An ordinary test run checks a fixed set of damaged samples instead.

/// `property` panics, or asserts what must hold of whatever is decoded.
#[cfg(fuzzing)]
pub fn run(samples: &[impl AsRef<[u8]>], property: impl Fn(&[u8])) {
    let corpus = std::path::PathBuf::from(std::env::var_os("FUZZ_CORPUS").expect("scripts/fuzz sets it"));
    for (number, sample) in samples.iter().enumerate() {
        std::fs::write(corpus.join(format!("sample-{number}")), sample).unwrap();
    }
    let property = std::panic::AssertUnwindSafe(property);
    bolero::check!().for_each(|input: &[u8]| (*property)(input));
}

/// `property` panics, or asserts what must hold of whatever is decoded.
#[cfg(not(fuzzing))]
pub fn run(samples: &[impl AsRef<[u8]>], property: impl Fn(&[u8])) {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    let config =
        Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let damaged = (any::<[Index; 2]>(), 0..8_usize, prop::collection::vec(any::<u8>(), 0..4)).prop_map(
        |([sample, start], removed, inserted)| {
            let sample = sample.get(samples).as_ref();
            let (before, after) = sample.split_at(start.index(sample.len() + 1));
            [before, &inserted, after.get(removed..).unwrap_or_default()].concat()
        },
    );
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
