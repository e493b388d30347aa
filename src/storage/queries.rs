//! Reads of a view. Those that go through many records hold one at a time.

use std::collections::{BTreeMap, HashMap};
use std::io;

use itertools::{EitherOrBoth, Itertools};
use ring::digest;
use rocksdb::IteratorMode::{End, Start};

use super::{StateRecord, View, codec, keys};
use crate::budget::cost;
use crate::domain::{
    Accounts, Chunk, Config, ConfigKey, Content, Edition, Editions, Event, KeyPattern, Mark, Namespace,
    NamespaceId, Owners, Parcel, Pattern, Quota, Record, Revision, StageId, Standing, VariantName, Version,
};

impl View {
    pub fn config(&self, key: &ConfigKey) -> io::Result<Option<Config>> {
        self.record(&keys::config(key))
    }

    pub fn editions(&self, key: &ConfigKey) -> io::Result<Editions> {
        Ok(Editions::new(self.config(key)?, self.record(&keys::variants(key))?.unwrap_or_default()))
    }

    /// A variant, or with no name the formal content.
    pub fn edition(&self, key: &ConfigKey, name: Option<&VariantName>) -> io::Result<Option<Edition>> {
        Ok(self.editions(key)?.get(name).cloned())
    }

    /// `config` must come from this view.
    pub fn content(&self, config: &Config) -> io::Result<Content> {
        self.take_memory(|| cost::of_text(config.bytes as usize))?;
        let content: Content =
            self.record(&keys::content(config.version))?.ok_or_else(|| no_content(config.version))?;
        self.take_memory(|| cost::of_escapes(content.as_bytes())).map(|()| content)
    }

    /// `versions` must be those of configs in this view. Returns, in order, those whose content matches.
    pub fn with_content(&self, mut versions: Vec<Version>, pattern: &Pattern) -> io::Result<Vec<Version>> {
        versions.sort_unstable();
        let contents = self.records_at::<Content>(versions.iter().copied().map(keys::content));
        let matching = versions.iter().zip(contents).map(|(&version, content)| {
            Ok(pattern.matches(content?.ok_or_else(|| no_content(version))?.as_str()).then_some(version))
        });
        matching.flatten_ok().collect()
    }

    /// `edition` must come from this view.
    pub fn load(&self, key: ConfigKey, Edition { rule, config }: Edition) -> io::Result<Record> {
        Ok(Record { content: self.content(&config)?, key, rule, config })
    }

