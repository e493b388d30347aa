//! All services of one node, as the front ends get them.

use std::sync::Arc;

use base::budget::Budget;
use base::env::Env;

use crate::auth::accounts::AccountService;
use crate::auth::authorizer::Authorizer;
use crate::availability::Availability;
use crate::cluster::admin::ClusterService;
use crate::cluster::backup::BackupService;
use crate::config::canaries::CanaryService;
use crate::config::compare::CompareService;
use crate::config::feeds::FeedService;
use crate::config::folders::service::FolderService;
use crate::config::history::HistoryService;
use crate::config::imports::ImportService;
use crate::config::listens::ListenService;
use crate::config::namespaces::NamespaceService;
use crate::config::previews::PreviewService;
use crate::config::reads::ReadService;
use crate::config::releases::ReleaseService;
use crate::config::rollbacks::RollbackService;
use crate::config::rollouts::RolloutService;
use crate::config::search::SearchService;
use crate::config::writes::WriteService;
use crate::metrics::exporter::MetricsService;
use crate::metrics::node::NodeMetrics;
use crate::naming::start::NamingServices;
use crate::routes::start::RouteServices;

pub struct Services {
    pub reads: Arc<ReadService>,
    pub writes: Arc<WriteService>,
    pub listens: Arc<ListenService>,
    pub search: Arc<SearchService>,
    pub comparisons: Arc<CompareService>,
    pub history: Arc<HistoryService>,
    pub releases: Arc<ReleaseService>,
    pub rollbacks: Arc<RollbackService>,
    pub canaries: Arc<CanaryService>,
    pub rollouts: Arc<RolloutService>,
    pub folders: Arc<FolderService>,
    pub feeds: Arc<FeedService>,
    pub imports: Arc<ImportService>,
    pub previews: Arc<PreviewService>,
    pub namespaces: Arc<NamespaceService>,

    pub naming: NamingServices,
    pub routes: RouteServices,

    pub authorizer: Arc<Authorizer>,
    pub accounts: Arc<AccountService>,

    pub availability: Arc<Availability>,
    pub cluster: Arc<ClusterService>,
    pub backups: Arc<BackupService>,

    pub env: Env,
    pub budget: Budget,
    pub metrics: Arc<NodeMetrics>,
    pub exporter: Arc<MetricsService>,
}
