//! Who may read routes, register brokers and administer.
//!
//! The accounts cannot decide this. A signature can only be checked with the secret itself, of which they keep a
//! hash, and older brokers send no credentials at all.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use ring::hmac;
use subtle::ConstantTimeEq;

use crate::auth::context::AuthMode;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RouteRight {
    Read,
    Register,
    Administer,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grantee {
    Network(IpNet),
    /// A subject alternative name in the client's certificate.
    Certificate(String),
    AccessKey(String),
}

/// Brokers and admins may read too. By default, nobody may do anything.
#[derive(Default)]
pub struct RouteAccess {
    pub readers: Vec<Grantee>,
    pub brokers: Vec<Grantee>,
    pub admins: Vec<Grantee>,
    /// The secret key of each access key.
    pub secrets: BTreeMap<String, String>,
    /// Whether all rights end when the cluster gets accounts, or when this node joins one that has them.
    pub is_anonymous: bool,
}

/// What is proved about a client.
pub(crate) struct Proofs<'a> {
    pub address: IpAddr,
    pub certificate_names: &'a [String],
    pub access_key: Option<&'a str>,
}

impl RouteRight {
    /// Returns the action and the flag that allows it.
    pub(crate) fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Read => ("read routes", "--namesrv-readers"),
            Self::Register => ("register brokers", "--namesrv-brokers"),
            Self::Administer => ("administer the name server", "--namesrv-admins"),
        }
    }
}

impl FromStr for Grantee {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_host = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
        match text.trim().split_once(':') {
            Some(("cert", name)) if !name.is_empty() && is_host(name) => Ok(Self::Certificate(name.into())),
            Some(("key", name)) if !name.is_empty() => Ok(Self::AccessKey(name.into())),
            _ => (text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from)))
                .map(Self::Network)
                .map_err(|_| "write it like 10.0.0.0/8, cert:broker.example.com or key:ACCESS_KEY"),
        }
    }
}

impl RouteAccess {
    pub fn open() -> Self {
        let all = || ["0.0.0.0/0", "::/0"].iter().filter_map(|network| network.parse().ok()).collect();
        Self { brokers: all(), admins: all(), ..Self::default() }
    }

    pub fn grantees(&self) -> impl Iterator<Item = &Grantee> {
        self.readers.iter().chain(&self.brokers).chain(&self.admins)
    }

    pub(crate) fn allows(&self, right: RouteRight, proofs: &Proofs, mode: AuthMode) -> bool {
        let is_client = |grantee: &Grantee| match grantee {
            Grantee::Network(network) => network.contains(&proofs.address),
            Grantee::Certificate(name) => proofs.certificate_names.contains(name),
            Grantee::AccessKey(name) => proofs.access_key == Some(name),
        };
        match right {
            _ if self.is_anonymous && mode != AuthMode::Off => false,
            RouteRight::Read => self.grantees().any(is_client),
            RouteRight::Register => self.brokers.iter().any(is_client),
            RouteRight::Administer => self.admins.iter().any(is_client),
        }
    }

    /// Whether `signature` is the HMAC-SHA1 of the parts, under the secret of this access key.
    pub(crate) fn verifies(&self, access_key: &str, signature: &[u8], parts: [&[u8]; 2]) -> bool {
        self.secrets.get(access_key).is_some_and(|secret| {
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret.as_bytes());
            let mut context = hmac::Context::with_key(&key);
            parts.iter().for_each(|part| context.update(part));
            context.sign().as_ref().ct_eq(signature).into()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anonymous_access_ends_when_the_cluster_has_accounts() {
        let stranger = Proofs { address: [192, 0, 2, 1].into(), certificate_names: &[], access_key: None };
        let allows = |is_anonymous, mode| {
            RouteAccess { is_anonymous, ..RouteAccess::open() }.allows(RouteRight::Register, &stranger, mode)
        };
        assert!(allows(true, AuthMode::Off) && allows(false, AuthMode::Enforcing));
        assert!(!allows(true, AuthMode::AuditOnly) && !allows(true, AuthMode::Enforcing));
    }
}
