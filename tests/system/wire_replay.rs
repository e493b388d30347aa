//! Replays what the Java and Go SDKs send, and checks every field of every response.

use anyhow::Result;
use harness::{Connection, Message, Node, Stream, md5};
use serde_json::{Value, json};

use crate::call::with;
use crate::{seeded, started};

/// Takes out a field whose value differs from run to run.
fn take(message: &mut Message, field: &str) -> Value {
    message.body.as_object_mut().and_then(|body| body.remove(field)).unwrap_or_default()
}

fn message(kind: &str, body: Value) -> Message {
    Message { kind: kind.into(), body }
}

fn success(kind: &str, fields: Value) -> Message {
    message(kind, with(json!({"resultCode": 200, "errorCode": 0, "success": true}), fields))
}

fn failure(kind: &str, code: u16, fields: Value) -> Message {
    message(kind, with(json!({"resultCode": 500, "errorCode": code, "success": false}), fields))
}

struct Sdk {
    connection: Connection,
    stream: Stream,
    /// The fields that the SDK puts in every request.
    envelope: Value,
    tenant: &'static str,
}

impl Sdk {
    async fn java(node: &Node, version: &str, tenant: &'static str, abilities: Value) -> Result<Self> {
        let labels = json!({"source": "sdk", "module": "config", "AppName": "unknown", "taskId": "0", "tls.enable": "false"});
        let setup = json!({"clientVersion": format!("Nacos-Java-Client:v{version}"), "labels": labels});
        Self::connect(node, json!({"headers": {}}), tenant, with(setup, abilities)).await
    }

    async fn go(node: &Node) -> Result<Self> {
        let labels = json!({"source": "sdk", "module": "config", "AppName": "", "taskId": "0"});
        let setup =
            json!({"clientVersion": "Nacos-Go-Client:v2.3.5", "labels": labels, "clientAbilities": {}});
        Self::connect(node, json!({"requestId": ""}), "", setup).await
    }

    async fn connect(node: &Node, envelope: Value, tenant: &'static str, setup: Value) -> Result<Self> {
        let internal = with(envelope.clone(), json!({"module": "internal"}));
        let connection = Connection::dial(node.listen).await?;
        let mut check = connection.call("ServerCheckRequest", internal.clone()).await?;
        assert!(take(&mut check, "connectionId").as_str().is_some_and(|id| !id.is_empty()));
        assert_eq!(check, success("ServerCheckResponse", json!({"supportAbilityNegotiation": true})));

        let stream = connection.open_stream().await?;
        stream.send("ConnectionSetupRequest", with(with(internal, setup), json!({"tenant": tenant})))?;
        Ok(Self { connection, stream, envelope: with(envelope, json!({"module": "config"})), tenant })
    }

    fn key(&self) -> Value {
        json!({"dataId": "app", "group": "G", "tenant": self.tenant})
    }

    async fn call(&self, kind: &str, fields: Value) -> Result<Message> {
        self.connection.call(kind, with(self.envelope.clone(), fields)).await
    }

    async fn is_set_up(&mut self) -> Result<()> {
        let abilities = json!({"fuzzyWatch": true, "supportPersistentInstanceByGrpc": true});
        let ack = json!({"headers": {}, "module": "internal", "abilityTable": abilities});
        assert_eq!(self.stream.expect("SetupAckRequest").await?.body, ack);
        Ok(())
    }

    async fn listens(&self, fields: Value, held: &str, changed: bool) -> Result<()> {
        let entries = json!({"configListenContexts": [with(self.key(), json!({"md5": held}))]});
        let reply = self.call("ConfigBatchListenRequest", with(fields, entries)).await?;
        let changed = Vec::from_iter(changed.then(|| self.key()));
        assert_eq!(reply, success("ConfigChangeBatchListenResponse", json!({"changedConfigs": changed})));
        Ok(())
    }

    async fn fetches(&self, fields: Value, content: &str) -> Result<()> {
        let mut reply = self.call("ConfigQueryRequest", with(self.key(), fields)).await?;
        assert!(take(&mut reply, "lastModified").as_u64().is_some_and(|ms| ms > 1_700_000_000_000));
        let config = json!({"content": content, "md5": md5(content), "contentType": "text", "beta": false});
        assert_eq!(reply, success("ConfigQueryResponse", config));
        Ok(())
    }

    async fn is_notified(&mut self, ack_kind: &str, ack: Value) -> Result<()> {
        let mut push = self.stream.expect("ConfigChangeNotifyRequest").await?;
        let id = take(&mut push, "requestId");
        assert!(id.as_str().is_some_and(|id| !id.is_empty()));
        assert_eq!(push.body, with(self.key(), json!({"headers": {}, "module": "config"})));
        self.stream.send(ack_kind, with(ack, json!({"resultCode": 200, "errorCode": 0, "requestId": id})))
    }

    /// A Java client follows a push with a listen, a query and another listen.
    async fn follows_a_push_like_java(&mut self, held: &str, content: &str) -> Result<()> {
        self.is_notified("ConfigChangeNotifyResponse", json!({"success": true})).await?;
        self.listens(json!({"listen": true}), held, true).await?;
        self.fetches(json!({"notify": true}), content).await?;
        self.listens(json!({"listen": true}), &md5(content), false).await
    }
}

