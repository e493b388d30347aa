//! The time on which a majority of the voters agrees. One wrong clock must not expire history or tokens.

use tokio::sync::watch;
use tokio::time::Instant;

use crate::env::Env;

/// Clocks that are closer than this count as the same. It allows for a probe that takes a second.
pub const SKEW_MS_MAX: u64 = 5000;

/// A reading of some node's wall clock. It advances with this node's monotonic clock.
#[derive(Debug, Clone, Copy)]
pub struct ClockReading {
    time_ms: u64,
    taken: Instant,
}

impl ClockReading {
    pub fn new(time_ms: u64) -> Self {
        Self { time_ms, taken: Instant::now() }
    }

    pub fn now_ms(&self) -> u64 {
        self.time_ms.saturating_add(self.taken.elapsed().as_millis() as u64)
    }
}

/// What a node has learnt from the clocks of its cluster.
#[derive(Debug, Clone, Copy)]
pub enum ClusterTime {
    /// A majority of the voters agrees on this time.
    Agreed(ClockReading),
    /// No majority agrees, and this is the latest of several members' clocks.
    Latest(ClockReading),
}

/// This node's wall clock, corrected by the last time on which a majority agreed.
pub struct MajorityClock {
    env: Env,
    learnt: watch::Sender<Option<ClusterTime>>,
}

impl MajorityClock {
    pub fn new(env: Env) -> Self {
        Self { env, learnt: watch::Sender::new(None) }
    }

    /// Once a majority has agreed, only another agreement replaces its time.
    pub fn learn(&self, time: ClusterTime) {
        self.learnt.send_modify(|learnt| {
            if !matches!((*learnt, time), (Some(ClusterTime::Agreed(_)), ClusterTime::Latest(_))) {
                *learnt = Some(time);
            }
        });
    }

    /// Returns this node's time, or the majority's if they differ by more than [`SKEW_MS_MAX`].
    pub fn now_ms(&self) -> u64 {
        self.agreed_ms().unwrap_or_else(|| self.env.now_ms())
    }

    /// Returns the time only if a majority has agreed on it since this process started.
    pub fn agreed_ms(&self) -> Option<u64> {
        match *self.learnt.borrow() {
            Some(ClusterTime::Agreed(reading)) => Some(self.corrected_by(reading)),
            _ => None,
        }
    }

    pub fn now_seconds(&self) -> u64 {
        self.now_ms() / 1000
    }

    /// Returns the time that a write is stored with, once this node has compared its clock with another.
    ///
    /// A date that is too early would expire history before its time, whereas a late one only keeps it longer.
    /// So until a majority has agreed, the latest clock counts.
    pub async fn date_ms(&self) -> u64 {
        match self.learnt.subscribe().wait_for(Option::is_some).await.as_deref() {
            Ok(Some(ClusterTime::Agreed(reading) | ClusterTime::Latest(reading))) => {
                self.corrected_by(*reading)
            }
            _ => self.env.now_ms(),
        }
    }

    fn corrected_by(&self, reading: ClockReading) -> u64 {
        let (own, other) = (self.env.now_ms(), reading.now_ms());
        if other.abs_diff(own) > SKEW_MS_MAX { other } else { own }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const DAY_MS: u64 = 86_400_000;

    #[tokio::test]
    async fn a_write_has_no_date_before_clocks_are_compared_and_only_a_majority_moves_tokens() {
        let env = Env::system();
        let (clock, start_ms) = (MajorityClock::new(env.clone()), env.now_ms());
        let ahead = |days| ClockReading::new(start_ms + days * DAY_MS);
        let days = |time_ms: u64| time_ms.abs_diff(start_ms) / DAY_MS;
        let date_and_now = || (clock.date_ms().now_or_never().map(days), days(clock.now_ms()));
        assert_eq!(date_and_now(), (None, 0));
        clock.learn(ClusterTime::Latest(ahead(40)));
        assert_eq!(date_and_now(), (Some(40), 0));
        clock.learn(ClusterTime::Agreed(ahead(10)));
        clock.learn(ClusterTime::Latest(ahead(40)));
        assert_eq!(date_and_now(), (Some(10), 10));
    }
}
