//! The keys of services and of their instances.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::config::key::{ConfigKey, GROUP_CHARS_MAX, Key, KeyKind};
use crate::config::namespace_id::NamespaceId;
use crate::validation::{ValidationError, check_line, check_name};

const NAME_CHARS_MAX: usize = 512;
const IP_CHARS_MAX: usize = 128;
const CLUSTER_CHARS_MAX: usize = 64;

/// The namespace, group and name of a service, joined as those of a config are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ServiceKey(Arc<str>);

impl ServiceKey {
    pub const DEFAULT_GROUP: &str = "DEFAULT_GROUP";
    /// Nacos writes this between a group and a name.
    pub const GROUP_SEPARATOR: &str = "@@";

    /// An empty namespace or group is the default one.
    pub fn new(namespace: &str, group: &str, name: &str) -> Result<Self, ValidationError> {
        let group = if group.is_empty() { Self::DEFAULT_GROUP } else { group };
        check_name("group", group, GROUP_CHARS_MAX)?;
        check_word("serviceName", name, NAME_CHARS_MAX)?;
        if name.starts_with('@') || name.contains(Self::GROUP_SEPARATOR) {
            return Err(ValidationError::ServiceName);
        }
        let (namespace, separator) = (NamespaceId::new(namespace)?, ConfigKey::SEPARATOR);
        Ok(Self(format!("{namespace}{separator}{group}{separator}{name}").into()))
    }

    /// As [`Self::new`], but `name` may have the form `group@@name`, and then names the group too.
    pub fn with_grouped_name(namespace: &str, group: &str, name: &str) -> Result<Self, ValidationError> {
        let (group, name) = name.split_once(Self::GROUP_SEPARATOR).unwrap_or((group, name));
        Self::new(namespace, group, name)
    }

    /// The reverse of `Display`. The name may have slashes of its own.
    pub fn parse(path: &str) -> Result<Self, ValidationError> {
        let key = match path.splitn(3, '/').collect::<Vec<_>>()[..] {
            [namespace, group, name] if !namespace.is_empty() => Self::new(namespace, group, name),
            _ => Err(ValidationError::ServicePath),
        };
        key.map_err(|cause| cause.within(format_args!("{path:.520}")))
    }

    /// Sorts before all keys that begin with `prefix`.
    pub(crate) fn lower_bound(prefix: &str) -> Self {
        Self(prefix.into())
    }

    pub fn namespace(&self) -> &str {
        self.parts()[0]
    }

    pub fn group(&self) -> &str {
        self.parts()[1]
    }

    pub fn name(&self) -> &str {
        self.parts()[2]
    }

    pub fn grouped_name(&self) -> String {
        format!("{}{}{}", self.group(), Self::GROUP_SEPARATOR, self.name())
    }
}

impl Key for ServiceKey {
    const KIND: KeyKind = KeyKind::Service;

    fn joined(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ServiceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.parts().join("/"))
    }
}

impl fmt::Debug for ServiceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Names an instance within its service. Keys sort by address first, and then by cluster.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct InstanceKey(Arc<(Box<str>, u16, Box<str>)>);

impl InstanceKey {
    pub const DEFAULT_CLUSTER: &str = "DEFAULT";

    /// As in Nacos, `ip` may be a host name. An empty cluster is the default one.
    pub fn new(ip: &str, port: u16, cluster: &str) -> Result<Self, ValidationError> {
        check_word("ip", ip, IP_CHARS_MAX)?;
        Ok(Self(Arc::new((ip.into(), port, Self::cluster_name(cluster)?.into()))))
    }

    /// The reverse of [`Self::address`]. An IPv6 address keeps its brackets, as Java's providers register it.
    pub fn parse(address: &str, cluster: &str) -> Result<Self, ValidationError> {
        let (host, port) = address.rsplit_once(':').ok_or(ValidationError::InstanceAddress)?;
        let is_host = !host.contains([':', '/']) || host.starts_with('[') && host.ends_with(']');
        let port = port.parse().ok().filter(|_| is_host).ok_or(ValidationError::InstanceAddress)?;
        Self::new(host, port, cluster)
    }

    pub fn cluster_name(name: &str) -> Result<&str, ValidationError> {
        let name = if name.is_empty() { Self::DEFAULT_CLUSTER } else { name };
        check_name("clusterName", name, CLUSTER_CHARS_MAX).map(|()| name)
    }

    /// Sorts before the keys of all clusters at this address.
    pub(crate) fn lower_bound(ip: &str, port: u16) -> Self {
        Self(Arc::new((ip.into(), port, "".into())))
    }

    pub fn ip(&self) -> &str {
        &self.0.0
    }

    pub fn port(&self) -> u16 {
        self.0.1
    }

    pub fn cluster(&self) -> &str {
        &self.0.2
    }

    /// Returns `host:port`, with brackets around an IPv6 address.
    pub fn address(&self) -> String {
        match self.ip() {
            ip if ip.contains(':') && !ip.starts_with('[') => format!("[{ip}]:{}", self.port()),
            ip => format!("{ip}:{}", self.port()),
        }
    }

    pub fn has_address_of(&self, other: &Self) -> bool {
        (self.ip(), self.port()) == (other.ip(), other.port())
    }
}

impl fmt::Display for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.cluster() {
            Self::DEFAULT_CLUSTER => f.write_str(&self.address()),
            cluster => write!(f, "{} in the cluster {cluster}", self.address()),
        }
    }
}

impl fmt::Debug for InstanceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Checks that `text` is not empty, and has no white space.
fn check_word(field: &'static str, text: &str, chars_max: usize) -> Result<(), ValidationError> {
    check_line(field, text, chars_max)?;
    match text.chars().find(|c| c.is_whitespace()) {
        Some(found) => Err(ValidationError::Character { field, found }),
        None if text.is_empty() => Err(ValidationError::Missing { field }),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grouped_name_overrides_the_group_and_blanks_are_the_defaults() {
        let key = |name| ServiceKey::with_grouped_name("", "", name).map(|key| key.to_string());
        assert_eq!(key("providers:a.B::").unwrap(), "public/DEFAULT_GROUP/providers:a.B::");
        assert_eq!(key("G@@a/b@c").unwrap(), "public/G/a/b@c");
        for name in ["", "G@@", "@a", "G@@@a", "G@@a@@b", "a b", "a\0b", "G/H@@a"] {
            assert!(key(name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn an_ipv6_address_gets_one_pair_of_brackets() {
        let address = |ip| InstanceKey::new(ip, 80, "").unwrap().address();
        assert_eq!(["::1", "[::1]", "db.local"].map(address), ["[::1]:80", "[::1]:80", "db.local:80"]);
    }

    #[test]
    fn an_address_is_a_host_and_a_port() {
        let parsed = |address| InstanceKey::parse(address, "").map(|key| key.address());
        for address in ["10.0.0.1:80", "[::1]:80", "db.local:65535"] {
            assert_eq!(parsed(address).as_deref(), Ok(address));
        }
        for address in ["10.0.0.1", "::1", "[::1]", ":80", "a:65536", "http://a:80", "a:80/"] {
            assert!(parsed(address).is_err(), "{address}");
        }
    }
}
