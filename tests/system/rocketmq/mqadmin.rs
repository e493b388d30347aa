//! RocketMQ's own `mqadmin` and a real broker, against raftconf and against RocketMQ's name server.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use harness::rocketmq::{Remoting, RocketMq};
use harness::{eventually, flag};
use itertools::Itertools;

use super::{all_namesrvs, connect, get_kv, namesrv, prepared, route, started};
use crate::cli::cli;

/// Each command that calls a name server, but for those on the server's own settings.
const COMMANDS: &[&str] = &[
    "updateTopic -c C -t Orders -r 2 -w 2",
    "topicRoute -t Orders",
    "topicRoute -t Absent",
    "topicList",
    "topicClusterList -t Orders",
    "topicStatus -t Orders",
    "clusterList -m",
    "wipeWritePerm -b a",
    "topicRoute -t Orders -l",
    "addWritePerm -b a",
    "updateTopicPerm -c C -t Orders -p 4",
    "topicRoute -t Orders",
    "updateKvConfig -s N -k k -v value",
    "updateKvConfig -s N -k gone -v value",
    "deleteKvConfig -s N -k gone",
    "updateOrderConf -m put -t Orders -v a:2",
    "updateOrderConf -m get -t Orders",
    "updateOrderConf -m delete -t Orders",
    "deleteTopic -c C -t Orders",
    "topicRoute -t Orders",
];

/// The servers list topics in different orders, and have different addresses.
async fn printed(release: &RocketMq, server: SocketAddr, port: u16) -> Result<Vec<String>> {
    let broker = release.start_broker(&[server], "a", 0, port, "")?;
    let is_registered = async || {
        ensure!(route(&mut Remoting::connect(server).await?, "a").await? == "a 7 0", "{}", broker.output());
        Ok(())
    };
    eventually("the broker", is_registered).await?;
    let mut all = Vec::new();
    for command in COMMANDS {
        let [output, errors] = release.mqadmin(&[server], command, None).await?;
        let lines = output.lines().filter(|line| release.is_5() || !line.contains("enableActingMaster"));
        let lines = lines.sorted_by_key(|line| (*command == "topicList").then_some(*line)).join("\n");
        let code = errors.split("CODE: ").nth(1).and_then(|rest| rest.split_whitespace().next());
        ensure!(!lines.is_empty() || code.is_some(), "{command} prints nothing: {errors}");
        all.push(format!("{command}\n{lines}\n{code:?}").replace(&server.to_string(), "SERVER"));
    }
    Ok(all)
}

#[tokio::test]
#[ignore = "needs RocketMQ"]
async fn mqadmin_prints_the_same_against_both_and_the_kv_file_imports() -> Result<()> {
    for release in RocketMq::releases()? {
        let cluster = started(1, &[]).await?;
        let (address, port) = (cluster.subnet.peer(1), cluster.subnet.peer(1).port() + 10);
        let real = release.start_name_server(address).await?;
        let expected = printed(&release, address, port).await?;
        for (own, expected) in printed(&release, namesrv(&cluster, 0), port).await?.iter().zip(&expected) {
            assert_eq!(own, expected, "{}", release.version);
        }

        let new = started(1, &[]).await?;
        cli(new.running(), "rocketmq import")
            .arg(real.home().join("namesrv/kvConfig.json"))
            .says("Imported 1 of 1")
            .await?;
        assert_eq!(connect(&new, 0).await?.ok(&get_kv("N", "k")).await?.fields["value"], "value");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs RocketMQ"]
async fn the_signatures_of_mqadmin_and_of_a_broker_are_accepted() -> Result<()> {
    let mut cluster = prepared(
        1,
        &["--namesrv-readers=127.0.0.1", "--namesrv-brokers=key:broker", "--namesrv-admins=key:operator"],
    )?;
    let keys = cluster.dir.path().join("keys");
    fs::write(&keys, "broker=secret-1\noperator=secret-2\n")?;
    cluster[0].flags.push(flag("namesrv-keys-file", &keys));
    cluster.start().await?;
    let (servers, releases) = (all_namesrvs(&cluster), RocketMq::releases()?);
    let settings = r#"innerClientAuthenticationCredentials={"accessKey":"broker","secretKey":"secret-1"}
authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider"#;
    let _broker = releases[0].start_broker(&servers, "a", 0, cluster.subnet.peer(1).port(), settings)?;
    super::all_come_to_give(&cluster, "a", "a 7 0").await?;
    for release in releases {
        for (keys, words) in
            [(Some("accessKey: operator\nsecretKey: secret-2\n"), " OK"), (None, "may not administer")]
        {
            let printed = release.mqadmin(&servers, "wipeWritePerm -b a", keys).await?.concat();
            assert!(printed.contains(words), "{}: {printed}", release.version);
        }
    }
    Ok(())
}
