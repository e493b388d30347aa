//! The servers that a client command is given.

use std::str::FromStr;

use itertools::Itertools;
use model::config::Md5;
use reqwest::Url;

/// The URLs of one cluster's nodes, each with its context path. The list is never empty.
#[derive(Debug, Clone)]
pub struct ServerList(Vec<String>);

impl ServerList {
    /// The index wraps around.
    pub fn nth(&self, index: usize) -> &str {
        &self.0[index % self.0.len()]
    }

    #[expect(clippy::len_without_is_empty, reason = "the list is never empty")]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns a short hash of the list that does not depend on its order.
    pub fn fingerprint(&self) -> String {
        format!("{:.8}", Md5::of(self.0.iter().sorted().join(",").as_bytes()).to_string())
    }

    /// The same nodes with no context path, if they have the default one.
    pub fn at_root(&self) -> Option<Self> {
        self.0
            .iter()
            .map(|address| Some(address.strip_suffix("/nacos")?.into()))
            .collect::<Option<_>>()
            .map(Self)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|address| other.0.contains(address))
    }
}

/// Accepts an SDK's server address, or a console URL copied from a browser.
impl FromStr for ServerList {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let all = list.split(',').map(str::trim).filter(|one| !one.is_empty()).map(parse_one);
        let all: Vec<_> = all.collect::<Result<_, _>>()?;
        if all.is_empty() {
            Err("it is empty; write it like http://10.0.0.1:8848".into())
        } else {
            Ok(Self(all))
        }
    }
}

fn parse_one(text: &str) -> Result<String, String> {
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    let url = url.map_err(|error| format!("{error}; write it like http://10.0.0.1:8848"))?;
    if !["http", "https"].contains(&url.scheme()) {
        return Err("it must begin with http:// or https://".into());
    }
    if !url.username().is_empty() {
        return Err("give the user and the password in their own options".into());
    }
    let context = url.path().trim_end_matches("index.html").trim_end_matches('/');
    Ok(url.origin().ascii_serialization() + if context.is_empty() { "/nacos" } else { context })
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn an_address_may_be_typed_or_pasted() {
        for text in
            [" h:8848,", "http://h:8848/", "HTTP://h:8848/nacos", "http://h:8848/nacos/index.html#/login?a=b"]
        {
            assert_eq!(text.parse::<ServerList>().unwrap().0, ["http://h:8848/nacos"], "{text}");
        }
        assert_eq!("https://h/config/".parse::<ServerList>().unwrap().0, ["https://h/config"]);
        for text in ["", "nacos://h:8848", "http://me:secret@h", "h:port"] {
            assert!(text.parse::<ServerList>().is_err(), "{text}");
        }
    }

    #[test]
    fn fuzzed_addresses_are_http_with_no_user() {
        fuzz::run_on_text(&["h:8848,https://[::1]/nacos/index.html#/a?b", "http://me:secret@h"], |list| {
            for address in list.parse::<ServerList>().map(|all| all.0).unwrap_or_default() {
                let url = Url::parse(&address).unwrap();
                assert!(
                    url.scheme().starts_with("http") && url.username().is_empty() && url.password().is_none()
                );
            }
        });
    }
}
