//! The replies, with the JSON of their bodies.

use std::collections::{BTreeMap, BTreeSet};

use base::json;
use model::routes::{Broker, BrokerId, Group, KvTable, Name, Route, Routes};
use serde::Serialize;

use crate::bare_keys;
use crate::registration::{MappingJson, QueuesJson};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    Ok = 0,
    Error = 1,
    Busy = 2,
    UnknownCode = 3,
    Denied = 16,
    NoTopic = 17,
    NoKey = 22,
}

#[derive(Default)]
pub struct Reply {
    pub status: Status,
    pub remark: Option<String>,
    pub fields: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GroupJson<'a> {
    broker_addrs: BTreeMap<i64, &'a str>,
    broker_name: &'a str,
    cluster: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    enable_acting_master: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone_name: Option<&'a str>,
}

impl Reply {
    pub fn failure(status: Status, remark: impl ToString) -> Self {
        Self { status, remark: Some(remark.to_string()), ..Self::default() }
    }

    pub fn of_body(body: Vec<u8>) -> Self {
        Self { body, ..Self::default() }
    }

    pub fn with_field(mut self, name: &str, value: impl ToString) -> Self {
        self.fields.insert(name.into(), value.to_string());
        self
    }

    pub fn route(topic: &str, route: &Route, is_standard_json: bool) -> Self {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct RouteJson<'a> {
            broker_datas: Vec<GroupJson<'a>>,
            filter_server_table: BTreeMap<&'a str, &'a [Name]>,
            #[serde(skip_serializing_if = "Option::is_none")]
            order_topic_conf: Option<&'a str>,
            queue_datas: Vec<QueuesJson>,
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            topic_queue_mapping_by_broker: BTreeMap<&'a str, MappingJson>,
        }

        let shares = || route.shares.iter();
        let brokers = shares().flat_map(|share| share.group.brokers.values()).map(|broker| &broker.info);
        let filtering = brokers.filter(|info| !info.filter_servers.is_empty());
        let mappings = shares().filter_map(|share| {
            Some((&*share.name, MappingJson::new(topic, &share.name, share.group.mappings.get(topic)?)))
        });
        let body = RouteJson {
            broker_datas: shares()
                .map(|share| GroupJson::new(&share.name, &share.group, share.brokers()))
                .collect(),
            filter_server_table: filtering.map(|info| (&*info.key.address, &*info.filter_servers)).collect(),
            order_topic_conf: route.order.as_deref(),
            queue_datas: shares().map(|share| QueuesJson::new(&share.name, share.queues)).collect(),
            topic_queue_mapping_by_broker: mappings.collect(),
        };
        Self::of_body(if is_standard_json { json::to_vec(&body) } else { bare_keys::to_vec(&body) })
    }

    pub fn cluster_info(routes: &Routes) -> Self {
        #[derive(Serialize, Default)]
        #[serde(rename_all = "camelCase")]
        struct ClusterInfo<'a> {
            broker_addr_table: BTreeMap<&'a str, GroupJson<'a>>,
            cluster_addr_table: BTreeMap<&'a str, Vec<&'a str>>,
        }

        let mut body = ClusterInfo::default();
        for (name, group) in routes.groups() {
            body.broker_addr_table.insert(name, GroupJson::new(name, group, true_ids(group)));
            body.cluster_addr_table.entry(group.cluster()).or_default().push(name);
        }
        Self::of_body(bare_keys::to_vec(&body))
    }

    pub fn member_group(cluster: &str, broker_name: &str, group: Option<&Group>) -> Self {
        let broker_addrs = addresses(group.into_iter().flat_map(true_ids));
        let members =
            GroupJson { broker_addrs, broker_name, cluster, enable_acting_master: None, zone_name: None };
        Self::of_body(bare_keys::to_vec(&BTreeMap::from([("brokerMemberGroup", members)])))
    }

    pub fn topics<'a>(names: impl Iterator<Item = &'a str>, broker_addr: Option<&str>) -> Self {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct TopicList<'a> {
            #[serde(skip_serializing_if = "Option::is_none")]
            broker_addr: Option<&'a str>,
            topic_list: BTreeSet<&'a str>,
        }

        Self::of_body(json::to_vec(&TopicList { broker_addr, topic_list: names.collect() }))
    }

    pub fn kv_table(table: &KvTable) -> Self {
        Self::of_body(json::to_vec(&BTreeMap::from([("table", BTreeMap::from_iter(table))])))
    }
}

impl<'a> GroupJson<'a> {
    fn new(name: &'a str, group: &'a Group, brokers: impl Iterator<Item = (BrokerId, &'a Broker)>) -> Self {
        Self {
            broker_addrs: addresses(brokers),
            broker_name: name,
            cluster: group.cluster(),
            enable_acting_master: Some(group.allows_acting_master()),
            zone_name: group.zone(),
        }
    }
}

fn true_ids(group: &Group) -> impl Iterator<Item = (BrokerId, &Broker)> {
    group.brokers.iter().map(|(id, broker)| (*id, broker))
}

fn addresses<'a>(brokers: impl Iterator<Item = (BrokerId, &'a Broker)>) -> BTreeMap<i64, &'a str> {
    brokers.map(|(id, broker)| (id.0, &*broker.info.key.address)).collect()
}
