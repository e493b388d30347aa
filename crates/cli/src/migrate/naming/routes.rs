//! The operations on services that a migration needs, in the routes of v1 or of v3.

use std::time::Duration;

use itertools::Itertools;
use model::naming::{Cluster, HealthCheck, Instance, InstanceKey, ServiceKey, Settings, Weight};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::replies::{Stored, instances};
use crate::migrate::nacos_client::{Client, Error, Reply, text};

/// Pages of Nacos have no stable order, so everything is read as one.
const ONE_PAGE: [(&str, &str); 2] = [("pageNo", "1"), ("pageSize", "1000000")];
/// A node that hangs is given up while a beat can still reach another in time.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
const CATALOG_TIMEOUT: Duration = Duration::from_secs(10);
/// The codes with which v1 and v3 answer the beat of an instance that they do not know.
const UNKNOWN_INSTANCE: [u64; 2] = [20404, 21003];
const UNKNOWN_SERVICE: u64 = 21008;

#[derive(Clone, Copy)]
pub struct NamingRoutes<'a> {
    pub client: &'a Client,
    pub is_v3: bool,
    pub is_raftconf: bool,
}

/// A service as the catalog shows it. Its name may be one that raftconf refuses.
pub struct Listed {
    pub group: String,
    pub name: String,
    /// The numbers of all its instances, and of the healthy ones.
    pub counts: [u64; 2],
}

