//! The replicated state holds times as milliseconds of Unix time.

use jiff::Timestamp;

pub fn timestamp(time_ms: u64) -> Timestamp {
    let time = i64::try_from(time_ms).ok().and_then(|ms| Timestamp::from_millisecond(ms).ok());
    time.unwrap_or(Timestamp::MAX)
}
