//! What an import would do to each of its configs.

use super::{Destination, Incoming, Policy, Reading, Service, ServiceError, Validation};
use crate::access::Need;
use crate::blocking;
use crate::domain::{Caller, ConfigKey, Invalid, Md5, Refusal, Right};

/// The contents of the first so many configs, and so many bytes, come with it.
const CONTENTS_MAX: usize = 200;
const CONTENTS_BYTES_MAX: u64 = 1 << 20;

pub struct Forecast {
    pub key: ConfigKey,
    pub prospect: Prospect,
    /// Before and after, where they differ. What is absent is empty.
    pub contents: Option<[String; 2]>,
}

pub enum Prospect {
    Created,
    /// One who may not read the config is told that it differs.
    Replaced {
        differs: bool,
    },
    Skipped,
    /// With the cause. It stops the whole import.
    Refused(String),
}

impl Forecast {
    pub fn is_written(&self) -> bool {
        matches!(self.prospect, Prospect::Created | Prospect::Replaced { .. })
    }
}

impl Service {
    pub async fn foresee_import(
        &self,
        caller: &Caller,
        Destination { namespace, policy, validation, .. }: Destination,
        configs: Vec<Incoming>,
    ) -> Result<Reading<Vec<Forecast>>, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::See(&namespace))?;
        let planned = self.scan(move |view| {
            view.namespace(&namespace)?.ok_or_else(|| Refusal::NoSuchNamespace(namespace.clone()))?;
            let (mut planned, mut shown, mut shown_bytes) = (Vec::new(), 0, 0);
            for incoming in configs {
                let key = incoming.key_in(&namespace)?;
                let mut forecast = Forecast { key: key.clone(), prospect: Prospect::Skipped, contents: None };
                if let Err(denied) = permit.check(Need::Config(Right::Write, &key)) {
                    planned.push((
                        Forecast { prospect: Prospect::Refused(denied.to_string()), ..forecast },
                        None,
                    ));
                    continue;
                }
                let stored = view.config(&key)?;
                if stored.is_some() && policy != Policy::Overwrite {
                    planned.push((forecast, None));
                    continue;
                }
                let (publication, may_read) =
                    (incoming.draft.over(&key, stored.as_ref()), permit.may_read(&key));
                let new = &publication.content;
                let differs =
                    !may_read || stored.as_ref().map(|stored| stored.md5) != Some(Md5::of(new.as_bytes()));
                forecast.prospect =
                    if stored.is_some() { Prospect::Replaced { differs } } else { Prospect::Created };
                let bytes = new.bytes() + stored.as_ref().map_or(0, |stored| stored.bytes);
                if may_read && differs && shown < CONTENTS_MAX && shown_bytes + bytes <= CONTENTS_BYTES_MAX {
                    let old = stored.map(|stored| view.content(&stored)).transpose()?;
                    forecast.contents =
                        Some([old.map(|old| old.into_string()).unwrap_or_default(), new.as_str().into()]);
                    (shown, shown_bytes) = (shown + 1, shown_bytes + bytes);
                }
                planned.push((forecast, Some(publication).filter(|_| validation == Validation::On)));
            }
            Ok((view.counters()?, planned))
        });
        let (counters, planned) = planned.await?;
        let checked = planned.into_iter().map(|(mut forecast, publication)| {
            if let Some(Err(Invalid::Syntax(_, flaw))) =
                publication.map(|one| one.check_syntax(&forecast.key))
            {
                forecast.prospect = Prospect::Refused(flaw.to_string());
            }
            forecast
        });
        Ok(Reading { counters, found: blocking::long(|| checked.collect()).await })
    }
}
