//! The figures that Prometheus expects of any process.

use std::fmt::Debug;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

#[derive(Debug)]
pub struct Process;

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let figures = metrics_process::collector::collect();
        if let Some(seconds) = figures.cpu_seconds_total {
            let mut counter = encoder.encode_descriptor(
                "process_cpu_seconds",
                "Processor time used.",
                None,
                MetricType::Counter,
            )?;
            counter.encode_counter::<NoLabelSet, _, u64>(&seconds, None)?;
        }
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Resident memory.", figures.resident_memory_bytes),
            ("process_virtual_memory_bytes", "Virtual memory.", figures.virtual_memory_bytes),
            ("process_open_fds", "Open files and sockets.", figures.open_fds),
            ("process_max_fds", "The limit on open files.", figures.max_fds),
            ("process_threads", "Threads.", figures.threads),
            (
                "process_start_time_seconds",
                "When the process started, in Unix time.",
                figures.start_time_seconds,
            ),
        ] {
            if let Some(value) = value {
                encoder
                    .encode_descriptor(name, help, None, MetricType::Gauge)?
                    .encode_gauge(&(value as f64))?;
            }
        }
        Ok(())
    }
}
