//! The bodies that brokers send: their topics, as JSON or compressed, and their versions.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use base::budget;
use flate2::bufread::{DeflateDecoder, ZlibDecoder};
use itertools::Itertools;
use model::deserialize_bounded;
use model::routes::{BrokerId, BrokerInfo, DataVersion, Group, Mapping, Name, Perm, Queues, Registration};
use serde::{Deserialize, Deserializer, Serialize};

use crate::bare_keys;
use crate::error::CallError;
use crate::request::{REGISTRATION_BYTES_MAX, Request, ZONE_NAME};

/// The first version, 5.0.0, whose compressed bodies end with mappings.
const MAPPINGS_FROM: i32 = 413;
/// Inflating takes as long as parsing a body that is this many times larger.
pub const INFLATION_MAX: usize = 1000;
const ITEM_BYTES_MAX: usize = 1 << 20;
/// The memory that a topic takes in the registration and in its plan, besides its name.
const ITEM_MEMORY: usize = 256;
const FILTER_SERVERS_MAX: usize = 32;
const ZLIB_FIRST_BYTE: u8 = 0x78;

#[derive(Serialize, Deserialize, Default)]
#[serde(rename_all = "camelCase")]
pub struct VersionJson {
    counter: i64,
    /// 4.9 has none.
    #[serde(default)]
    state_version: i64,
    timestamp: i64,
}

/// A broker's `TopicConfig`, or a `QueueData` of a route.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueuesJson {
    #[serde(default)]
    pub broker_name: Option<Name>,
    perm: i32,
    read_queue_nums: i32,
    #[serde(default)]
    topic_sys_flag: i32,
    write_queue_nums: i32,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MappingJson {
    bname: Name,
    #[serde(default)]
    curr_id_map: BTreeMap<i32, i32>,
    #[serde(default)]
    dirty: bool,
    epoch: i64,
    scope: Name,
    topic: Name,
    total_queues: i32,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase")]
struct Body {
    #[serde(default)]
    filter_server_list: FilterServers,
    topic_config_serialize_wrapper: Topics,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase")]
struct Topics {
    data_version: VersionJson,
    topic_config_table: BTreeMap<Name, QueuesJson>,
    #[serde(default)]
    topic_queue_mapping_info_map: BTreeMap<Name, MappingJson>,
}

#[derive(Default)]
struct FilterServers(Vec<Name>);

impl<'de> Deserialize<'de> for FilterServers {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        deserialize_bounded(
            json,
            FILTER_SERVERS_MAX,
            format_args!("it has over {FILTER_SERVERS_MAX} filter servers"),
        )
        .map(Self)
    }
}

/// A 5.x broker says `compressed=false` even when it compresses, so only the first byte tells.
pub fn is_compressed(body: &[u8]) -> bool {
    body.first().is_some_and(|first| *first != b'{')
}

pub fn decode_registration(request: &Request) -> Result<Registration, CallError> {
    let (checksum, bytes) = (request.number::<u32>("bodyCrc32")?.unwrap_or(0), &request.body[..]);
    if checksum != 0 && checksum != crc32fast::hash(bytes) & i32::MAX as u32 {
        return Err(CallError::Checksum);
    }
    let has_mappings = request.header.version >= MAPPINGS_FROM;
    let Body { filter_server_list, topic_config_serialize_wrapper: topics } = match bytes {
        [] => Body::default(),
        [ZLIB_FIRST_BYTE, ..] => inflate(ZlibDecoder::new(bytes), has_mappings)?,
        // rocketmq-rust leaves out zlib's header.
        _ if is_compressed(bytes) => inflate(DeflateDecoder::new(bytes), has_mappings)?,
        _ => bare_keys::from_slice(bytes)?,
    };
    let timeout = request.number("heartbeatTimeoutMillis")?.map(Duration::from_millis);
    let info = BrokerInfo {
        key: request.broker()?,
        id: BrokerId(request.number("brokerId")?.ok_or(CallError::MissingField("brokerId"))?),
        cluster: request.name("clusterName")?,
        ha_address: request.optional("haServerAddr").unwrap_or_default().into(),
        zone: request.optional(ZONE_NAME).map(Name::from),
        acts_as_master: request.flag("enableActingMaster"),
        timeout: timeout.unwrap_or(BrokerInfo::DEFAULT_TIMEOUT),
        filter_servers: filter_server_list.0,
    };
    let mappings = topics.topic_queue_mapping_info_map.into_iter();
    Ok(Registration {
        info,
        version: topics.data_version.into(),
        topics: topics.topic_config_table.into_iter().map(|(name, queues)| (name, queues.into())).collect(),
        mappings: mappings.map(|(topic, mapping)| (topic, Arc::new(mapping.into()))).collect(),
    })
}

/// Returns the queues of one topic, by group.
pub fn decode_single_topic(body: &[u8]) -> Result<Vec<(Name, Queues)>, CallError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Route {
        #[serde(default)]
        queue_datas: Vec<QueuesJson>,
    }

    let all = bare_keys::from_slice::<Route>(body)?.queue_datas.into_iter();
    Ok(all.filter_map(|queues| Some((queues.broker_name.clone()?, queues.into()))).collect())
}

