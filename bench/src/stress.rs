//! Stress tests of raftconf alone: at ten times the usual size, on one core and on two, and under long load.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use harness::GROUP;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::cluster::{Cluster, Handicap};
use crate::compare::{self, KEYS, MANY_KEYS, deliveries, ms};
use crate::report::{Results, rows};
use crate::system::{NODES, System};
use crate::workloads::listeners::ListenerGroup;
use crate::workloads::load::{CLIENTS, Dataset};
use crate::workloads::restart;
use crate::{configs, discovery};

const SIZES: [(&str, usize); 2] = [("usual", 1), ("ten times", 10)];
const CONNECTIONS: usize = 1500;
const LISTENS_EACH: usize = 50;
const LARGE_BYTES: usize = (1_usize << 20).div_ceil(10);
const LARGE_LISTENERS: usize = 500;
const CORES: [(&str, &str); 2] = [("one core", "0"), ("two cores", "0,1")];

/// Each node needs a block for the dump file, and space for the records and their compaction.
const DISK_BYTES_PER_CONFIG: u64 = 7 << 10;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Dimension {
    Configs,
    Connections,
    Content,
    Instances,
}

impl Dimension {
    pub async fn run(self, time: Duration, results: &mut Results) -> Result<()> {
        for (column, factor) in SIZES {
            let mut cluster = Cluster::start(System::Raftconf).await?;
            match self {
                Self::Configs => {
                    many_configs(&mut cluster, factor * MANY_KEYS, time, column, results).await?
                }
                Self::Instances => discovery::scaled(&cluster, factor, column, time, results).await?,
                Self::Connections => {
                    let dataset = Dataset::fill(&cluster, KEYS).await?;
                    let mut listeners = ListenerGroup::with_listens(&cluster, &dataset, LISTENS_EACH).await?;
                    results.add(column, &rows::CONNECTIONS, (factor * CONNECTIONS) as f64);
                    results.add(
                        column,
                        &rows::CONNECTION_MEMORY,
                        listeners.add_listeners(factor * CONNECTIONS).await?,
                    );
                    results.add(column, &rows::RECONNECTION, ms(listeners.reconnect().await?));
                    let (delivery_ms, cpu_micros) = deliveries(&mut listeners).await?;
                    results.add(column, &rows::SCALED_DELIVERY, delivery_ms);
                    results.add(column, &rows::SCALED_DELIVERY_CPU, cpu_micros);
                }
                Self::Content => {
                    let mut listeners = ListenerGroup::new(&cluster, factor * LARGE_BYTES).await?;
                    listeners.add_listeners(LARGE_LISTENERS).await?;
                    results.add(column, &rows::CONTENT_SIZE, (factor * LARGE_BYTES / 1024) as f64);
                    results.add(column, &rows::LARGE_DELIVERY, deliveries(&mut listeners).await?.0);
                }
            }
        }
        Ok(())
    }
}

/// All readers use the node that is confined to these cores, whose threads are then timed.
pub async fn cores(time: Duration, results: &mut Results) -> Result<()> {
    let threads = [
        ("raft", &rows::RAFT_THREAD),
        ("clients-0", &rows::FIRST_THREAD),
        ("clients-1", &rows::SECOND_THREAD),
    ];
    for (column, cores) in CORES {
        let cluster = Cluster::start_with(System::Raftconf, Handicap::Cores(cores)).await?;
        let (dataset, node) = (Dataset::fill(&cluster, KEYS).await?, NODES - 1);
        let (readers, process) =
            (try_join_all((0..CLIENTS).map(|_| cluster.client(node))).await?, cluster.process(node)?);
        let before = threads.map(|(name, _)| process.cpu_time_of(name));
        results.add(column, &rows::NODE_READS, dataset.read(&cluster, readers, time).await?.per_second());
        for ((name, row), before) in threads.into_iter().zip(before) {
            results.add(column, row, 100.0 * (process.cpu_time_of(name)? - before?).div_duration_f64(time));
        }
    }
    Ok(())
}

pub async fn endure(time: Duration, results: &mut Results) -> Result<()> {
    let cluster = Cluster::start(System::Raftconf).await?;
    compare::sustain(&cluster, time, results).await?;
    results.add(cluster.system, &rows::NODE_MEMORY, cluster.resident_kib()? / 1024.0);
    Ok(())
}

async fn many_configs(
    cluster: &mut Cluster,
    configs: usize,
    time: Duration,
    column: &str,
    results: &mut Results,
) -> Result<()> {
    check_disk_space(cluster, (configs * NODES) as u64)?;
    let dataset = Dataset::fill(cluster, configs).await?;
    results.add(column, &rows::CONFIGS, configs as f64);
    results.add(column, &rows::NODE_MEMORY, cluster.resident_kib()? / 1024.0);

    let last = configs - 1;
    let by_name = format!("dataId=*{}", &configs::key(last)[1..]);
    results.add(column, &rows::SEARCH_BY_NAME, search_ms(cluster, &by_name).await?);
    let by_content = format!("dataId=&config_detail=*%20of%20{last}%0A*");
    results.add(column, &rows::SEARCH_BY_CONTENT, search_ms(cluster, &by_content).await?);

    let restart = restart::restart(cluster, &dataset).await?;
    results.add(column, &rows::SCALED_RESTART, ms(restart.took));
    results.add(column, &rows::FILES_REWRITTEN, restart.files_rewritten as f64);
    compare::reads(cluster, &dataset, time, column, results).await?;
    compare::publishes(cluster, &dataset, time, column, results).await?;

    let baseline = dataset.write(cluster, cluster.clients(restart::WRITERS).await?, sleep(time / 2)).await?;
    let (took, meanwhile) = restart::rebuild(cluster, &dataset).await?;
    results.add(column, &rows::REBUILD, took.as_secs_f64());
    results.add(column, &rows::REBUILD_P99, meanwhile.percentile_ms(99));
    results.add(column, &rows::BASELINE_P99, baseline.percentile_ms(99));
    Ok(())
}

fn check_disk_space(cluster: &Cluster, files: u64) -> Result<()> {
    let free = rustix::fs::statvfs(cluster.data_dir(0))?;
    let bytes = files * DISK_BYTES_PER_CONFIG;
    ensure!(
        free.f_bavail * free.f_frsize >= bytes && (free.f_files == 0 || free.f_favail >= files),
        "this needs {} GiB and {files} inodes; point TMPDIR at a disk that has them",
        bytes >> 30
    );
    Ok(())
}

/// The filter must match one config.
async fn search_ms(cluster: &Cluster, filter: &str) -> Result<f64> {
    let path = format!("/nacos/v1/cs/configs?search=blur&group={GROUP}&pageNo=1&pageSize=10&{filter}");
    let (http, began) = (cluster.http(0), Instant::now());
    let page: Value = serde_json::from_str(&http.get(&path).await?.ok()?)?;
    ensure!(page["totalCount"] == 1, "a search for {filter} found {} configs", page["totalCount"]);
    Ok(ms(began.elapsed()))
}
