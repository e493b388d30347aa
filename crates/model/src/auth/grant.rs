//! Grants: rights to sets of configs, in the resource syntax of Nacos.

use serde::{Deserialize, Serialize};

use crate::config::search::KeyPattern;
use crate::validation::{ValidationError, check_line};

const RESOURCE_CHARS_MAX: usize = 600;

/// Write access does not imply read access, nor the reverse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rights {
    Read,
    Write,
    Both,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "GrantRecord", into = "GrantRecord")]
pub struct Grant {
    /// The resource exactly as it was given, because tools compare it with what they sent.
    pub resource: String,
    pub keys: KeyPattern,
    pub rights: Rights,
    /// Whether the resource is `namespace:group:*`, which in Nacos covers all services. A grant from before
    /// command version 4 covers only configs whatever its resource, so that an upgrade never widens it.
    pub is_on_all_services: bool,
}

#[derive(Serialize, Deserialize)]
struct GrantRecord(String, KeyPattern, RightsRecord);

/// A stored record cannot gain a field, so `is_on_all_services` is encoded as an extra variant.
#[derive(Serialize, Deserialize)]
enum RightsRecord {
    Read,
    Write,
    Both,
    OnAllServices(Rights),
}

impl From<Grant> for GrantRecord {
    fn from(Grant { resource, keys, rights, is_on_all_services }: Grant) -> Self {
        let rights = match rights {
            _ if is_on_all_services => RightsRecord::OnAllServices(rights),
            Rights::Read => RightsRecord::Read,
            Rights::Write => RightsRecord::Write,
            Rights::Both => RightsRecord::Both,
        };
        Self(resource, keys, rights)
    }
}

impl From<GrantRecord> for Grant {
    fn from(GrantRecord(resource, keys, rights): GrantRecord) -> Self {
        let (rights, is_on_all_services) = match rights {
            RightsRecord::Read => (Rights::Read, false),
            RightsRecord::Write => (Rights::Write, false),
            RightsRecord::Both => (Rights::Both, false),
            RightsRecord::OnAllServices(rights) => (rights, true),
        };
        Self { resource, keys, rights, is_on_all_services }
    }
}

impl Rights {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "r",
            Self::Write => "w",
            Self::Both => "rw",
        }
    }

    pub fn include(self, right: Right) -> bool {
        matches!((self, right), (Self::Both, _) | (Self::Read, Right::Read) | (Self::Write, Right::Write))
    }
}

impl Grant {
    /// Reads `namespace:group:config/dataId`, or `namespace:group:*`. A `*` stays within its part.
    pub fn parse(resource: &str, action: &str) -> Result<Self, ValidationError> {
        check_line("the resource", resource, RESOURCE_CHARS_MAX)?;
        let rights =
            [Rights::Read, Rights::Write, Rights::Both].into_iter().find(|known| known.name() == action);
        let keys = keys_of(resource).ok_or(ValidationError::Resource)?;
        let (rights, is_on_all_services) =
            (rights.ok_or(ValidationError::Action)?, !resource.contains(":config/"));
        Ok(Self { resource: resource.into(), keys, rights, is_on_all_services })
    }

    /// Whether both grants give the same rights to the same configs, even if their resources are spelled
    /// differently.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.keys == other.keys && self.rights == other.rights
    }
}

/// Groups and data ids may contain colons, but no name contains a slash, so `:config/` is unambiguous.
fn keys_of(resource: &str) -> Option<KeyPattern> {
    let (namespace, rest) = resource.split_once(':')?;
    let (group, data_id) = rest.split_once(":config/").or_else(|| Some((rest.strip_suffix(":*")?, "*")))?;
    // Nacos accepts a regular expression. Reject anything but names and `*`, as it would match nothing here.
    KeyPattern::parse([namespace, group, data_id].map(Some)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::key::ConfigKey;

    #[test]
    fn a_grant_covers_what_it_names_and_no_more() {
        for (resource, [namespace, group, data_id], covers) in [
            (":*:*", ["public", "G", "a"], true),
            (":*:*", ["dev", "G", "a"], false),
            ("dev:*:*", ["dev2", "G", "a"], false),
            ("*:G:*", ["dev", "x:G", "a"], false),
            ("dev:G:*", ["dev", "G:secret", "a"], false),
            ("dev:a:b:*", ["dev", "a:b", "c"], true),
            ("dev:G:config/app.*", ["dev", "G", "app.yaml"], true),
            ("dev:G:config/app.*", ["dev", "G", "apple"], false),
            ("dev:G*:config/a:*", ["dev", "G2", "a:b"], true),
        ] {
            let key = ConfigKey::new(namespace, group, data_id).unwrap();
            assert_eq!(Grant::parse(resource, "r").unwrap().keys.matches(&key), covers, "{resource} {key}");
        }
    }

    #[test]
    fn only_a_new_grant_on_a_whole_group_is_on_all_services() {
        let stored =
            |grant: &Grant| bincode::serde::encode_to_vec(grant, bincode::config::standard()).unwrap();
        let read = |bytes: &[u8]| {
            bincode::serde::decode_from_slice::<Grant, _>(bytes, bincode::config::standard()).unwrap().0
        };
        let [whole, configs] = ["d:G:*", "d:G:config/*"].map(|resource| Grant::parse(resource, "r").unwrap());
        assert!(read(&stored(&whole)).is_on_all_services && !read(&stored(&configs)).is_on_all_services);
        let old = read(b"\x05d:G:*\x01\x01d\x01\x01G\x00\x00");
        assert_eq!(old, Grant { is_on_all_services: false, ..whole });
    }

    #[test]
    fn a_grant_that_would_cover_nothing_is_rejected() {
        for resource in [
            "",
            "dev",
            "dev:*",
            "dev::*",
            "dev:G:app",
            "dev:G:naming/*",
            "dev:(a|b):*",
            "dev:G:config/",
            "dev :*:*",
        ] {
            assert_eq!(Grant::parse(resource, "r"), Err(ValidationError::Resource), "{resource}");
        }
        assert_eq!(Grant::parse(":*:*", "read"), Err(ValidationError::Action));
    }

    #[test]
    fn fuzzed_resources_reach_no_namespace_that_they_do_not_name() {
        let key = ConfigKey::new("dev", "G", "app").unwrap();
        base::fuzz::run_on_text(&["dev:G:config/app", ":*:*", "d*:a:b:*", "prod:G*:config/*"], |resource| {
            if Grant::parse(resource, "r").is_ok_and(|grant| grant.keys.matches(&key)) {
                assert!(resource.starts_with("dev:") || resource.split(':').next().unwrap().contains('*'));
            }
        });
    }
}
