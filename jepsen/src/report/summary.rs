//! The result of one run, which the process inside the namespaces passes to the runner as JSON.

use std::collections::BTreeMap;
use std::time::Duration;

use promises::fault::Fault;
use promises::history::Checker;
use serde::{Deserialize, Serialize};

use crate::plan::Plan;

#[derive(Serialize, Deserialize)]
pub struct Summary {
    pub plan: Plan,
    pub duration: Duration,
    /// The count excludes the final reads.
    pub operations: usize,
    pub acknowledged_writes: usize,
    pub faults_fired: BTreeMap<Fault, usize>,
    pub slowest_recovery: Duration,
    pub slowest_listener: Duration,
    /// The first few violations of each checker, with their evidence.
    pub violations: Vec<(Checker, String)>,
    pub passed: bool,
}
