//! `service ls`, `show`, `subscribers`, `events`, `add`, `set` and `rm`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use client::types::{
    Check, Done, InstanceEvent, InstanceEvents, ServiceChange, ServiceCluster, ServiceDetail, ServiceListing,
    ServiceSummary, Subscriber, Subscribers,
};
use client::{Client, Exit, RetryPolicy};
use itertools::Itertools;
use model::naming::{InstanceKey, ProtectThreshold};
use reqwest::Method;
use serde_json::json;

use super::arguments::{ServiceArg, entry};
use super::instances::print_instances;
use crate::commands::namespaces::check_namespace;
use crate::commands::remote::{NoDryRun, Remote};
use crate::folder::scope_parts;
use crate::output::{Output, or_dash};
use crate::terminal::{print_line, print_table};

#[derive(Subcommand)]
pub enum Command {
    /// List services, with the counts of their instances
    Ls {
        /// namespace, namespace/group or namespace/group/name, where * stands for any text
        #[arg(default_value = "*")]
        scope: String,
        #[command(flatten)]
        remote: Remote,
    },
    /// Show a service's settings and instances
    Show(Target),
    /// List the clients that subscribe to a service
    Subscribers(Target),
    /// Show when and why a service's instances came, changed and went
    Events {
        /// How many of the latest events to show
        #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=1000))]
        limit: u16,
        #[command(flatten)]
        target: Target,
    },
    /// Create a service before its first instance registers
    Add(Settings),
    /// Change a service's settings
    #[command(group = ArgGroup::new("any").args(["protect_threshold", "metadata", "no_metadata", "check"]).multiple(true).required(true))]
    Set(Settings),
    /// Remove a service that has no instances
    Rm {
        #[command(flatten)]
        _no_dry_run: NoDryRun,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    service: ServiceArg,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct Settings {
    /// If no more than this share of the instances is healthy, consumers are told that all are
    #[arg(long, value_name = "0..1", value_parser = share)]
    protect_threshold: Option<f32>,
    /// Replace the service's metadata. Repeat the flag for each entry
    #[arg(long, value_name = "NAME=VALUE", value_parser = entry)]
    metadata: Vec<(String, String)>,
    /// Remove all of the service's metadata
    #[arg(long, conflicts_with = "metadata")]
    no_metadata: bool,
    /// How to probe persistent instances: tcp, none, or the path of an HTTP request. Only those in the nodes'
    /// --probe-networks are probed
    #[arg(long, value_name = "tcp|none|/PATH", value_parser = check)]
    check: Option<Check>,
    /// The port to probe [default: that of each instance]
    #[arg(long, value_name = "PORT", requires = "check")]
    check_port: Option<u16>,
    /// The cluster that --check applies to [default: DEFAULT]
    #[arg(long, value_name = "NAME", requires = "check")]
    cluster: Option<String>,
    #[command(flatten)]
    _no_dry_run: NoDryRun,
    #[command(flatten)]
    target: Target,
}

fn share(text: &str) -> Result<f32> {
    let share = text.parse::<f32>()?;
    Ok(ProtectThreshold::try_from(share).map(|_| share)?)
}

fn check(text: &str) -> Result<Check, &'static str> {
    match text {
        "tcp" => Ok(Check::Tcp),
        "none" => Ok(Check::None),
        path if path.starts_with('/') => Ok(Check::Http { path: path.into(), headers: BTreeMap::new() }),
        _ => Err("write tcp, none, or a path such as /health"),
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Ls { scope, remote } => {
                remote.run(async |client, output| list(client, output, &scope).await)
            }
            Self::Show(Target { service, remote }) => {
                remote.run(async |client, output| output.end(&service.read(client).await?, print_service))
            }
            Self::Subscribers(Target { service, remote }) => {
                remote.run(async |client, output| list_subscribers(client, output, &service).await)
            }
            Self::Events { limit, target: Target { service, remote } } => {
                remote.run(async |client, output| list_events(client, output, &service, limit).await)
            }
            Self::Add(settings) => settings.store(true),
            Self::Set(settings) => settings.store(false),
            Self::Rm { target: Target { service, remote }, .. } => remote.run(async |client, output| {
                let done: Done =
                    client.change(Method::DELETE, "/service", json!({"key": service.key})).await?;
                output.end(&done, |_| print_line(format_args!("Removed the service {}", service.key)))
            }),
        }
    }
}

