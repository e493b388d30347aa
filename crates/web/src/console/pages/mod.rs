//! The handlers, with one module for each page or group of pages.

pub mod accounts;
pub mod canary;
pub mod cluster;
pub mod compare;
pub mod config;
pub mod configs;
pub mod editor;
mod editor_form;
mod editor_view;
pub mod history;
pub mod namespaces;
pub mod naming;
mod review;
pub mod rocketmq;
pub mod rollback;
pub mod rollout;
pub mod session;
pub mod transfer;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct KeyQuery {
    key: String,
    page: Option<usize>,
}

#[derive(Deserialize)]
pub struct EmptyForm {}
