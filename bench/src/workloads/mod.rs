//! What is done to a cluster, and measured. Every answer is checked, and a wrong one ends the run.

pub mod failover;
pub mod listeners;
pub mod load;
pub mod restart;
