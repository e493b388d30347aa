//! The page that a handler returns, before the layout middleware wraps it.

use std::sync::Arc;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use maud::Markup;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Configs,
    Services,
    RocketMq,
    Namespaces,
    Cluster,
    Accounts,
    None,
}

pub struct Page {
    pub section: Section,
    pub title: String,
    pub body: Markup,
}

pub fn page(section: Section, title: impl ToString, body: Markup) -> Response {
    Extension(Arc::new(Page { section, title: title.to_string(), body })).into_response()
}
