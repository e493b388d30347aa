//! Sends the calls of a script to one server. `tests/fixtures/nacos/README.md` has the format.

use std::collections::HashMap;
use std::net::SocketAddr;

use anyhow::{Context, Result, bail, ensure};
use harness::{Client, Connection, Http, Message, NamingClient, eventually, with_timeout};
use itertools::Itertools;
use reqwest::multipart::{Form, Part};
use serde_json::{Map, Value, json};

use crate::archives::unzipped;

/// These headers depend on the connection or the time, so they are not compared.
const VOLATILE_HEADERS: [&str; 5] =
    ["connection", "content-length", "date", "keep-alive", "transfer-encoding"];

/// The values of these fields differ from run to run, so only their types are compared.
const VOLATILE_FIELDS: [&str; 24] = [
    "lastRefTime",
    "password",
    "raftMetaData",
    "raftPort",
    "server_port",
    "accessToken",
    "address",
    "authorization",
    "connectionId",
    "content-disposition",
    "createTime",
    "createdTime",
    "gmtCreate",
    "gmtModified",
    "id",
    "last-modified",
    "lastModified",
    "lastModifiedTime",
    "lastRefreshTime",
    "modifyTime",
    "port",
    "requestId",
    "timestamp",
    "ip",
];

pub struct ScriptRunner {
    address: SocketAddr,
    admin: Http,
    grpc: Client,
    naming: Client,
    /// Values that the option `keep` has saved from earlier responses.
    kept: HashMap<String, Vec<u8>>,
}

impl ScriptRunner {
    pub async fn new(address: SocketAddr, admin: Http) -> Result<Self> {
        let grpc = eventually("the gRPC port", async || Client::connect(address).await).await?;
        let naming = NamingClient::connect_without_acks(address).await?;
        Ok(Self { address, admin, grpc, naming, kept: HashMap::from([("forger".into(), b"a.b.c".into())]) })
    }

    /// Runs one line, and returns the status, the headers and the body with volatile values masked.
    pub async fn run(&mut self, line: &str) -> Result<Value> {
        let filled = self.kept.iter().fold(line.to_owned(), |line, (name, value)| {
            line.replace(&format!("${name}"), &String::from_utf8_lossy(value))
        });
        let mut parts = filled.split(" | ").map(|part| part.split_once(' ').unwrap_or((part, "")));
        let (call, options) = (parts.next().context("no call")?, parts.collect_vec());
        let option = |name| options.iter().find(|(known, _)| *known == name).map(|(_, value)| *value);

        let mut send = async || match call {
            ("GRPC", kind) => {
                Ok((self.call(kind, option("json").unwrap_or_default(), option("as")).await?, Vec::new()))
            }
            ("PUSH", kind) => Ok((self.push(kind).await?, Vec::new())),
            (method, target) => self.request(method, target, &options).await,
        };
        let (mut answer, bytes) = match option("until") {
            None => send().await?,
            // Nacos may serve a write only some time after it has acknowledged it.
            Some(words) => {
                let seen = eventually(words, async || {
                    let (answer, bytes) = send().await?;
                    ensure!(answer["body"].to_string().contains(words), "it answers {answer}");
                    Ok((answer, bytes))
                });
                seen.await?
            }
        };
        if let Some(kept) = option("keep") {
            let (name, value) = match kept.split_once('=') {
                Some((name, pointer)) => {
                    let value = answer["body"]
                        .pointer(pointer)
                        .with_context(|| format!("no {pointer} in {answer}"))?;
                    (name, value.to_string().trim_matches('"').as_bytes().to_vec())
                }
                None => (kept, bytes),
            };
            self.kept.insert(name.into(), value);
        }
        self.mask_volatile(&mut answer, "");
        Ok(answer)
    }

    fn token(&self, caller: Option<&str>) -> Option<String> {
        match caller {
            None | Some("unready") => self.admin.token.clone(),
            Some(name) => self.kept.get(name).map(|token| String::from_utf8_lossy(token).into()),
        }
    }

