//! `apply` does a three-way merge, and prunes only the configs that its folder owns.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use harness::{Cluster, eventually, md5};
use serde_json::{Value, json};

use super::folders::write;
use super::{contents, get, key, ok, put, refused, release, remove};
use crate::access::{PASSWORD, started_with_auth, user};
use crate::call::{column, publish};
use crate::cli::{Cli, cli};
use crate::started;

/// Creates a new folder with these data ids and contents in `public/G`.
fn checkout(cluster: &Cluster, files: &[(&str, &str)]) -> PathBuf {
    let dir = tempfile::tempdir_in(cluster.dir.path()).unwrap().keep();
    files.iter().for_each(|(data_id, content)| write(&dir, &key(data_id), content).unwrap());
    dir
}

fn run_in(cluster: &Cluster, line: &str, dir: &Path) -> Cli {
    cli(cluster.running(), line).arg(dir)
}

async fn hotfix(cluster: &Cluster, line: &str) -> Result<()> {
    cli(cluster.running(), &format!("{line} --author anna -m outage"))
        .stdin("hotfix")
        .says("at revision")
        .await
        .map(drop)
}

#[tokio::test]
async fn apply_keeps_changes_made_since_the_pull_and_reports_conflicts() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, dir) = (&cluster[0].http(), &cluster.dir.path().join("configs"));
    release(http, ["a", "b", "c"].map(|data_id| put(data_id, "1"))).await?;
    run_in(&cluster, "pull", dir).says("3 written").await?;
    for line in ["put public/G/a", "put public/G/new", "rm public/G/c"] {
        hotfix(&cluster, line).await?;
    }
    write(dir, "public/G/b", "2")?;
    let output = run_in(&cluster, "apply --prune", dir).says("Released 1 change").await?;
    assert_eq!(contents(http, ["a", "b", "c", "new"]).await?, json!(["hotfix", "2", null, "hotfix"]));
    for words in [
        "drift in public/G/a: someone has changed its content",
        "public/G/c: it was removed by anna",
        "Leaving public/G/new",
    ] {
        assert!(output.contains(words), "{output}");
    }

    write(dir, "public/G/a", "3")?;
    write(dir, "public/G/b", "3")?;
    for line in ["apply --dry-run", "apply"] {
        let output = run_in(&cluster, line, dir).ends(4, "Conflict in public/G/a").await?;
        assert!(
            output.contains("by anna on 20") && output.contains("at revision 2, saying \"outage\""),
            "{output}"
        );
    }
    assert_eq!(contents(http, ["a", "b"]).await?, json!(["hotfix", "2"]));

    run_in(&cluster, "pull", dir).ends(4, "edits that the cluster has never had").await?;
    assert_eq!(fs::read_to_string(dir.join("public/G/b"))?, "3");
    run_in(&cluster, "pull --force", dir).arg("public/G/a").says("1 written").await?;
    write(dir, "public/G/a", "hotfix and 3")?;
    run_in(&cluster, "apply", dir).says("Released 2 changes").await?;
    assert_eq!(contents(http, ["a", "b", "c"]).await?, json!(["hotfix and 3", "3", null]));
    run_in(&cluster, "apply --force", dir).says("Overriding public/G/c").await?;
    assert_eq!(contents(http, ["c"]).await?, json!(["1"]));
    Ok(())
}

#[tokio::test]
async fn two_pulled_copies_do_not_undo_each_other() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, [one, other]) =
        (&cluster[0].http(), &["one", "other"].map(|name| cluster.dir.path().join(name)));
    release(http, [put("a", "1"), put("b", "1")]).await?;
    for (dir, path) in [(one, "public/G/a"), (other, "public/G/b")] {
        run_in(&cluster, "pull", dir).says("2 written").await?;
        write(dir, path, "2")?;
    }
    for dir in [one, other] {
        run_in(&cluster, "apply", dir).says("Released 1 change").await?;
    }
    assert_eq!(contents(http, ["a", "b"]).await?, json!(["2", "2"]));
    Ok(())
}

