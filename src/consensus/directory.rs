use std::collections::HashMap;

use parking_lot::Mutex;

use super::HostPort;

/// What this process has heard from each listed peer, by name.
#[derive(Default)]
pub struct Directory(Mutex<HashMap<String, Heard>>);

#[derive(Debug, Clone, Default)]
pub struct Heard {
    /// Where clients reach it, as it last said.
    pub client_address: Option<HostPort>,
    /// Whether it answered when it was last asked.
    pub answers: bool,
}

impl Directory {
    pub fn get(&self, name: &str) -> Heard {
        self.0.lock().get(name).cloned().unwrap_or_default()
    }

    /// `None` stands for no answer.
    pub fn note(&self, name: &str, client_address: Option<HostPort>) {
        let mut all = self.0.lock();
        let heard = all.entry(name.into()).or_default();
        heard.answers = client_address.is_some();
        heard.client_address = client_address.or(heard.client_address.take());
    }
}
