//! Serializes JSON into a buffer of the exact size. A buffer that grows by doubling needs up to three times
//! as much memory.

use std::io;
use std::io::Write;

use serde::Serialize;

/// Shorter JSON is written once. Longer JSON is measured first.
const SHORT_BYTES_MAX: usize = 1 << 20;

/// A writer that counts all bytes, and keeps them up to a limit.
struct CountingWriter {
    kept: Vec<u8>,
    kept_max: usize,
    bytes: usize,
}

pub fn to_vec(value: &impl Serialize) -> Vec<u8> {
    let mut counter = CountingWriter { kept: Vec::with_capacity(256), kept_max: SHORT_BYTES_MAX, bytes: 0 };
    write(&mut counter, value);
    if counter.bytes == counter.kept.len() {
        return counter.kept;
    }
    let mut json = Vec::with_capacity(counter.bytes);
    write(&mut json, value);
    json
}

pub fn length(value: &impl Serialize) -> usize {
    let mut counter = CountingWriter { kept: Vec::new(), kept_max: 0, bytes: 0 };
    write(&mut counter, value);
    counter.bytes
}

fn write(out: impl Write, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("our maps have string keys, and memory takes any write");
}

impl Write for CountingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len();
        if self.bytes <= self.kept_max {
            self.kept.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_on_either_side_of_the_bound_is_whole() {
        for count in [0, SHORT_BYTES_MAX / 2 - 1, SHORT_BYTES_MAX / 2] {
            let text = "\"".repeat(count);
            let expected = serde_json::to_vec(&text).unwrap();
            assert!(to_vec(&text) == expected && length(&text) == expected.len());
        }
    }
}
