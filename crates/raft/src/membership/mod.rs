//! The cluster's membership, and the health of each member.
//!
//! Twice a second the `reconciler` probes every listed peer and every member. All else here follows from
//! those answers: the `view` of the cluster, `bootstrap`, the `replacement` of a wiped member, and the return
//! of a copied directory in `copy_review`. An operator's `change` is planned on a fresh round of probes.
//!
//! The leader makes one change at a time, by joint consensus wherever the old and the new voters could
//! form separate quorums. Each change is conditional on the membership that it was planned on.

pub(crate) mod bootstrap;
pub(crate) mod change;
pub(crate) mod copy_review;
pub(crate) mod failure_detector;
pub(crate) mod known_members;
pub(crate) mod plan;
pub(crate) mod probe;
pub(crate) mod reconciler;
pub(crate) mod replacement;
pub(crate) mod stalled_leader;
pub(crate) mod status;
pub(crate) mod step;
pub(crate) mod transfer;
pub(crate) mod view;
