//! Which listeners have fetched which version, over the whole cluster.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use itertools::Itertools;
use tokio::time::{Instant, sleep};

use super::{Missing, Selection, Service, ServiceError};
use crate::access::Need;
use crate::budget::Mark;
use crate::domain::{
    Caller, ConfigKey, Edition, Fetch, Filter, KeyPattern, Md5, NamespaceId, Paging, Revision, Right, Uptake,
    VariantName,
};
use crate::storage::View;

const WAIT_MAX: Duration = Duration::from_secs(60);
const INQUIRY_PAUSE: Duration = Duration::from_millis(250);

/// How far back in a config's history an md5 is looked for.
const EVENTS_SEARCHED_MAX: usize = 100;

pub enum Subject {
    /// It fails if the key has no history and no listener.
    Config(ConfigKey),
    Configs(HashSet<ConfigKey>),
    /// The configs that this revision changed.
    Release(Revision),
    /// Those in it that the caller may read.
    Namespace(NamespaceId),
}

#[derive(Default)]
pub struct Rollout {
    /// Each node that is counted had applied this.
    pub revision: Revision,
    /// A client counts once for each config that it listens to.
    pub listens: u64,
    /// Of those, the ones that have fetched what they would be served now.
    pub current: u64,
    /// Those that are behind come first. It is cut where a node has very many.
    pub listed: Vec<Follower>,
    /// The nodes whose listeners are unknown.
    pub silent: Vec<String>,
    /// Present if the subject is a config with a canary, or a step of a canary that still runs.
    pub canary: Option<CanaryReach>,
    /// Whether the subject is a key that never had a config.
    pub is_key_unknown: bool,
}

/// The part of a rollout that is in its canary.
#[derive(Default)]
pub struct CanaryReach {
    pub listens: u64,
    pub current: u64,
    /// Whether a node has more such listens than it reports one by one.
    pub is_lower_bound: bool,
}

pub struct Follower {
    pub node: String,
    pub fetch: Fetch,
    /// The latest version that has the md5 which it holds.
    pub version: Option<(Revision, Option<VariantName>)>,
}

impl Rollout {
    /// A canary that holds no one has proved nothing, so its rollout is never complete.
    pub fn is_complete(&self) -> bool {
        self.is_settled()
            && self.canary.as_ref().is_none_or(|canary| canary.listens > 0 || canary.is_lower_bound)
    }

    fn is_settled(&self) -> bool {
        self.current == self.listens && self.silent.is_empty()
    }

    fn of(revision: Revision, answers: Vec<(String, Uptake)>, silent: Vec<String>) -> Self {
        let is_lower_bound = answers.iter().any(|(_, uptake)| uptake.may_omit_variants());
        let mut rollout = Self { revision, silent, ..Self::default() };
        for (node, Uptake { listed, unlisted, unlisted_current }) in answers {
            rollout.listens += unlisted;
            rollout.current += unlisted_current;
            let followers =
                listed.into_iter().map(|fetch| Follower { node: node.clone(), fetch, version: None });
            rollout.listed.extend(followers);
        }
        // A client that has left a long poll may be back, on any node.
        let who = |Fetch { key, app, address, .. }: &Fetch| (key.clone(), app.clone(), address.clone());
        let present = rollout.listed.iter().filter(|one| !one.fetch.is_away);
        let mut seen: HashSet<_> = present.map(|one| who(&one.fetch)).collect();
        rollout.listed.retain(|one| !one.fetch.is_away || seen.insert(who(&one.fetch)));
        rollout.listed.sort_by_cached_key(|one| (one.fetch.is_current(), who(&one.fetch)));
        rollout.listens += rollout.listed.len() as u64;
        rollout.current += rollout.listed.iter().filter(|one| one.fetch.is_current()).count() as u64;
        let mut canary = CanaryReach { is_lower_bound, ..CanaryReach::default() };
        for one in rollout.listed.iter().filter(|one| one.fetch.variant == Some(VariantName::Canary)) {
            canary.listens += 1;
            canary.current += u64::from(one.fetch.is_current());
        }
        Self { canary: Some(canary), ..rollout }
    }

