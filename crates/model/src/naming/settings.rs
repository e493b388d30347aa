//! What an operator sets for a whole service, and for each of its clusters.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::naming::key::InstanceKey;
use crate::naming::metadata::Metadata;
use crate::validation::{ValidationError, check_line};

const PATH_CHARS_MAX: usize = 1024;
/// What a cluster counts for, without its texts.
const CLUSTER_BYTES: usize = 256;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub protect_threshold: ProtectThreshold,
    pub metadata: Metadata,
    /// The clusters that have settings of their own, by name.
    pub clusters: BTreeMap<String, Cluster>,
}

/// A change to the settings. What it does not name stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SettingsPatch {
    pub protect_threshold: Option<ProtectThreshold>,
    pub metadata: Option<Metadata>,
    pub clusters: BTreeMap<String, Cluster>,
}

impl Settings {
    pub(crate) fn patched(mut self, patch: SettingsPatch) -> Self {
        self.clusters.extend(patch.clusters);
        Self {
            protect_threshold: patch.protect_threshold.unwrap_or(self.protect_threshold),
            metadata: patch.metadata.unwrap_or(self.metadata),
            clusters: self.clusters,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.metadata.bytes() + self.clusters.values().map(Cluster::bytes).sum::<usize>()
    }
}

impl SettingsPatch {
    pub fn check(&self) -> Result<(), ValidationError> {
        self.clusters.iter().try_for_each(|(name, cluster)| match name.is_empty() {
            true => Err(ValidationError::Missing { field: "clusterName" }),
            false => InstanceKey::cluster_name(name).and(cluster.check.check()),
        })
    }
}

/// If no more than this share of a service's instances is healthy, consumers are told that all are. That keeps
/// the load of all from bringing down the last few.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f32")]
pub struct ProtectThreshold(f32);

impl Eq for ProtectThreshold {}

impl ProtectThreshold {
    pub fn is_reached(self, healthy: usize, all: usize) -> bool {
        all > 0 && healthy as f32 / all as f32 <= self.0
    }

    /// Returns the number as it was written, which a cast to `f64` would not do.
    pub fn get(self) -> f64 {
        self.to_string().parse().unwrap_or_default()
    }
}

impl TryFrom<f32> for ProtectThreshold {
    type Error = ValidationError;

    fn try_from(share: f32) -> Result<Self, ValidationError> {
        if (0.0..=1.0).contains(&share) {
            Ok(Self(share.abs()))
        } else {
            Err(ValidationError::ProtectThreshold)
        }
    }
}

impl fmt::Display for ProtectThreshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// The settings of those instances of a service that have one cluster name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    pub check: HealthCheck,
    /// The port to probe, if it is not the instance's own.
    pub check_port: Option<u16>,
    pub metadata: Metadata,
}

impl Cluster {
    fn bytes(&self) -> usize {
        let request = match &self.check {
            HealthCheck::Http { path, headers } => path.len() + headers.bytes(),
            HealthCheck::Tcp | HealthCheck::None => 0,
        };
        CLUSTER_BYTES + self.metadata.bytes() + request
    }
}

/// How a persistent instance is probed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HealthCheck {
    #[default]
    Tcp,
    Http {
        path: String,
        headers: Metadata,
    },
    None,
}

impl HealthCheck {
    /// Reads an HTTP check as Nacos writes it, where `headers` has the form `Name:value|Name:value`.
    pub fn http(path: &str, headers: &str) -> Result<Self, ValidationError> {
        let pairs = headers.split('|').filter(|pair| !pair.trim().is_empty()).take(Metadata::ENTRIES_MAX + 1);
        let pairs: Option<Vec<_>> = pairs.map(|pair| pair.split_once(':')).collect();
        let pairs = pairs
            .ok_or(ValidationError::HttpCheck)?
            .into_iter()
            .map(|(name, value)| (name.trim(), value.trim()));
        let check = Self::Http {
            path: format!("/{}", path.trim().trim_start_matches('/')),
            headers: Metadata::new(pairs)?,
        };
        check.check().map(|()| check)
    }

    /// Refuses all that could end the request's line or a header early.
    fn check(&self) -> Result<(), ValidationError> {
        let Self::Http { path, headers } = self else {
            return Ok(());
        };
        check_line("path", path, PATH_CHARS_MAX)?;
        let is_token = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        let is_text = |value: &str| value.chars().all(|c| c == ' ' || c.is_ascii_graphic());
        let is_valid = path.starts_with('/')
            && path.chars().all(|c| c.is_ascii_graphic())
            && headers.iter().all(|(name, value)| is_token(name) && is_text(value));
        is_valid.then_some(()).ok_or(ValidationError::HttpCheck)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threshold_is_reached_at_exactly_its_share() {
        let threshold = ProtectThreshold::try_from(0.3).unwrap();
        assert_eq!([3, 4].map(|healthy| threshold.is_reached(healthy, 10)), [true, false]);
        assert!(!threshold.is_reached(0, 0));
        assert_eq!(threshold.get(), 0.3);
    }

    #[test]
    fn a_probe_cannot_carry_a_second_request() {
        let check = |path: &str, header| {
            HealthCheck::Http { path: path.into(), headers: Metadata::new([header]).unwrap() }.check()
        };
        assert_eq!(check("/health?full=1", ("X-Probe", "a b")), Ok(()));
        for (path, header) in [
            ("/a b", ("K", "v")),
            ("http://other/", ("K", "v")),
            ("/", ("K", "v\r\nL: w")),
            ("/", ("K: v", "")),
        ] {
            assert_eq!(check(path, header), Err(ValidationError::HttpCheck), "{path} {header:?}");
        }
    }
}
