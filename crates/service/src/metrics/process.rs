//! The standard `process_*` metrics of Prometheus.

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

#[derive(Debug)]
pub struct Process;

impl Collector for Process {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let metrics = metrics_process::collector::collect();
        if let Some(seconds) = metrics.cpu_seconds_total {
            let mut counter = encoder.encode_descriptor(
                "process_cpu_seconds",
                "Processor time used.",
                None,
                MetricType::Counter,
            )?;
            counter.encode_counter::<NoLabelSet, _, u64>(&seconds, None)?;
        }
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Resident memory.", metrics.resident_memory_bytes),
            ("process_virtual_memory_bytes", "Virtual memory.", metrics.virtual_memory_bytes),
            ("process_open_fds", "Open files and sockets.", metrics.open_fds),
            ("process_max_fds", "The limit on open files.", metrics.max_fds),
            ("process_threads", "Threads.", metrics.threads),
            (
                "process_start_time_seconds",
                "When the process started, in Unix time.",
                metrics.start_time_seconds,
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
