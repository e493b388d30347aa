//! The HTTP routes of service discovery, in each version.

use anyhow::Result;
use harness::{NamingClient, Reply};
use serde_json::{Value, json};

use super::{PERSISTENT, SERVICE, all_list, started_for_naming};
use crate::call::{call, column};

const AT: &str = "groupName=G&serviceName=orders&ip=192.0.2.1";
const OF: &str = "groupName=G&serviceName=orders";

#[tokio::test]
async fn each_version_registers_lists_and_deregisters() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let http = &cluster[0].http();
    for (base, hosts) in
        [("/v1/ns", "/hosts"), ("/v2/ns", "/hosts"), ("/v3/client/ns", ""), ("/v3/admin/ns", "")]
    {
        let change =
            async |method, more| match call(http, format!("{method} {base}/instance?{AT}&port=1{more}")) {
                call if base == "/v1/ns" => call.text().await.map(Value::from),
                call => call.bare().await,
            };
        let listed = async || call(http, format!("GET {base}/instance/list?{OF}")).bare().await;
        assert_eq!(change("POST", "&weight=2&metadata=a=1,b=2").await?, "ok");
        let list = listed().await?;
        let host = &list.pointer(hosts).unwrap()[0];
        assert_eq!(
            (&host["weight"], &host["metadata"]),
            (&json!(2.0), &json!({"a": "1", "b": "2"})),
            "{base}"
        );
        assert!(hosts.is_empty() || list["name"] == "G@@orders" && list["cacheMillis"] == 3000, "{list}");
        assert_eq!(change("DELETE", "").await?, "ok");
        assert_eq!(listed().await?.pointer(hosts), Some(&json!([])), "{base}");
    }
    Ok(())
}

#[tokio::test]
async fn a_full_beat_registers_and_missed_beats_first_mark_an_instance_and_then_remove_it() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let http = &cluster[0].http();
    let code = async |reply: Reply| anyhow::Ok(serde_json::from_str::<Value>(&reply.ok()?)?["code"].take());
    assert_eq!(code(http.beat(SERVICE, 1).await?).await?, 20404);
    let v3_beat = http.request("POST", &format!("/nacos/v3/client/ns/instance?{AT}&port=1&heartBeat=true"));
    assert_eq!(code(Reply::to(v3_beat).await?).await?, 21003);

    let metadata = json!({
        "preserved.heart.beat.interval": "500",
        "preserved.heart.beat.timeout": "2000",
        "preserved.ip.delete.timeout": "12000",
    });
    let beat =
        json!({"ip": "192.0.2.1", "port": 1, "cluster": "c", "weight": 1, "metadata": metadata}).to_string();
    let answer = call(http, format!("PUT /v1/ns/instance/beat?{OF}")).form(&[("beat", beat)]).json().await?;
    assert_eq!(answer, json!({"code": 10200, "clientBeatInterval": 500, "lightBeatEnabled": true}));
    all_list(&cluster, &[]).await?;
    assert_eq!(code(http.beat(SERVICE, 1).await?).await?, 10200);
    http.wait_for_metric("naming_instances_expired_total", |count| count == 1.0).await?;
    let events = crate::releases::get(http, "/service/events?key=public/G/orders").await?;
    assert_eq!(
        column(&events["events"], "event"),
        json!(["removed", "unhealthy", "healthy", "unhealthy", "added"])
    );
    Ok(())
}

