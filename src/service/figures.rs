//! Reads the figures that no part keeps current in the metrics.

use std::sync::Arc;

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Semaphore;

use super::{Service, ServiceError};
use crate::access::Permit;
use crate::blocking;
use crate::consensus::Exclusion;
use crate::domain::{Caller, ConfigKey};
use crate::metrics::METRICS;

static SCRAPES: Semaphore = Semaphore::const_new(1);

impl Service {
    /// Anyone gets the figures. The names of configs are shown only to those who may read them.
    pub async fn render_metrics(self: Arc<Self>, caller: &Caller) -> String {
        let permit = self.access.permit(caller).await;
        blocking::in_turn(&SCRAPES, move || {
            METRICS.render(|| {
                self.sample_cluster();
                self.sample_storage();
                self.sample_clients(&permit);
            })
        })
        .await
    }

    /// Those that the caller may read, with how often this process has seen them change this week.
    pub async fn most_changed(&self, caller: &Caller) -> Result<Vec<(ConfigKey, u64)>, ServiceError> {
        self.check_login(caller).await?;
        Ok(self.top_changes_for(&self.access.permit(caller).await))
    }

    fn top_changes_for(&self, permit: &Permit) -> Vec<(ConfigKey, u64)> {
        // A node without a quorum may have missed the end of a grant.
        let knows_rights = self.availability.has_contact() || permit.reads_all();
        let top = self.change_counts.top(self.top_changes).into_iter();
        top.filter(|(key, _)| knows_rights && permit.may_read(key)).collect()
    }

    fn sample_cluster(&self) {
        let (status, figures, exclusion) =
            (self.consensus.status(), &METRICS.sampled, self.consensus.exclusion());
        let own = status.members.iter().find(|member| member.name == status.node);
        let voters = || status.members.iter().filter(|member| member.voter);
        set(&figures.ready, self.check_ready().is_ok());
        set(&figures.is_leader, status.leader.as_ref() == Some(&status.node));
        set(&figures.has_quorum, status.leader.is_some());
        set(&figures.is_member, status.is_member);
        set(&figures.voters, voters().count());
        set(&figures.voters_up, voters().filter(|voter| voter.answers).count());
        set(&figures.members_down, status.members.iter().filter(|member| !member.answers).count());
        set(&figures.revision, status.revision.0);
        set(&figures.lag_entries, own.and_then(|own| status.lag(own)).unwrap_or(0));
        set(&figures.clock_skew_seconds, own.and_then(|own| status.clock_skew_ms(own)).unwrap_or(0) / 1000);
        set(&figures.memory_budget_bytes, self.budget.size());
        set(&figures.memory_reserved_bytes, self.budget.reserved());
        set(&figures.copied, exclusion == Some(Exclusion::Copied));
        set(&figures.command_version, status.commands.0);
        set(&figures.diverged, exclusion == Some(Exclusion::Diverged));
        set(&figures.divergence_undecided, status.undecided_at.is_some());
        set(
            &figures.short_of_space,
            own.and_then(|own| own.live()).is_some_and(|vitals| vitals.is_short_of_space),
        );
        set(&METRICS.nacos.apply_backlog, self.consensus.apply_backlog());
    }

    fn sample_storage(&self) {
        let (figures, backlog) = (&METRICS.sampled, self.dump.files.backlog());
        set(&figures.disk_free_bytes, self.consensus.free_bytes());
        set(&figures.rocksdb_bytes, self.database.table_bytes());
        figures.rocksdb_stalls.inc_by(self.database.stalls().saturating_sub(figures.rocksdb_stalls.get()));
        set(&figures.dump_backlog, backlog);
        set(&METRICS.nacos.dump_backlog, backlog);
        set(&METRICS.nacos.configs, self.dump.cache.configs());
    }

    fn sample_clients(&self, permit: &Permit) {
        let (figures, clients, census) = (&METRICS.nacos, self.registry.clients(), self.registry.census());
        set(&figures.connections, clients.streams);
        set(&figures.polls, clients.polls);
        set(&figures.v1_subscribers, clients.polls);
        set(&figures.v2_subscribers, census.listening_streams);
        set(&figures.notices_owed, census.notices_owed);
        figures.show_most_changed(self.top_changes_for(permit).into_iter());
    }
}

fn set(gauge: &Gauge, value: impl TryInto<i64>) {
    gauge.set(value.try_into().unwrap_or(i64::MAX));
}
