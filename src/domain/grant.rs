//! A right to some configs, written as Nacos writes it.

use serde::{Deserialize, Serialize};

use super::KeyPattern;
use super::invalid::{Invalid, check_line};

const RESOURCE_CHARS_MAX: usize = 600;

/// Neither implies the other.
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
pub struct Grant {
    /// As it was given, since tools compare it with what they sent.
    pub resource: String,
    pub keys: KeyPattern,
    pub rights: Rights,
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
    pub fn parse(resource: &str, action: &str) -> Result<Self, Invalid> {
        check_line("the resource", resource, RESOURCE_CHARS_MAX)?;
        let rights =
            [Rights::Read, Rights::Write, Rights::Both].into_iter().find(|known| known.name() == action);
        let keys = keys_of(resource).ok_or(Invalid::Resource)?;
        Ok(Self { resource: resource.into(), keys, rights: rights.ok_or(Invalid::Action)? })
    }

    /// However the two are spelled.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.keys == other.keys && self.rights == other.rights
    }
}

/// Groups and data ids may hold colons, and no name holds a slash.
fn keys_of(resource: &str) -> Option<KeyPattern> {
    let (namespace, rest) = resource.split_once(':')?;
    let (group, data_id) = rest.split_once(":config/").or_else(|| Some((rest.strip_suffix(":*")?, "*")))?;
    // Nacos takes a regular expression. One that is more than names and stars would match nothing here.
    KeyPattern::parse([namespace, group, data_id].map(Some)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::ConfigKey;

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
    fn one_that_would_cover_nothing_is_refused() {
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
            assert_eq!(Grant::parse(resource, "r"), Err(Invalid::Resource), "{resource}");
        }
        assert_eq!(Grant::parse(":*:*", "read"), Err(Invalid::Action));
    }

    #[test]
    fn fuzzed_resources_reach_no_namespace_that_they_do_not_name() {
        let key = ConfigKey::new("dev", "G", "app").unwrap();
        crate::fuzz::run_on_text(&["dev:G:config/app", ":*:*", "d*:a:b:*", "prod:G*:config/*"], |resource| {
            if Grant::parse(resource, "r").is_ok_and(|grant| grant.keys.matches(&key)) {
                assert!(resource.starts_with("dev:") || resource.split(':').next().unwrap().contains('*'));
            }
        });
    }
}
