//! Compares raftconf's answers with those that RocketMQ's name server has given to the same calls.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use harness::rocketmq::{Answer, Call, MockBroker, Remoting, RocketMq};
use harness::{Subnet, eventually};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{get_kv, namesrv, put_kv, started, wipe};

const MAPPING: &str = r#""topicQueueMappingInfoMap":{"Static":{"bname":"c","currIdMap":{0:0,1:2},"dirty":false,"epoch":7,"scope":"__global__","topic":"Static","totalQueues":4}},"topicConfigTable""#;

/// The calls that 4.9 and 5.x answer alike.
fn common_calls() -> Vec<Call> {
    let (master, slave, b) = (MockBroker::new("a", 0), MockBroker::new("a", 1), MockBroker::new("b", 0));
    let (other, changed) =
        (MockBroker { cluster: "D".into(), ..b }, MockBroker { counter: 2, ..master.clone() });
    let (bare, kv) = (|code| Call::new(code, &[]), |code, key| Call { code, ..get_kv("N|%", key) });
    let version_of = |broker: &MockBroker| broker.call(322).with_body(broker.version());
    let flagged = |name: &str, topic: &mut Value| {
        topic["topicSysFlag"] = name.strip_prefix("Flag").map_or(0, |flag| flag.parse().unwrap()).into()
    };
    let topics = ["T", "U", "%RETRY%g", "Flag1", "Flag2", "Flag3"];
    let lists = [106, 206, 304, 311, 312, 313]
        .map(bare)
        .into_iter()
        .chain(["C", "D", "Absent"].map(|name| bare(224).with("cluster", name)));
    let empty = [
        kv(101, "k"),
        kv(219, ""),
        kv(102, "k"),
        Call::route("T"),
        version_of(&master),
        wipe("a"),
        master.call(104),
    ];
    let settings = [
        put_kv("N|%", "k", "配\"\n"),
        put_kv("N|%", "7", ""),
        kv(101, "k"),
        kv(101, "7"),
        kv(219, ""),
        kv(102, "k"),
        kv(102, "7"),
        kv(219, ""),
    ];
    let brokers = [
        slave.register(["T", "OfSlave"]),
        Call::route("T"),
        master.register_with(topics, flagged),
        slave.register(["T", "OfSlave"]),
        put_kv("ORDER_TOPIC_CONFIG", "T", "a:4;b:4"),
        other.register(["T", "V"]),
        Call::route("T"),
        Call { version: 317, ..Call::route("T") },
        Call { version: 317, ..Call::route("T").with("acceptStandardJsonOnly", true) },
        Call::route("OfSlave"),
        version_of(&master),
        version_of(&changed),
        master.register(topics).with("bodyCrc32", 1),
    ];
    let changes = [
        changed.register_with(["U"], |_, topic| topic["readQueueNums"] = 8.into()),
        version_of(&changed),
        Call::route("U"),
        wipe("a"),
        Call::route("T"),
        Call { code: 327, ..wipe("a") },
        Call::route("T"),
        bare(216).with("topic", "T").with("clusterName", "D"),
        Call::route("T"),
        bare(216).with("topic", "U"),
        Call::route("U"),
        master.call(104),
        Call::route("T"),
        slave.call(104),
        Call::route("T"),
        bare(106),
    ];
    empty
        .into_iter()
        .chain(lists.clone())
        .chain(settings)
        .chain(brokers)
        .chain(lists)
        .chain(changes)
        .collect()
}

fn calls_of_5() -> Vec<Call> {
    let [master, slave, west] = [("c", 0), ("c", 1), ("d", 0)].map(|(group, id)| MockBroker::new(group, id));
    let acting = |broker: &MockBroker| {
        broker.register(["Z", "Static"]).with("enableActingMaster", true).with("__ZONE_NAME", "East")
    };
    let with_mapping = |call: Call| {
        let body = String::from_utf8_lossy(&call.body).replace("\"topicConfigTable\"", MAPPING);
        call.with_body(body)
    };
    let in_zone =
        |zone| Call { version: 317, ..Call::route("Z").with("__ZONE_MODE", true).with("__ZONE_NAME", zone) };
    let single = |group| {
        let queues = json!({"brokerName": group, "perm": 4, "readQueueNums": 1, "topicSysFlag": 0, "writeQueueNums": 2});
        Call::new(217, &[("topic", "Single")]).with_body(json!({"queueDatas": [queues]}))
    };
    let elected = MockBroker { id: 0, state_version: 2, ..slave.clone() };
    vec![
        Call::new(9999, &[]),
        master.call(901),
        master.call(904),
        master.register(["Z"]),
        single("absent"),
        Call::route("Single"),
        with_mapping(acting(&master)),
        acting(&slave),
        west.register(["Z", "West"]).with("__ZONE_NAME", "west"),
        master.call(901),
        Call::route("Static"),
        in_zone("EAST"),
        in_zone("north"),
        single("c"),
        Call::route("Single"),
        master.call(104),
        in_zone("north"),
        acting(&elected),
        acting(&master),
        Call::route("Z"),
    ]
}

