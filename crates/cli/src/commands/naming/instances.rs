//! `instance ls`, `disable`, `enable`, `set`, `reset`, `add`, `mark` and `rm`.

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use client::RetryPolicy;
use client::types::{Done, HeldBy, InstanceOverride, NewInstance, ServiceInstance};
use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::arguments::{ServiceArg, entry};
use crate::commands::remote::{NoDryRun, Remote};
use crate::output::or_dash;
use crate::terminal::{print_line, print_table};

#[derive(Subcommand)]
pub enum Command {
    /// List a service's instances, and the clients that hold them
    Ls {
        #[command(flatten)]
        service: ServiceArg,
        #[command(flatten)]
        remote: Remote,
    },
    /// Take an instance out of rotation
    Disable(Target),
    /// Put an instance back into rotation
    Enable(Target),
    /// Override an instance's weight or metadata
    #[command(group = ArgGroup::new("any").args(["weight", "metadata"]).multiple(true).required(true))]
    Set {
        #[command(flatten)]
        properties: Properties,
        #[command(flatten)]
        target: Target,
    },
    /// Drop all overrides of an instance, so that what its provider has registered counts again
    Reset(Target),
    /// Register a persistent instance, which stays until it is removed
    Add {
        /// The instance's cluster [default: DEFAULT]
        #[arg(long, value_name = "NAME")]
        cluster: Option<String>,
        #[command(flatten)]
        properties: Properties,
        #[command(flatten)]
        target: Target,
    },
    /// Set the health of a persistent instance that is not probed
    Mark {
        health: Health,
        #[command(flatten)]
        target: Target,
    },
    /// Remove a persistent instance
    Rm(Target),
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Health {
    Healthy,
    Unhealthy,
}

#[derive(Args)]
pub struct Target {
    #[command(flatten)]
    service: ServiceArg,
    /// The instance's host:port
    address: String,
    #[command(flatten)]
    _no_dry_run: NoDryRun,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Args)]
pub struct Properties {
    /// The instance's share of the calls, relative to the others
    #[arg(long, value_name = "NUMBER", value_parser = weight)]
    weight: Option<f64>,
    /// An entry of its metadata. Repeat the flag for each
    #[arg(long, value_name = "NAME=VALUE", value_parser = entry)]
    metadata: Vec<(String, String)>,
}

/// JSON has no form for a number that is not finite, so the node could not refuse one.
fn weight(text: &str) -> Result<f64> {
    Ok(model::naming::Weight::up_to_max(text.parse()?)?.get())
}

impl Command {
    pub fn run(self) -> Result<()> {
        let nothing = InstanceOverride::default();
        match self {
            Self::Ls { service, remote } => remote.run(async |client, output| {
                output.end(&service.read(client).await?.instances, |instances| print_instances(instances))
            }),
            Self::Disable(target) => {
                target.set("Disabled", InstanceOverride { enabled: Some(false), ..nothing })
            }
            Self::Enable(target) => {
                target.set("Enabled", InstanceOverride { enabled: Some(true), ..nothing })
            }
            Self::Reset(target) => target.set("Reset", InstanceOverride { reset: true, ..nothing }),
            Self::Set { properties: Properties { weight, metadata }, target } => {
                let metadata = (!metadata.is_empty()).then(|| metadata.into_iter().collect());
                target.set("Changed", InstanceOverride { weight, metadata, ..nothing })
            }
            Self::Add { cluster, properties: Properties { weight, metadata }, target } => {
                let (service, address) = (target.service.key.clone(), target.address.clone());
                let metadata = metadata.into_iter().collect();
                target.submit(
                    "Registered",
                    Method::POST,
                    NewInstance { service, address, cluster, weight, metadata },
                )
            }
            Self::Mark { health, target } => {
                target.change("Marked", Method::PUT, "/instance/health", Some(health == Health::Healthy))
            }
            Self::Rm(target) => target.change("Removed", Method::DELETE, "/instance", None),
        }
    }
}

impl Target {
    fn set(self, verb: &str, change: InstanceOverride) -> Result<()> {
        let (service, address) = (self.service.key.clone(), self.address.clone());
        self.submit(verb, Method::PUT, InstanceOverride { service, address, ..change })
    }

    fn submit(self, verb: &str, method: Method, body: impl Serialize) -> Result<()> {
        let report = self.report(verb);
        self.remote.run(async |client, output| {
            let done: Done = client.submit(method, "/instance", RetryPolicy::Never, &body).await?;
            output.end(&done, |_| print_line(report))?;
            // A user who may only write cannot read the service, and the change is done all the same.
            let found = self.service.read(client).await;
            if found.is_ok_and(|service| !service.instances.iter().any(takes_calls)) {
                output.info("Note: no instance is in rotation now, so calls to this service will fail");
            }
            Ok(())
        })
    }

    fn change(self, verb: &str, method: Method, path: &str, is_healthy: Option<bool>) -> Result<()> {
        let report = self.report(verb);
        let query = json!({"service": self.service.key, "address": self.address, "healthy": is_healthy});
        self.remote.run(async |client, output| {
            output.end(&client.change::<Done>(method, path, query).await?, |_| print_line(report))
        })
    }

    fn report(&self, verb: &str) -> String {
        format!("{verb} {} of {}", self.address, self.service.key)
    }
}

fn takes_calls(instance: &ServiceInstance) -> bool {
    instance.enabled && instance.weight > 0.0
}

pub(super) fn print_instances(instances: &[ServiceInstance]) {
    let row = |instance: &ServiceInstance| {
        let health = if instance.healthy { "healthy" } else { "unhealthy" };
        let notes = [
            Some(health),
            (!instance.enabled).then_some("disabled"),
            instance.overridden.then_some("overridden"),
        ];
        let held_by = match (instance.held_by, &instance.node) {
            (HeldBy::Connection, node) => format!("a connection to {}", or_dash(node.as_ref())),
            (HeldBy::Beats, _) => "beats".into(),
            (HeldBy::Persistence, _) => "persistence".into(),
        };
        [
            instance.address.clone(),
            instance.cluster.clone(),
            notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
            instance.weight.to_string(),
            held_by,
            or_dash(instance.client.as_ref().map(|client| &client.app).filter(|app| !app.is_empty())),
            instance.registered.clone(),
        ]
    };
    let headings =
        ["ADDRESS", "CLUSTER", "STATE", "WEIGHT", "HELD-BY", "APP", "REGISTERED"].map(String::from);
    print_table([headings].into_iter().chain(instances.iter().map(row)));
}