    async fn request(
        &self,
        method: &str,
        target: &str,
        options: &[(&str, &str)],
    ) -> Result<(Value, Vec<u8>)> {
        let mut http = self.admin.clone();
        http.token = self.token(options.iter().find(|(name, _)| *name == "as").map(|(_, caller)| *caller));
        let mut request = http.request(method, &format!("/nacos{target}"));
        for &(name, value) in options {
            request = match (name, value.split_once(": ")) {
                ("form", _) => {
                    request.header("content-type", "application/x-www-form-urlencoded").body(value.to_owned())
                }
                ("json", _) => request.header("content-type", "application/json").body(value.to_owned()),
                ("header", Some((name, value))) => request.header(name, value),
                ("upload", _) => request.multipart(
                    Form::new().part("file", Part::bytes(self.kept[value].clone()).file_name("a.zip")),
                ),
                ("as" | "keep" | "until", _) => request,
                _ => bail!("there is no option {name}"),
            };
        }
        let response = match request.send().await {
            // Nacos sends some of its own error codes as the HTTP status, which the client cannot parse.
            Err(error) if format!("{error:?}").contains("Parse(Status)") => {
                return Ok((json!({"status": "invalid"}), Vec::new()));
            }
            sent => sent?,
        };
        let (status, mut headers) = (response.status().as_u16(), Map::new());
        for name in response.headers().keys().filter(|name| !VOLATILE_HEADERS.contains(&name.as_str())) {
            let values = response
                .headers()
                .get_all(name)
                .iter()
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
                .join(", ");
            headers.insert(name.to_string(), values.into());
        }
        let bytes = response.bytes().await?.to_vec();
        let body = match unzipped(&bytes) {
            Ok(files) => files.into_iter().map(|(name, text)| (name, file_content(&text))).collect::<Value>(),
            Err(_) => {
                serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into())
            }
        };
        Ok((json!({"status": status, "headers": headers, "body": body}), bytes))
    }

    async fn call(&self, kind: &str, body: &str, caller: Option<&str>) -> Result<Value> {
        let mut connection = if caller == Some("unready") {
            Connection::dial(self.address).await?
        } else if is_for_naming(kind) {
            self.naming.connection.clone()
        } else {
            self.grpc.connection.clone()
        };
        connection.token = self.token(caller);
        let Message { kind, body } = connection.call_with_bytes(kind, body.into()).await?;
        Ok(json!({"status": kind, "body": body}))
    }

    async fn push(&mut self, kind: &str) -> Result<Value> {
        let client = if is_for_naming(kind) { &mut self.naming } else { &mut self.grpc };
        loop {
            let push = with_timeout(kind, client.stream.receive()).await??;
            client.ack(&push)?;
            if push.kind == kind {
                return Ok(json!({"status": push.kind, "body": push.body}));
            }
        }
    }

    fn mask_volatile(&self, value: &mut Value, field: &str) {
        match value {
            Value::Object(_) if VOLATILE_FIELDS.contains(&field) => *value = "<object>".into(),
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(name, value)| self.mask_volatile(value, name))
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_volatile(item, field)),
            Value::Number(_) if VOLATILE_FIELDS.contains(&field) => *value = "<number>".into(),
            Value::String(text) if VOLATILE_FIELDS.contains(&field) => {
                *text = if text.parse::<u64>().is_ok() { "<digits>" } else { "<text>" }.into();
            }
            Value::String(text) if ["extInfo", "grayRule"].contains(&field) => {
                *value = serde_json::from_str(text).unwrap_or_default()
            }
            Value::String(text) => {
                let (ip, port) = (self.address.ip().to_string(), self.address.port().to_string());
                *text = text.replace(&ip, "<ip>").replace(&format!("<ip>:{port}"), "<ip>:<port>");
            }
            _ => {}
        }
    }
}

/// Service discovery has a connection of its own.
fn is_for_naming(kind: &str) -> bool {
    ["Instance", "Service", "Subscriber", "Naming"].iter().any(|word| kind.contains(word))
}

/// Parses a metadata file, so that differences in YAML quoting are ignored.
fn file_content(text: &str) -> Value {
    serde_saphyr::from_str(text).ok().filter(|_| text.starts_with("metadata")).unwrap_or_else(|| text.into())
}