#[tokio::test]
async fn a_pipeline_of_fresh_checkouts_keeps_hotfixes_through_a_failover_and_a_restore() -> Result<()> {
    let (mut cluster, restored) = tokio::try_join!(started(3, &[]), started(1, &[]))?;
    let apply = |cluster: &Cluster, files: &[(&str, &str)]| {
        run_in(cluster, "apply --prune", &checkout(cluster, files))
    };
    release(&cluster[0].http(), [put("a", "1"), put("b", "1"), put("c", "1"), put("foreign", "1")]).await?;
    apply(&cluster, &[("a", "1"), ("b", "2"), ("c", "1")])
        .ends(4, "public/G/b: this folder has never applied")
        .await?;
    apply(&cluster, &[("a", "1"), ("b", "1"), ("c", "1")]).says("Adopted 3 configs").await?;
    hotfix(&cluster, "put public/G/a").await?;

    let leader = cluster.leader().await?;
    cluster[leader].kill();
    cluster.leader().await?;
    apply(&cluster, &[("a", "1"), ("b", "2"), ("c", "1")]).says("Released 1 change at revision 3").await?;
    let backup = &cluster.dir.path().join("backup");
    run_in(&cluster, "backup", backup).says("Saved").await?;
    run_in(&restored, "restore", backup).says("Done").await?;

    apply(&restored, &[("b", "3"), ("c", "1")])
        .ends(4, "public/G/a: its file is gone, and someone has changed")
        .await?;
    apply(&restored, &[("a", "1"), ("b", "3")]).says("1 to update, 1 to remove").await?;
    let http = &restored[0].http();
    assert_eq!(contents(http, ["a", "b", "c", "foreign"]).await?, json!(["hotfix", "3", null, "1"]));
    apply(&restored, &[("a", "1"), ("b", "3"), ("c", "1")]).says("1 to create").await.map(drop)
}

#[tokio::test]
async fn folders_prune_only_their_own_configs_with_or_without_a_name() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    let apply = |flags: &str, name: &str, data_ids: &[&str]| {
        let dir = checkout(&cluster, &Vec::from_iter(data_ids.iter().map(|data_id| (*data_id, "1"))));
        write(&dir, ".raftconf.yaml", name).unwrap();
        run_in(&cluster, &format!("apply{flags}"), &dir)
    };
    apply("", "", &["a1", "a2"]).says("Released").await?;
    apply(" --prune --force", "", &["b1", "b2"]).says("0 to remove").await?;
    apply(" --prune", "name: c", &["c1", "moved"]).says("0 to remove").await?;
    assert_eq!(apply(" --prune", "", &["a1"]).json().await?["removed"], json!([key("a2")]));

    apply("", "name: d", &["moved"]).says("Adopted 1 config").await?;
    apply(" --prune", "name: c", &["c1"]).says("the folder d owns it too").await?;
    assert_eq!(contents(http, ["a1", "b1", "b2", "c1", "moved"]).await?, json!(["1", "1", "1", "1", "1"]));
    apply("", "name: d", &["d1"]).says("public/G/moved: it has no file, and stays unless you prune").await?;
    assert_eq!(apply(" --prune", "name: d", &["d1"]).json().await?["removed"], json!([key("moved")]));
    Ok(())
}

#[tokio::test]
async fn unnamed_folders_that_share_a_file_do_not_prune_each_other() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let apply =
        |line: &str, own: &str| run_in(&cluster, line, &checkout(&cluster, &[("shared", "1"), (own, "1")]));
    apply("apply", "a").says("Released 2 changes").await?;
    apply("apply --prune", "b").says("1 to create, 0 to update, 0 to remove").await?;
    for own in ["a", "b"] {
        apply("apply --prune", own).says("Nothing to publish").await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_hotfix_applied_from_a_partial_copy_is_kept() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (whole, part) =
        (&checkout(&cluster, &[("a", "1"), ("b", "1"), ("c", "1")]), &checkout(&cluster, &[("a", "hotfix")]));
    run_in(&cluster, "apply", whole).says("Released 3 changes").await?;
    run_in(&cluster, "apply", part).ends(4, "Conflict in public/G/a").await?;
    run_in(&cluster, "apply --force", part).says("Released 1 change").await?;
    run_in(&cluster, "apply --prune", whole).says("Leaving drift in public/G/a").await.map(drop)
}

#[tokio::test]
async fn a_folder_keeps_ownership_when_it_grows_and_is_named() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let dir = &checkout(&cluster, &[("a", "1")]);
    run_in(&cluster, "apply", dir).says("Released 1 change").await?;
    for number in 0..24 {
        write(dir, &format!("dev/G/{number}"), "1")?;
    }
    write(dir, "public/G/a", "2")?;
    run_in(&cluster, "apply", dir).says("24 to create, 1 to update").await?;
    write(dir, ".raftconf.yaml", "name: shop")?;
    run_in(&cluster, "apply", dir).says("Adopted 25 configs").await?;

    fs::remove_dir_all(dir.join("public"))?;
    run_in(&cluster, "apply --prune", dir).says("public/G/a: its namespace has no folder").await?;
    (0..11).try_for_each(|number| fs::remove_file(dir.join(format!("dev/G/{number}"))))?;
    run_in(&cluster, "apply --prune", dir).ends(4, "remove 11 of the 24 configs").await?;
    run_in(&cluster, "apply --prune --force", dir).says("11 to remove").await.map(drop)
}

