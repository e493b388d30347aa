//! Real producers, consumers and brokers, while raftconf's nodes and the brokers come and go.

use anyhow::{Context, Result, ensure};
use harness::rocketmq::RocketMq;
use harness::{SdkProcess, eventually};
use serde_json::{Value, json};

use super::{all_come_to_give, all_give, all_namesrvs, started};

const TOPIC: &str = "Orders";
const MESSAGES: u64 = 100_000;

async fn progress(client: &mut SdkProcess) -> Result<[u64; 3]> {
    Ok(serde_json::from_value(client.run(json!({"do": "progress"})).await?)?)
}

/// Lets the producer go on until it has sent `total`, while `fault` runs. It waits until each has been received.
async fn exchange<T>(
    client: &mut SdkProcess,
    total: u64,
    fault: impl Future<Output = Result<T>>,
) -> Result<T> {
    client.run(json!({"do": "send", "until": total})).await?;
    let (result, mut received) = (fault.await?, 0);
    while received < total {
        let has_advanced = async || {
            let now @ [_, distinct, _] = progress(client).await?;
            ensure!(distinct > received, "the counts of sent, received and failed stay at {now:?}");
            Ok(distinct)
        };
        received = eventually("more messages", has_advanced).await?;
    }
    Ok(result)
}

#[tokio::test]
#[ignore = "needs RocketMQ"]
async fn no_message_is_lost_while_nodes_and_brokers_come_and_go() -> Result<()> {
    for release in RocketMq::releases()? {
        let mut cluster = started(3, &[]).await?;
        let (servers, port) = (all_namesrvs(&cluster), cluster.subnet.peer(1).port());
        let start =
            |group, id, offset, settings| release.start_broker(&servers, group, id, port + offset, settings);
        let create_topic = async |offset| {
            let line = format!("updateTopic -b 127.0.0.1:{} -t {TOPIC} -r 2 -w 2", port + offset);
            release.mqadmin(&servers, &line, None).await.map(drop)
        };
        // The brokers have three ways to register between them.
        let (master, _slave) = (start("a", 0, 10, "")?, start("a", 1, 20, "")?);
        let _second = start("b", 0, 30, "compressedRegister=true\nforceRegister=false")?;
        all_come_to_give(&cluster, "C", "a 7 0,1; b 7 0").await.with_context(|| master.output())?;
        tokio::try_join!(create_topic(10), create_topic(30))?;
        all_come_to_give(&cluster, TOPIC, "a 6 0,1; b 6 0").await?;

        let addresses: Vec<_> = servers.iter().map(ToString::to_string).collect();
        let mut client =
            SdkProcess::built(&format!("rocketmq-{}", release.version), &addresses, json!({"topic": TOPIC}))
                .await?;
        exchange(&mut client, MESSAGES / 10, async { Ok(()) }).await?;
        let kill_leader = async {
            let leader = cluster.leader().await?;
            cluster[leader].kill();
            cluster.leader().await
        };
        exchange(&mut client, MESSAGES * 3 / 10, kill_leader).await?;
        let restart_all = async {
            cluster.nodes.iter_mut().for_each(|node| node.kill());
            cluster.start().await?;
            all_give(&cluster, TOPIC, "a 6 0,1; b 6 0").await
        };
        exchange(&mut client, MESSAGES * 5 / 10, restart_all).await?;
        assert_eq!(
            progress(&mut client).await?,
            [MESSAGES / 2, MESSAGES / 2, 0],
            "no send fails while the brokers run"
        );

        // What the master has not replicated would be lost with it, whatever the name server does.
        master.stop().await?;
        let replace_broker = async {
            all_give(&cluster, TOPIC, "a 6 1; b 6 0").await?;
            let third = start("c", 0, 40, "enableSplitRegistration=true\nsplitRegistrationSize=3")?;
            all_come_to_give(&cluster, "c", "c 7 0").await?;
            create_topic(40).await?;
            all_come_to_give(&cluster, TOPIC, "a 6 1; b 6 0; c 6 0").await.map(|()| third)
        };
        let _third = exchange(&mut client, MESSAGES * 7 / 10, replace_broker).await?;
        let knows_new_broker = async || {
            ensure!(
                client.run(json!({"do": "groups"})).await? == json!(["b", "c"]),
                "the producer has the old route"
            );
            Ok(())
        };
        eventually("the producer to poll", knows_new_broker).await?;
        exchange(&mut client, MESSAGES, async { Ok(()) }).await?;
        assert_eq!(client.run(json!({"do": "received_from"})).await?, json!(["a", "b", "c"]));

        let mut go = SdkProcess::built("go-rocketmq-2.1.2", &addresses, json!({})).await?;
        let echoed: Value = go.run(json!({"do": "exchange", "service": TOPIC, "content": "from Go"})).await?;
        assert_eq!(echoed, "from Go");
    }
    Ok(())
}
