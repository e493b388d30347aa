use std::io;

use super::{Missing, Reading, Service, ServiceError};
use crate::access::Need;
use crate::budget::{self, cost};
use crate::domain::{
    Caller, ConfigId, ConfigKey, Content, Edition, Event, Page, Paging, Record, Revision, Right, VariantName,
    Version,
};
use crate::storage::View;

/// An event with the content on both sides of it.
pub struct Revealed {
    pub event: Event,
    pub before: Option<Content>,
    pub after: Option<Content>,
}

impl Service {
    /// The changes to a config and its variants, newest first.
    pub async fn history(
        &self,
        caller: &Caller,
        key: ConfigKey,
        paging: Paging,
    ) -> Result<Page<Event>, ServiceError> {
        self.admit_reader(caller).await?.check(Need::Config(Right::Read, &key))?;
        self.scan(move |view| {
            paging.cut(view.history(&key), |version| {
                let event = view.marked_event(version)?;
                Ok(budget::take(cost::of_record(&event)).map(|()| event)?)
            })
        })
        .await
    }

    pub async fn event(
        &self,
        caller: &Caller,
        key: ConfigKey,
        version: Version,
    ) -> Result<Option<Revealed>, ServiceError> {
        self.admit_to_content(caller, &key).await?;
        self.look_up(move |view| match view.event(version)? {
            Some(event) if event.key != key => Err(ServiceError::EventOfAnotherConfig),
            event => Ok(event.map(|event| reveal(view, event)).transpose()?),
        })
        .await
    }

    /// The formal content or a variant: as that revision published it, or else as it is.
    pub async fn version(
        &self,
        caller: &Caller,
        key: ConfigKey,
        variant: Option<VariantName>,
        revision: Option<Revision>,
    ) -> Result<Reading<Record>, ServiceError> {
        self.admit_to_content(caller, &key).await?;
        self.scan(move |view| {
            let edition = match (revision, variant) {
                (Some(revision), variant) => kept_version(view, &key, variant.as_ref(), revision)?,
                (None, variant) => view.edition(&key, variant.as_ref())?.ok_or_else(|| match variant {
                    Some(name) => Missing::Variant(key.clone(), name),
                    None => Missing::Config(key.clone()),
                })?,
            };
            Ok(Reading { found: view.load(key, edition)?, counters: view.counters()? })
        })
        .await
    }

    /// The last event that replaced or removed a version of the config with this id.
    pub async fn last_replacement(
        &self,
        caller: &Caller,
        key: ConfigKey,
        id: ConfigId,
    ) -> Result<Option<Revealed>, ServiceError> {
        self.admit_to_content(caller, &key).await?;
        self.scan(move |view| {
            for version in view.history(&key) {
                let event = view.marked_event(version?)?;
                if event.before.as_ref().is_some_and(|before| before.config.id == id) {
                    return Ok(Some(reveal(view, event)?));
                }
            }
            Ok(None)
        })
        .await
    }
}

pub(super) fn kept_version(
    view: &View,
    key: &ConfigKey,
    variant: Option<&VariantName>,
    revision: Revision,
) -> Result<Edition, ServiceError> {
    let counters = view.counters()?;
    if let Some(now) = view.edition(key, variant)?.filter(|now| counters.revision_of(&now.config) == revision)
    {
        return Ok(now);
    }
    for version in view.history_from(key, revision) {
        let event = view.marked_event(version?)?;
        if event.variant().as_ref() == variant {
            // The oldest version that is kept has no event of its own, and is in the one that replaced it.
            let mut sides = event.after.into_iter().chain(event.before);
            let found = sides.find(|Edition { config, .. }| {
                [config.version.revision, counters.revision_of(config)].contains(&revision)
            });
            return Ok(found.ok_or(Missing::Version(key.clone(), revision))?);
        }
    }
    Err(Missing::Version(key.clone(), revision).into())
}

fn reveal(view: &View, event: Event) -> io::Result<Revealed> {
    let content =
        |side: &Option<Edition>| side.as_ref().map(|edition| view.content(&edition.config)).transpose();
    Ok(Revealed { before: content(&event.before)?, after: content(&event.after)?, event })
}
