//! A call to a Nacos route. Each way to finish it checks the status, the headers and the envelope.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use harness::{Http, Reply};
use reqwest::RequestBuilder;
use reqwest::multipart::{Form, Part};
use serde::Serialize;
use serde_json::{Value, json};

pub const JSON: &str = "application/json;charset=UTF-8";
pub const TEXT: &str = "text/plain;charset=UTF-8";

/// Replaces any time within the last hour in a parsed response.
pub const NOW: &str = "<now>";

pub struct Call {
    line: String,
    request: RequestBuilder,
}

/// `line` is a method and a path below `/nacos`.
pub fn call(http: &Http, line: impl Into<String>) -> Call {
    let line = line.into();
    let (method, path) = line.split_once(' ').expect("a method and a path");
    Call { request: http.request(method, &format!("/nacos{path}")), line }
}

impl Call {
    pub fn header(self, name: &str, value: &str) -> Self {
        Self { request: self.request.header(name, value.as_bytes()), ..self }
    }

    pub fn form(self, form: &impl Serialize) -> Self {
        Self { request: self.request.form(form), ..self }
    }

    pub fn body(self, json: Value) -> Self {
        Self { request: self.request.header("content-type", JSON).body(json.to_string()), ..self }
    }

    pub fn upload(self, file: impl Into<Vec<u8>>) -> Self {
        let form = Form::new().part("file", Part::bytes(file.into()).file_name("export.zip"));
        Self { request: self.request.multipart(form), ..self }
    }

    pub async fn reply(self, status: u16, content_type: Option<&str>) -> Result<Reply> {
        let reply = Reply::to(self.request).await?;
        let found = (reply.status, reply.header("content-type"), reply.header("x-content-type-options"));
        ensure!(found == (status, content_type, Some("nosniff")), "{}: {reply:?}", self.line);
        Ok(reply)
    }

    /// Expects a success in any release, and so ignores the headers. It is for filling a cluster.
    pub async fn succeeds(self) -> Result<()> {
        let reply = Reply::to(self.request).await?;
        let body = parse(&reply).with_context(|| format!("{}: {reply:?}", self.line))?;
        let is_success = body == true || body["code"] == 0 || body["code"] == 200;
        ensure!(reply.status == 200 && is_success, "{}: {reply:?}", self.line);
        Ok(())
    }

    pub async fn text(self) -> Result<String> {
        Ok(self.reply(200, Some(TEXT)).await?.body)
    }

    /// Expects an empty 200, which is how v1 reports that something does not exist.
    pub async fn empty(self) -> Result<()> {
        let body = self.reply(200, None).await?.body;
        ensure!(body.is_empty(), "the body is {body}");
        Ok(())
    }

    pub async fn json(self) -> Result<Value> {
        parse(&self.reply(200, Some(JSON)).await?)
    }

    /// The data of a response that has an envelope in v2 and v3, but none in v1.
    pub async fn bare(self) -> Result<Value> {
        if self.is_v1() { self.json().await } else { self.wrapped(None).await }
    }

    /// The data of a response that has an envelope in all versions. `message` is the one that v1 gives.
    pub async fn wrapped(self, message: Option<&str>) -> Result<Value> {
        let (code, message) = if self.is_v1() { (200, message) } else { (0, Some("success")) };
        let (line, mut body) = (self.line.clone(), self.json().await?);
        let data = body["data"].take();
        ensure!(body == json!({"code": code, "message": message, "data": null}), "{line}: {body}");
        Ok(data)
    }

    pub async fn done(self) -> Result<()> {
        let answer = self.bare().await?;
        ensure!(answer == true, "the answer is {answer}");
        Ok(())
    }

    /// Expects an error whose cause contains `words`. Only v2 and v3 have a `code`.
    pub async fn refused(self, status: u16, code: u32, words: &str) -> Result<()> {
        let line = self.line.clone();
        let cause = if self.is_v1() {
            let body = self.reply(status, Some(TEXT)).await?.body;
            body.strip_prefix("caused: ").with_context(|| format!("{line}: {body}"))?.to_owned()
        } else {
            let body = parse(&self.reply(status, Some(JSON)).await?)?;
            ensure!(body["code"] == code && body["message"].is_string(), "{line}: {body}");
            body["data"].as_str().unwrap_or_default().to_owned()
        };
        ensure!(cause.contains(words), "{line}: {cause}");
        Ok(())
    }

    /// Expects a 403 with this Nacos message.
    pub async fn forbidden(self, message: &str) -> Result<()> {
        let line = self.line.clone();
        let mut body = parse(&self.reply(403, Some(JSON)).await?)?;
        let (path, cause) = (line.split([' ', '?']).nth(1).unwrap_or_default(), body["cause"].take());
        let expected = json!({"timestamp": NOW, "status": 403, "error": "Forbidden", "message": message, "path": format!("/nacos{path}"), "cause": null});
        ensure!(body == expected && cause.is_string(), "{line}: {body}");
        Ok(())
    }

    pub async fn zip(self) -> Result<Vec<u8>> {
        let response = self.request.send().await?.error_for_status()?;
        let header = |name| response.headers()[name].to_str();
        ensure!(header("content-type")? == "application/zip");
        let stamp = header("content-disposition")?.strip_prefix("attachment;filename=nacos_config_export_");
        ensure!(stamp.and_then(|rest| rest.strip_suffix(".zip")).is_some_and(|digits| digits.len() == 14));
        Ok(response.bytes().await?.into())
    }

    fn is_v1(&self) -> bool {
        self.line.contains(" /v1/")
    }
}

pub fn parse(reply: &Reply) -> Result<Value> {
    let mut body = serde_json::from_str(&reply.body)?;
    blank_times(&mut body, SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64);
    Ok(body)
}

fn blank_times(value: &mut Value, now_ms: i64) {
    let iso = |text: &str| Some(jiff::Timestamp::strptime("%FT%T%.3f%:z", text).ok()?.as_millisecond());
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| blank_times(item, now_ms)),
        Value::Object(fields) => fields.values_mut().for_each(|field| blank_times(field, now_ms)),
        _ if value
            .as_i64()
            .or_else(|| iso(value.as_str()?))
            .is_some_and(|ms| (0..3_600_000).contains(&(now_ms - ms))) =>
        {
            *value = NOW.into();
        }
        _ => {}
    }
}

/// Merges the fields of `more` into `object`.
pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// One field of each item of a list or a page.
pub fn column(list: &Value, field: &str) -> Value {
    let items = list.get("pageItems").unwrap_or(list).as_array().expect("a list or a page");
    items.iter().map(|item| item[field].clone()).collect()
}

/// Publishes over v1. `query` has the key and any other parameters.
pub async fn publish(http: &Http, query: &str, content: &str) -> Result<()> {
    call(http, format!("POST /v1/cs/configs?{query}")).form(&[("content", content)]).done().await
}

pub async fn create_namespace(http: &Http, id: &str) -> Result<()> {
    call(http, format!("POST /v1/console/namespaces?customNamespaceId={id}&namespaceName={id}")).done().await
}
