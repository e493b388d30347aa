//! Feeds a decoder with damaged samples. The seed is fixed, unless `FUZZ_SECONDS` asks for a long run.

use std::time::{Duration, Instant};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const CASES: u32 = 2000;

/// What decoders branch on.
const WORDS: [&[u8]; 24] = [
    b"\0",
    b"\x01",
    b"\x02",
    b"\xff",
    b"\xff\xff\xff\xff",
    b"\xfd\xff\xff\xff\xff\xff\xff\xff\x7f",
    b"\xe9\x85\x8d",
    b"\xef\xbb\xbf",
    b"%",
    b"%2",
    b"&",
    b"=",
    b"+",
    b"*",
    b":",
    b",",
    b"/",
    b"\\",
    b"..",
    b"\r\n",
    b"\"",
    b"[",
    b"null",
    b"18446744073709551616",
];

/// `property` panics, or asserts what must hold of whatever is decoded.
pub fn run(samples: &[impl AsRef<[u8]>], property: impl Fn(&[u8])) {
    let samples: Vec<_> = samples.iter().map(|sample| sample.as_ref().to_vec()).collect();
    let patch = prop_oneof![select(&WORDS[..]).prop_map(Vec::from), vec(any::<u8>(), 0..4)];
    let edits = vec((any::<Index>(), 0..4_u8, 0..40_usize, patch), 0..6);
    let damaged = (select(samples), edits).prop_map(|(sample, edits)| edits.into_iter().fold(sample, edit));
    let inputs = prop_oneof![20 => damaged, 1 => vec(any::<u8>(), 0..200)];

    let long =
        std::env::var("FUZZ_SECONDS").ok().map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    let (began, mut cases) = (Instant::now(), 0);
    while cases == 0 || long.is_some_and(|long| began.elapsed() < long) {
        let seed = if long.is_some() { rand::random() } else { 1 };
        let config = Config {
            cases: CASES,
            rng_seed: RngSeed::Fixed(seed),
            failure_persistence: None,
            ..Config::default()
        };
        let result = TestRunner::new(config).run(&inputs, |input| {
            property(&input);
            Ok(())
        });
        result.unwrap_or_else(|failure| panic!("with the seed {seed}: {failure}"));
        cases += CASES;
    }
    println!("{cases} inputs");
}

/// For a decoder that is given text.
pub fn run_on_text(samples: &[&str], property: impl Fn(&str)) {
    run(samples, |bytes| property(&String::from_utf8_lossy(bytes)));
}

fn edit(mut bytes: Vec<u8>, (place, kind, length, patch): (Index, u8, usize, Vec<u8>)) -> Vec<u8> {
    let start = place.index(bytes.len() + 1);
    let (removed, inserted) = match kind {
        0 => (0, patch),
        1 => (patch.len(), patch),
        2 => (length, Vec::new()),
        _ => (0, bytes[start.saturating_sub(length)..start].to_vec()),
    };
    bytes.splice(start..bytes.len().min(start + removed), inserted);
    bytes
}
