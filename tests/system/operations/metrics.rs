//! The metrics of Nacos, and our own.

use anyhow::Result;
use harness::{Http, md5};
use itertools::Itertools;

use crate::access::{started_with_auth, user};
use crate::call::{call, publish};
use crate::{seeded, started};

async fn most_changed(http: &Http) -> Result<Vec<String>> {
    let text = http.get("/nacos/actuator/prometheus").await?.ok()?;
    Ok(text
        .lines()
        .filter_map(|line| line.strip_prefix("config_change_count"))
        .sorted()
        .map(Into::into)
        .collect())
}

#[tokio::test]
async fn the_series_of_nacos_count_what_they_name() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, mut listener, _idle) =
        (cluster[0].http(), cluster[0].client().await?, cluster[0].client().await?);
    listener.listen(&[("a", "")]).await?.ok()?;
    http.write("a", "1").await?;
    listener.next_notification().await?;
    for content in ["1", "2"] {
        listener.publish("b", content).await?.ok()?;
    }
    for data_id in ["a", "b", "absent"] {
        http.read(data_id).await?;
    }
    listener.query("absent").await?;
    call(&http, "GET /v1/cs/configs?search=blur&group=&dataId=a*").json().await?;
    call(&http, "GET /v1/cs/configs?search=accurate&group=&dataId=").json().await?;
    assert_eq!(
        (http.publish("a", "").await?.status, http.get("/nacos/no/such/route").await?.status),
        (400, 404)
    );
    let probe = [("Listening-Configs", format!("a\u{2}G\u{2}{}\u{1}", md5("1")))];
    let poll =
        call(&http, "POST /v1/cs/configs/listener").header("Long-Pulling-Timeout", "300000").form(&probe);
    let _poll = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(poll.text()));
    http.wait_for_metric("polls", |polls| polls == 1.0).await?;

    let in_config = |metric, name| format!(r#"{metric}{{module="config",name="{name}"}}"#);
    let monitors = [
        ("getConfig", 4),
        ("publish", 3),
        ("fuzzySearch", 1),
        ("configCount", 2),
        ("longPolling", 1),
        ("notifyTask", 0),
    ];
    let timers = [
        ("readConfigRt", 3),
        ("writeConfigRt", 2),
        ("readConfigRpcRt", 1),
        ("writeConfigRpcRt", 2),
        ("notifyRt", 3),
    ];
    let others = [
        (r#"nacos_monitor{module="core",name="longConnection"}"#, 2),
        (r#"nacos_config_subscriber{version="v1"}"#, 1),
        (r#"nacos_config_subscriber{version="v2"}"#, 1),
        (r#"nacos_exception_total{module="config",name="illegalArgument"}"#, 1),
        (
            r#"http_server_requests_seconds_count{exception="None",method="GET",outcome="SUCCESS",status="200",uri="/v1/cs/configs"}"#,
            4,
        ),
        (
            r#"grpc_server_requests_seconds_count{errorCode="300",module="config",requestClass="ConfigQueryRequest",success="false",throwableClass="None"}"#,
            1,
        ),
        ("raftconf_push_delay_seconds_count", 1),
        ("raftconf_is_leader", 1),
    ];
    let monitors = monitors.map(|(name, value)| (in_config("nacos_monitor", name), value));
    let timers = timers.map(|(name, value)| (in_config("nacos_timer_seconds_count", name), value));
    for (series, value) in
        itertools::chain!(monitors, timers, others.map(|(series, value)| (series.into(), value)))
    {
        assert_eq!(http.any_metric(&series).await?, f64::from(value), "{series}");
    }
    assert!(!http.get("/metrics").await?.ok()?.contains("no/such"));
    Ok(())
}

#[tokio::test]
async fn only_the_most_changed_configs_have_a_series_and_only_for_those_who_may_read_them() -> Result<()> {
    let cluster = started_with_auth(1, &["--top-changes", "2"]).await?;
    let admin = cluster[0].http();
    let change = async |key: &str, times: usize| {
        for version in 0..times {
            publish(&admin, key, &version.to_string()).await?;
        }
        anyhow::Ok(())
    };
    change("group=G&dataId=a", 2).await?;
    change("group=G&dataId=b", 3).await?;
    assert_eq!(most_changed(&admin).await?, [r#"{config="@G@a"} 2"#, r#"{config="@G@b"} 3"#]);
    change("tenant=dev&group=G&dataId=名", 4).await?;
    assert_eq!(most_changed(&admin).await?, [r#"{config="@G@b"} 3"#, r#"{config="dev@G@名"} 4"#]);

    assert_eq!(
        most_changed(&user(&admin, "reader", &[("r", "dev:*:*")]).await?).await?,
        [r#"{config="dev@G@名"} 4"#]
    );
    assert_eq!(most_changed(&Http::new(cluster[0].listen)).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn metrics_show_an_election_a_dead_member_and_an_unacked_push() -> Result<()> {
    let mut cluster = seeded(&[]).await?;
    let [leader, follower, _] = cluster.roles().await?;
    let (http, not_acking) = (cluster[follower].http(), cluster[follower].client().await?);
    not_acking.listen(&[("app", md5("a=1"))]).await?.ok()?;
    let elections = http.metric("leader_changes_total").await?;
    http.write("app", "a=2").await?;
    cluster[leader].kill();
    http.wait_for_metric("leader_changes_total", |changes| changes > elections).await?;
    http.wait_for_metric("voters_up", |up| up == 2.0).await?;
    http.wait_for_metric("push_retries_total", |retries| retries >= 1.0).await
}
