//! Which listeners have fetched which version, over the whole cluster.

use std::collections::{HashMap, HashSet};
use std::io;
use std::time::Duration;

use itertools::Itertools;
use tokio::time::{Instant, sleep};

use super::{Selection, Service, ServiceError};
use crate::access::Need;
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
}

pub struct Follower {
    pub node: String,
    pub fetch: Fetch,
    /// The latest version that has the md5 which it holds.
    pub version: Option<(Revision, Option<VariantName>)>,
}

impl Rollout {
    pub fn is_complete(&self) -> bool {
        self.current == self.listens && self.silent.is_empty()
    }

    fn of(revision: Revision, answers: Vec<(String, Uptake)>, silent: Vec<String>) -> Self {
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
        rollout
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
        let keys: HashSet<_> = match subject {
            Subject::Config(key) => {
                self.admit_reader(caller).await?.check(Need::Config(Right::Read, &key))?;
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
                self.list(caller, all, Paging::ALL).await?.items.into_iter().map(|(key, _)| key).collect()
            }
            Subject::Release(revision) => {
                self.released(caller, revision).await?.alterations.into_iter().map(|one| one.key).collect()
            }
        };
        let deadline = Instant::now() + wait.min(WAIT_MAX);
        loop {
            let revision = self.consensus.reach(Revision::default()).await;
            let (answers, silent) = self.consensus.find_uptake(&keys, revision).await;
            let listed = answers.iter().map(|(_, uptake)| uptake.listed.len()).sum::<usize>();
            let rollout =
                crate::blocking::sized(listed << 8, move || Rollout::of(revision, answers, silent)).await;
            if rollout.is_complete() || Instant::now() + INQUIRY_PAUSE > deadline {
                return self.scan(move |view| Ok(rollout.name_versions(view)?)).await;
            }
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
