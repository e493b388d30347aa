use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

/// What a client says about itself when it connects.
pub type Labels = BTreeMap<String, String>;

/// Who is behind a call to the service.
#[derive(Clone)]
pub struct Caller {
    /// The other end of the socket.
    pub address: IpAddr,
    pub labels: Arc<Labels>,
    #[expect(dead_code, reason = "carried with every call and listen; no rule restricts callers")]
    pub token: Option<Arc<str>>,
}

/// Leaves the token out, so that it is safe to log.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.address, self.labels)
    }
}
