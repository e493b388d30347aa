//! What an import would do to each of its configs.

use super::writes::run_syntax_checks;
use super::{Destination, Incoming, Policy, Reading, Service, ServiceError, Validation};
use crate::access::Need;
use crate::domain::{Caller, Config, ConfigKey, Invalid, Md5, Publication, Refusal, Right};

/// The contents of the first so many configs, and so many bytes, come with it.
const CONTENTS_MAX: usize = 200;
const CONTENTS_BYTES_MAX: u64 = 1 << 20;

pub struct Forecast {
    pub key: ConfigKey,
    pub prospect: Prospect,
    /// What it replaces, for one who may read that. It has no schema, which can be large.
    pub old: Option<Config>,
    pub new: Option<Box<Publication>>,
    /// Where the new content differs from it. That of an absent config is empty.
    pub old_content: Option<String>,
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

    pub fn differs(&self) -> bool {
        matches!(self.prospect, Prospect::Created | Prospect::Replaced { differs: true })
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
                let mut forecast = Forecast {
                    key: key.clone(),
                    prospect: Prospect::Skipped,
                    old: None,
                    new: None,
                    old_content: None,
                };
                if let Err(denied) = permit.check(Need::Config(Right::Write, &key)) {
                    planned.push(Forecast { prospect: Prospect::Refused(denied.to_string()), ..forecast });
                    continue;
                }
                let stored = view.config(&key)?;
                if stored.is_some() && policy != Policy::Overwrite {
                    planned.push(forecast);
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
                    let old = stored.as_ref().map(|stored| view.content(stored)).transpose()?;
                    forecast.old_content = Some(old.map(|old| old.into_string()).unwrap_or_default());
                    (shown, shown_bytes) = (shown + 1, shown_bytes + bytes);
                }
                let old = stored.filter(|_| may_read).map(|mut stored| {
                    stored.details.schema = String::new();
                    stored
                });
                planned.push(Forecast { old, new: Some(publication), ..forecast });
            }
            let shown = planned.iter().filter(|one| one.old.is_some() && one.old_content.is_some());
            permit.record_export(shown.map(|one| &one.key).collect::<Vec<_>>().into_iter());
            Ok((view.counters()?, planned))
        });
        let (counters, planned) = planned.await?;
        let published =
            planned.iter().filter_map(|one| one.new.as_ref().filter(|_| validation == Validation::On));
        let sizes: Vec<_> = published.map(|new| new.content.as_bytes().len()).collect();
        let checked = planned.into_iter().map(move |mut forecast| {
            if validation == Validation::On
                && let Some(new) = &forecast.new
                && let Err(Invalid::Syntax(_, flaw)) = new.check_syntax(&forecast.key)
            {
                forecast.prospect = Prospect::Refused(flaw.to_string());
            }
            forecast
        });
        Ok(Reading { counters, found: run_syntax_checks(&sizes, || checked.collect()).await? })
    }
}
