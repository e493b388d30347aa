//! Routes each command to the applier of its service, and writes the records of a batch together.

use std::io;

use model::auth::Accounts;
use model::config::{Change, Operation};
use model::naming::Registry;
use model::routes::Routes;
use model::{ApplyError, Command, Outcome, Principal, RequestHeader, Revision};

use crate::auth::AuthApplier;
use crate::backup::restore;
use crate::cluster::{ClusterApplier, ClusterEvent, validates_any};
use crate::config::applier::ConfigApplier;
use crate::context::ApplyContext;
use crate::naming::applier::NamingApplier;
use crate::retries::RetryLog;
use crate::routes::applier::RouteApplier;
use crate::store::Store;
use crate::view::StateView;
use crate::{keys, txn};

/// Commands whose records go into one batch of the engine.
pub struct ApplyBatch<'a> {
    store: &'a Store,
    pub context: ApplyContext<'a>,
    revision_before: Revision,
    /// The accounts as they were before the batch.
    accounts: &'a Accounts,
    configs: ConfigApplier,
    naming: NamingApplier<'a>,
    routes: RouteApplier<'a>,
    auth: AuthApplier<'a>,
    cluster: ClusterApplier,
    retries: Option<RetryLog<'a>>,
    is_restored: bool,
}

/// What a batch has changed, for each service's observers.
pub struct Events {
    pub revision: Revision,
    pub configs: Vec<Change>,
    pub registry: Option<Registry>,
    pub routes: Option<Routes>,
    pub accounts: Option<Accounts>,
    pub cluster: Option<ClusterEvent>,
    /// A backup has replaced the whole state.
    pub is_restored: bool,
}

impl<'a> ApplyBatch<'a> {
    pub fn new(
        store: &'a Store,
        view: &'a StateView,
        accounts: &'a Accounts,
        registry: &'a Registry,
        routes: &'a Routes,
    ) -> io::Result<Self> {
        let counters = view.counters()?;
        Ok(Self {
            store,
            context: ApplyContext { view, batch: store.batch(view.generation()), counters },
            revision_before: counters.revision,
            accounts,
            configs: ConfigApplier::new(view),
            naming: NamingApplier::new(registry),
            routes: RouteApplier::new(routes),
            auth: AuthApplier::new(accounts),
            cluster: ClusterApplier::default(),
            retries: None,
            is_restored: false,
        })
    }

    /// Whether the command's applier sees the effects of earlier commands in the same batch. Any other
    /// command needs a batch of its own.
    pub fn may_share(command: &Command) -> bool {
        matches!(command.inner(), Command::Write(_) | Command::Naming(_) | Command::Routes(_))
    }

    pub fn apply(&mut self, command: Command) -> io::Result<Outcome> {
        self.apply_as(&Principal::Trusted, command)
    }

    /// Writes the batch.
    pub fn finish(mut self) -> io::Result<Events> {
        let ApplyContext { mut batch, counters, .. } = self.context;
        assert!(counters.revision >= self.revision_before, "a revision would be used twice");
        let configs = self.configs.finish(&mut batch);
        let registry = self.naming.finish(&mut batch);
        let routes = self.routes.finish(&mut batch);
        batch.put(keys::COUNTERS, &counters);
        if let Some(retries) = self.retries.take() {
            retries.close(&mut batch);
        }
        batch.write()?;
        Ok(Events {
            revision: counters.revision,
            configs,
            registry,
            routes,
            accounts: self.auth.changed,
            cluster: self.cluster.event,
            is_restored: self.is_restored,
        })
    }

    /// Checks the caller's rights again, as they may have been revoked since the call was authorized.
    fn apply_as(&mut self, principal: &Principal, command: Command) -> io::Result<Outcome> {
        let accounts = self.accounts;
        let authorize = |operations: &[Operation]| principal.check(accounts, operations);
        if let Err(error) = authorize(&[]) {
            return Ok(Err(error));
        }
        let Self { context, configs, naming, routes, auth, cluster, .. } = self;
        match command {
            Command::Request(header, command) => self.request(header, *command),
            Command::Unvalidated(namespaces, command) => match validates_any(context.view, &namespaces)? {
                true => Ok(Err(ApplyError::Unvalidated)),
                false => self.apply_as(principal, *command),
            },

            Command::Write(write) => configs.write(context, write, authorize),
            Command::Prepare { txn, index, chunk } => {
                Ok(txn::prepare(context, keys::WRITE_CHUNKS, txn, index, &chunk))
            }
            Command::Commit { txn, chunks, origin } => {
                configs.commit(context, txn, chunks, origin, authorize)
            }
            Command::Abort(txn) => txn::drop_chunks(context, txn).map(|()| context.next_revision()),
            Command::EditNamespace(id, edit) => configs.edit_namespace(context, id, edit),
            Command::SetQuota(id, patch) => configs.set_quota(context, id, patch),
            Command::DropHistory(versions) => configs.drop_history(context, versions),

            Command::Naming(command) => Ok(naming.apply(context, command)),
            Command::Routes(command) => Ok(routes.apply(context, &command)),

            Command::EditAccounts(edit) => Ok(auth.edit(context, edit)),

            Command::RaiseVersion(version) => cluster.raise_version(context, version),
            Command::SetAlarms(alarms) => Ok(cluster.set_alarms(context, alarms)),
            Command::RecordVerification(result) => cluster.record_verification(context, result),
            Command::ConsistencyCheck(id) => Ok(cluster.begin_check(context, id)),
            Command::SetValidation(id, is_on) => Ok(cluster.set_validation(context, id, is_on)),
            Command::BeginEpoch { time_ms } => {
                naming.restamp_recovered(context, time_ms)?;
                Ok(cluster.begin_epoch(context, time_ms))
            }

            Command::PrepareBackup { txn, index, chunk } => {
                Ok(txn::prepare(context, keys::BACKUP_CHUNKS, txn, index, &chunk))
            }
            Command::Restore { txn, chunks, time_ms } => {
                let outcome = restore(self.store, context, txn, chunks, time_ms)?;
                self.is_restored = outcome.is_ok();
                if self.is_restored {
                    naming.restamp_restored(context, time_ms)?;
                }
                Ok(outcome)
            }
        }
    }

    /// A retry gets the outcome of the first attempt, and changes nothing.
    fn request(&mut self, header: RequestHeader, command: Command) -> io::Result<Outcome> {
        let Some(attempt) = header.attempt else {
            return self.apply_as(&header.principal, command);
        };
        let mut retries = self.retries.take().map_or_else(|| RetryLog::new(self.context.view), Ok)?;
        let outcome = match retries.answer(&attempt)? {
            Some(outcome) => outcome,
            None => {
                let outcome = self.apply_as(&header.principal, command)?;
                // A retry after this refusal has its syntax checked, so it may succeed.
                if outcome != Err(ApplyError::Unvalidated) {
                    retries.remember(&mut self.context.batch, &attempt, outcome.clone());
                }
                outcome
            }
        };
        self.retries = Some(retries);
        Ok(outcome)
    }
}
