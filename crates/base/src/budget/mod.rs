//! One bound on the memory and the threads that a node uses for its clients.
//!
//! Each request runs as a [`Call`], which takes memory from the node's [`Budget`] before it uses it. The
//! call is known to the task and to the blocking work that it starts, so no route can bypass the budget.

pub(crate) mod body;
pub(crate) mod call;
pub mod cost;
pub(crate) mod pool;
pub(crate) mod shares;
#[cfg(test)]
mod tests;

pub use self::body::BodyReservation;
pub use self::call::{
    Call, Savepoint, WAIT_MAX, borrow, check, deadline, retry_on_over_budget, take, wait_for,
};
pub use self::pool::{Pool, Reservation};
pub use self::shares::{Budget, ListenMemory, OverBudget};
