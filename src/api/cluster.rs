//! The members: who they are, changing that, and comparing their states.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Answer;
use super::call::{Asker, Call, Nothing};
use super::problem::Problem;
use super::shapes::{self, Cluster, Report};
use crate::service::{
    ClusterStatus, Finding, Health, HostPort, Member, MemberChange, MemberRequest, MemberStatus, Plan,
    Service, Verdict, Verification, parse_node_name,
};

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
#[utoipa::path(get, path = "/cluster", responses((status = OK, description = "It asks no other node", body = Cluster<shapes::Member>)))]
pub async fn read_cluster(
    State(service): State<Arc<Service>>,
    Asker(caller): Asker,
) -> Answer<Cluster<shapes::Member>> {
    service.check_login(&caller).await?;
    Ok(Json(cluster(&service.cluster_status(), member)))
}

/// Ask each member how it is
#[utoipa::path(get, path = "/cluster/members", responses((status = OK, description = "It needs no quorum", body = Cluster<Report>)))]
pub async fn list_members(
    State(service): State<Arc<Service>>,
    Asker(caller): Asker,
) -> Answer<Cluster<Report>> {
    let status = service.roll_call(&caller).await?;
    Ok(Json(cluster(&status, |one| report(&status, one))))
}

/// Add a member without a vote
#[utoipa::path(post, path = "/cluster/members", params(Newcomer), responses((status = OK, description = "What it has done, or would do", body = shapes::Plan)))]
pub async fn add_member(call: Call<Newcomer>) -> Answer<shapes::Plan> {
    let Newcomer { name, address, dry_run } = &call.parameters;
    let name = parse_node_name(name).map_err(Problem::bad_request)?;
    let address = address.parse::<HostPort>().map_err(Problem::bad_request)?.to_string();
    change(&call, MemberChange::Add(Member { name, address }), *dry_run).await
}

/// Give a vote to a member that has caught up
#[utoipa::path(post, path = "/cluster/voters", params(Named), responses((status = OK, description = "What it has done, or would do", body = shapes::Plan)))]
pub async fn promote_member(call: Call<Named>) -> Answer<shapes::Plan> {
    change(&call, MemberChange::Promote(call.parameters.name.clone()), call.parameters.dry_run).await
}

/// Remove a member
#[utoipa::path(delete, path = "/cluster/members", params(Named), responses((status = OK, description = "What it has done, or would do", body = shapes::Plan)))]
pub async fn remove_member(call: Call<Named>) -> Answer<shapes::Plan> {
    change(&call, MemberChange::Remove(call.parameters.name.clone()), call.parameters.dry_run).await
}

/// Hand leadership to another voter
#[utoipa::path(post, path = "/cluster/leader", params(Successor), responses((status = OK, description = "What it has done, or would do", body = shapes::Plan)))]
pub async fn transfer_leadership(call: Call<Successor>) -> Answer<shapes::Plan> {
    change(&call, MemberChange::Transfer(call.parameters.name.clone()), call.parameters.dry_run).await
}

/// Compare the members' states, and each one's dump with its state
#[utoipa::path(post, path = "/cluster/verify", responses((status = OK, description = "What it found", body = shapes::Verification)))]
pub async fn verify(call: Call<Nothing>) -> Answer<shapes::Verification> {
    let Verification { revision, members } = call.service.verify(&call.caller).await?;
    let ok = members.iter().all(Finding::is_clean);
    let members =
        members.into_iter().map(|Finding { name, verdict, hash, dump_faults, content_faults, .. }| {
            let verdict = match verdict {
                Verdict::Agrees => "agrees",
                Verdict::Differs => "differs",
                Verdict::Undecided => "undecided",
                Verdict::Silent => "silent",
            };
            shapes::Finding {
                name,
                verdict: verdict.into(),
                hash: hash.map(hex::encode),
                dump_faults,
                content_faults,
            }
        });
    Ok(Json(shapes::Verification { ok, revision: revision.0, members: members.collect() }))
}

async fn change(call: &Call<impl Sync>, change: MemberChange, dry_run: bool) -> Answer<shapes::Plan> {
    let Plan { steps, notes } =
        call.service.change_members(&call.caller, MemberRequest { change, dry_run }).await?;
    Ok(Json(shapes::Plan { dry_run, steps, notes }))
}

fn cluster<M>(status: &ClusterStatus, show: impl Fn(&MemberStatus) -> M) -> Cluster<M> {
    Cluster {
        id: status.cluster.map(|id| id.to_string()),
        node: status.node.clone(),
        is_member: status.is_member,
        leader: status.leader.clone(),
        revision: status.revision.0,
        command_version: status.commands.0,
        undecided_at: status.undecided_at.map(|revision| revision.0),
        members: status.members.iter().map(show).collect(),
    }
}

fn member(member: &MemberStatus) -> shapes::Member {
    shapes::Member {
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
    let vitals = one.live();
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
        revision: vitals.map(|vitals| vitals.revision.0),
        lag: status.lag(one),
        clock_skew_ms: status.clock_skew_ms(one),
        release: vitals.map(|vitals| vitals.release.clone()),
        command_version: vitals.map(|vitals| vitals.commands.0),
        connections: vitals.map(|vitals| vitals.clients.streams),
        polls: vitals.map(|vitals| vitals.clients.polls),
        snapshot_bytes: vitals.map(|vitals| vitals.snapshot_bytes),
        client_address: vitals.and_then(|vitals| vitals.client_address.as_ref()).map(ToString::to_string),
    }
}
