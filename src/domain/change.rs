use super::{Config, ConfigKey};

/// A config before and after a write or a snapshot. `None` is an absent config.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub key: ConfigKey,
    pub before: Option<Config>,
    pub after: Option<Config>,
}

impl Change {
    /// Listeners and files follow the content alone.
    pub fn alters_content(&self) -> bool {
        let md5 = |config: &Option<Config>| config.as_ref().map(|config| config.md5);
        md5(&self.before) != md5(&self.after)
    }
}

/// Something that apply keeps in step with the state.
pub trait ChangeSink: Send + Sync {
    /// Called in log order, once the changes can be read and before any of them is acknowledged
    /// on this node. It must not wait for a disk or a socket.
    fn accept(&self, changes: &[Change]);
}
