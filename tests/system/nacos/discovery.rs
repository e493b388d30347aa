//! A move of running applications from a real Nacos, by the steps of `docs/migration.md`.

use anyhow::Result;
use harness::Reply;
use serde_json::json;

use super::{ADMINS, real_nacos};
use crate::access::{ADMIN_PASSWORD, started_with_auth};
use crate::cli::cli;
use crate::clients::pairs::{Applications, PROGRAMS, stop};
use crate::clients::{addresses, clients};
use crate::migrate::Migration;
use crate::wait_for_latest_version;

#[tokio::test]
#[ignore = "needs NACOS_HOME: scripts/test-nacos"]
async fn no_call_fails_while_applications_move_one_by_one_and_a_mirror_is_killed() -> Result<()> {
    for client in clients(&PROGRAMS) {
        let ((nacos, _, subnet), cluster) = (real_nacos().await?, started_with_auth(3, &[]).await?);
        wait_for_latest_version(&cluster).await?;
        let (on_nacos, on_raftconf) = ([nacos.listen.to_string()], addresses(&cluster));
        let mut applications =
            Applications::new(client, &subnet, json!({"username": "nacos", "password": ADMIN_PASSWORD}));
        let old = applications.provider(&on_nacos, "old").await?;
        let mut left_behind = applications.consumer(&on_nacos).await?;

        let nodes: Vec<_> = cluster.nodes.iter().map(|node| node.listen).collect();
        let mirror = || {
            Migration::start(&[nacos.listen], &nodes, &[&ADMINS[..], &["--follow", "--instances"]].concat())
        };
        let [mut first, mut second] = [mirror()?, mirror()?];
        for mirror in [&mut first, &mut second] {
            mirror.wait_for_line("Following").await?;
        }
        let mut moved = applications.consumer(&on_raftconf).await?;
        moved.reaches(&["old"]).await?;

        let _new = applications.provider(&on_raftconf, "new").await?;
        drop(first);
        for consumer in [&mut left_behind, &mut moved] {
            consumer.reaches(&["new", "old"]).await?;
        }
        stop(old).await?;
        for consumer in [&mut left_behind, &mut moved] {
            consumer.reaches(&["new"]).await?;
        }
        drop(left_behind);
        second.interrupt()?.ends(0, &[]).await?;
        drop(nacos);
        moved.reaches(&["new"]).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs NACOS_HOME: scripts/test-nacos"]
async fn the_settings_and_persistent_instances_of_a_real_nacos_are_copied() -> Result<()> {
    let ((nacos, admin, subnet), cluster) = (real_nacos().await?, started_with_auth(1, &[]).await?);
    wait_for_latest_version(&cluster).await?;
    let (base, name) =
        if nacos.major == 2 { ("/nacos/v1/ns", "G@@db") } else { ("/nacos/v3/admin/ns", "db") };
    // Nacos would find the instance unhealthy unless its check is NONE, so the check is set first.
    let check = json!({"clusterName": "east", "healthChecker": r#"{"type":"NONE"}"#, "checkPort": "81", "useInstancePort4Check": "false"});
    let instance = json!({"clusterName": "east", "ip": subnet.http(9).ip(), "port": "1", "ephemeral": "false", "weight": "2", "metadata": "a=b"});
    let service = json!({"protectThreshold": "0.3", "metadata": "team=a"});
    for (method, path, form) in
        [("POST", "/service", service), ("PUT", "/cluster", check), ("POST", "/instance", instance)]
    {
        let request = || {
            admin
                .request(method, &format!("{base}{path}"))
                .query(&[("groupName", "G"), ("serviceName", name)])
        };
        harness::eventually(path, async || Reply::to(request().form(&form)).await?.ok()).await?;
    }
    admin.await_ports("db", &[1]).await?;

    Migration::start(&[nacos.listen], &[cluster[0].listen], &ADMINS)?
        .ends(0, &["Persistent instances: 1 new"])
        .await?;
    let copy = cli(&cluster.nodes, "service show public/G/db").with_password(ADMIN_PASSWORD).json().await?;
    assert_eq!((&copy["protect_threshold"], &copy["metadata"]), (&json!(0.3), &json!({"team": "a"})));
    assert_eq!(
        copy["clusters"],
        json!({"east": {"check": {"type": "none"}, "check_port": 81, "metadata": {}}})
    );
    assert_eq!(
        (&copy["instances"][0]["weight"], &copy["instances"][0]["metadata"]),
        (&json!(2.0), &json!({"a": "b"}))
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs NACOS_HOME: scripts/test-nacos"]
async fn the_instances_of_every_cluster_are_mirrored_from_and_to_a_real_nacos() -> Result<()> {
    let ((nacos, admin, _subnet), cluster) = (real_nacos().await?, started_with_auth(1, &[]).await?);
    wait_for_latest_version(&cluster).await?;
    let own = cluster[0].http();
    for (http, ports) in [(&admin, [1, 2]), (&own, [3, 4])] {
        for (port, name) in ports.into_iter().zip(["DEFAULT", "east"]) {
            harness::eventually("a registration", async || {
                http.register("orders", port, &[("clusterName", name)]).await
            })
            .await?;
        }
    }
    let flags = [&ADMINS[..], &["--follow", "--instances"]].concat();
    let _mirror = Migration::start(&[nacos.listen], &[cluster[0].listen], &flags)?;
    tokio::try_join!(admin.await_ports("orders", &[1, 2, 3, 4]), own.await_ports("orders", &[1, 2, 3, 4]))
        .map(drop)
}
