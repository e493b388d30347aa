use std::io;

use super::{Service, ServiceError};
use crate::access::Need;
use crate::domain::{Caller, ConfigId, ConfigKey, Content, Edition, Event, Page, Paging, Right, Version};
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
        self.scan(move |view| Ok(paging.cut(view.history(&key), |version| view.marked_event(version))?)).await
    }

    pub async fn event(
        &self,
        caller: &Caller,
        key: ConfigKey,
        version: Version,
    ) -> Result<Option<Revealed>, ServiceError> {
        self.admit_reader(caller).await?.check(Need::Config(Right::Read, &key))?;
        self.look_up(move |view| match view.event(version)? {
            Some(event) if event.key != key => Err(ServiceError::EventOfAnotherConfig),
            event => Ok(event.map(|event| reveal(view, event)).transpose()?),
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
        self.admit_reader(caller).await?.check(Need::Config(Right::Read, &key))?;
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

fn reveal(view: &View, event: Event) -> io::Result<Revealed> {
    let content =
        |side: &Option<Edition>| side.as_ref().map(|edition| view.content(&edition.config)).transpose();
    Ok(Revealed { before: content(&event.before)?, after: content(&event.after)?, event })
}
