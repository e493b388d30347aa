//! One service: its settings and its instances.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;

use crate::config::key::Key;
use crate::naming::entry::{Entry, Owner, Registration};
use crate::naming::instance::Instance;
use crate::naming::key::{InstanceKey, ServiceKey};
use crate::naming::metadata::escaped_len;
use crate::naming::settings::{Cluster, Settings};

/// What an instance takes in a list, besides its own text and two copies of the service's name.
const INSTANCE_BYTES: usize = 320;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Service {
    /// Unix time, which rises strictly with each change to the list. SDKs ignore a list whose stamp does not.
    pub stamp_ms: u64,
    /// `None` until an operator sets any. Only then does the protect threshold apply, as in Nacos.
    pub settings: Option<Arc<Settings>>,
    pub(crate) entries: OrdMap<InstanceKey, Arc<Entry>>,
    counts: InstanceCounts,
    entries_bytes: usize,
    /// The size of the registrations that a list can never hold as well, as they share their key with a larger one.
    duplicate_bytes: usize,
}

/// Counts of listed instances, whether they are enabled or not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct InstanceCounts {
    pub all: usize,
    pub healthy: usize,
    pub disabled: usize,
    pub persistent: usize,
    pub in_sessions: usize,
}

impl Service {
    /// SDKs take messages of up to 10 MiB.
    pub const BYTES_MAX: usize = 8 << 20;

    pub(crate) fn new(stamp_ms: u64) -> Self {
        Self { stamp_ms, ..Self::default() }
    }

    pub fn entry(&self, key: &InstanceKey) -> Option<&Entry> {
        self.entries.get(key).map(Arc::as_ref)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&InstanceKey, &Entry)> {
        self.entries.iter().map(|(key, entry)| (key, entry.as_ref()))
    }

    /// Returns the entries of all clusters at the address of `key`.
    pub fn entries_at<'a>(
        &'a self,
        key: &'a InstanceKey,
    ) -> impl Iterator<Item = (&'a InstanceKey, &'a Entry)> {
        let onward = self.entries.range(InstanceKey::lower_bound(key.ip(), key.port())..);
        onward.take_while(|(other, _)| other.has_address_of(key)).map(|(key, entry)| (key, entry.as_ref()))
    }

    /// Returns the keys of the listed instances at an address that a person has typed. A provider may have
    /// registered an IPv6 address with or without its brackets.
    pub fn listed_at(&self, address: &InstanceKey) -> Vec<InstanceKey> {
        let bare = InstanceKey::lower_bound(address.ip().trim_matches(['[', ']']), address.port());
        let forms = [Some(address), (!bare.has_address_of(address)).then_some(&bare)];
        let entries = forms.into_iter().flatten().flat_map(|form| self.entries_at(form));
        entries.filter(|(_, entry)| entry.current().is_some()).map(|(key, _)| key.clone()).collect()
    }

    /// Without a connection, a provider is known by its address alone, whatever cluster it names.
    pub fn registration_at<'a>(&'a self, key: &'a InstanceKey, owner: Owner) -> Option<&'a Registration> {
        self.entries_at(key).find_map(|(_, entry)| entry.of(owner))
    }

    /// Returns the listed instances in the order of their keys, the disabled ones included.
    pub fn instances(&self) -> impl Iterator<Item = Instance> {
        self.entries.values().filter_map(|entry| entry.listed())
    }

    pub fn counts(&self) -> InstanceCounts {
        self.counts
    }

    /// An empty service has the kind that Nacos would give it: persistent if an operator has created it.
    pub fn is_ephemeral(&self) -> bool {
        if self.counts.all == 0 { self.settings.is_none() } else { self.counts.persistent == 0 }
    }

    pub fn is_protected(&self) -> bool {
        let InstanceCounts { all, healthy, .. } = self.counts;
        self.settings.as_ref().is_some_and(|settings| settings.protect_threshold.is_reached(healthy, all))
    }

    /// Returns the clusters that have instances or settings.
    pub fn cluster_names(&self) -> BTreeSet<&str> {
        let listed = self.entries().filter(|(_, entry)| entry.current().is_some());
        let set = self.settings.iter().flat_map(|settings| settings.clusters.keys());
        listed.map(|(key, _)| key.cluster()).chain(set.map(String::as_str)).collect()
    }

    pub fn cluster(&self, name: &str) -> Cluster {
        self.settings.as_ref().and_then(|settings| settings.clusters.get(name)).cloned().unwrap_or_default()
    }

    /// Whether nothing would be lost with the service but its name.
    pub fn is_unused(&self) -> bool {
        self.entries.is_empty() && self.settings.as_deref().is_none_or(|set| *set == Settings::default())
    }

    /// Estimates the size of its list. A provider's reconnection does not change it.
    pub fn bytes(&self) -> usize {
        self.entries_bytes + self.settings.as_deref().map_or(0, Settings::bytes)
    }

    pub(crate) fn memory(&self) -> usize {
        self.bytes() + self.duplicate_bytes
    }

    /// `name` is the service's own key.
    pub(crate) fn set_entry(&mut self, name: &ServiceKey, key: &InstanceKey, entry: Entry) {
        self.tally(name, &entry, |total, part| *total += part);
        let earlier = match entry.is_empty() {
            true => self.entries.remove(key),
            false => self.entries.insert(key.clone(), entry.into()),
        };
        earlier.inspect(|earlier| self.tally(name, earlier, |total, part| *total -= part));
    }

    fn tally(&mut self, name: &ServiceKey, entry: &Entry, count: fn(&mut usize, usize)) {
        let bytes = |text| INSTANCE_BYTES + 2 * escaped_len(name.joined()) + text;
        let sizes = entry.registrations.iter().map(|registration| bytes(registration.instance.text_bytes()));
        let (largest, all) = sizes.fold((0, 0), |(largest, all), size| (size.max(largest), all + size));
        let overridden = entry.overrides.as_ref().map_or(0, |all| bytes(all.metadata.bytes()));
        count(&mut self.entries_bytes, largest + overridden);
        count(&mut self.duplicate_bytes, all - largest);
        if let Some(instance) = entry.listed() {
            count(&mut self.counts.all, 1);
            count(&mut self.counts.healthy, instance.is_healthy.into());
            count(&mut self.counts.disabled, (!instance.is_enabled).into());
            count(&mut self.counts.persistent, (!instance.is_ephemeral).into());
            let is_in_session =
                entry.current().is_some_and(|current| matches!(current.owner, Owner::Session(_)));
            count(&mut self.counts.in_sessions, is_in_session.into());
        }
    }
}
