//! The calls that a broker makes, without a broker.

use serde_json::{Map, Value, json};

use crate::rocketmq::client::Call;

#[derive(Clone)]
pub struct MockBroker {
    pub cluster: String,
    pub group: String,
    pub id: u16,
    pub address: String,
    pub state_version: u64,
    pub counter: u64,
}

impl MockBroker {
    /// Nothing connects to its address.
    pub fn new(group: &str, id: u16) -> Self {
        let address = format!("{group}.invalid:{}", 10911 + 10 * id);
        Self { cluster: "C".into(), group: group.into(), id, address, state_version: 0, counter: 1 }
    }

    /// Returns a call that names the broker.
    pub fn call(&self, code: i16) -> Call {
        let names =
            [("clusterName", &*self.cluster), ("brokerName", &self.group), ("brokerAddr", &self.address)];
        Call::new(code, &names).with("brokerId", self.id)
    }

    pub fn version(&self) -> Value {
        json!({"counter": self.counter, "stateVersion": self.state_version, "timestamp": 1_700_000_000_000_u64})
    }

    pub fn register<T: AsRef<str>>(&self, topics: impl IntoIterator<Item = T>) -> Call {
        self.register_with(topics, |_, _| {})
    }

    /// `edit` gets the name and the settings of each topic. They are those that a broker of 5.x sends.
    pub fn register_with<T: AsRef<str>>(
        &self,
        topics: impl IntoIterator<Item = T>,
        edit: impl Fn(&str, &mut Value),
    ) -> Call {
        let topic = |name: T| {
            let mut settings = json!({
                "attributes": {}, "order": false, "perm": 6, "readQueueNums": 4, "topicFilterType": "SINGLE_TAG",
                "topicName": name.as_ref(), "topicSysFlag": 0, "writeQueueNums": 4,
            });
            edit(name.as_ref(), &mut settings);
            (name.as_ref().into(), settings)
        };
        let table = json!({"dataVersion": self.version(), "topicConfigTable": Map::from_iter(topics.into_iter().map(topic))});
        let call = self.call(103).with("haServerAddr", format!("ha-{}", self.address));
        call.with("compressed", false)
            .with("bodyCrc32", 0)
            .with_body(json!({"filterServerList": [], "topicConfigSerializeWrapper": table}))
    }
}
