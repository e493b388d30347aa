//! The path below which the routes of Nacos are served.

use std::str::FromStr;

/// The prefix that clients put before the routes of Nacos. It has no trailing slash, so the root is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ContextPath(String);

impl ContextPath {
    /// Always served, because the Rust SDK's login and the deployment files hard-code it.
    pub const DEFAULT: &str = "/nacos";

    /// The first segments of the node's own routes, with which a context path must not collide.
    const RESERVED: [&str; 11] = [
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

    /// Returns this path and the default, the longer first.
    pub fn served(&self) -> Vec<&str> {
        let mut both = vec![self.0.as_str(), Self::DEFAULT];
        both.sort_by_key(|path| std::cmp::Reverse(path.len()));
        both.dedup();
        both
    }

    /// Strips the longest served context path from `path`, if one matches.
    pub fn route_of<'a>(&self, path: &'a str) -> &'a str {
        let below = |base: &str| path.strip_prefix(base).filter(|rest| rest.starts_with('/'));
        below(&self.0).into_iter().chain(below(Self::DEFAULT)).min_by_key(|rest| rest.len()).unwrap_or(path)
    }
}

/// Leading and trailing slashes are optional, as in the settings of the SDKs.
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
            } else if ["", Self::DEFAULT].contains(&path.as_str()) && Self::RESERVED.contains(&part) {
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
    fn parse_normalizes_slashes_and_refuses_reserved_paths() {
        for (text, path) in [("/", ""), ("config", "/config"), (" /a//b/ ", "/a/b"), ("/nacos/x", "/nacos/x")]
        {
            assert_eq!(text.parse(), Ok(ContextPath(path.into())));
        }
        for text in ["/api", "/nacos/v1", "/{id}", "/..", "http://h/nacos", "/*x"] {
            assert!(text.parse::<ContextPath>().is_err(), "{text}");
        }
    }
}
