use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

/// What a client says about itself when it connects.
pub type Labels = BTreeMap<String, String>;

/// Who is behind a call to the service.
#[derive(Clone)]
pub struct Caller {
    /// Where the call comes from.
    pub address: IpAddr,
    pub labels: Arc<Labels>,
    /// Asks for the variant with this tag, where there is one.
    pub tag: Option<Arc<str>>,
    #[expect(dead_code, reason = "carried with every call and listen; no rule restricts callers")]
    pub token: Option<Arc<str>>,
}

impl Caller {
    pub const ADDRESS_LABEL: &str = "ClientIp";

    /// The address by which operators know the client: its own word, which outlasts proxies and
    /// address translation, or else that of the call.
    pub fn client_address(&self) -> String {
        let claimed = self.labels.get(Self::ADDRESS_LABEL).filter(|address| !address.is_empty());
        claimed.cloned().unwrap_or_else(|| self.address.to_string())
    }

    #[cfg(test)]
    pub fn at(address: &str) -> Self {
        Self { address: address.parse().unwrap(), labels: Arc::default(), tag: None, token: None }
    }
}

/// Leaves the token out, so that it is safe to log.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.address, self.labels)
    }
}
