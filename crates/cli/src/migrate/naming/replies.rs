//! Reads what Nacos and raftconf say about a service, in v1 or in v3.

use std::collections::BTreeMap;

use model::ValidationError;
use model::naming::{Cluster, HealthCheck, Instance, InstanceKey, Metadata, Settings};
use serde_json::Value;

use crate::migrate::nacos_client::{Error, text};

/// What a service has that outlives its providers.
#[derive(Default)]
pub struct Stored {
    /// A cluster with default settings is left out, as Nacos cannot tell it from one that has none.
    pub settings: Settings,
    pub persistent: BTreeMap<InstanceKey, Instance>,
    /// The settings that raftconf does not have.
    pub unsupported: Vec<String>,
}

impl Stored {
    /// Also returns the names of all of the service's clusters.
    pub fn from_detail(detail: &Value) -> Result<(Self, Vec<String>), Error> {
        let service = detail.get("service").unwrap_or(detail);
        let mut stored = Self::default();
        let share = service["protectThreshold"].as_f64().unwrap_or_default() as f32;
        stored.settings.protect_threshold = share.try_into()?;
        stored.settings.metadata = metadata(service)?;
        if !["", "none"].contains(&text(&service["selector"], "type")) {
            stored
                .unsupported
                .push("its selector needs a CMDB, so all consumers will get all instances".into());
        }
        let in_v1 = detail["clusters"].as_array().into_iter().flatten().map(|one| (text(one, "name"), one));
        let in_v3 =
            detail["clusterMap"].as_object().into_iter().flatten().map(|(name, one)| (name.as_str(), one));
        let mut names = Vec::new();
        for (name, described) in in_v1.chain(in_v3) {
            let cluster = stored.cluster(name, described)?;
            stored.settings.clusters.extend((cluster != Cluster::default()).then(|| (name.into(), cluster)));
            names.push(name.into());
        }
        Ok((stored, names))
    }

    fn cluster(&mut self, name: &str, described: &Value) -> Result<Cluster, ValidationError> {
        let checker = &described["healthChecker"];
        let check = match text(checker, "type") {
            "TCP" | "" => HealthCheck::Tcp,
            "NONE" => HealthCheck::None,
            "HTTP" => HealthCheck::http(text(checker, "path"), text(checker, "headers"))?,
            other => {
                self.unsupported
                    .push(format!("the {other:.20} check of its cluster {name} becomes a TCP check"));
                HealthCheck::Tcp
            }
        };
        let either = |v1, v3| described.get(v1).unwrap_or(&described[v3]);
        let has_own_port = *either("useIPPort4Check", "useInstancePortForCheck") == false;
        let check_port = port(either("defaultCheckPort", "healthyCheckPort")).filter(|_| has_own_port);
        Ok(Cluster { check, check_port, metadata: metadata(described)? })
    }
}

/// `list` is an array of instances, or has one under `field`.
pub fn instances(list: &Value, field: &str) -> Result<Vec<Instance>, Error> {
    let hosts = list.as_array().or(list[field].as_array());
    let hosts =
        hosts.ok_or_else(|| Error::Other("the list of its instances is not what Nacos sends".into()))?;
    Ok(hosts.iter().map(instance).collect::<Result<_, _>>()?)
}

fn instance(host: &Value) -> Result<Instance, ValidationError> {
    let port = port(&host["port"]).ok_or(ValidationError::InstanceAddress)?;
    Ok(Instance {
        key: InstanceKey::new(text(host, "ip"), port, text(host, "clusterName"))?,
        id: None,
        weight: host["weight"].as_f64().unwrap_or(1.0).try_into()?,
        is_healthy: host["healthy"] != false,
        is_enabled: host["enabled"] != false,
        is_ephemeral: host["ephemeral"] != false,
        metadata: metadata(host)?,
    })
}

fn port(number: &Value) -> Option<u16> {
    number.as_u64()?.try_into().ok()
}

fn metadata(owner: &Value) -> Result<Metadata, ValidationError> {
    let entries = owner["metadata"].as_object().into_iter().flatten();
    Metadata::new(entries.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?))))
}
