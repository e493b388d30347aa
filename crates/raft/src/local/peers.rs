//! The list of `--peers`.

use std::collections::BTreeMap;
use std::str::FromStr;

use base::address::{HostPort, parse_node_name};

/// The peer address of each node, by name. The list determines the members only at bootstrap. After that, the
/// stored membership does.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Peers(BTreeMap<String, HostPort>);

impl Peers {
    pub fn get(&self, name: &str) -> Option<&HostPort> {
        self.0.get(name)
    }

    /// Iterates in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &HostPort)> {
        self.0.iter().map(|(name, address)| (name.as_str(), address))
    }

    pub fn names(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for Peers {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let mut peers = BTreeMap::new();
        for entry in list.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let (name, address) =
                entry.split_once('=').ok_or_else(|| format!("write {entry:?} as NAME=HOST:PORT"))?;
            let (name, address) = (parse_node_name(name.trim())?, address.trim().parse()?);
            if peers.values().any(|known| *known == address) {
                return Err(format!("{address} is listed twice; each node needs its own address"));
            }
            if peers.insert(name.clone(), address).is_some() {
                return Err(format!("{name} is listed twice; each node needs its own name"));
            }
        }
        Ok(Self(peers))
    }
}

#[cfg(test)]
mod tests {
    use base::fuzz;

    use super::*;

    #[test]
    fn spacing_order_and_a_trailing_comma_do_not_matter() {
        let clean: Peers = "a=one:1,b=[::1]:2".parse().unwrap();
        assert_eq!(" b = [::1]:2,\r\n a=one:1,".parse(), Ok(clean.clone()));
        assert_eq!(clean.get("b").unwrap().to_string(), "[::1]:2");
    }

    #[test]
    fn mistakes_are_named() {
        for (list, message) in [
            ("one:1", "NAME=HOST:PORT"),
            ("a=one", "as HOST:PORT"),
            ("a=:1", "as HOST:PORT"),
            ("a=b=[::1]:1", "as HOST:PORT"),
            ("a=http://one:1", "as HOST:PORT"),
            ("a=one:1,a=two:1", "own name"),
            ("a=one:1,b=one:1", "own address"),
            ("a b=one:1", "no node name"),
        ] {
            let error = list.parse::<Peers>().unwrap_err();
            assert!(error.contains(message), "{list}: {error}");
        }
    }

    #[test]
    fn fuzzed_lists_round_trip() {
        fuzz::run_on_text(&["n1=10.0.0.1:7848, n2=[::1]:7848,n3=host:1"], |list| {
            if let Ok(peers) = list.parse::<Peers>() {
                let written: Vec<_> =
                    peers.iter().map(|(name, address)| format!("{name}={address}")).collect();
                assert_eq!(written.join(",").parse(), Ok(peers));
            }
        });
    }
}