#[tokio::test]
async fn pull_replaces_applied_files_and_prunes_new_ones_only_with_force() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let dir = &checkout(&cluster, &[("a", "1")]);
    run_in(&cluster, "apply", dir).says("Released").await?;
    hotfix(&cluster, "put public/G/a").await?;
    run_in(&cluster, "pull", dir).says("1 written").await?;
    write(dir, "public/G/new", "1")?;
    run_in(&cluster, "pull --prune", dir).ends(4, "public/G/new").await?;
    run_in(&cluster, "pull --prune --force", dir).says("1 removed").await.map(drop)
}

#[tokio::test]
async fn a_prune_stays_within_its_scope_and_a_mass_removal_needs_force() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, [part, all]) =
        (&cluster[0].http(), &["part", "all"].map(|name| cluster.dir.path().join(name)));
    let keys = ["PAY/a", "PAY/b", "SHOP/a", "SHOP/b", "SHOP/c", "WEB/a"].map(|name| format!("prod/{name}"));
    release(http, keys.iter().map(|key| json!({"key": key, "content": "1"}))).await?;
    run_in(&cluster, "pull", part).arg("prod/PAY").says("2 written").await?;
    fs::remove_file(part.join("prod/PAY/b"))?;
    assert_eq!(run_in(&cluster, "apply --prune", part).json().await?["removed"], json!(["prod/PAY/b"]));

    run_in(&cluster, "pull", all).says("5 written").await?;
    ["prod/SHOP", "prod/WEB"].iter().try_for_each(|group| fs::remove_dir_all(all.join(group)))?;
    write(all, "prod/PAY/a", "2")?;
    run_in(&cluster, "apply --prune", all).ends(4, "remove 4 of the 5 configs").await?;
    run_in(&cluster, "apply --prune", all).arg("prod/WBE").ends(3, "has no file within").await?;
    run_in(&cluster, "apply --prune", all).arg("prod/WEB").says("0 to update, 1 to remove").await?;
    run_in(&cluster, "apply --prune --force", all).says("1 to update, 3 to remove").await?;
    assert_eq!(column(&get(http, "/configs").await?["configs"], "key"), json!(["prod/PAY/a"]));
    Ok(())
}

#[tokio::test]
async fn the_merge_base_survives_history_expiry_and_covers_large_releases() -> Result<()> {
    let cluster = started(1, &["--history-keep", "1s"]).await?;
    let (http, large) = (&cluster[0].http(), "x".repeat(600_000));
    let dir = &checkout(&cluster, &[("a", "1"), ("big1", &large), ("big2", &large)]);
    run_in(&cluster, "apply", dir).says("Released 3 changes").await?;
    let pulled = &cluster.dir.path().join("pulled");
    run_in(&cluster, "pull", pulled).says("3 written").await?;
    for count in 2..15 {
        http.write("a", &count.to_string()).await?;
    }
    eventually("the history to expire", async || {
        ensure!(get(http, "/history?key=public/G/a").await?["total"] == 10);
        Ok(())
    })
    .await?;
    write(dir, "public/G/big2", "small")?;
    run_in(&cluster, "apply", dir).says("Leaving drift in public/G/a").await?;
    run_in(&cluster, "apply", pulled).ends(4, "Conflict in public/G/a").await?;
    assert_eq!(contents(http, ["a", "big2"]).await?, json!(["14", "small"]));
    Ok(())
}

#[tokio::test]
async fn a_stale_plan_publishes_nothing() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    let folder = |content: &str| {
        let files =
            ["a", "b"].map(|data_id| json!({"key": key(data_id), "md5": md5(content), "content": content}));
        json!({"name": "ci", "files": files, "force": true})
    };
    ok(http, "POST /folder/apply", json!({"folder": folder("1")})).await?;
    let plan = ok(http, "POST /folder/plan", folder("2")).await?;
    release(http, [remove("b")]).await?;
    let stale = json!({"folder": folder("2"), "if_plan": plan["id"]});
    refused(http, "POST /folder/apply", stale, (409, "changed since the folder was compared")).await?;
    let mut wrong_md5 = folder("2");
    wrong_md5["files"][0]["content"] = "3".into();
    refused(http, "POST /folder/apply", json!({"folder": wrong_md5}), (400, "does not have its md5")).await?;
    assert_eq!(contents(http, ["a", "b"]).await?, json!(["1", null]));
    Ok(())
}

