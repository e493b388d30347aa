//! Cluster status, membership changes, leadership transfer and the consistency check.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use base::address::{HostPort, parse_node_name};
use client::types;
use client::types::{Cluster, MemberReport};
use serde::Deserialize;
use service::{
    ChangePlan, CheckResult, ClusterStatus, Health, Member, MemberChange, MemberRequest, MemberStatus,
    Services, Verdict, Verification,
};
use utoipa::IntoParams;

use super::error::{ApiError, ApiResult};
use super::extract::{Call, NoParameters, ReadCaller};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AddMemberQuery {
    name: String,
    /// The `HOST:PORT` at which peers reach the new member.
    address: String,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MemberQuery {
    name: String,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TransferQuery {
    /// The new leader. The default is the voter with the longest log.
    name: Option<String>,
    #[serde(default)]
    dry_run: bool,
}

/// Show this node's view of the cluster
#[utoipa::path(get, path = "/cluster", responses((status = OK, description = "The local view. No other node is contacted", body = Cluster<types::Member>)))]
pub async fn read_cluster(
    State(services): State<Arc<Services>>,
    ReadCaller(caller): ReadCaller,
) -> ApiResult<Cluster<types::Member>> {
    services.authorizer.check_login(&caller).await?;
    Ok(Json(to_cluster(&services.cluster.status(), to_member)))
}

/// Probe each member and report its status
#[utoipa::path(get, path = "/cluster/members", responses((status = OK, description = "The status of each member. No quorum is needed", body = Cluster<MemberReport>)))]
pub async fn list_members(
    State(services): State<Arc<Services>>,
    ReadCaller(caller): ReadCaller,
) -> ApiResult<Cluster<MemberReport>> {
    let status = services.cluster.probe_members(&caller).await?;
    Ok(Json(to_cluster(&status, |member| to_report(&status, member))))
}

/// Add a member as a learner (non-voter)
#[utoipa::path(post, path = "/cluster/members", params(AddMemberQuery), responses((status = OK, description = "The steps taken, or planned in a dry run", body = types::Plan)))]
pub async fn add_member(call: Call<AddMemberQuery>) -> ApiResult<types::Plan> {
    let AddMemberQuery { name, address, dry_run } = &call.parameters;
    let name = parse_node_name(name).map_err(ApiError::bad_request)?;
    let address = address.parse::<HostPort>().map_err(ApiError::bad_request)?.to_string();
    change(&call, MemberChange::Add(Member { name, address }), *dry_run).await
}

/// Promote a learner that has caught up to voter
#[utoipa::path(post, path = "/cluster/voters", params(MemberQuery), responses((status = OK, description = "The steps taken, or planned in a dry run", body = types::Plan)))]
pub async fn promote_member(call: Call<MemberQuery>) -> ApiResult<types::Plan> {
    change(&call, MemberChange::Promote(call.parameters.name.clone()), call.parameters.dry_run).await
}

/// Remove a member
#[utoipa::path(delete, path = "/cluster/members", params(MemberQuery), responses((status = OK, description = "The steps taken, or planned in a dry run", body = types::Plan)))]
pub async fn remove_member(call: Call<MemberQuery>) -> ApiResult<types::Plan> {
    change(&call, MemberChange::Remove(call.parameters.name.clone()), call.parameters.dry_run).await
}

/// Transfer leadership to another voter
#[utoipa::path(post, path = "/cluster/leader", params(TransferQuery), responses((status = OK, description = "The steps taken, or planned in a dry run", body = types::Plan)))]
pub async fn transfer_leadership(call: Call<TransferQuery>) -> ApiResult<types::Plan> {
    change(&call, MemberChange::Transfer(call.parameters.name.clone()), call.parameters.dry_run).await
}

/// Check that all members have the same state, and that each member's dump matches its state
#[utoipa::path(post, path = "/cluster/verify", responses((status = OK, description = "The result for each member", body = types::Verification)))]
pub async fn verify(call: Call<NoParameters>) -> ApiResult<types::Verification> {
    let Verification { revision, members } = call.services.cluster.verify(&call.caller).await?;
    let ok = members.iter().all(CheckResult::is_clean);
    let members = members.into_iter().map(
        |CheckResult { name, verdict, hash, dump_faults, content_faults, .. }| {
            let verdict = match verdict {
                Verdict::Agrees => "agrees",
                Verdict::Differs => "differs",
                Verdict::Undecided => "undecided",
                Verdict::Unreachable => "silent",
            };
            types::MemberCheckResult {
                name,
                verdict: verdict.into(),
                hash: hash.map(hex::encode),
                dump_faults,
                content_faults,
            }
        },
    );
    Ok(Json(types::Verification { ok, revision: revision.0, members: members.collect() }))
}

async fn change(call: &Call<impl Sync>, change: MemberChange, dry_run: bool) -> ApiResult<types::Plan> {
    let ChangePlan { steps, notes } =
        call.services.cluster.change_members(&call.caller, MemberRequest { change, dry_run }).await?;
    Ok(Json(types::Plan { dry_run, steps, notes }))
}

fn to_cluster<M>(status: &ClusterStatus, convert: impl Fn(&MemberStatus) -> M) -> Cluster<M> {
    Cluster {
        id: status.cluster.map(|id| id.to_string()),
        node: status.node.clone(),
        is_member: status.is_member,
        leader: status.leader.clone(),
        revision: status.revision,
        command_version: status.version,
        undecided_at: status.undecided_at,
        members: status.members.iter().map(convert).collect(),
    }
}

fn to_member(member: &MemberStatus) -> types::Member {
    types::Member {
        name: member.name.clone(),
        id: member.id.to_string(),
        address: Some(member.address.clone()).filter(|address| !address.is_empty()),
        voter: member.voter,
    }
}

fn to_report(status: &ClusterStatus, member: &MemberStatus) -> MemberReport {
    let role = match member.voter {
        true if status.leads(member) => "leader",
        true => "voter",
        false => "non-voter",
    };
    let reported = member.live();
    let state = match status.health(member) {
        Health::Ok => "ok",
        Health::Down => "down",
        Health::Diverged => "diverged",
        Health::ShortOfSpace => "short-of-space",
        Health::Copied => "copied",
        Health::ClockSkew => "clock-skew",
        Health::Behind => "behind",
        Health::NoQuorum => "no-quorum",
    };
    MemberReport {
        member: to_member(member),
        role: role.into(),
        state: state.into(),
        revision: reported.map(|reported| reported.revision),
        lag: status.lag(member),
        clock_skew_ms: status.clock_skew_ms(member),
        release: reported.map(|reported| reported.release.clone()),
        command_version: reported.map(|reported| reported.max_version),
        connections: reported.map(|reported| reported.clients.streams),
        polls: reported.map(|reported| reported.clients.polls),
        snapshot_bytes: reported.map(|reported| reported.snapshot_bytes),
        client_address: reported
            .and_then(|reported| reported.client_address.as_ref())
            .map(ToString::to_string),
    }
}
