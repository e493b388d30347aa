//! Translates each request into a call of the services.

use std::sync::Arc;

use base::{blocking, budget, json};
use model::routes::{DataVersion, KvTable, Routes};
use service::{Registered, RouteCaller, RouteRight, RouteServices};

use crate::bare_keys;
use crate::error::CallError;
use crate::registration::{
    INFLATION_MAX, VersionJson, decode_registration, decode_single_topic, is_compressed,
};
use crate::replies::{Reply, Status};
use crate::request::{Code, Request};

/// The memory and the work of one name or entry in a list, in bytes.
const LISTED_BYTES: usize = 256;
const UNIT_FLAG: i32 = 1;
const UNIT_SUB_FLAG: i32 = 2;

pub async fn answer(
    services: &RouteServices,
    caller: &RouteCaller<'_>,
    request: &Arc<Request>,
) -> Result<Reply, CallError> {
    let RouteServices { reads, brokers, admin, .. } = services;
    let (name, done) = (|field| request.name(field), |()| Reply::default());
    Ok(match request.code().ok_or(CallError::UnknownCode(request.header.code))? {
        Code::Route => {
            let topic = request.text("topic")?;
            match reads.route_of(caller, topic, request.zone()).await? {
                Some(route) => Reply::route(topic, &route, request.takes_standard_json()),
                // Operators search their logs for the words that RocketMQ has here.
                None => Reply::failure(
                    Status::NoTopic,
                    format!("No topic route info in name server for the topic: {topic}"),
                ),
            }
        }
        Code::MemberGroup => {
            let (cluster, group) = (request.text("clusterName")?, request.text("brokerName")?);
            Reply::member_group(cluster, group, reads.group(caller, group).await?.as_deref())
        }
        Code::ClusterInfo => {
            let routes = reads.all(caller).await?;
            list(routes.groups().len() * 4, move || Reply::cluster_info(&routes)).await?
        }
        Code::SystemTopics => {
            let routes = reads.all(caller).await?;
            list(routes.groups().len(), move || system_topics(&routes)).await?
        }
        Code::AllTopics => topics_where(reads.all(caller).await?, |_, _| true).await?,
        Code::ClusterTopics => {
            let cluster = name("cluster")?;
            let is_in_cluster = move |routes: &Routes, topic: &str| {
                routes.holders(topic).any(|(_, group)| *group.cluster() == *cluster)
            };
            topics_where(reads.all(caller).await?, is_in_cluster).await?
        }
        Code::UnitTopics => topics_flagged(reads.all(caller).await?, UNIT_FLAG, 0).await?,
        Code::UnitSubTopics => topics_flagged(reads.all(caller).await?, UNIT_SUB_FLAG, 0).await?,
        Code::UnitSubOnlyTopics => topics_flagged(reads.all(caller).await?, UNIT_SUB_FLAG, UNIT_FLAG).await?,

        Code::Register => Box::pin(register(services, caller, request.clone())).await?,
        Code::Unregister => Box::pin(brokers.unregister(caller, request.broker()?)).await.map(done)?,
        Code::RegisterTopic => {
            Box::pin(brokers.register_topic(caller, name("topic")?, decode_single_topic(&request.body)?))
                .await
                .map(done)?
        }
        Code::QueryDataVersion if !request.header.is_one_way() => {
            let own = DataVersion::from(bare_keys::from_slice::<VersionJson>(&request.body)?);
            let stored = brokers.stored_version(caller, &request.broker()?).await?;
            let body = stored.map(|version| json::to_vec(&VersionJson::from(version))).unwrap_or_default();
            Reply::of_body(body).with_field("changed", stored != Some(own))
        }
        Code::QueryDataVersion | Code::Heartbeat => brokers.renew(caller, &request.broker()?).map(done)?,

        Code::GetKv => {
            let (namespace, key) = (request.text("namespace")?, request.text("key")?);
            match admin.kv_table(caller, namespace).await?.and_then(|table| table.get(key).cloned()) {
                Some(value) => Reply::default().with_field("value", value),
                None => Reply::failure(
                    Status::NoKey,
                    format!("No config item, Namespace: {namespace} Key: {key}"),
                ),
            }
        }
        Code::ListKv => {
            let namespace = request.text("namespace")?;
            match admin.kv_table(caller, namespace).await? {
                Some(table) => kv_table(table).await?,
                None => Reply::failure(Status::NoKey, format!("No config item, Namespace: {namespace}")),
            }
        }
        Code::PutKv => Box::pin(admin.put_kv(caller, [name("namespace")?, name("key")?, name("value")?]))
            .await
            .map(done)?,
        Code::DeleteKv => {
            Box::pin(admin.delete_kv(caller, [name("namespace")?, name("key")?])).await.map(done)?
        }
        Code::DeleteTopic => {
            let cluster = name("clusterName").ok().filter(|cluster| !cluster.is_empty());
            Box::pin(admin.delete_topic(caller, name("topic")?, cluster)).await.map(done)?
        }
        Code::WipeWritePerm => Reply::default().with_field(
            "wipeTopicCount",
            Box::pin(admin.set_writable(caller, name("brokerName")?, false)).await?,
        ),
        Code::AddWritePerm => Reply::default().with_field(
            "addTopicCount",
            Box::pin(admin.set_writable(caller, name("brokerName")?, true)).await?,
        ),
        Code::SetSettings => return Err(admin.refuse_settings(caller).into()),
        Code::GetSettings => {
            caller.check(RouteRight::Administer)?;
            Reply::of_body(concat!("server=raftconf\nversion=", env!("CARGO_PKG_VERSION"), "\n").into())
        }
    })
}