impl Settings {
    fn store(self, is_new: bool) -> Result<()> {
        let Self { protect_threshold, metadata, no_metadata, check, check_port, cluster, target, .. } = self;
        let Target { service, remote } = target;
        let (method, verb) = if is_new { (Method::POST, "Created") } else { (Method::PUT, "Changed") };
        let mut change = ServiceChange {
            key: service.key.clone(),
            protect_threshold,
            metadata: (no_metadata || !metadata.is_empty()).then(|| metadata.into_iter().collect()),
            clusters: BTreeMap::new(),
        };
        remote.run(async |client, output| {
            if let Some(mut check) = check {
                let name = cluster.unwrap_or_else(|| InstanceKey::DEFAULT_CLUSTER.into());
                let stored = if is_new { None } else { service.read(client).await?.clusters.remove(&name) };
                // No flag sets the headers of an HTTP check, so it keeps those that it has.
                if let (Check::Http { headers, .. }, Some(Check::Http { headers: kept, .. })) =
                    (&mut check, stored.as_ref().map(|cluster| &cluster.check))
                {
                    headers.clone_from(kept);
                }
                change
                    .clusters
                    .insert(name, ServiceCluster { check, check_port, ..stored.unwrap_or_default() });
            }
            let done: Done = client.submit(method, "/service", RetryPolicy::Never, &change).await?;
            output.end(&done, |_| print_line(format_args!("{verb} the service {}", service.key)))
        })
    }
}

async fn list(client: &Client, output: Output, scope: &str) -> Result<()> {
    let [namespace, group, name] = scope_parts(scope);
    let query = json!({"namespace": namespace, "group": group, "name": name, "page_size": u32::MAX});
    let listing: ServiceListing = client.get("/services", query).await?;
    if listing.total == 0 && !namespace.contains('*') {
        check_namespace(client, namespace).await?;
    }
    output.end(&listing, |listing| {
        let row = |service: &ServiceSummary| {
            let [all, healthy, disabled] =
                [service.instance_count, service.healthy_count, service.disabled_count]
                    .map(|n| n.to_string());
            let healthy = if service.protected { format!("{healthy} (protected)") } else { healthy };
            [service.key.clone(), kind(service).into(), all, healthy, disabled]
        };
        let headings = ["SERVICE", "KIND", "INSTANCES", "HEALTHY", "DISABLED"].map(String::from);
        print_table([headings].into_iter().chain(listing.services.iter().map(row)));
    })
}

fn kind(service: &ServiceSummary) -> &'static str {
    if service.ephemeral { "ephemeral" } else { "persistent" }
}

fn print_service(service: &ServiceDetail) {
    let reached =
        if service.summary.protected { " (reached, so all instances count as healthy)" } else { "" };
    let metadata = service.metadata.iter().map(|(name, value)| format!("{name}={value}")).join(", ");
    let facts = [
        ["Service:".into(), service.summary.key.clone()],
        ["Kind:".into(), kind(&service.summary).into()],
        ["Protect threshold:".into(), format!("{}{reached}", service.protect_threshold)],
        ["Metadata:".into(), or_dash((!metadata.is_empty()).then_some(metadata))],
    ];
    let checks = service.clusters.iter().filter(|_| !service.summary.ephemeral).map(|(name, cluster)| {
        let check = match &cluster.check {
            Check::Tcp => "tcp",
            Check::Http { path, .. } => path,
            Check::None => "none",
        };
        let port = cluster.check_port.map(|port| format!(" on port {port}")).unwrap_or_default();
        [format!("Check of {name}:"), format!("{check}{port}")]
    });
    print_table(facts.into_iter().chain(checks));
    print_line("");
    print_instances(&service.instances);
}

async fn list_subscribers(client: &Client, output: Output, service: &ServiceArg) -> Result<()> {
    let found: Subscribers = client.get("/service/subscribers", json!({"key": service.key})).await?;
    if found.subscribers.is_empty() {
        // A name that no client and no service has is probably a typo.
        service.read(client).await?;
    }
    output.end(&found, |found| {
        let row = |Subscriber { client, clusters }: &Subscriber| {
            [&client.address, &client.app, &client.sdk, clusters, &client.id]
                .map(|text| or_dash((!text.is_empty()).then_some(text)))
        };
        let headings = ["ADDRESS", "APP", "SDK", "CLUSTERS", "CLIENT"].map(String::from);
        print_table([headings].into_iter().chain(found.subscribers.iter().map(row)));
    })?;
    match found.silent_nodes.join(", ") {
        silent if silent.is_empty() => Ok(()),
        silent => {
            Err(Exit::Unavailable
                .because(format!("no answer from {silent}; the subscribers there are missing")))
        }
    }
}

async fn list_events(client: &Client, output: Output, service: &ServiceArg, limit: u16) -> Result<()> {
    let found: InstanceEvents =
        client.get("/service/events", json!({"key": service.key, "count": limit})).await?;
    if found.events.is_empty() {
        service.read(client).await?;
    }
    output.end(&found, |found| {
        let row = |event: &InstanceEvent| {
            [&event.time, &event.address, &event.cluster, &event.event, &event.explanation].map(String::clone)
        };
        let headings = ["TIME", "ADDRESS", "CLUSTER", "EVENT", "WHY"].map(String::from);
        print_table([headings].into_iter().chain(found.events.iter().map(row)));
    })
}
