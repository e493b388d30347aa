//! The HTTP routes of service discovery. One handler serves an operation in every version.

mod catalog;
mod clients;
mod instances;
mod overrides;
mod parameters;
mod prometheus;
mod render;
mod services;
mod status;

use axum::Router;
use axum::routing::{MethodRouter, get, post, put};
use service::Services;

type Shared = std::sync::Arc<Services>;

pub fn v1() -> Router<Shared> {
    before_v3()
        .route("/catalog/services", get(catalog::services))
        .route("/catalog/service", get(catalog::service))
        .route("/catalog/instances", get(catalog::instances))
        .route("/service/subscribers", get(clients::subscribers))
        .merge(settings())
}

pub fn v2() -> Router<Shared> {
    before_v3().route("/catalog/instances", get(catalog::instances)).nest("/client", clients())
}

pub fn v3_client() -> Router<Shared> {
    Router::new()
        .route("/instance", post(instances::register_or_beat).delete(instances::deregister))
        .route("/instance/list", get(instances::list))
}

pub fn v3_admin() -> Router<Shared> {
    in_every_version()
        .route("/instance", instance())
        .route("/instance/list", get(catalog::instances))
        .route("/instance/partial", put(overrides::patch))
        .route("/service/list", get(catalog::services))
        .route("/service/subscribers", get(clients::subscribers))
        .merge(settings())
        .nest("/client", clients())
        .nest("/ops", operator())
}

pub fn prometheus() -> Router<Shared> {
    Router::new()
        .route("/prometheus", get(prometheus::all))
        .route("/prometheus/namespaceId/{namespace}", get(prometheus::in_namespace))
        .route("/prometheus/namespaceId/{namespace}/service/{service}", get(prometheus::of_service))
}

fn in_every_version() -> Router<Shared> {
    let service = get(services::get).post(services::create).put(services::update).delete(services::remove);
    Router::new()
        .route("/instance/metadata/batch", put(overrides::merge_metadata).delete(overrides::remove_metadata))
        .route("/service", service)
        .route("/health/instance", put(overrides::set_health))
}

fn before_v3() -> Router<Shared> {
    in_every_version()
        .route("/instance", instance().patch(overrides::patch))
        .route("/instance/list", get(instances::list))
        .route("/instance/beat", put(instances::beat))
        .route("/service/list", get(services::names))
        .nest("/operator", operator())
}

fn instance() -> MethodRouter<Shared> {
    get(instances::get).post(instances::register).put(overrides::replace).delete(instances::deregister)
}

fn settings() -> Router<Shared> {
    Router::new()
        .route("/cluster", put(services::set_cluster))
        .route("/health/checkers", get(status::checkers))
        .route("/service/selector/types", get(status::selector_types))
}

fn clients() -> Router<Shared> {
    Router::new()
        .route("/", get(clients::get))
        .route("/list", get(clients::ids))
        .route("/publish/list", get(clients::published_by))
        .route("/subscribe/list", get(clients::subscribed_by))
        .route("/service/publisher/list", get(clients::publishers_of))
        .route("/service/subscriber/list", get(clients::subscribers_of))
}

fn operator() -> Router<Shared> {
    Router::new()
        .route("/metrics", get(status::metrics))
        .route("/switches", get(status::switches).put(status::set_by_flags))
        .route("/log", put(status::set_by_flags))
}
