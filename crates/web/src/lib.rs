//! raftconf's own HTTP front ends: `/api/v1` with the probes and the metrics, and the console.
//!
//! Both only translate. A handler reads a request, calls one of the `Services`, and writes the answer. Rights,
//! limits and every other rule are the service's.

pub mod api;
pub mod console;
