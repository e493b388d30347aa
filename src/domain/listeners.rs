//! Asking who listens to what.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Caller, ConfigKey, Md5, VariantName};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ListenerQuery {
    To(ConfigKey),
    /// By [`Caller::client_address`](super::Caller::client_address).
    From(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ListenRecord {
    pub key: ConfigKey,
    pub client_address: String,
    /// What the client last said it has, or was last served.
    pub held: Option<Md5>,
}

/// What one listener has of one config.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetch {
    pub key: ConfigKey,
    pub app: String,
    pub address: String,
    pub sdk: String,
    /// As in a [`ListenRecord`].
    pub held: Option<Md5>,
    /// What it would be served now.
    pub due: Option<Md5>,
    /// Which that is, unless it is the formal content.
    pub variant: Option<VariantName>,
    /// It was told of a change by the end of its long poll, and has not polled this node since.
    pub is_away: bool,
    /// It travels apart, as no field can be added to what release 0.1.0 decodes.
    #[serde(skip)]
    pub cut_off: Option<CutOff>,
}

/// Why a client that listens is told of no more changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum CutOff {
    #[error("it began to listen without a login")]
    NoLogin,
    #[error("its user has a new password or was removed, or its token was logged out")]
    LoginEnded,
    #[error("its user may no longer read the config")]
    NotGranted,
}

impl Fetch {
    const LABEL_CHARS_MAX: usize = 64;

    pub fn new(
        key: ConfigKey,
        caller: &Caller,
        held: Option<Md5>,
        due: Option<(Md5, Option<VariantName>)>,
    ) -> Self {
        let (due, variant) = due.unzip();
        let short = |text: &str| text.chars().take(Self::LABEL_CHARS_MAX).collect();
        let [app, sdk] =
            [Caller::APP_LABEL, Caller::SDK_LABEL].map(|name| short(caller.label(name).unwrap_or_default()));
        Self {
            key,
            app,
            address: short(&caller.client_address()),
            sdk,
            held,
            due,
            variant: variant.flatten(),
            is_away: false,
            cut_off: None,
        }
    }

    pub fn is_current(&self) -> bool {
        self.held == self.due
    }
}

/// The listens of one node to some configs.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Uptake {
    /// Those that are behind come first and those with a variant next, so a list that is cut still shows them.
    pub listed: Vec<Fetch>,
    pub unlisted: u64,
    pub unlisted_current: u64,
}

impl Uptake {
    const LISTED_MAX: usize = 10_000;

    pub fn of(fetches: impl Iterator<Item = Fetch>) -> Self {
        let (mut lists, mut all, mut current) = (<[Vec<Fetch>; 3]>::default(), 0, 0);
        for fetch in fetches {
            all += 1;
            current += u64::from(fetch.is_current());
            let list =
                &mut lists[if fetch.is_current() { 1 + usize::from(fetch.variant.is_none()) } else { 0 }];
            list.extend((list.len() < Self::LISTED_MAX).then_some(fetch));
        }
        let listed: Vec<_> = lists.into_iter().flatten().take(Self::LISTED_MAX).collect();
        Self {
            unlisted: all - listed.len() as u64,
            unlisted_current: current - listed.iter().filter(|fetch| fetch.is_current()).count() as u64,
            listed,
        }
    }

    /// Whether some listens that have a variant may be missing from the list.
    pub fn may_omit_variants(&self) -> bool {
        self.unlisted > 0
            && self.listed.last().is_some_and(|last| !last.is_current() || last.variant.is_some())
    }
}

/// Those of one node.
#[derive(Debug, Clone, Copy, Default)]
pub struct Clients {
    pub streams: u64,
    pub polls: u64,
}

/// Knows the listens of one node.
pub trait ListenerSource: Send + Sync {
    /// It may take long enough to need a thread of its own.
    fn find(&self, query: &ListenerQuery) -> Vec<ListenRecord>;

    /// Likewise.
    fn uptake(&self, keys: &HashSet<ConfigKey>) -> Uptake;

    /// Likewise. It counts the clients of these users that are cut off from any of their listens.
    fn count_cut_off(&self, users: &HashSet<String>) -> u64;

    fn clients(&self) -> Clients;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_is_cut_keeps_those_who_are_behind_and_counts_the_rest() {
        let (key, caller) = (ConfigKey::new("", "G", "a").unwrap(), Caller::at("10.0.0.1"));
        let fetch = |due| Fetch::new(key.clone(), &caller, None, due);
        let current = std::iter::repeat_n(fetch(None), Uptake::LISTED_MAX + 5);
        let uptake = Uptake::of(current.chain([fetch(Some((Md5::of(b"a"), None)))]));
        assert!(!uptake.listed[0].is_current());
        assert_eq!(
            (uptake.listed.len(), uptake.unlisted, uptake.unlisted_current),
            (Uptake::LISTED_MAX, 6, 6)
        );
    }
}
