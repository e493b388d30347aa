//! The keys and contents that the workloads write.

use std::sync::LazyLock;

use rand::prelude::*;

pub const DEFAULT_BYTES: usize = 1 << 10;

/// The text is large enough that contents seldom overlap, which would favor systems that compress.
const TEXT_BYTES: usize = 8 << 20;
const WORDS: [&str; 8] = ["server", "pool", "timeout", "cache", "retry", "limit", "route", "feature"];

/// Lines of a properties file, with random values.
static TEXT: LazyLock<String> = LazyLock::new(|| {
    let (mut rng, mut text) = (StdRng::seed_from_u64(0), String::new());
    while text.len() < TEXT_BYTES {
        let [section, name] = [(); 2].map(|()| WORDS[rng.random_range(0..WORDS.len())]);
        text += &format!("{section}.{name}={:016x}\n", rng.random::<u64>());
    }
    text
});

pub fn key(number: usize) -> String {
    format!("service-{number:07}.properties")
}

/// The content is deterministic, and unique to its arguments.
pub fn content(key: usize, version: usize, bytes: usize) -> String {
    let mut content = format!("# version {version} of {key}\n");
    let start =
        SmallRng::seed_from_u64((key as u64) << 32 | version as u64).random_range(0..TEXT_BYTES - bytes);
    content += &TEXT[start..][..bytes - content.len()];
    content
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;

    #[test]
    fn contents_have_their_size_repeat_and_differ_beyond_their_first_line() {
        let all = || iproduct!(0..10, 0..10).map(|(key, version)| content(key, version, DEFAULT_BYTES));
        assert!(all().all(|content| content.len() == DEFAULT_BYTES) && all().eq(all()));
        assert!(all().map(|content| content[100..].to_owned()).all_unique());
    }
}
