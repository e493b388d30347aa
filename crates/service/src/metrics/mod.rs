//! The node's Prometheus metrics, under our own names and under those of Nacos.

pub(crate) mod changes;
pub(crate) mod exporter;
pub(crate) mod nacos;
pub(crate) mod naming;
pub(crate) mod node;
pub(crate) mod process;
pub(crate) mod ranking;
pub(crate) mod routes;
pub(crate) mod weekly;