/// Leaves out what clients do not depend on: the order of lists, the remark, and which broker 304 names.
fn describe(call: &Call, answer: &Answer, is_5: bool) -> Result<String> {
    fn normalize(value: &mut Value, is_5: bool) {
        match value {
            Value::Array(items) => {
                items.iter_mut().for_each(|item| normalize(item, is_5));
                items.sort_by_key(Value::to_string);
            }
            Value::Object(fields) => {
                fields.retain(|name, _| {
                    is_5 || !["enableActingMaster", "stateVersion"].contains(&name.as_str())
                });
                fields.entry("brokerAddr").and_modify(|address| *address = "any".into());
                fields.values_mut().for_each(|field| normalize(field, is_5));
                fields.sort_keys();
            }
            _ => {}
        }
    }
    let mut body = if answer.body.is_empty() { Value::Null } else { answer.json()? };
    normalize(&mut body, is_5);
    let keys = if answer.has_bare_keys() { " with bare keys" } else { "" };
    Ok(format!(
        "{} {:?}\n  {} {:?} {body}{keys}\n",
        call.code,
        call.fields.values().join(" "),
        answer.code,
        answer.fields
    ))
}

async fn transcript(server: SocketAddr, is_5: bool, is_binary: bool) -> Result<String> {
    let (mut channel, mut lines) = (Remoting::connect(server).await?, String::new());
    for call in common_calls().into_iter().chain(if is_5 { calls_of_5() } else { Vec::new() }) {
        let call = Call { is_binary, version: call.version.min(if is_5 { 479 } else { 407 }), ..call };
        lines += &describe(&call, &channel.call(&call).await?, is_5)?;
        // RocketMQ 5 answers before it has removed the broker.
        let has_left = async || {
            let brokers = channel.ok(&Call::new(106, &[])).await?.body;
            ensure!(call.code != 104 || !brokers.contains(&call.fields["brokerAddr"]), "it is listed");
            Ok(())
        };
        eventually("the broker to leave", has_left).await?;
    }
    Ok(lines)
}

fn fixture(is_5: bool) -> PathBuf {
    format!("{}/tests/fixtures/rocketmq/answers-{}.txt", env!("CARGO_MANIFEST_DIR"), if is_5 { 5 } else { 4 })
        .into()
}

#[tokio::test]
#[ignore = "needs RocketMQ"]
async fn record_the_answers_of_rocketmq() -> Result<()> {
    for release in RocketMq::releases()? {
        let subnet = Subnet::claim()?;
        let (address, is_5) = (subnet.peer(1), release.is_5());
        let _server = release.start_name_server(address).await?;
        fs::write(fixture(is_5), transcript(address, is_5, false).await?)?;
    }
    Ok(())
}

#[tokio::test]
async fn the_answers_are_those_of_rocketmq_in_both_encodings() -> Result<()> {
    for (is_5, is_binary) in [(true, false), (true, true), (false, false)] {
        let cluster = started(1, &[]).await?;
        let (own, recorded) =
            (transcript(namesrv(&cluster, 0), is_5, is_binary).await?, fs::read_to_string(fixture(is_5))?);
        let calls = own.lines().tuples().zip_eq(recorded.lines().tuples());
        let differences = calls.filter(|(own, recorded): &((&str, &str), _)| own != recorded);
        let report =
            differences.map(|((call, own), (_, recorded))| format!("{call}\n{own}\n{recorded}")).join("\n");
        assert!(report.is_empty(), "raftconf, and then RocketMQ:\n{report}");
    }
    Ok(())
}