/// The stream has the version, the topics, the filter servers and the mappings. Each item has its length before it,
/// and each list its count.
fn inflate(stream: impl Read, has_mappings: bool) -> Result<Body, CallError> {
    let mut items = Items { stream: BufReader::new(stream), bytes: 0 };
    let mut topics = Topics { data_version: bare_keys::from_slice(&items.next()?)?, ..Topics::default() };
    for _ in 0..items.count()? {
        let (name, queues) = parse_topic(&items.next()?).ok_or_else(|| invalid("a topic is malformed"))?;
        topics.topic_config_table.insert(name, queues);
    }
    let filter_server_list = bare_keys::from_slice(&items.next()?)?;
    for _ in 0..if has_mappings { items.count()? } else { 0 } {
        let mapping: MappingJson = bare_keys::from_slice(&items.next()?)?;
        topics.topic_queue_mapping_info_map.insert(mapping.topic.clone(), mapping);
    }
    Ok(Body { filter_server_list, topic_config_serialize_wrapper: topics })
}

/// Parses `name read write perm filterType`, which 5.x follows with attributes. The system flag is not sent.
fn parse_topic(item: &[u8]) -> Option<(Name, QueuesJson)> {
    let (name, read, write, perm, _filter_type) = str::from_utf8(item).ok()?.split(' ').next_tuple()?;
    let (read_queue_nums, write_queue_nums, perm) =
        (read.parse().ok()?, write.parse().ok()?, perm.parse().ok()?);
    Some((
        name.into(),
        QueuesJson { broker_name: None, perm, read_queue_nums, topic_sys_flag: 0, write_queue_nums },
    ))
}

struct Items<R> {
    stream: BufReader<R>,
    bytes: usize,
}

impl<R: Read> Items<R> {
    fn count(&mut self) -> io::Result<usize> {
        self.number(Group::TOPICS_MAX, "topics")
    }

    fn next(&mut self) -> Result<Vec<u8>, CallError> {
        let length = self.number(ITEM_BYTES_MAX, "bytes in one item")?;
        self.bytes += length;
        if self.bytes > REGISTRATION_BYTES_MAX {
            return Err(invalid(format!("it inflates to over {} MiB", REGISTRATION_BYTES_MAX >> 20)).into());
        }
        budget::take(ITEM_MEMORY + budget::cost::of_text(length))?;
        let mut item = vec![0; length];
        self.stream.read_exact(&mut item)?;
        Ok(item)
    }

    fn number(&mut self, limit: usize, what: &str) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.stream.read_exact(&mut bytes)?;
        match u32::from_be_bytes(bytes) as usize {
            number if number > limit => {
                Err(invalid(format!("it has {number} {what}, and the limit is {limit}")))
            }
            number => Ok(number),
        }
    }
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

impl From<VersionJson> for DataVersion {
    fn from(VersionJson { counter, state_version, timestamp }: VersionJson) -> Self {
        Self { state_version, counter, timestamp }
    }
}

impl From<DataVersion> for VersionJson {
    fn from(DataVersion { state_version, counter, timestamp }: DataVersion) -> Self {
        Self { counter, state_version, timestamp }
    }
}

impl QueuesJson {
    pub fn new(group: &Name, Queues { read, write, perm, sys_flag }: Queues) -> Self {
        let broker_name = Some(group.clone());
        Self {
            broker_name,
            perm: perm.0,
            read_queue_nums: read,
            topic_sys_flag: sys_flag,
            write_queue_nums: write,
        }
    }
}

impl From<QueuesJson> for Queues {
    fn from(json: QueuesJson) -> Self {
        Self {
            read: json.read_queue_nums,
            write: json.write_queue_nums,
            perm: Perm(json.perm),
            sys_flag: json.topic_sys_flag,
        }
    }
}

