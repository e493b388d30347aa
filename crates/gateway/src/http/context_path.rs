//! The path below which the routes of Nacos are served.

use std::fmt::Debug;
use std::str::FromStr;

/// The path that clients put before the routes of Nacos. It is empty for the root, and ends in no slash.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContextPath(String);

impl ContextPath {
    /// It is always served, as the Rust SDK's login and the deployment files know no other.
    pub const DEFAULT: &str = "/nacos";

    /// Those of the routes that are at the root.
    const TAKEN: [&str; 11] = [
        "actuator",
        "api",
        "console",
        "healthz",
        "index.html",
        "metrics",
        "readyz",
        "serverlist",
        "v1",
        "v2",
        "v3",
    ];

    /// This one and the default, the longer first.
    pub fn served(&self) -> Vec<&str> {
        let mut both = vec![self.0.as_str(), Self::DEFAULT];
        both.sort_by_key(|path| std::cmp::Reverse(path.len()));
        both.dedup();
        both
    }

    /// The path within the context path that it is below, or else all of it.
    pub fn route_of<'a>(&self, path: &'a str) -> &'a str {
        let below = |base: &str| path.strip_prefix(base).filter(|rest| rest.starts_with('/'));
        below(&self.0).into_iter().chain(below(Self::DEFAULT)).min_by_key(|rest| rest.len()).unwrap_or(path)
    }
}

/// The slashes at its ends may be left out, as in the settings of the SDKs.
impl FromStr for ContextPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut path = String::new();
        for part in text.trim().split('/').filter(|part| !part.is_empty()) {
            if part.starts_with('.') || !part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
            {
                return Err(
                    "write it like /config, with letters, digits and - _ . between the slashes".into()
                );
            } else if ["", Self::DEFAULT].contains(&path.as_str()) && Self::TAKEN.contains(&part) {
                return Err(format!("{path}/{part} is one of the node's own routes; choose another path"));
            }
            path += &format!("/{part}");
        }
        Ok(Self(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_read_however_its_slashes_are_typed() {
        for (text, path) in [("/", ""), ("config", "/config"), (" /a//b/ ", "/a/b"), ("/nacos/x", "/nacos/x")]
        {
            assert_eq!(text.parse(), Ok(ContextPath(path.into())));
        }
        for text in ["/api", "/nacos/v1", "/{id}", "/..", "http://h/nacos", "/*x"] {
            assert!(text.parse::<ContextPath>().is_err(), "{text}");
        }
    }
}
