//! The extractor that every handler takes, with accessors for the common parameters.

use std::collections::HashSet;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{FromRequest, Request};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use gateway::{ClientAddress, credentials};
use model::ValidationError;
use model::auth::{Caller, Labels};
use model::config::{ConfigId, ConfigKey, NamespaceId, Paging};
use service::Services;

use super::api::Api;
use super::error::{ErrorKind, HttpError};
use super::form::Form;
use crate::parameters::{Parameters, TAG_HEADER, items};

const PAGE_SIZE: usize = 100;

pub struct Call {
    pub services: Arc<Services>,
    pub api: Api,
    pub caller: Caller,
    pub headers: HeaderMap,
    pub form: Form,
}

impl FromRequest<Arc<Services>> for Call {
    type Rejection = HttpError;

    async fn from_request(request: Request, services: &Arc<Services>) -> Result<Self, HttpError> {
        let extensions = request.extensions();
        let added = extensions.get().copied().zip(extensions.get().copied());
        let (api, ClientAddress(address)) = added.expect("the gateway and the router add these");
        let headers = request.headers().clone();
        // On the account routes, `username` and `password` may describe the account being edited. If there is
        // an `Authorization` header, they are not taken as the caller's credentials.
        let uses_auth_header = request.uri().path().contains("/auth/") && headers.contains_key(AUTHORIZATION);
        let mut form = Form::read(request).await?;
        let password = uses_auth_header.then(|| form.values.remove_entry("password")).flatten();
        let caller = Caller {
            address,
            labels: Arc::new(labels(&headers)),
            tag: header_text(&headers, TAG_HEADER).map(Into::into),
            credentials: credentials(&headers, &form.values),
        };
        form.values.extend(password);
        Ok(Self { services: services.clone(), api, caller, headers, form })
    }
}

impl Parameters for Call {
    fn get(&self, name: &str) -> Option<&str> {
        self.api
            .parameter_names(name)
            .into_iter()
            .find_map(|name| self.form.values.get(name))
            .map(String::as_str)
    }
}

impl Call {
    pub fn header(&self, name: &str) -> Option<&str> {
        header_text(&self.headers, name)
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.text(name).eq_ignore_ascii_case(value)
    }

    /// Returns a parameter that must be present, but may be empty.
    pub fn required(&self, field: &'static str) -> Result<&str, ValidationError> {
        self.get(field).ok_or(ValidationError::Missing { field })
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, HttpError> {
        self.non_blank(name).map(|text| parse_number(name, text)).transpose()
    }

    pub fn required_number(&self, field: &'static str) -> Result<u64, HttpError> {
        Ok(self.number(field)?.ok_or(ValidationError::Missing { field })?)
    }

    pub fn key(&self) -> Result<ConfigKey, ValidationError> {
        let name = |name| self.get(name).unwrap_or_default();
        ConfigKey::new(self.text("tenant"), name("group"), name("dataId"))
    }

    pub fn namespace(&self) -> Result<NamespaceId, ValidationError> {
        NamespaceId::new(self.text("tenant"))
    }

    pub fn ids(&self) -> Result<HashSet<ConfigId>, HttpError> {
        items(self.text("ids")).map(|id| parse_number("ids", id).map(ConfigId)).collect()
    }

    /// Reads the paging parameters, and caps the page size at `size_max`.
    pub fn paging(&self, size_max: usize) -> Result<Paging, HttpError> {
        let size = self.number("pageSize")?.unwrap_or(PAGE_SIZE);
        Ok(Paging::new(self.number("pageNo")?.unwrap_or(1), size.min(size_max))?)
    }
}

/// Builds from the headers the labels that a gRPC client would send in its setup request.
fn labels(headers: &HeaderMap) -> Labels {
    const CHARS_MAX: usize = 256;
    let sdk = header_text(headers, "Client-Version").or_else(|| header_text(headers, "User-Agent"));
    [(Caller::APP_LABEL, header_text(headers, "Client-AppName")), (Caller::SDK_LABEL, sdk)]
        .into_iter()
        .filter_map(|(name, value)| Some((name.into(), value?.chars().take(CHARS_MAX).collect())))
        .collect()
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().filter(|value| !value.is_empty())
}

fn parse_number<T: FromStr>(name: &str, text: &str) -> Result<T, HttpError> {
    text.trim().parse().map_err(|_| {
        ErrorKind::INVALID.with_cause(format_args!("{name} has \"{text:.40}\"; give a whole number"))
    })
}
