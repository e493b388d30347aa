//! The operations that a migration needs, in the v1 routes or in the admin routes of v3.

use std::collections::BTreeMap;

use client::Certificates;
use model::config::{ConfigType, Md5, Namespace, NamespaceId};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::account_routes::AccountRoutes;
use super::model::{Beta, Key, Version, addresses_in, field, namespace_id};
use super::nacos_client::{Client, Endpoint, Reply, Trouble};

/// The names in an answer, and in a v1 publish.
const CONFIG_FIELDS: [(&str, &str); 8] = [
    ("type", "type"),
    ("encryptedDataKey", "encryptedDataKey"),
    ("appName", "appName"),
    ("configTags", "config_tags"),
    ("desc", "desc"),
    ("use", "use"),
    ("effect", "effect"),
    ("schema", "schema"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    V1,
    V3,
}

pub struct Server {
    client: Client,
    dialect: Dialect,
    mark: String,
    is_raftconf: bool,
    major_version: Option<u32>,
}

type Parameters<'a> = Vec<(&'a str, &'a str)>;

impl Server {
    /// A URL with no path may mean the usual context path, or the root.
    pub async fn connect(
        role: &'static str,
        endpoint: Endpoint,
        certificates: &Certificates,
    ) -> anyhow::Result<Self> {
        let mark = mark_of(&endpoint.addresses.fingerprint());
        for addresses in
            [Some(endpoint.addresses.clone()), endpoint.addresses.at_root()].into_iter().flatten()
        {
            let client = Client::new(role, Endpoint { addresses, ..endpoint.clone() }, certificates)?;
            let mut server = Self {
                client,
                dialect: Dialect::V1,
                mark: mark.clone(),
                is_raftconf: false,
                major_version: None,
            };
            if server.client.log_in().await? && server.find_dialect().await? {
                server.namespaces().await?;
                let path = server.pick("/v1/console/server/state", "/v3/admin/core/state");
                let state =
                    server.call(Method::GET, path, Vec::new()).await?.data().await.unwrap_or_default();
                server.is_raftconf = state.get("raftconf_version").is_some();
                server.major_version =
                    text(&state, "version").split('.').next().and_then(|major| major.parse().ok());
                return Ok(server);
            }
        }
        let or = if endpoint.credentials.is_some() { ", or none for a login" } else { "" };
        anyhow::bail!("the {role} has no routes of Nacos{or}; check the port and the path of its URL")
    }

    /// Nacos 3 has turned the v1 routes for operators off, and earlier servers have no others.
    async fn find_dialect(&mut self) -> Result<bool, Trouble> {
        for dialect in [Dialect::V1, Dialect::V3] {
            self.dialect = dialect;
            if !self.ask_for_namespaces().await?.is_unserved() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether it would read and write its default namespace in the place of this one.
    pub fn takes_for_default(&self, id: &str) -> bool {
        let is_alike = [NamespaceId::DEFAULT, "null"].iter().any(|name| name.eq_ignore_ascii_case(id));
        is_alike && id != NamespaceId::DEFAULT && !self.is_raftconf
    }

    pub fn is_raftconf(&self) -> bool {
        self.is_raftconf
    }

    /// The operations on accounts.
    pub fn accounts(&self) -> AccountRoutes<'_> {
        let is_v3 = self.dialect == Dialect::V3;
        // Nacos 3 may have its v1 routes turned on.
        let names_default_public =
            if is_v3 || self.is_raftconf { Some(true) } else { self.major_version.map(|major| major >= 3) };
        AccountRoutes { client: &self.client, is_v3, names_default_public }
    }

    pub fn role(&self) -> &'static str {
        self.client.role
    }

    /// The author of what is copied from this server, by which a later migration knows it.
    pub fn mark(&self) -> &str {
        &self.mark
    }

    /// Nacos 1.4 and 2.0 take `public` for another namespace when it is written, and not when it is read.
    pub async fn keeps_public_apart(&self) -> Result<bool, Trouble> {
        let first_tenant = async |tenant| {
            let parameters = vec![("tenant", tenant), ("group", ""), ("dataId", "")];
            let page = self.search(parameters, "accurate", 1, 1).await?;
            Ok(page["pageItems"][0]["tenant"] == NamespaceId::DEFAULT)
        };
        Ok(self.dialect == Dialect::V1
            && first_tenant(NamespaceId::DEFAULT).await?
            && !first_tenant("").await?)
    }

    /// Those that were created, by id.
    pub async fn namespaces(&self) -> Result<BTreeMap<String, Namespace>, Trouble> {
        let reply = self.ask_for_namespaces().await?;
        let Value::Array(items) = reply.data().await? else {
            return Err(reply.trouble());
        };
        // raftconf also lists those that only have configs.
        let created = items.iter().filter(|item| {
            namespace_id(text(item, "namespace")) != NamespaceId::DEFAULT && item["created"] != false
        });
        let namespace = |item| Namespace {
            name: text(item, "namespaceShowName").into(),
            description: text(item, "namespaceDesc").into(),
        };
        Ok(created.map(|item| (text(item, "namespace").into(), namespace(item))).collect())
    }

    /// Whether the server says so in as many words.
    pub async fn lacks_namespace(&self, id: &str) -> Result<bool, Trouble> {
        let path = self.pick("/v1/console/namespaces", "/v3/admin/core/namespace/check");
        let parameters =
            vec![("checkNamespaceIdExist", "true"), ("customNamespaceId", id), ("namespaceId", id)];
        let answer = self.call(Method::GET, path, parameters).await?.data().await?;
        Ok(answer == false || answer == 0)
    }

    pub async fn put_namespace(&self, id: &str, namespace: &Namespace, is_new: bool) -> Result<(), Trouble> {
        let (method, id_name, name_name) = match (is_new, self.dialect) {
            (true, Dialect::V1) => (Method::POST, "customNamespaceId", "namespaceName"),
            (false, Dialect::V1) => (Method::PUT, "namespace", "namespaceShowName"),
            (true, Dialect::V3) => (Method::POST, "namespaceId", "namespaceName"),
            (false, Dialect::V3) => (Method::PUT, "namespaceId", "namespaceName"),
        };
        let parameters =
            vec![(id_name, id), (name_name, &namespace.name), ("namespaceDesc", &namespace.description)];
        done(self.call(method, self.namespace_path(), parameters).await?).await
    }

    pub async fn remove_namespace(&self, id: &str) -> Result<(), Trouble> {
        done(self.call(Method::DELETE, self.namespace_path(), vec![("namespaceId", id)]).await?).await
    }

    /// One page of the configs in a namespace, or in all if it is `*`.
    pub async fn page(&self, namespace: &str, number: usize, size: usize) -> Result<Value, Trouble> {
        let kind = if namespace == "*" { "blur" } else { "accurate" };
        self.search(self.about(namespace, "", ""), kind, number, size).await
    }

    async fn search(
        &self,
        filter: Parameters<'_>,
        kind: &str,
        number: usize,
        size: usize,
    ) -> Result<Value, Trouble> {
        let (number, size) = (number.to_string(), size.to_string());
        let parameters = [filter, vec![("search", kind), ("pageNo", &number), ("pageSize", &size)]].concat();
        self.call(Method::GET, self.pick("/v1/cs/configs", "/v3/admin/cs/config/list"), parameters)
            .await?
            .data()
            .await
    }

    pub async fn config(&self, key: &Key) -> Result<Option<Version>, Trouble> {
        let reply = self.call(Method::GET, self.config_path(), self.selecting(key, ("show", "all"))).await?;
        if says_absent(&reply) || (reply.status == StatusCode::OK && reply.body.is_empty()) {
            Ok(None)
        } else if is_bare_content(&reply) {
            bare_content(reply).map(Some)
        } else {
            version(&reply, &CONFIG_FIELDS)
                .await?
                .ok_or_else(|| reply.trouble())
                .map(|(version, _)| Some(version))
        }
    }

    pub async fn beta(&self, key: &Key) -> Result<Beta, Trouble> {
        let reply = self.call(Method::GET, self.beta_path(), self.selecting(key, ("beta", "true"))).await?;
        if says_absent(&reply) || is_bare_content(&reply) {
            return Ok(if self.dialect == Dialect::V1 { Beta::Unsupported } else { Beta::None });
        }
        let Some((mut version, answer)) =
            version(&reply, &[("encryptedDataKey", "encryptedDataKey")]).await?
        else {
            return Ok(Beta::None);
        };
        let listed =
            answer["betaIps"].as_str().map_or_else(|| addresses_in(text(&answer, "grayRule")), Into::into);
        version.fields.extend([field("betaIps", &listed)]);
        Ok(Beta::Running(version))
    }

    /// A version with `betaIps` is published as the beta.
    pub async fn publish(&self, key: &Key, version: &Version, author: &str) -> Result<(), Trouble> {
        let mut form = self.about_key(key);
        form.extend([("content", version.content.as_str()), (self.pick("src_user", "srcUser"), author)]);
        // A beta has the type of its config.
        if !version.fields.contains_key("type") && !version.fields.contains_key("betaIps") {
            form.push(("type", ConfigType::from_extension(&key.data_id).name()));
        }
        // Given an empty key, Nacos would not leave the content to its encryption plugin.
        for (&name, value) in
            version.fields.iter().filter(|(name, value)| **name != "encryptedDataKey" || !value.is_empty())
        {
            form.push((if name == "config_tags" { self.pick(name, "configTags") } else { name }, value));
        }
        let reply = self.client.call(Method::POST, self.config_path(), |request| {
            match version.fields.get("betaIps") {
                Some(addresses) => request.header("betaIps", addresses).form(&form),
                None => request.form(&form),
            }
        });
        done(reply.await?).await
    }

    pub async fn remove(&self, key: &Key, author: &str) -> Result<(), Trouble> {
        done(self.call(Method::DELETE, self.config_path(), self.selecting(key, ("srcUser", author))).await?)
            .await
    }

    pub async fn stop_beta(&self, key: &Key, author: &str) -> Result<(), Trouble> {
        let mut parameters = self.selecting(key, ("beta", "true"));
        parameters.push(("srcUser", author));
        done(self.call(Method::DELETE, self.beta_path(), parameters).await?).await
    }

    async fn ask_for_namespaces(&self) -> Result<Reply, Trouble> {
        self.call(
            Method::GET,
            self.pick("/v1/console/namespaces", "/v3/admin/core/namespace/list"),
            Vec::new(),
        )
        .await
    }

    async fn call(&self, method: Method, path: &str, parameters: Parameters<'_>) -> Result<Reply, Trouble> {
        let has_body = [Method::POST, Method::PUT].contains(&method);
        self.client
            .call(
                method,
                path,
                |request| if has_body { request.form(&parameters) } else { request.query(&parameters) },
            )
            .await
    }

    fn selecting<'a>(&self, key: &'a Key, selector: (&'a str, &'a str)) -> Parameters<'a> {
        [self.about_key(key), vec![selector]].concat()
    }

    fn about_key<'a>(&self, key: &'a Key) -> Parameters<'a> {
        self.about(&key.namespace, &key.group, &key.data_id)
    }

    fn about<'a>(&self, namespace: &'a str, group: &'a str, data_id: &'a str) -> Parameters<'a> {
        let namespace = if namespace == NamespaceId::DEFAULT { self.pick("", namespace) } else { namespace };
        vec![
            (self.pick("tenant", "namespaceId"), namespace),
            (self.pick("group", "groupName"), group),
            ("dataId", data_id),
        ]
    }

    fn config_path(&self) -> &'static str {
        self.pick("/v1/cs/configs", "/v3/admin/cs/config")
    }

    fn beta_path(&self) -> &'static str {
        self.pick("/v1/cs/configs", "/v3/admin/cs/config/beta")
    }

    fn namespace_path(&self) -> &'static str {
        self.pick("/v1/console/namespaces", "/v3/admin/core/namespace")
    }

    fn pick<'a>(&self, v1: &'a str, v3: &'a str) -> &'a str {
        if self.dialect == Dialect::V1 { v1 } else { v3 }
    }
}