#[tokio::test]
async fn a_dry_run_needs_only_read_access_and_a_syntax_check_needs_no_server() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let (admin, dir) = (&cluster[0].http(), &checkout(&cluster, &[("a", "2"), ("new.json", "{}")]));
    user(admin, "reviewer", &[("r", "*:*:*")]).await?;
    release(admin, [put("a", "1")]).await?;
    let last = release(admin, [put("a", "2")]).await?;
    let reader =
        |line: &str| cli(cluster.running(), line).env("RAFTCONF_USER", "reviewer").with_password(PASSWORD);
    reader("apply --dry-run").arg(dir).says("Would release 1 change").await?;
    reader("apply").arg(dir).ends(6, "may not write").await?;
    for line in
        ["put public/G/a", "rm public/G/a", "rollback public/G/a", &format!("rollback --release {last}")]
    {
        reader(&format!("{line} --dry-run")).stdin("3").says("Nothing was changed").await?;
        reader(line).stdin("3").ends(6, "may not write").await?;
    }
    assert_eq!(admin.cluster().await?["revision"], last);

    cli([], "check").arg(dir).says("Checked 2 files").await?;
    write(dir, "public/G/new.json", "{")?;
    cli([], "check").arg(dir).ends(5, "new.json: line 1").await?;
    run_in(&cluster, "apply --dry-run", dir).ends(5, "new.json: line 1").await.map(drop)
}

#[tokio::test]
async fn the_manifest_sets_config_metadata_and_pull_preserves_it() -> Result<()> {
    let (cluster, other) = tokio::try_join!(started(1, &[]), started(1, &[]))?;
    let (http, dir) = (&cluster[0].http(), &checkout(&cluster, &[("order-flow-rules", "[{"), ("app", "1")]));
    let manifest = "\u{feff}# Sentinel\r\nconfigs:\r\n  public/G/*-rules: {type: JSON}\r\n  public/G/app:\r\n    description: 订单\r\n    application: shop\r\n";
    write(dir, ".raftconf.yaml", manifest)?;
    run_in(&cluster, "apply", dir).ends(5, "order-flow-rules: line 1").await?;
    write(dir, "public/G/order-flow-rules", "[]")?;
    for (wrong, words) in
        [("/app:", "no file matches public/G/apps"), ("type:", "types"), ("JSON", "none of text, json")]
    {
        let (start, end) = wrong.split_at(4);
        write(dir, ".raftconf.yaml", manifest.replace(wrong, &format!("{start}s{end}")))?;
        run_in(&cluster, "apply", dir).ends(5, words).await?;
    }
    write(dir, ".raftconf.yaml", "name:\u{a0}shop")?;
    run_in(&cluster, "apply", dir).ends(5, "line 1 has a no-break space").await?;
    write(dir, ".raftconf.yaml", manifest)?;
    run_in(&cluster, "apply", dir).says("public/G/app: description \"订单\"").await?;
    let stated = async |cluster: &Cluster| {
        let configs = get(&cluster[0].http(), "/configs").await?["configs"].take();
        anyhow::Ok(Value::from_iter(
            ["type", "description", "application"].map(|field| column(&configs, field)),
        ))
    };
    assert_eq!(stated(&cluster).await?, json!([["text", "json"], ["订单", null], ["shop", null]]));

    publish(http, "group=G&dataId=app&type=properties&desc=theirs", "1").await?;
    write(dir, "public/G/app", "2")?;
    run_in(&cluster, "apply", dir).says("someone has changed its description").await?;
    let merged = json!([["properties", "json"], ["theirs", null], ["shop", null]]);
    assert_eq!((stated(&cluster).await?, contents(http, ["app"]).await?), (merged.clone(), json!(["2"])));
    run_in(&cluster, "pull", dir).says("They are kept in .raftconf.yaml.bak").await?;
    run_in(&cluster, "apply --force", dir).says("Nothing to publish: 2 unchanged").await?;

    let pulled = &cluster.dir.path().join("pulled");
    run_in(&cluster, "pull", pulled).says("2 written").await?;
    run_in(&other, "apply", pulled).says("2 to create").await?;
    assert_eq!(stated(&other).await?, merged);
    Ok(())
}