#[tokio::test]
async fn java_2_0_3_listens_to_an_absent_config_and_is_notified_of_its_creation() -> Result<()> {
    let cluster = started(3, &[]).await?;
    let abilities = json!({"abilities": {
        "remoteAbility": {"supportRemoteConnection": true},
        "configAbility": {"supportRemoteMetrics": true},
        "namingAbility": {"supportDeltaPush": false, "supportRemoteMetric": false},
    }});
    let mut java = Sdk::java(&cluster[0], "2.0.3", "", abilities).await?;
    let reply = java.call("ConfigQueryRequest", with(java.key(), json!({"notify": false}))).await?;
    let absent = json!({"message": "config data not exist", "lastModified": 0, "beta": false});
    assert_eq!(reply, failure("ConfigQueryResponse", 300, absent));
    java.listens(json!({"listen": true}), "", false).await?;

    cluster[1].http().write("app", "a=1").await?;
    assert_eq!(md5("a=1"), "3872c9ae3f427af0be0ead09d07ae2cf");
    java.follows_a_push_like_java("", "a=1").await
}

#[tokio::test]
async fn java_2_5_1_loses_a_compare_and_set_and_unlistens() -> Result<()> {
    let cluster = seeded(&[]).await?;
    let mut java = Sdk::java(&cluster[1], "2.5.1", "", json!({"abilityTable": {}})).await?;
    java.is_set_up().await?;
    java.listens(json!({"listen": true}), &md5("a=1"), false).await?;

    let extras = json!({"type": "text", "encryptedDataKey": "", "appName": null});
    let publish =
        |held| with(java.key(), json!({"content": "a=3", "casMd5": md5(held), "additionMap": extras}));
    let lost = json!({"message": "Cas publish fail, server md5 may have changed."});
    assert_eq!(
        java.call("ConfigPublishRequest", publish("a=2")).await?,
        failure("ConfigPublishResponse", 500, lost)
    );
    java.fetches(json!({"notify": false}), "a=1").await?;

    java.listens(json!({"listen": false}), &md5("a=1"), false).await?;
    assert_eq!(cluster[1].http().metric("listens").await?, 0.0);

    assert_eq!(
        java.call("ConfigPublishRequest", publish("a=1")).await?,
        success("ConfigPublishResponse", json!({}))
    );
    assert_eq!(
        java.call("ConfigRemoveRequest", java.key()).await?,
        success("ConfigRemoveResponse", json!({}))
    );
    assert_eq!(java.call("HealthCheckRequest", json!({})).await?, success("HealthCheckResponse", json!({})));
    Ok(())
}

#[tokio::test]
async fn java_3_0_3_names_the_public_namespace_and_starts_a_fuzzy_watch() -> Result<()> {
    let cluster = seeded(&[]).await?;
    let abilities = json!({"abilityTable": {"fuzzyWatch": true, "lock": true, "mcp": true}});
    let mut java = Sdk::java(&cluster[2], "3.0.3", "public", abilities).await?;
    java.is_set_up().await?;
    java.listens(json!({"listen": true}), "", true).await?;
    java.fetches(json!({"notify": true}), "a=1").await?;
    java.listens(json!({"listen": true}), &md5("a=1"), false).await?;

    cluster[0].http().write("app", "a=2").await?;
    java.follows_a_push_like_java(&md5("a=1"), "a=2").await?;

    let watch = json!({"groupKeyPattern": "public>>G>>app*", "watchType": "WATCH", "initializing": true});
    assert_eq!(
        java.call("ConfigFuzzyWatchRequest", watch).await?,
        success("ConfigFuzzyWatchResponse", json!({}))
    );
    let contexts = json!([{"groupKey": "app+G+public", "changedType": "ADD_CONFIG"}]);
    for fields in [
        json!({"syncType": "FUZZY_WATCH_INIT_NOTIFY", "totalBatch": 1, "currentBatch": 1, "contexts": contexts}),
        json!({"syncType": "FINISH_FUZZY_WATCH_INIT_NOTIFY"}),
    ] {
        let mut push = java.stream.expect("ConfigFuzzyWatchSyncRequest").await?;
        let ack = json!({"resultCode": 200, "errorCode": 0, "success": true, "requestId": take(&mut push, "requestId")});
        assert_eq!(
            push.body,
            with(json!({"headers": {}, "module": "config", "groupKeyPattern": "public>>G>>app*"}), fields)
        );
        java.stream.send("ConfigFuzzyWatchSyncResponse", ack)?;
    }
    Ok(())
}

#[tokio::test]
async fn go_2_3_5_listens_and_is_notified() -> Result<()> {
    let cluster = seeded(&[]).await?;
    let mut go = Sdk::go(&cluster[0]).await?;
    let listen = json!({"dataId": "", "group": "", "tenant": "", "listen": true});
    go.listens(listen.clone(), &md5("a=1"), false).await?;

    let blanks =
        json!({"tag": "", "appName": "", "betaIps": "", "type": "", "src_user": "", "encryptedDataKey": ""});
    let publish = with(go.key(), json!({"content": "a=2", "casMd5": "", "additionMap": blanks}));
    let writer = Sdk::go(&cluster[1]).await?;
    assert_eq!(
        writer.call("ConfigPublishRequest", publish).await?,
        success("ConfigPublishResponse", json!({}))
    );

    go.is_notified("NotifySubscriberResponse", json!({"success": false, "message": ""})).await?;
    go.listens(listen, &md5("a=1"), true).await?;
    go.fetches(json!({"tag": ""}), "a=2").await
}
