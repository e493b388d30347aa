//! What listens to configs and subscriptions to services have in common.

pub(crate) mod quota;
pub(crate) mod watches;
