//! Reads the flags that give a length of time.

use std::time::Duration;

pub fn parse_span(text: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_sensible = (Duration::from_secs(1)..=Duration::from_secs(365 * 86_400)).contains(&span);
    is_sensible.then_some(span).ok_or_else(|| "give a time from 1s to 365d".into())
}
