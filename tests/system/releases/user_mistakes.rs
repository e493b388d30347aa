//! Commands fail on typos and other user mistakes, and report accurately what they did.

use anyhow::{Result, ensure};
use harness::{Client, Cluster, eventually, md5};
use serde_json::{Value, json};

use super::folders::write;
use super::{get, put, refused, release};
use crate::call::{call, column, publish, with};
use crate::cli::cli;
use crate::started;

/// Starts one node with `app`, and one listener to it for each pair of values of the labels A and B.
async fn with_listeners(labels: &[[&str; 2]]) -> Result<(Cluster, Vec<Client>)> {
    let (cluster, mut clients) = (started(1, &[]).await?, Vec::new());
    cluster[0].http().write("app", "a=1").await?;
    for (number, [a, b]) in labels.iter().enumerate() {
        let client =
            Client::connect_as(cluster[0].listen, &format!("10.0.0.{number}"), json!({"A": a, "B": b}))
                .await?;
        client.listen(&[("app", md5("a=1"))]).await?.ok()?;
        clients.push(client);
    }
    Ok((cluster, clients))
}

#[tokio::test]
async fn repeated_labels_mean_or_and_a_comma_means_and() -> Result<()> {
    let (mut cluster, clients) = with_listeners(&[["1", "2"], ["1", "0"], ["0", "2"], ["0", "0"]]).await?;
    let run = |line: &str| cli(cluster.running(), &format!("canary {line} public/G/app")).stdin("a=2");
    let output = run("start --label A=1 --label B=2").says("for A=1 or B=2\n").await?;
    assert!(output.contains("3 of 4 are in the canary"), "{output}");
    run("abort").says("3 of 4 are in the canary").await?;
    run("start --label A=1,A=2").ends(5, "two values for the label A").await?;
    let output = run("start --label A=1,B=2").says("for A=1 and B=2\n").await?;
    assert!(output.contains("1 of 4 are in the canary"), "{output}");
    for (client, content) in clients.iter().zip(["a=2", "a=1", "a=1", "a=1"]) {
        assert_eq!(client.query("app").await?.ok()?.text("content"), content);
    }
    run("widen --label B=0").says("3 of 4 are in the canary").await?;

    cluster[0].kill();
    cluster.start().await?;
    cli(cluster.running(), "canary show public/G/app").says("is for (A=1 and B=2) or B=0,").await.map(drop)
}

#[tokio::test]
async fn a_canary_without_clients_is_not_reported_as_rolled_out() -> Result<()> {
    let (cluster, clients) = with_listeners(&[["1", "0"], ["0", "0"]]).await?;
    let (http, run) = (&cluster[0].http(), |line: &str| cli(cluster.running(), line).stdin("a=2"));
    let page = async || http.get("/console/rollout?key=public/G/app").await?.ok();
    run("canary start public/G/app --label a=1 --wait").ends(9, "0 of 2 are in the canary").await?;
    run("rollout public/G/app --wait").ends(9, "0 of 2 are in the canary").await?;
    assert!(page().await?.contains("0 of 2 clients are in the canary"));

    run("canary widen public/G/app --label A=1").says("1 of 2 are in the canary").await?;
    assert!(page().await?.contains(r#"value="0" max="1""#));
    clients[0].query("app").await?.ok()?;
    run("rollout public/G/app --wait")
        .says("1 of 2 are in the canary. Fetched by 1 of those 1")
        .await
        .map(drop)
}

#[tokio::test]
async fn promotion_does_not_undo_a_type_change_and_canary_start_accepts_conditions() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let run = |line: &str, content: &str| cli(cluster.running(), line).stdin(content);
    run("put app --type yaml", "{}").says("at revision 1").await?;
    run("canary start app --percent 5", "[]").says("Started").await?;
    run("put app --type json --author anna", "{}").says("at revision 3").await?;
    run("canary widen app --percent 9", "").says("Widened").await?;
    run("canary promote app", "").ends(4, "has changed since its canary began").await?;
    run("canary abort app", "").says("Aborted").await?;

    for condition in ["--if-revision 1", "--if-absent", &format!("--if-md5 {}", md5("other"))] {
        run(&format!("canary start app --percent 5 {condition}"), "[]")
            .ends(4, "exists at revision 3")
            .await?;
    }
    run("canary start app --percent 5 --type yaml --if-revision 3", "[]")
        .says("replace revision 3, by anna")
        .await?;
    run("canary promote app", "").says("Promoted").await.map(drop)
}

#[tokio::test]
async fn an_unknown_namespace_is_refused_once_any_namespace_has_been_created() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, dir) = (&cluster[0].http(), &cluster.dir.path().join("configs"));
    let run = |line: &str| cli(cluster.running(), line).stdin("1");
    run("put early/G/a").says("Published").await?;
    run("namespace add prod --title Live").says("Created").await?;
    let hint = "did you mean the one with the id prod?";
    for line in [
        "put prdo/G/a",
        "put Live/G/a --dry-run",
        "canary start PROD/G/a --percent 5",
        "ls prdo",
        "watch prdo",
        "namespace set prdo --validation on",
        "namespace set prdo --max-configs 1",
        "namespace rm prdo",
    ] {
        run(line).ends(3, hint).await?;
    }
    write(dir, "Live/G/a", "1")?;
    run("apply").arg(dir).ends(3, hint).await?;
    run("pull").arg(dir).arg("prdo").ends(3, hint).await?;
    run("export prdo").arg(dir.join("zip")).ends(3, hint).await?;
    refused(http, "GET /rollout?namespace=prdo", Value::Null, (404, hint)).await?;

    run("put early/G/b").says("Published").await?;
    publish(http, "tenant=sdk&group=G&dataId=a", "1").await?;
    let listed = run("namespace ls").json().await?["namespaces"].take();
    assert_eq!(
        [column(&listed, "id"), column(&listed, "created")],
        [json!(["public", "prod", "early", "sdk"]), json!([true, true, false, false])]
    );
    let nacos_list = call(http, "GET /v2/console/namespace/list").bare().await?;
    assert_eq!(column(&nacos_list, "configCount"), json!([0, 0, 2, 1]));
    Ok(())
}

