//! Health, the server's state, and the members of the cluster.

use axum::http::uri::Authority;
use axum::response::Response;
use base::address::HostPort;
use serde_json::{Value, json};
use service::{MemberStatus, Unavailable};

use super::api::{Api, plain_text};
use super::call::Call;
use super::error::HttpResult;
use crate::parameters::Parameters;

const SECONDS_IN_A_DAY: u64 = 86_400;

pub async fn liveness(call: Call) -> Response {
    if call.api == Api::V1 { plain_text("OK") } else { call.api.bare("ok") }
}

pub async fn readiness(call: Call) -> HttpResult {
    call.services.cluster.check_ready()?;
    Ok(liveness(call).await)
}

pub async fn config_health(call: Call) -> Response {
    plain_text(
        call.services.cluster.check_ready().map_or_else(|cause| format!("DOWN:{cause}"), |()| "UP".into()),
    )
}

pub async fn own_health(call: Call) -> Response {
    call.api.wrapped(None, state_name(call.services.cluster.check_ready().is_ok()))
}

pub async fn state(call: Call) -> Response {
    let mode = if call.services.cluster.status().members.len() == 1 { "standalone" } else { "cluster" };
    call.api.bare(json!({
        // Tools choose their calls by this version, so it names the Nacos release that we emulate.
        "version": if call.api == Api::V3 { "3.0.3" } else { "2.5.1" },
        "raftconf_version": env!("CARGO_PKG_VERSION"),
        "function_mode": null,
        "startup_mode": mode,
        "standalone_mode": mode,
        "server_port": Member::own(&call).ok().map(|own| own.address.port.to_string()),
        "auth_enabled": call.services.authorizer.requires_login().to_string(),
        "auth_system_type": "nacos",
        "auth_admin_request": "false",
        "login_page_enabled": "false",
        "console_ui_enabled": "false",
        "config_retention_days": (call.services.history.ttl().as_secs() / SECONDS_IN_A_DAY).to_string(),
    }))
}

pub async fn members(call: Call) -> HttpResult {
    call.services.authorizer.check_login(&call.caller).await?;
    let prefix = call.non_blank("address").unwrap_or(call.text("keyword"));
    let wanted = Member::all(&call).filter(|member| {
        member.address.to_string().starts_with(prefix)
            && (call.non_blank("state").is_none() || call.is("state", state_name(member.is_up)))
    });
    Ok(call.api.wrapped(None, Value::from_iter(wanted.map(Member::into_json))))
}

pub async fn own_member(call: Call) -> HttpResult {
    call.services.authorizer.check_login(&call.caller).await?;
    Ok(call.api.wrapped(None, Member::own(&call)?.into_json()))
}

pub async fn member_addresses(call: Call) -> HttpResult {
    call.services.authorizer.check_login(&call.caller).await?;
    Ok(call.api.wrapped(None, Value::from_iter(Member::all(&call).map(|member| member.address.to_string()))))
}

/// The address server list, for an SDK's `endpoint` setting. It includes members that are down, because SDKs
/// skip them, and a partitioned node must not list only itself.
pub async fn address_list(call: Call) -> HttpResult {
    Member::own(&call)?;
    Ok(plain_text(String::from_iter(Member::all(&call).map(|member| format!("{}\n", member.address)))))
}

struct Member {
    name: String,
    address: HostPort,
    is_up: bool,
    is_leader: bool,
    is_own: bool,
}

impl Member {
    /// Returns the members whose client address this node has learned since it started.
    fn all(call: &Call) -> impl Iterator<Item = Self> {
        let cluster = call.services.cluster.status();
        cluster.members.into_iter().filter_map(move |MemberStatus { name, reported, answers, .. }| {
            let (is_own, is_leader) = (name == cluster.node, Some(&name) == cluster.leader.as_ref());
            let is_up = if is_own { call.services.cluster.check_ready().is_ok() } else { answers };
            Some(Self {
                address: resolve_wildcard(call, reported?.client_address?),
                name,
                is_up,
                is_leader,
                is_own,
            })
        })
    }

    fn own(call: &Call) -> Result<Self, Unavailable> {
        Self::all(call).find(|member| member.is_own).ok_or(Unavailable::Joining)
    }

    fn into_json(self) -> Value {
        json!({
            "ip": self.address.host,
            "port": self.address.port,
            "address": self.address.to_string(),
            "state": state_name(self.is_up),
            "extendInfo": {"name": self.name, "leader": self.is_leader},
            "abilities": {},
            "grpcReportEnabled": false,
            "failAccessCnt": 0,
        })
    }
}

/// A single node that listens on all interfaces does not know its address, so use the request's `Host`.
fn resolve_wildcard(call: &Call, address: HostPort) -> HostPort {
    let requested = call.header("host").and_then(|host| host.parse::<Authority>().ok());
    match requested.filter(|_| ["0.0.0.0", "[::]"].contains(&address.host.as_str())) {
        Some(requested) => {
            HostPort { host: requested.host().into(), port: requested.port_u16().unwrap_or(address.port) }
        }
        None => address,
    }
}

fn state_name(is_up: bool) -> &'static str {
    if is_up { "UP" } else { "DOWN" }
}