#[tokio::test]
async fn an_override_beats_what_the_provider_registers_later() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let (http, provider) = (&cluster[0].http(), NamingClient::connect(cluster[0].listen).await?);
    call(http, format!("PUT /v2/ns/instance?{AT}&port=1&weight=3")).refused(400, 21008, "no service").await?;
    provider.calls().register(SERVICE, 1).await?.ok()?;
    call(http, format!("PUT /v1/ns/instance?{AT}&port=1&weight=3&metadata=zone=a")).text().await?;
    call(http, format!("PUT /v2/ns/instance?{AT}&port=1&weight=10001")).refused(400, 21001, "weight").await?;
    let updated =
        call(http, format!("PUT /v1/ns/instance/metadata/batch?{OF}&metadata=rack=b")).json().await?;
    assert_eq!(updated, json!({"updated": ["192.0.2.1:1:unknown:DEFAULT:ephemeral"]}));

    provider.calls().deregister(SERVICE, 1).await?.ok()?;
    provider.calls().register(SERVICE, 1).await?.ok()?;
    let found = call(http, format!("GET /v1/ns/instance?{AT}&port=1")).json().await?;
    assert_eq!((&found["weight"], &found["metadata"]), (&json!(3.0), &json!({"zone": "a", "rack": "b"})));

    call(http, format!("PUT /v3/admin/ns/instance/partial?{AT}&port=1&enabled=false")).bare().await?;
    assert!(http.instances(SERVICE).await?.hosts.is_empty());
    let catalog = call(http, format!("GET /v1/ns/catalog/instances?{OF}&clusterName=DEFAULT")).json().await?;
    assert_eq!(column(&catalog["list"], "weight"), json!([3.0]));
    Ok(())
}

#[tokio::test]
async fn a_service_has_settings_and_its_protect_threshold_marks_all_as_healthy() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let http = &cluster[0].http();
    call(http, format!("POST /v1/ns/service?{OF}&protectThreshold=0.5&metadata=team=a")).text().await?;
    call(http, format!("POST /v3/admin/ns/service?{OF}")).refused(400, 21007, "exists").await?;
    for port in [1, 2, 3] {
        http.register(SERVICE, port, PERSISTENT).await?;
    }
    call(http, format!("DELETE /v2/ns/service?{OF}")).refused(400, 21009, "has instances").await?;
    for (port, healthy, only_healthy) in [(3, [1, 2].as_slice(), json!([1, 2])), (2, &[1, 2, 3], json!([1]))]
    {
        call(http, format!("PUT /v1/ns/health/instance?{AT}&port={port}&healthy=false")).text().await?;
        assert_eq!(http.instances(SERVICE).await?.healthy_ports(), healthy);
        let filtered = call(http, format!("GET /v1/ns/instance/list?{OF}&healthyOnly=true")).json().await?;
        assert_eq!(column(&filtered["hosts"], "port"), only_healthy);
    }
    let summary = json!({"name": SERVICE, "groupName": "G", "clusterCount": 1, "ipCount": 3, "healthyInstanceCount": 1, "triggerFlag": "true"});
    assert_eq!(
        call(http, "GET /v1/ns/catalog/services").json().await?,
        json!({"count": 1, "serviceList": [summary]})
    );
    assert_eq!(
        call(http, format!("GET /v2/ns/service?{OF}")).bare().await?["metadata"],
        json!({"team": "a"})
    );
    assert_eq!(
        call(http, "GET /v1/ns/service/list?groupName=G").json().await?,
        json!({"count": 1, "doms": [SERVICE]})
    );
    Ok(())
}

#[tokio::test]
async fn prometheus_gets_every_instance_with_valid_label_names() -> Result<()> {
    let cluster = started_for_naming(1, &[]).await?;
    let http = &cluster[0].http();
    http.register(SERVICE, 1, &[("metadata", "app.name=a\"b"), ("healthy", "false")]).await?;
    for path in ["", "/namespaceId/public", "/namespaceId/public/service/orders"] {
        let groups = call(http, format!("GET /prometheus{path}")).json().await?;
        assert_eq!(
            (column(&groups, "targets"), &groups[0]["labels"]["app_name"]),
            (json!([["192.0.2.1:1"]]), &json!("a\"b"))
        );
    }
    assert_eq!(call(http, "GET /prometheus/namespaceId/dev").json().await?, json!([]));
    for (name, value) in [("serviceCount", 1.0), ("ipCount", 1.0), ("subscriberCount", 0.0)] {
        assert_eq!(
            http.any_metric(&format!(r#"nacos_monitor{{module="naming",name="{name}"}}"#)).await?,
            value
        );
    }
    Ok(())
}
