//! The workloads that are measured. Every response is checked, and a wrong one fails the run.

pub mod failover;
pub mod fleet;
pub mod listeners;
pub mod load;
pub mod restart;
pub mod storm;
