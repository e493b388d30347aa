//! The gRPC and HTTP protocols of Nacos, for its SDKs and tools.
//!
//! This crate only translates: it parses a request, calls [`service::Services`], and writes the result in the
//! form that Nacos would. Authorization and consistency belong to the services. Workarounds for particular
//! SDKs belong here, each with its reason.
//!
//! The binary runs [`grpc::serve`] on the gRPC port, and mounts [`http::routes`] below the context path.

mod error;
mod group_key;
pub mod grpc;
pub mod http;
mod listens;
mod naming;
mod parameters;
mod string_map;
mod writes;
