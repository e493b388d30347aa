//! The calls that read the accounts of Nacos, and those that write the accounts of raftconf.

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde_json::{Value, json};

use super::model::Accounts;
use super::nacos_client::{Client, Error, text};

const PAGE_SIZE: usize = 500;
const PAGES_MAX: usize = 2000;

pub struct AccountRoutes<'a> {
    pub client: &'a Client,
    pub is_v3: bool,
    pub public_is_default: Option<bool>,
}

impl AccountRoutes<'_> {
    /// raftconf does not expose password hashes, so its users are read with empty ones.
    pub async fn read(&self) -> Result<Accounts, Error> {
        let users = self.list("user", ["username", "password"]).await?;
        Ok(Accounts {
            users: users.into_iter().map(|[name, hash]| (name, Some(hash))).collect(),
            bindings: self.list("role", ["role", "username"]).await?,
            grants: self.list("permission", ["role", "resource", "action"]).await?,
            public_is_default: self.public_is_default,
        })
    }

    pub async fn import_user(&self, user: &str, bcrypt: &str) -> Result<(), Error> {
        let body = json!({"user": user, "bcrypt": bcrypt}).to_string();
        let fill = |request: reqwest::RequestBuilder| {
            request.header(CONTENT_TYPE, "application/json").body(body.clone())
        };
        self.client.call(Method::POST, "/api/v1/users/import", fill).await?.data().await.map(drop)
    }

    pub async fn bind(&self, [role, user]: &[String; 2]) -> Result<(), Error> {
        self.post("/v1/auth/roles", &[("role", role), ("username", user)]).await
    }

    pub async fn grant(&self, [role, resource, action]: &[String; 3]) -> Result<(), Error> {
        self.post("/v1/auth/permissions", &[("role", role), ("resource", resource), ("action", action)]).await
    }

    async fn post(&self, path: &str, form: &[(&str, &String)]) -> Result<(), Error> {
        self.client.call(Method::POST, path, |request| request.form(form)).await?.data().await.map(drop)
    }

    async fn list<const N: usize>(&self, what: &str, fields: [&str; N]) -> Result<Vec<[String; N]>, Error> {
        let path = if self.is_v3 { format!("/v3/auth/{what}/list") } else { format!("/v1/auth/{what}s") };
        let mut rows = Vec::new();
        for number in 1..=PAGES_MAX {
            let query = json!({"pageNo": number, "pageSize": PAGE_SIZE, "search": "accurate"});
            let reply = self.client.call(Method::GET, &path, |request| request.query(&query)).await?;
            let page = reply.data().await?;
            let (Value::Array(items), Some(total)) = (&page["pageItems"], page["totalCount"].as_u64()) else {
                return Err(reply.error());
            };
            rows.extend(items.iter().map(|item| fields.map(|field| text(item, field).into())));
            if rows.len() as u64 >= total {
                return Ok(rows);
            } else if items.is_empty() {
                break;
            }
        }
        Err(Error::Other(format!("the {} does not list its {what}s to the end", self.client.role)))
    }
}