/// A field that is a string. Nacos writes `null` for an empty one.
pub fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object[field].as_str().unwrap_or_default()
}

async fn done(reply: Reply) -> Result<(), Trouble> {
    if reply.data().await? == false { Err(Trouble::Other("the target answers false".into())) } else { Ok(()) }
}

/// Any other 404 may be that of a proxy.
fn says_absent(reply: &Reply) -> bool {
    let body = String::from_utf8_lossy(&reply.body);
    reply.status == StatusCode::NOT_FOUND
        && (body.starts_with("config data not exist") || body.contains("\"code\":20004"))
}

/// r-nacos knows no selector, and answers as it does to an application.
fn is_bare_content(reply: &Reply) -> bool {
    reply.status == StatusCode::OK && reply.headers.contains_key("content-md5")
}

fn bare_content(reply: Reply) -> Result<Version, Trouble> {
    let media_type =
        reply.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let config_type = media_type.split(['/', ';']).nth(1).and_then(ConfigType::from_name);
    let fields = config_type.map(|told| ("type", told.name().into())).into_iter().collect();
    let content = String::from_utf8(reply.body.into())
        .map_err(|_| Trouble::Other("its content is not UTF-8".into()))?;
    Ok(Version { content, stated_md5: None, fields, author: String::new() })
}

/// Returns the rest of the answer too.
async fn version(reply: &Reply, names: &[(&str, &'static str)]) -> Result<Option<(Version, Value)>, Trouble> {
    let mut answer = reply.data().await?;
    let content = match answer.get_mut("content").map(Value::take) {
        Some(Value::String(content)) => content,
        None if answer.is_null() => return Ok(None),
        _ => return Err(reply.trouble()),
    };
    let told = names.iter().filter(|(name, _)| answer.get(name).is_some());
    let fields = told.map(|&(name, parameter)| field(parameter, text(&answer, name)));
    let (stated_md5, author) = (Md5::claimed(text(&answer, "md5")), text(&answer, "createUser").into());
    Ok(Some((Version { content, stated_md5, fields: fields.collect(), author }, answer)))
}

/// The author of what is copied from one source.
pub fn mark_of(fingerprint: &str) -> String {
    format!("raftconf-migrate-{fingerprint}")
}
