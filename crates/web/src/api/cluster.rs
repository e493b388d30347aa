//! The members: who they are, changing that, and comparing their states.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use base::address::{HostPort, parse_node_name};
use client::types;
use client::types::{Cluster, Report};
use serde::Deserialize;
use service::{
    ChangePlan, CheckResult, ClusterStatus, Health, Member, MemberChange, MemberRequest, MemberStatus,
    Services, Verdict, Verification,
};
use utoipa::IntoParams;

use super::Answer;
use super::call::{Asker, Call, Nothing};
use super::problem::Problem;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Newcomer {
    name: String,
    /// `HOST:PORT`, for peers.
    address: String,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Named {
    name: String,
    #[serde(default)]
    dry_run: bool,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Successor {
    /// By default the voter with the longest log.
    name: Option<String>,
    #[serde(default)]
    dry_run: bool,
}

/// Show the cluster as this node knows it
#[utoipa::path(get, path = "/cluster", responses((status = OK, description = "It asks no other node", body = Cluster<types::Member>)))]
pub async fn read_cluster(
    State(services): State<Arc<Services>>,
    Asker(caller): Asker,
) -> Answer<Cluster<types::Member>> {
    services.authorizer.check_login(&caller).await?;
    Ok(Json(cluster(&services.admin.status(), member)))
}

/// Ask each member how it is
#[utoipa::path(get, path = "/cluster/members", responses((status = OK, description = "It needs no quorum", body = Cluster<Report>)))]
pub async fn list_members(
    State(services): State<Arc<Services>>,
    Asker(caller): Asker,
) -> Answer<Cluster<Report>> {
    let status = services.admin.probe_members(&caller).await?;
    Ok(Json(cluster(&status, |one| report(&status, one))))
}

/// Add a member without a vote
#[utoipa::path(post, path = "/cluster/members", params(Newcomer), responses((status = OK, description = "What it has done, or would do", body = types::Plan)))]
pub async fn add_member(call: Call<Newcomer>) -> Answer<types::Plan> {
    let Newcomer { name, address, dry_run } = &call.parameters;
    let name = parse_node_name(name).map_err(Problem::bad_request)?;
    let address = address.parse::<HostPort>().map_err(Problem::bad_request)?.to_string();
    change(&call, MemberChange::Add(Member { name, address }), *dry_run).await
}

/// Give a vote to a member that has caught up
#[utoipa::path(post, path = "/cluster/voters", params(Named), responses((status = OK, description = "What it has done, or would do", body = types::Plan)))]
pub async fn promote_member(call: Call<Named>) -> Answer<types::Plan> {
    change(&call, MemberChange::Promote(call.parameters.name.clone()), call.parameters.dry_run).await
}

/// Remove a member
#[utoipa::path(delete, path = "/cluster/members", params(Named), responses((status = OK, description = "What it has done, or would do", body = types::Plan)))]
pub async fn remove_member(call: Call<Named>) -> Answer<types::Plan> {
    change(&call, MemberChange::Remove(call.parameters.name.clone()), call.parameters.dry_run).await
}

/// Hand leadership to another voter
#[utoipa::path(post, path = "/cluster/leader", params(Successor), responses((status = OK, description = "What it has done, or would do", body = types::Plan)))]
pub async fn transfer_leadership(call: Call<Successor>) -> Answer<types::Plan> {
    change(&call, MemberChange::Transfer(call.parameters.name.clone()), call.parameters.dry_run).await
}

/// Compare the members' states, and each one's dump with its state
#[utoipa::path(post, path = "/cluster/verify", responses((status = OK, description = "What it found", body = types::Verification)))]
pub async fn verify(call: Call<Nothing>) -> Answer<types::Verification> {
    let Verification { revision, members } = call.services.admin.verify(&call.caller).await?;
    let ok = members.iter().all(CheckResult::is_clean);
    let members = members.into_iter().map(
        |CheckResult { name, verdict, hash, dump_faults, content_faults, .. }| {
            let verdict = match verdict {
                Verdict::Agrees => "agrees",
                Verdict::Differs => "differs",
                Verdict::Undecided => "undecided",
                Verdict::Unreachable => "silent",
            };
            types::Finding {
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

async fn change(call: &Call<impl Sync>, change: MemberChange, dry_run: bool) -> Answer<types::Plan> {
    let ChangePlan { steps, notes } =
        call.services.admin.change_members(&call.caller, MemberRequest { change, dry_run }).await?;
    Ok(Json(types::Plan { dry_run, steps, notes }))
}

fn cluster<M>(status: &ClusterStatus, show: impl Fn(&MemberStatus) -> M) -> Cluster<M> {
    Cluster {
        id: status.cluster.map(|id| id.to_string()),
        node: status.node.clone(),
        is_member: status.is_member,
        leader: status.leader.clone(),
        revision: status.revision,
        command_version: status.version,
        undecided_at: status.undecided_at,
        members: status.members.iter().map(show).collect(),
    }
}

fn member(member: &MemberStatus) -> types::Member {
    types::Member {
        name: member.name.clone(),
        id: member.id.to_string(),
        address: Some(member.address.clone()).filter(|address| !address.is_empty()),
        voter: member.voter,
    }
}

fn report(status: &ClusterStatus, one: &MemberStatus) -> Report {
    let role = match one.voter {
        true if status.leads(one) => "leader",
        true => "voter",
        false => "non-voter",
    };
    let reported = one.live();
    let state = match status.health(one) {
        Health::Ok => "ok",
        Health::Down => "down",
        Health::Diverged => "diverged",
        Health::ShortOfSpace => "short-of-space",
        Health::Copied => "copied",
        Health::ClockSkew => "clock-skew",
        Health::Behind => "behind",
        Health::NoQuorum => "no-quorum",
    };
    Report {
        member: member(one),
        role: role.into(),
        state: state.into(),
        revision: reported.map(|reported| reported.revision),
        lag: status.lag(one),
        clock_skew_ms: status.clock_skew_ms(one),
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