    /// The formal configs that match, in key order.
    pub fn configs<'a>(
        &'a self,
        pattern: &'a KeyPattern,
    ) -> impl Iterator<Item = io::Result<(ConfigKey, Config)>> {
        self.matching(keys::CONFIGS, pattern)
    }

    pub fn owners(&self, key: &ConfigKey) -> io::Result<Owners> {
        Ok(self.record(&keys::owners(key))?.unwrap_or_default())
    }

    /// The keys that match and that a folder has applied, in order.
    pub fn owned<'a>(
        &'a self,
        pattern: &'a KeyPattern,
    ) -> impl Iterator<Item = io::Result<(ConfigKey, Owners)>> {
        self.matching(keys::OWNERS, pattern)
    }

    /// Whether it has any config or variant.
    pub fn holds_any_in(&self, namespace: &NamespaceId) -> io::Result<bool> {
        let start = KeyPattern::all_in(namespace).joined_prefix();
        let first = |kind: &[u8]| self.records_under(&[kind, start.as_bytes()].concat(), Start).next();
        Ok(first(keys::CONFIGS).or_else(|| first(keys::VARIANTS)).transpose()?.is_some())
    }

    fn matching<'a, T: serde::de::DeserializeOwned>(
        &'a self,
        kind: &[u8],
        pattern: &'a KeyPattern,
    ) -> impl Iterator<Item = io::Result<(ConfigKey, T)>> + use<'a, T> {
        let prefix = [kind, pattern.joined_prefix().as_bytes()].concat();
        let keyed = self
            .records_under(&prefix, Start)
            .map(|record| record.and_then(|record| Ok((keys::parse_key(&record.key)?, record.value))));
        let matching = keyed.filter_ok(|(key, _)| pattern.matches(key));
        matching.map(|found| found.and_then(|(key, value)| Ok((key, codec::decode(&value)?))))
    }

    pub fn count_configs(&self, namespace: &NamespaceId) -> io::Result<u64> {
        let prefix = [keys::CONFIGS, KeyPattern::all_in(namespace).joined_prefix().as_bytes()].concat();
        self.count(&prefix)
    }

    pub(super) fn count(&self, prefix: &[u8]) -> io::Result<u64> {
        self.records_under(prefix, Start).fold_ok(0, |count, _| count + 1)
    }

    /// Every key that holds anything, in order.
    pub fn all_editions(&self) -> impl Iterator<Item = io::Result<(ConfigKey, Editions)>> {
        let (formal, variants) =
            (self.keyed::<Config>(keys::CONFIGS), self.keyed::<Vec<Edition>>(keys::VARIANTS));
        join(formal, variants)
            .map_ok(|(key, formal, variants)| (key, Editions::new(formal, variants.unwrap_or_default())))
    }

    pub fn event(&self, version: Version) -> io::Result<Option<Event>> {
        self.record(&keys::event(version))?.map(|event| self.with_intent(event)).transpose()
    }

    fn with_intent(&self, event: Event) -> io::Result<Event> {
        Ok(Event { intent: self.record(&keys::intent(event.version))?, ..event })
    }

    /// `version` must come from this view.
    pub fn marked_event(&self, version: Version) -> io::Result<Event> {
        self.event(version)?.ok_or_else(|| codec::unreadable(format_args!("{version:?} has no event")))
    }

    /// The versions of the events of one key, newest first.
    pub fn history(&self, key: &ConfigKey) -> impl Iterator<Item = io::Result<Version>> + use<'_> {
        self.records_under(&keys::marks_of(key), End).map(|record| Ok(keys::parse_mark(&record?.key)?.1))
    }

    /// Whether the key has ever held anything.
    pub fn has_history(&self, key: &ConfigKey) -> io::Result<bool> {
        let has_marks = self.records_under(&keys::marks_of(key), Start).next().transpose()?.is_some();
        Ok(has_marks || self.record::<()>(&keys::tombstone(key))?.is_some())
    }

    /// The versions of the events of one key, oldest first, from `first` on.
    pub fn history_from(
        &self,
        key: &ConfigKey,
        first: Revision,
    ) -> impl Iterator<Item = io::Result<Version>> + use<'_> {
        let start = keys::mark(key, Version { revision: first, position: 0 });
        self.records_onward(&keys::marks_of(key), &start).map(|record| Ok(keys::parse_mark(&record?.key)?.1))
    }

    /// The events of all keys in order, from `first` on.
    pub fn events_from(&self, first: Revision) -> impl Iterator<Item = io::Result<Event>> + use<'_> {
        let start = keys::event(Version { revision: first, position: 0 });
        self.records_onward(keys::EVENTS, &start)
            .map(|record| self.with_intent(codec::decode(&record?.value)?))
    }

    /// The last revision that has lost an event. All later ones are whole.
    pub fn last_forgotten(&self) -> io::Result<Revision> {
        Ok(self.record(keys::LAST_FORGOTTEN)?.unwrap_or_default())
    }

    /// The marks of each key in turn, oldest first, beginning with those of `first`.
    pub fn marks(
        &self,
        first: Option<&ConfigKey>,
    ) -> impl Iterator<Item = io::Result<(ConfigKey, Version, Mark)>> + use<'_> {
        let start = first.map_or(keys::MARKS.into(), keys::marks_of);
        self.records_onward(keys::MARKS, &start).map(|record| {
            let record = record?;
            let (key, version) = keys::parse_mark(&record.key)?;
            Ok((key, version, codec::decode(&record.value)?))
        })
    }

    pub fn namespace(&self, id: &NamespaceId) -> io::Result<Option<Namespace>> {
        if id.is_default() { Ok(Some(Namespace::of_default())) } else { self.record(&keys::namespace(id)) }
    }

    /// The default one, and then the others by id.
    pub fn namespaces(&self) -> impl Iterator<Item = io::Result<(NamespaceId, Namespace)>> {
        let stored = self.records_under(keys::NAMESPACES, Start).map(|record| {
            record.and_then(|record| Ok((keys::parse_namespace(&record.key)?, codec::decode(&record.value)?)))
        });
        let default = (NamespaceId::from_stored(NamespaceId::DEFAULT), Namespace::of_default());
        std::iter::once(Ok(default)).chain(stored)
    }

    /// Those that have a config, with one seek for each.
    pub fn namespaces_in_use(&self) -> impl Iterator<Item = io::Result<NamespaceId>> {
        let first_from = |start: &[u8]| {
            let record = self.records_onward(keys::CONFIGS, start).next()?;
            Some(record.and_then(|record| keys::parse_key(&record.key)).map(|key| key.namespace_id()))
        };
        std::iter::successors(first_from(keys::CONFIGS), move |last| {
            first_from(&keys::after_configs_in(last.as_ref().ok()?))
        })
    }

    pub fn quota(&self, id: &NamespaceId) -> io::Result<Option<Quota>> {
        self.record(&keys::quota(id))
    }

    pub fn is_validated(&self, id: &NamespaceId) -> io::Result<bool> {
        Ok(self.record::<()>(&keys::named(keys::VALIDATED, id.as_str()))?.is_some())
    }

    pub fn accounts(&self) -> io::Result<Accounts> {
        Ok(Accounts {
            users: self.all_named(keys::USERS)?,
            roles: self.all_named(keys::ROLES)?,
            logouts: self.all_named(keys::LOGOUTS)?,
            token_secrets: self.record(keys::TOKEN_SECRETS)?.unwrap_or_default(),
        })
    }

    fn all_named<T: serde::de::DeserializeOwned>(&self, kind: &[u8]) -> io::Result<BTreeMap<String, T>> {
        let named = self.records_under(kind, Start).map(|record| {
            record
                .and_then(|record| Ok((keys::parse_text(&record.key)?.into(), codec::decode(&record.value)?)))
        });
        named.collect()
    }

    pub fn standing(&self) -> io::Result<Standing> {
        Ok(Standing {
            commands: self.record(keys::COMMAND_VERSION)?.unwrap_or_default(),
            alarms: self.record(keys::ALARMS)?.unwrap_or_default(),
            validated: self
                .all_named::<()>(keys::VALIDATED)?
                .keys()
                .map(|id| NamespaceId::from_stored(id))
                .collect(),
        })
    }

    /// Whether there is any config, variant or history.
    pub fn holds_data(&self) -> io::Result<bool> {
        let kinds = [keys::CONFIGS, keys::VARIANTS, keys::EVENTS];
        Ok(kinds.iter().find_map(|kind| self.records_under(kind, Start).next()).transpose()?.is_some())
    }

    /// The stages that have got no part since `time_ms`.
    pub fn stages_idle_since(&self, time_ms: u64) -> io::Result<Vec<StageId>> {
        let mut last_times = HashMap::new();
        for record in self.records_under(keys::CHUNKS, Start).chain(self.records_under(keys::PARCELS, Start))
        {
            let StateRecord { key, value } = record?;
            let time = match key.starts_with(keys::CHUNKS) {
                true => codec::decode::<Chunk>(&value)?.time_ms,
                false => codec::decode::<Parcel>(&value)?.time_ms,
            };
            last_times.insert(keys::parse_stage(&key)?.0, time);
        }
        Ok(last_times.into_iter().filter(|(_, last)| *last < time_ms).map(|(id, _)| StageId(id)).collect())
    }

    /// SHA-256 of all records, whatever their kind.
    pub fn digest(&self) -> io::Result<Vec<u8>> {
        let mut digest = digest::Context::new(&digest::SHA256);
        for record in self.records_from(&[]) {
            let StateRecord { key, value } = record?;
            for bytes in [key, value] {
                digest.update(&(bytes.len() as u64).to_be_bytes());
                digest.update(&bytes);
            }
        }
        Ok(digest.finish().as_ref().into())
    }

    fn keyed<T: serde::de::DeserializeOwned>(
        &self,
        kind: &[u8],
    ) -> impl Iterator<Item = io::Result<(ConfigKey, T)>> + use<'_, T> {
        self.records_under(kind, Start).map(|record| {
            record.and_then(|record| Ok((keys::parse_key(&record.key)?, codec::decode(&record.value)?)))
        })
    }
}

fn no_content(version: Version) -> io::Error {
    codec::unreadable(format_args!("{version:?} has no content"))
}

/// Pairs up two runs that are in key order.
pub(super) fn join<L, R>(
    left: impl Iterator<Item = io::Result<(ConfigKey, L)>>,
    right: impl Iterator<Item = io::Result<(ConfigKey, R)>>,
) -> impl Iterator<Item = io::Result<(ConfigKey, Option<L>, Option<R>)>> {
    // An error has no key, and so comes out at once.
    fn key<T>(item: &io::Result<(ConfigKey, T)>) -> Option<&ConfigKey> {
        item.as_ref().ok().map(|(key, _)| key)
    }
    left.merge_join_by(right, |left, right| key(left).cmp(&key(right))).map(|pair| match pair {
        EitherOrBoth::Both(left, right) => left.and_then(|(key, left)| Ok((key, Some(left), Some(right?.1)))),
        EitherOrBoth::Left(left) => left.map(|(key, left)| (key, Some(left), None)),
        EitherOrBoth::Right(right) => right.map(|(key, right)| (key, None, Some(right))),
    })
}
