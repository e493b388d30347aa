//! What a node counts about itself: under our names, and under those of Nacos for its panels and alerts.

pub(crate) mod changes;
pub(crate) mod exporter;
pub(crate) mod nacos;
pub(crate) mod node;
pub(crate) mod process;
pub(crate) mod ranking;