type Parameters = Vec<(&'static str, String)>;

impl NamingRoutes<'_> {
    /// A server that has no service discovery has an empty catalog.
    pub async fn catalog(self, namespace: &str) -> Result<Vec<Listed>, Error> {
        let path = self.pick("/v1/ns/catalog/services", "/v3/admin/ns/service/list");
        let query = [("namespaceId", namespace), ("withInstances", "false"), ("hasIpCount", "false")];
        let fill = |request: reqwest::RequestBuilder| {
            request.query(&query).query(&ONE_PAGE).timeout(CATALOG_TIMEOUT)
        };
        let reply = self.client.call(Method::GET, path, fill).await?;
        if reply.is_unknown_route() {
            return Ok(Vec::new());
        }
        let page = reply.data().await?;
        let items = page[self.pick("serviceList", "pageItems")].as_array().ok_or_else(|| reply.error())?;
        let listed = |item: &Value| Listed {
            group: text(item, "groupName").into(),
            name: text(item, "name").into(),
            counts: ["ipCount", "healthyInstanceCount"].map(|field| item[field].as_u64().unwrap_or_default()),
        };
        Ok(items.iter().map(listed).collect())
    }

    /// Call this only for a service in the catalog, as the versions of Nacos report a missing one in different ways.
    pub async fn stored(self, key: &ServiceKey) -> Result<Stored, Error> {
        let path = self.pick("/v1/ns/catalog/service", "/v3/admin/ns/service");
        let (mut stored, clusters) =
            Stored::from_detail(&self.call(Method::GET, path, key, Vec::new()).await?.data().await?)?;
        for cluster in clusters {
            let path = self.pick("/v1/ns/catalog/instances", "/v3/admin/ns/instance/list");
            let mut parameters = vec![("clusterName", cluster), ("healthyOnly", "false".into())];
            parameters.extend(ONE_PAGE.map(|(name, value)| (name, value.into())));
            let found =
                instances(&self.call(Method::GET, path, key, parameters).await?.data().await?, "list")?;
            stored
                .persistent
                .extend(found.into_iter().filter(|one| !one.is_ephemeral).map(|one| (one.key.clone(), one)));
        }
        Ok(stored)
    }

    /// Returns the instances that consumers are told of.
    pub async fn list(self, key: &ServiceKey) -> Result<Vec<Instance>, Error> {
        let path = self.pick("/v1/ns/instance/list", "/v3/client/ns/instance/list");
        // Unless it is given the names of clusters, v3 lists only the default one.
        let parameters =
            if self.is_v3 { vec![("clusterName", self.clusters(key).await?.join(","))] } else { Vec::new() };
        let mut found =
            instances(&self.call(Method::GET, path, key, parameters).await?.data().await?, "hosts")?;
        found.retain(|instance| instance.is_enabled);
        Ok(found)
    }

    pub async fn register(self, key: &ServiceKey, instance: &Instance) -> Result<(), Error> {
        let mut parameters = address(&instance.key, instance.is_ephemeral);
        parameters.extend([
            ("weight", instance.weight.get().min(Weight::MAX).to_string()),
            ("healthy", instance.is_healthy.to_string()),
            ("enabled", instance.is_enabled.to_string()),
            ("metadata", json!(instance.metadata.to_map()).to_string()),
        ]);
        self.change(Method::POST, self.instance_path(), key, parameters).await
    }

    pub async fn deregister(self, key: &ServiceKey, instance: &Instance) -> Result<(), Error> {
        self.change(Method::DELETE, self.instance_path(), key, address(&instance.key, instance.is_ephemeral))
            .await
    }

    /// Returns whether the server knows the instance. The beat is a light one, so it never registers anything.
    pub async fn beat(self, key: &ServiceKey, instance: &InstanceKey) -> Result<bool, Error> {
        let (method, path) = match self.is_v3 {
            true => (Method::POST, self.instance_path()),
            false => (Method::PUT, "/v1/ns/instance/beat"),
        };
        let parameters = [address(instance, true), vec![("heartBeat", "true".into())]].concat();
        let reply = self.call(method, path, key, parameters).await?;
        match reply.code() {
            Some(code) if UNKNOWN_INSTANCE.contains(&code) => Ok(false),
            _ if reply.status == StatusCode::OK => Ok(true),
            _ => Err(reply.error()),
        }
    }

    /// Returns false if the server refuses, as it does for an instance that it probes.
    pub async fn set_health(self, key: &ServiceKey, instance: &Instance) -> Result<bool, Error> {
        let parameters =
            [address(&instance.key, false), vec![("healthy", instance.is_healthy.to_string())]].concat();
        let path = self.pick("/v1/ns/health/instance", "/v3/admin/ns/health/instance");
        match self.change(Method::PUT, path, key, parameters).await {
            Err(Error::Invalid(_)) => Ok(false),
            changed => changed.map(|()| true),
        }
    }

    /// Sets all but the settings of the clusters.
    pub async fn put_service(self, key: &ServiceKey, settings: &Settings, is_new: bool) -> Result<(), Error> {
        let parameters = vec![
            ("protectThreshold", settings.protect_threshold.to_string()),
            ("metadata", json!(settings.metadata.to_map()).to_string()),
        ];
        let method = if is_new { Method::POST } else { Method::PUT };
        self.change(method, self.pick("/v1/ns/service", "/v3/admin/ns/service"), key, parameters).await
    }

    pub async fn put_cluster(self, key: &ServiceKey, name: &str, cluster: &Cluster) -> Result<(), Error> {
        let checker = match &cluster.check {
            HealthCheck::Tcp => json!({"type": "TCP"}),
            HealthCheck::None => json!({"type": "NONE"}),
            HealthCheck::Http { path, headers } => {
                let headers = headers.iter().map(|(name, value)| format!("{name}:{value}")).join("|");
                json!({"type": "HTTP", "path": path, "headers": headers})
            }
        };
        let parameters = vec![
            ("clusterName", name.into()),
            ("healthChecker", checker.to_string()),
            // Nacos demands a port even if it does not use it.
            ("checkPort", cluster.check_port.unwrap_or(80).to_string()),
            ("useInstancePort4Check", cluster.check_port.is_none().to_string()),
            ("metadata", json!(cluster.metadata.to_map()).to_string()),
        ];
        self.change(Method::PUT, self.pick("/v1/ns/cluster", "/v3/admin/ns/cluster"), key, parameters).await
    }

    /// Only v3 has this route.
    async fn clusters(self, key: &ServiceKey) -> Result<Vec<String>, Error> {
        let reply = self.call(Method::GET, "/v3/admin/ns/service", key, Vec::new()).await?;
        if reply.code() == Some(UNKNOWN_SERVICE) {
            return Ok(Vec::new());
        }
        Ok(reply.data().await?["clusterMap"]
            .as_object()
            .into_iter()
            .flat_map(|all| all.keys().cloned())
            .collect())
    }

    async fn change(
        self,
        method: Method,
        path: &str,
        key: &ServiceKey,
        parameters: Parameters,
    ) -> Result<(), Error> {
        let reply = self.call(method, path, key, parameters).await?;
        match self.is_v3 {
            false if reply.status == StatusCode::OK && reply.body == "ok" => Ok(()),
            false => Err(reply.error()),
            true => reply.data().await.map(drop),
        }
    }

    async fn call(
        self,
        method: Method,
        path: &str,
        key: &ServiceKey,
        parameters: Parameters,
    ) -> Result<Reply, Error> {
        // Some routes of v1 know the group only as a part of the name.
        let name = if self.is_v3 { key.name().into() } else { key.grouped_name() };
        let service = [("namespaceId", key.namespace()), ("groupName", key.group()), ("serviceName", &name)];
        let has_body = method == Method::POST;
        let fill = |request: reqwest::RequestBuilder| {
            let request = request.query(&service).timeout(CALL_TIMEOUT);
            if has_body { request.form(&parameters) } else { request.query(&parameters) }
        };
        self.client.call(method, path, fill).await
    }

    fn instance_path(self) -> &'static str {
        self.pick("/v1/ns/instance", "/v3/client/ns/instance")
    }

    fn pick(self, v1: &'static str, v3: &'static str) -> &'static str {
        if self.is_v3 { v3 } else { v1 }
    }
}

fn address(instance: &InstanceKey, is_ephemeral: bool) -> Parameters {
    vec![
        ("ip", instance.ip().into()),
        ("port", instance.port().to_string()),
        ("clusterName", instance.cluster().into()),
        ("ephemeral", is_ephemeral.to_string()),
    ]
}
