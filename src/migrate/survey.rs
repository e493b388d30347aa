//! What both servers list, in every namespace that either has.

use std::collections::{BTreeMap, BTreeSet};

use super::Rules;
use super::client::Trouble;
use super::listing::{self, Listing};
use super::model::{Key, namespace_id};
use super::server::Server;
use crate::domain::{Namespace, NamespaceId};

#[derive(Default)]
pub struct Survey {
    pub source: Side,
    pub target: Side,
    /// The namespaces that both sides have listed to the end.
    listed: BTreeSet<String>,
    /// Why a namespace could not be listed. Neither side has any of its configs here.
    pub failures: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct Side {
    pub namespaces: BTreeMap<String, Namespace>,
    pub configs: Listing,
}

impl Survey {
    pub async fn take(source: &Server, target: &Server, rules: &Rules) -> Result<Self, Trouble> {
        let mut survey = Self::default();
        (survey.source.namespaces, survey.target.namespaces) =
            tokio::try_join!(source.namespaces(), target.namespaces())?;
        let mut ids: BTreeSet<String> = rules.namespaces.iter().map(|id| namespace_id(id).into()).collect();
        if ids.is_empty() {
            ids.extend(survey.source.namespaces.keys().chain(survey.target.namespaces.keys()).cloned());
            ids.insert(NamespaceId::DEFAULT.into());
        }
        survey.source.namespaces.retain(|id, _| ids.contains(id));
        survey.target.namespaces.retain(|id, _| ids.contains(id));
        survey.add(source, target, &ids).await?;

        if rules.namespaces.is_empty() {
            let (there, here) =
                tokio::try_join!(holding_more(source, &survey.source), holding_more(target, &survey.target))?;
            if there.contains("") && there.contains(NamespaceId::DEFAULT) {
                let cause = "the source keeps configs under the id public apart from its default namespace; move them";
                survey.failures.insert("\"public\"".into(), cause.into());
            }
            let unlisted =
                there.union(&here).map(|id| namespace_id(id).to_owned()).filter(|id| !ids.contains(id));
            survey.add(source, target, &unlisted.collect()).await?;
        }
        Ok(survey)
    }

    pub fn only_on_target(&self) -> impl Iterator<Item = &Key> {
        self.target.configs.keys().filter(|key| !self.source.configs.contains_key(key))
    }

    pub fn target_lacks(&self, key: &Key) -> bool {
        self.listed.contains(&key.namespace) && !self.target.configs.contains_key(key)
    }

    /// No config is removed without this, and a read of it that says the same.
    pub fn shows_absence_of(&self, key: &Key) -> bool {
        self.is_believed(&key.namespace) && !self.source.configs.contains_key(key)
    }

    pub fn shows_absence_of_namespace(&self, id: &str) -> bool {
        self.is_believed(id) && !self.source.namespaces.contains_key(id)
    }

    /// A source with no configs at all has more likely lost its database, or is the wrong one.
    fn is_believed(&self, namespace: &str) -> bool {
        self.listed.contains(namespace) && !self.source.configs.is_empty()
    }

    /// The source's configs of which the listings do not show that the target has the same content.
    pub fn in_doubt(&self) -> impl Iterator<Item = &Key> {
        let listed = self.source.configs.iter();
        listed
            .filter(|(key, md5)| md5.is_none() || self.target.configs.get(key) != Some(md5))
            .map(|(key, _)| key)
    }

    async fn add(&mut self, source: &Server, target: &Server, ids: &BTreeSet<String>) -> Result<(), Trouble> {
        for id in ids {
            match tokio::try_join!(listing::list(source, id), listing::list(target, id)) {
                Ok((there, here)) => {
                    self.source.configs.extend(there);
                    self.target.configs.extend(here);
                    self.listed.insert(id.clone());
                }
                Err(trouble) => drop(self.failures.insert(id.clone(), trouble.unless_down()?)),
            }
        }
        Ok(())
    }
}

/// A config may live in a namespace that was never created. If the server has more configs than were
/// listed, this returns the namespaces of them all. Not every server, or user, can search so.
async fn holding_more(server: &Server, listed: &Side) -> Result<BTreeSet<String>, Trouble> {
    let all = match listing::count(server, "*").await {
        Ok(count) if count > listed.configs.len() => listing::list(server, "*").await,
        other => other.map(|_| Listing::new()),
    };
    match all {
        Err(down @ Trouble::Down(_)) => Err(down),
        all => Ok(all.unwrap_or_default().into_keys().map(|key| key.namespace).collect()),
    }
}
