//! What service discovery and the name server share with the rest of the node.

use std::sync::Arc;

use base::clock::MajorityClock;
use base::env::Env;
use raft::Raft;

use crate::auth::access::AccessControl;
use crate::auth::authorizer::Authorizer;
use crate::availability::Availability;
use crate::metrics::node::NodeMetrics;
use crate::proposer::CommandProposer;
use crate::state::StateReader;

#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub env: &'a Env,
    pub raft: &'a Arc<Raft>,
    pub clock: &'a Arc<MajorityClock>,
    pub metrics: &'a Arc<NodeMetrics>,
    pub access: &'a Arc<AccessControl>,
    pub authorizer: &'a Arc<Authorizer>,
    pub availability: &'a Arc<Availability>,
    pub state: &'a Arc<StateReader>,
    pub proposer: &'a Arc<CommandProposer>,
}
