//! Registers a copy of each side's ephemeral instances on the other side.
//!
//! - A copy is marked in its metadata, and is never copied again. That prevents loops.
//! - A copy lives by beats. Two mirrors therefore share it, and it expires once the last has stopped.
//! - A mirror removes only the copies that it has registered itself, and only after it has read both lists. While a
//!   side cannot be read, its instances stay on the other, as they do in an SDK's cache. They also stay for a while
//!   afterwards, because a Nacos that has restarted lists nothing until its providers have registered again.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::future::{join, join3, try_join};
use futures::{StreamExt, stream};
use model::naming::ServiceKey;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::SERVICES_AT_ONCE;
use super::copies::{Copies, Lists, Update};
use super::routes::NamingRoutes;
use super::schedule::Schedule;
use crate::migrate::nacos_client::Error;
use crate::migrate::report::{Report, Subject};
use crate::terminal::print_line;

const PASS_INTERVAL: Duration = Duration::from_millis(500);

pub struct InstanceMirror<'a> {
    sides: [Copies<'a>; 2],
    /// The namespaces that the latest pass of the migration has found.
    namespaces: Mutex<BTreeSet<String>>,
}

impl<'a> InstanceMirror<'a> {
    pub fn new(routes: [NamingRoutes<'a>; 2]) -> Self {
        Self { sides: routes.map(Copies::new), namespaces: Mutex::default() }
    }

    pub fn add_namespaces(&self, namespaces: &BTreeSet<String>) {
        self.namespaces.lock().extend(namespaces.iter().cloned());
    }

    pub async fn run(&self, report: &mut Report) -> Infallible {
        let [source, target] = &self.sides;
        join3(self.run_passes(report), source.run_beats(), target.run_beats()).await.0
    }

    async fn run_passes(&self, report: &mut Report) -> Infallible {
        let (mut schedules, mut was_failing) = (Default::default(), false);
        loop {
            let passed = self.pass(&mut schedules, report).await;
            report.print_new_problems();
            match (&passed, was_failing) {
                (Err(error), false) => {
                    print_line(format_args!("The mirrored instances stay as they are for now: {error}"))
                }
                (Ok(()), true) => print_line("Instances are being mirrored again."),
                _ => {}
            }
            was_failing = passed.is_err();
            sleep(PASS_INTERVAL).await;
        }
    }

    async fn pass(&self, schedules: &mut [Schedule; 2], report: &mut Report) -> Result<(), Error> {
        let namespaces = self.namespaces.lock().clone();
        for (schedule, side) in schedules.iter_mut().zip(&self.sides) {
            schedule.refresh(side.routes, &namespaces, report).await?;
        }
        let due: BTreeSet<_> = schedules.iter().flat_map(Schedule::due).cloned().collect();
        let runs = stream::iter(due).map(async |key| (self.mirror(&key).await, key));
        let mut runs = runs.buffer_unordered(SERVICES_AT_ONCE);
        while let Some((Update { errors, is_pending }, key)) = runs.next().await {
            if errors.is_empty() && !is_pending {
                schedules.iter_mut().for_each(|schedule| schedule.mark_done(&key));
            }
            report.record(Subject::Service(key), [], errors)?;
        }
        Ok(())
    }

    async fn mirror(&self, key: &ServiceKey) -> Update {
        let [source, target] = &self.sides;
        let (on_source, on_target) = match try_join(source.routes.list(key), target.routes.list(key)).await {
            Ok(lists) => lists,
            Err(error) => return Update { errors: vec![error], is_pending: true },
        };
        let lists = |here, there, origin: &Copies| Lists {
            here,
            there,
            outage_there: origin.routes.client.last_outage(),
        };
        let (forth, back) = join(
            target.update(key, lists(&on_target, &on_source, source)),
            source.update(key, lists(&on_source, &on_target, target)),
        )
        .await;
        Update {
            errors: forth.errors.into_iter().chain(back.errors).collect(),
            is_pending: forth.is_pending || back.is_pending,
        }
    }
}