    /// Adds what the state says about the one config that it is about, if there is just one.
    fn about(mut self, view: &View, key: Option<ConfigKey>) -> Result<Self, ServiceError> {
        let editions = key.as_ref().map(|key| view.editions(key)).transpose()?.unwrap_or_default();
        self.canary.take_if(|_| editions.get(Some(&VariantName::Canary)).is_none());
        if let Some(key) = key.filter(|key| editions.is_empty() && view.history(key).next().is_none()) {
            if self.listens == 0 {
                return Err(Missing::Config(key).into());
            }
            self.is_key_unknown = true;
        }
        Ok(self)
    }

    fn name_versions(mut self, view: &View) -> io::Result<Self> {
        let mut known = HashMap::new();
        for Follower { fetch: Fetch { key, held, .. }, version, .. } in &mut self.listed {
            if !known.contains_key(key) {
                known.insert(key.clone(), versions_by_md5(view, key)?);
            }
            *version = held.and_then(|md5| known.get(key)?.get(&md5).cloned());
        }
        Ok(self)
    }
}

impl Service {
    /// It waits for up to `wait`, and at most a minute, for the rollout to be complete.
    pub async fn rollout(
        &self,
        caller: &Caller,
        subject: Subject,
        wait: Duration,
    ) -> Result<Rollout, ServiceError> {
        let mut single = None;
        let keys: HashSet<_> = match subject {
            Subject::Config(key) => {
                self.admit_reader(caller).await?.check(Need::Config(Right::Read, &key))?;
                single = Some(key.clone());
                [key].into()
            }
            Subject::Configs(keys) => {
                let permit = self.admit_reader(caller).await?;
                let check = move || {
                    keys.iter()
                        .try_for_each(|key| permit.check(Need::Config(Right::Read, key)))
                        .map(|()| keys)
                };
                crate::blocking::long(check).await?
            }
            Subject::Namespace(id) => {
                let all = Selection::Matching(Filter { keys: KeyPattern::all_in(&id), ..Filter::default() });
                self.check_namespace(caller, id).await?;
                self.list(caller, all, Paging::ALL).await?.items.into_iter().map(|(key, _)| key).collect()
            }
            Subject::Release(revision) => {
                let changes = self.released(caller, revision).await?.alterations;
                let on_canary = changes
                    .iter()
                    .find(|one| one.variant == Some(VariantName::Canary) && one.published.is_some());
                single = on_canary.map(|one| one.key.clone());
                changes.into_iter().map(|one| one.key).collect()
            }
        };
        let (deadline, before) = (Instant::now() + wait.min(WAIT_MAX), Mark::now());
        loop {
            let revision = self.consensus.reach(Revision::default()).await;
            let (answers, silent) = self.consensus.find_uptake(&keys, revision).await?;
            let listed = answers.iter().map(|(_, uptake)| uptake.listed.len()).sum::<usize>();
            let rollout =
                crate::blocking::sized(listed << 8, move || Rollout::of(revision, answers, silent)).await;
            if rollout.is_settled() || Instant::now() + INQUIRY_PAUSE > deadline {
                return self.scan(move |view| rollout.name_versions(view)?.about(view, single)).await;
            }
            drop(rollout);
            before.rewind();
            sleep(INQUIRY_PAUSE).await;
            self.check_serving()?;
        }
    }
}

fn versions_by_md5(
    view: &View,
    key: &ConfigKey,
) -> io::Result<HashMap<Md5, (Revision, Option<VariantName>)>> {
    let mut editions: Vec<Edition> = view.editions(key)?.iter().cloned().collect();
    // Where the formal content and a variant are alike, the first names it.
    editions.reverse();
    for version in view.history(key).take(EVENTS_SEARCHED_MAX) {
        editions.extend(view.marked_event(version?)?.before);
    }
    let latest = editions.iter().unique_by(|edition| edition.config.md5);
    Ok(latest
        .map(|edition| (edition.config.md5, (edition.config.version.revision, edition.name())))
        .collect())
}