#[tokio::test]
async fn the_rollout_of_a_key_that_never_had_a_config_fails() -> Result<()> {
    let (cluster, clients) = with_listeners(&[["0", "0"]]).await?;
    let run = |line: &str| cli(cluster.running(), line);
    for line in ["rollout public/G/apq", "rollout public/G/apq --wait"] {
        run(line).ends(3, "no config public/G/apq").await?;
    }
    clients[0].listen(&[("apq", "")]).await?.ok()?;
    run("rollout public/G/apq").ends(3, "though clients listen to it").await?;
    run("rm public/G/app").says("Removed").await?;
    run("rollout public/G/app").says("Fetched by 0 of 1").await.map(drop)
}

#[tokio::test]
async fn a_beta_accepts_only_addresses_and_compares_them_normalized() -> Result<()> {
    let (cluster, _) = with_listeners(&[]).await?;
    let beta = |addresses: &str| {
        call(&cluster[0].http(), "POST /v2/cs/config?group=G&dataId=app&content=beta")
            .header("betaIps", addresses)
    };
    beta("0:0:0:0:0:0:0:1, web-1").done().await?;
    for (address, content) in [("::1", "beta"), ("[0::1]", "beta"), ("web-1", "beta"), ("::2", "a=1")] {
        let client = Client::connect_as(cluster[0].listen, address, json!({})).await?;
        assert_eq!(client.query("app").await?.ok()?.text("content"), content, "{address}");
    }
    for addresses in ["a;b", "127.0.0.*", "10.0.0.1:8080", "10.0.0.1,10.0.0.256"] {
        beta(addresses).refused(400, 20002, "is no address").await?;
    }
    Ok(())
}

#[tokio::test]
async fn history_shows_the_action_of_each_step_regardless_of_its_message() -> Result<()> {
    let (cluster, _) = with_listeners(&[]).await?;
    let steps = [
        ("canary start public/G/app --percent 10", "start canary for 10% of all clients", "Started for"),
        (
            "canary widen public/G/app --percent 50",
            "widen canary to 50% of all clients",
            "50% of all clients",
        ),
        ("canary promote public/G/app", "promote canary", "Promoted"),
        ("rollback public/G/app", "roll back to revision 1", "Rolled back to revision 1"),
        ("rollback --release 5", "roll back release 5", "Rolled back the release 5"),
        ("canary start public/G/app --label A=1", "start canary for A=1", "A=1"),
        ("canary abort public/G/app", "abort canary", "Aborted"),
    ];
    for (line, ..) in steps {
        cli(cluster.running(), &format!("{line} -m why")).stdin("a=2").says("at revision").await?;
    }
    let page = cluster[0].http().get("/console/history?key=public/G/app").await?.ok()?;
    for line in ["history public/G/app", "watch --after 0 --no-follow"] {
        let output = cli(cluster.running(), line).stdout().await?;
        assert!(steps.iter().all(|(_, words, _)| output.contains(words)), "{output}");
    }
    assert!(steps.iter().all(|(.., words)| page.contains(words)), "{page}");
    Ok(())
}

#[tokio::test]
async fn a_watch_can_begin_with_the_oldest_change_after_an_expiry_and_a_restore() -> Result<()> {
    let (cluster, restored) = tokio::try_join!(started(1, &["--history-keep", "1s"]), started(1, &[]))?;
    let (http, backup) = (&cluster[0].http(), cluster.dir.path().join("backup"));
    for count in 1..=12 {
        http.write("app", &count.to_string()).await?;
    }
    eventually("the history to expire", async || {
        ensure!(get(http, "/history?key=public/G/app").await?["total"] == 10);
        Ok(())
    })
    .await?;
    cli(cluster.running(), "backup").arg(&backup).says("Saved").await?;
    cli(restored.running(), "restore").arg(&backup).says("Done").await?;
    release(&restored[0].http(), [put("app", "13")]).await?;
    for (cluster, last) in [(&cluster, 12), (&restored, 13)] {
        let output = cli(cluster.running(), "watch --from-oldest --no-follow --content").stdout().await?;
        assert_eq!(Vec::from_iter(output.lines().flat_map(str::parse::<u32>)), Vec::from_iter(3..=last));
        cli(cluster.running(), "watch --after 0").ends(3, "--from-oldest").await?;
    }
    Ok(())
}

#[tokio::test]
async fn during_an_upgrade_only_features_that_need_new_commands_are_refused() -> Result<()> {
    let cluster = started(1, &["--max-command-version", "3"]).await?;
    let (http, dir) = (&cluster[0].http(), &cluster.dir.path().join("configs"));
    release(http, [put("app", "1")]).await?;
    for line in
        ["canary start public/G/app --label A=1", "canary promote public/G/app", "rollback public/G/app"]
    {
        cli(cluster.running(), line).stdin("2").says("at revision").await?;
    }
    write(dir, "public/G/new", "1")?;
    let both = with(put("app", "2"), json!({"audience": {"labels": ["A=1,B=2"]}}));
    tokio::try_join!(
        refused(http, "POST /canary", both, (503, "not all members know")),
        cli(cluster.running(), "apply").arg(dir).ends(7, "not all members know"),
    )
    .map(drop)
}
