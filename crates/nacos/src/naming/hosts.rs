//! Renders instances and their lists as the JSON of Nacos. Each field is always there, and none is `null`, as
//! some SDK refuses the whole list for each that is missing.

use std::borrow::Cow;

use bytes::Bytes;
use model::naming::{BeatTiming, Instance, InstanceList, Metadata};
use serde::{Serialize, Serializer};
use service::Listing;

/// How often an SDK that polls asks again. Over HTTP that takes the place of Nacos's pushes by UDP.
const GRPC_POLL_MS: u32 = 10_000;
const HTTP_POLL_MS: u32 = 3000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Host<'a> {
    instance_id: Cow<'a, str>,
    ip: &'a str,
    port: u16,
    weight: f64,
    healthy: bool,
    enabled: bool,
    ephemeral: bool,
    cluster_name: &'a str,
    service_name: &'a str,
    #[serde(serialize_with = "as_object")]
    metadata: &'a Metadata,
    #[serde(flatten)]
    timing: Option<Timing>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Timing {
    instance_heart_beat_interval: u64,
    instance_heart_beat_time_out: u64,
    ip_delete_timeout: u64,
}

impl<'a> Host<'a> {
    /// This form is for HTTP, whose callers may read the timing of beats.
    pub fn new(grouped_name: &'a str, instance: &'a Instance) -> Self {
        let BeatTiming { interval, unhealthy_after, removed_after } = instance.beat_timing();
        let timing = Timing {
            instance_heart_beat_interval: interval.as_millis() as u64,
            instance_heart_beat_time_out: unhealthy_after.as_millis() as u64,
            ip_delete_timeout: removed_after.as_millis() as u64,
        };
        Self { timing: Some(timing), ..Self::without_timing(grouped_name, instance) }
    }

    /// SDKs work the timing out from the metadata, so leaving it out makes a push a third smaller.
    fn without_timing(grouped_name: &'a str, instance: &'a Instance) -> Self {
        Self {
            instance_id: instance_id(grouped_name, instance),
            ip: instance.key.ip(),
            port: instance.key.port(),
            weight: instance.weight.get(),
            healthy: instance.is_healthy,
            enabled: instance.is_enabled,
            ephemeral: instance.is_ephemeral,
            cluster_name: instance.key.cluster(),
            service_name: grouped_name,
            metadata: &instance.metadata,
            timing: None,
        }
    }
}

pub fn instance_id<'a>(grouped_name: &str, Instance { id, key, .. }: &'a Instance) -> Cow<'a, str> {
    let generated = || format!("{}#{}#{}#{grouped_name}", key.ip(), key.port(), key.cluster()).into();
    id.as_deref().map_or_else(generated, Cow::from)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceInfo<'a> {
    name: &'a str,
    group_name: &'a str,
    clusters: &'a str,
    cache_millis: u32,
    last_ref_time: u64,
    checksum: &'static str,
    #[serde(rename = "allIPs")]
    all_ips: bool,
    reach_protection_threshold: bool,
    valid: bool,
    hosts: Vec<Host<'a>>,
}

/// The Go and Python SDKs put the group before `name` themselves.
pub fn for_grpc(listing: &Listing) -> Bytes {
    listing.encoded("gRPC", |listing| {
        let (list, grouped_name) = (listing.list(), listing.service.grouped_name());
        let hosts = list.instances.iter().map(|one| Host::without_timing(&grouped_name, one)).collect();
        service_info(listing, &list, listing.service.name(), GRPC_POLL_MS, hosts)
    })
}

/// The SDKs that use HTTP file a list under its `name`, which must therefore include the group.
pub fn for_http(listing: &Listing) -> Bytes {
    listing.encoded("HTTP", |listing| {
        let (list, grouped_name) = (listing.list(), listing.service.grouped_name());
        let hosts = list.instances.iter().map(|one| Host::new(&grouped_name, one)).collect();
        service_info(listing, &list, &grouped_name, HTTP_POLL_MS, hosts)
    })
}

/// Returns only the array of instances.
pub fn for_v3(listing: &Listing) -> Bytes {
    listing.encoded("v3", |listing| {
        let (list, grouped_name) = (listing.list(), listing.service.grouped_name());
        to_bytes(&Vec::from_iter(list.instances.iter().map(|one| Host::new(&grouped_name, one))))
    })
}

/// Returns the JSON object `head` with one more field, whose value is already encoded. `head` must have a field.
pub fn with_field(head: &impl Serialize, name: &str, value: &[u8]) -> Vec<u8> {
    let mut open = base::json::to_vec(head);
    open.pop();
    [&open[..], b",\"", name.as_bytes(), b"\":", value, b"}"].concat()
}

fn service_info(
    listing: &Listing,
    list: &InstanceList,
    name: &str,
    cache_millis: u32,
    hosts: Vec<Host>,
) -> Bytes {
    to_bytes(&ServiceInfo {
        name,
        group_name: listing.service.group(),
        clusters: &listing.filter.clusters,
        cache_millis,
        last_ref_time: listing.stamp_ms,
        checksum: "",
        all_ips: false,
        reach_protection_threshold: list.is_protected,
        valid: true,
        hosts,
    })
}

/// The bytes are cached, so they must not keep spare capacity.
fn to_bytes(value: &impl Serialize) -> Bytes {
    base::json::to_vec(value).into_boxed_slice().into()
}

fn as_object<S: Serializer>(metadata: &&Metadata, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(metadata.iter())
}
