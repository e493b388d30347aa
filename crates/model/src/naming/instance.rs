//! An instance of a service, as its provider describes it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::naming::key::InstanceKey;
use crate::naming::metadata::{Metadata, escaped_len};
use crate::validation::{ValidationError, check_line};

/// Enough for an id that is made of an address, a cluster, a group and a service's name.
const ID_CHARS_MAX: usize = 1024;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Instance {
    pub key: InstanceKey,
    /// The id that the provider has chosen, if any.
    pub id: Option<Arc<str>>,
    pub weight: Weight,
    pub is_healthy: bool,
    /// Consumers are not told of an instance that is disabled.
    pub is_enabled: bool,
    pub is_ephemeral: bool,
    pub metadata: Metadata,
}

impl Instance {
    /// Returns an ephemeral instance with the defaults of Nacos.
    pub fn new(key: InstanceKey) -> Self {
        Self {
            key,
            id: None,
            weight: Weight::ONE,
            is_healthy: true,
            is_enabled: true,
            is_ephemeral: true,
            metadata: Metadata::default(),
        }
    }

    pub fn check(&self) -> Result<(), ValidationError> {
        check_line("instanceId", self.id.as_deref().unwrap_or_default(), ID_CHARS_MAX)?;
        let BeatTiming { interval, unhealthy_after, removed_after } = self.beat_timing();
        if unhealthy_after.min(removed_after) < interval { Err(ValidationError::BeatTiming) } else { Ok(()) }
    }

    /// As in Nacos, a value that is no number counts as absent.
    pub fn beat_timing(&self) -> BeatTiming {
        let time = |name, default_ms| {
            let given = self.metadata.get(name).and_then(|ms| ms.parse().ok()).filter(|&ms| ms > 0);
            Duration::from_millis(given.unwrap_or(default_ms)).min(BeatTiming::TIME_MAX)
        };
        BeatTiming {
            interval: time("preserved.heart.beat.interval", 5000),
            unhealthy_after: time("preserved.heart.beat.timeout", 15_000),
            removed_after: time("preserved.ip.delete.timeout", 30_000),
        }
    }

    /// The size that the provider's text has in a list.
    pub fn text_bytes(&self) -> usize {
        let id = self.id.as_deref().unwrap_or_default();
        // The address and the cluster are repeated in the id, unless the provider has chosen one.
        let key = 2 * (escaped_len(self.key.ip()) + self.key.cluster().len());
        key + escaped_len(id) + self.metadata.bytes()
    }
}

/// How often an instance beats, and for how long it may be silent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BeatTiming {
    pub interval: Duration,
    pub unhealthy_after: Duration,
    pub removed_after: Duration,
}

impl BeatTiming {
    const TIME_MAX: Duration = Duration::from_hours(24);
}

/// An instance's share of the calls, relative to the others. It is finite and not negative.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Weight(f64);

impl Eq for Weight {}

impl Weight {
    pub const ONE: Self = Self(1.0);
    pub const MAX: f64 = 10_000.0;

    /// Nacos enforces [`Self::MAX`] on people and on HTTP, but not on an SDK's connection.
    pub fn up_to_max(weight: f64) -> Result<Self, ValidationError> {
        if weight > Self::MAX { Err(ValidationError::Weight) } else { weight.try_into() }
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Weight {
    type Error = ValidationError;

    /// Zero loses its sign, as equal weights must be stored as equal bytes.
    fn try_from(weight: f64) -> Result<Self, ValidationError> {
        if (0.0..=f64::MAX).contains(&weight) { Ok(Self(weight.abs())) } else { Err(ValidationError::Weight) }
    }
}

impl fmt::Display for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weight_is_finite_and_not_negative() {
        for weight in [f64::NAN, f64::INFINITY, -0.1] {
            assert_eq!(Weight::try_from(weight), Err(ValidationError::Weight));
        }
        assert!(Weight::try_from(1e6).is_ok() && Weight::up_to_max(1e6).is_err());
        assert!(Weight::try_from(-0.0).unwrap().get().is_sign_positive());
    }

    #[test]
    fn a_timeout_below_the_interval_is_refused() {
        let with_interval = |ms| Instance {
            metadata: Metadata::new([("preserved.heart.beat.interval", ms)]).unwrap(),
            ..Instance::new(InstanceKey::new("a", 1, "").unwrap())
        };
        assert_eq!(with_interval("15001").check(), Err(ValidationError::BeatTiming));
        assert_eq!(with_interval("15000").check(), Ok(()));
        assert_eq!(with_interval("soon").beat_timing().interval, Duration::from_secs(5));
    }
}