impl MappingJson {
    pub fn new(topic: &str, group: &Name, mapping: &Mapping) -> Self {
        let Mapping { scope, total_queues, epoch, is_dirty: dirty, queue_ids: curr_id_map } = mapping.clone();
        Self { bname: group.clone(), curr_id_map, dirty, epoch, scope, topic: topic.into(), total_queues }
    }
}

impl From<MappingJson> for Mapping {
    fn from(MappingJson { curr_id_map, dirty, epoch, scope, total_queues, .. }: MappingJson) -> Self {
        Self { scope, total_queues, epoch, is_dirty: dirty, queue_ids: curr_id_map }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::{DeflateEncoder, ZlibEncoder};

    use super::*;
    use crate::frame::{Encoding, Header};

    const VERSION: &str = r#"{"counter":3,"stateVersion":1,"timestamp":2}"#;
    const MAPPING: &str =
        r#"{"bname":"b","currIdMap":{0:1},"dirty":false,"epoch":5,"scope":"s","topic":"T","totalQueues":8}"#;

    fn json() -> Vec<u8> {
        let topic = r#"{"attributes":{},"perm":6,"readQueueNums":4,"topicName":"T","topicSysFlag":0,"writeQueueNums":2}"#;
        let tables =
            format!(r#""topicConfigTable":{{"T":{topic}}},"topicQueueMappingInfoMap":{{"T":{MAPPING}}}"#);
        format!(
            r#"{{"filterServerList":[],"topicConfigSerializeWrapper":{{"dataVersion":{VERSION},{tables}}}}}"#
        )
        .into()
    }

    fn sized(item: &str) -> Vec<u8> {
        [&(item.len() as u32).to_be_bytes(), item.as_bytes()].concat()
    }

    fn items() -> Vec<u8> {
        let (one, topic) = (1_u32.to_be_bytes().to_vec(), r#"T 4 2 6 SINGLE_TAG {"a":"b c"}"#);
        [sized(VERSION), one.clone(), sized(topic), sized("[]"), one, sized(MAPPING)].concat()
    }

    fn zlib(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    }

    fn decode(body: &[u8], checksum: u32) -> Result<Registration, CallError> {
        let fields = [("brokerName", "b"), ("brokerAddr", "h:1"), ("clusterName", "C"), ("brokerId", "0")];
        let mut fields = BTreeMap::from(fields.map(|(name, value)| (name.into(), value.into())));
        fields.insert("bodyCrc32".into(), checksum.to_string());
        let header = Header { code: 103, version: MAPPINGS_FROM, fields, ..Header::default() };
        decode_registration(&Request { encoding: Encoding::Json, header, body: body.to_vec().into() })
    }

    #[test]
    fn all_three_forms_give_one_registration() {
        let mut raw = DeflateEncoder::new(Vec::new(), Compression::best());
        let raw = raw.write_all(&items()).and_then(|()| raw.finish()).unwrap();
        let [json, zlib, raw] = [json(), zlib(&items()), raw].map(|body| decode(&body, 0).unwrap());
        assert_eq!(
            (json.topics["T"].write, json.mappings["T"].queue_ids[&0], json.version.counter),
            (2, 1, 3)
        );
        assert!(json == zlib && json == raw);
    }

    #[test]
    fn the_checksum_has_no_top_bit() {
        let body = (0..)
            .map(|spaces| [json(), vec![b' '; spaces]].concat())
            .find(|body| crc32fast::hash(body) >> 31 == 1);
        let (checksum, body) = body.map(|body| (crc32fast::hash(&body), body)).unwrap();
        assert!(decode(&body, checksum - (1 << 31)).is_ok());
        assert!(matches!(decode(&body, checksum), Err(CallError::Checksum)));
    }

    #[test]
    fn inflating_stops_at_the_limit() {
        let topic = sized(&format!("T 4 2 6 {}", "x".repeat(ITEM_BYTES_MAX - 8)));
        let bomb = zlib(&[sized(VERSION), 100_u32.to_be_bytes().into(), topic.repeat(65)].concat());
        assert!(decode(&bomb, 0).unwrap_err().to_string().contains("inflates to over 64 MiB"));
    }

    #[test]
    fn fuzzed_registrations_are_decoded_or_refused() {
        base::fuzz::run(&[json(), items(), zlib(&items())], |body| {
            for registration in [decode(body, 0), decode(&zlib(body), 0)].into_iter().flatten() {
                assert!(registration.topics.len() <= Group::TOPICS_MAX);
            }
        });
    }
}