async fn register(
    services: &RouteServices,
    caller: &RouteCaller<'_>,
    request: Arc<Request>,
) -> Result<Reply, CallError> {
    // A broker whose registration is refused is alive all the same, and keeps the topics that it has.
    services.brokers.renew(caller, &request.broker()?)?;
    let bytes = request.body.len();
    budget::wait_for(budget::cost::of_text(bytes) - bytes).await?;
    let work = if is_compressed(&request.body) { bytes * INFLATION_MAX } else { bytes };
    let registration = blocking::sized(work, move || decode_registration(&request)).await?;
    let Registered { master, order } = services.brokers.register(caller, registration).await?;
    // A broker of 4.9 takes an empty table to mean that no topic is ordered, so that differs from no table.
    let reply = match order {
        Some(table) => kv_table(table).await?,
        None => Reply::default(),
    };
    Ok(match master {
        Some(master) => {
            reply.with_field("masterAddr", master.key.address).with_field("haServerAddr", master.ha_address)
        }
        None => reply,
    })
}

/// Brokers create a topic for each cluster and each group.
fn system_topics(routes: &Routes) -> Reply {
    let names = routes.groups().iter().flat_map(|(name, group)| [&**name, group.cluster()]);
    Reply::topics(names, routes.brokers().next().map(|broker| &*broker.info.key.address))
}

/// A topic's flags are those that it has in its first group.
async fn topics_flagged(routes: Routes, with: i32, without: i32) -> Result<Reply, CallError> {
    let is_listed = move |routes: &Routes, topic: &str| {
        let queues = routes.holders(topic).find_map(|(_, group)| group.queues(topic));
        queues.is_some_and(|queues| queues.sys_flag & (with | without) == with)
    };
    topics_where(routes, is_listed).await
}

async fn topics_where(
    routes: Routes,
    is_listed: impl Fn(&Routes, &str) -> bool + Send + 'static,
) -> Result<Reply, CallError> {
    let count = routes.size();
    list(count, move || {
        Reply::topics(routes.topics().map(|name| &**name).filter(|name| is_listed(&routes, name)), None)
    })
    .await
}

async fn kv_table(table: KvTable) -> Result<Reply, CallError> {
    let bytes: usize = table.iter().map(|(key, value)| key.len() + value.len()).sum();
    list(table.len() + bytes / LISTED_BYTES, move || Reply::kv_table(&table)).await
}

async fn list(items: usize, render: impl FnOnce() -> Reply + Send + 'static) -> Result<Reply, CallError> {
    budget::wait_for(items * LISTED_BYTES).await?;
    Ok(blocking::sized(items * LISTED_BYTES, render).await)
}
