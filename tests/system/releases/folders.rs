//! `apply` and `pull`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{contents, get, put, release};
use crate::access::{PASSWORD, started_with_auth, user};
use crate::call::{call, column, publish};
use crate::cli::cli;
use crate::started;

pub fn write(dir: &Path, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(dir.join(path).with_file_name(""))?;
    Ok(fs::write(dir.join(path), content)?)
}

#[tokio::test]
async fn apply_publishes_a_folder_as_one_release_and_ignores_other_files() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, dir) = (&cluster[0].http(), &cluster.dir.path().join("my configs"));
    let apply = |flags: &str| cli(cluster.running(), &format!("apply{flags}")).arg(dir);
    let real = "\u{feff}a: ${A}\r\n---\r\nb: 2\r\n";
    for (path, content) in [("public/G/a.YML", real), ("public/G/.env", "A=1"), ("dev/G/e\u{301}.json", "{}")]
    {
        write(dir, path, content)?;
    }
    for clutter in [
        ".git/objects/ab/cd",
        ".github/workflows/ci.yml",
        "README.md",
        "Makefile",
        "public/README.md",
        "public/.DS_Store",
        "public/G/.gitkeep",
        "public/G/a.YML~",
        "public/G/.a.YML.swp",
        "public/G/#a.YML#",
        "public/G/a.YML.orig",
        "public/G/._a.YML",
        "public/G/Thumbs.db",
        "public/G/.svn/entries",
    ] {
        write(dir, clutter, b"\xff")?;
    }
    symlink("someone@host.1", dir.join("public/G/.#a.YML"))?;
    symlink("../../public/G/.env", dir.join("dev/G/shared"))?;

    apply(" --dry-run").says("+A=1\n\\ No newline").await?;
    assert_eq!(get(http, "/configs").await?["total"], 0);
    apply(" -m first").says("Released 4 changes at revision 1").await?;
    let listed = get(http, "/configs?content=true").await?["configs"].take();
    assert_eq!(
        column(&listed, "key"),
        json!(["dev/G/shared", "dev/G/é.json", "public/G/.env", "public/G/a.YML"])
    );
    assert_eq!(
        [column(&listed, "type"), column(&listed, "content")],
        [json!(["text", "json", "text", "yaml"]), json!(["A=1", "{}", "A=1", real])]
    );
    apply("").says("Nothing to publish: 4 unchanged").await?;

    release(http, [put("foreign", "x")]).await?;
    fs::remove_file(dir.join("dev/G/shared"))?;
    publish(http, "tenant=other&group=G&dataId=a", "x").await?;
    write(dir, "public/G/a.YML", "a: 2")?;
    assert_eq!(apply(" --dry-run").json().await?["removed"], json!([]));
    let pruned = apply(" --prune").json().await?;
    assert_eq!(
        [&pruned["updated"], &pruned["removed"]],
        [&json!(["public/G/a.YML"]), &json!(["dev/G/shared"])]
    );
    assert_eq!(contents(http, ["a.YML", "foreign"]).await?, json!(["a: 2", "x"]));
    assert_eq!(get(http, "/configs?namespace=other").await?["total"], 1);
    Ok(())
}

#[tokio::test]
async fn apply_reports_every_invalid_file_and_publishes_nothing() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, dir) = (&cluster[0].http(), &cluster.dir.path().join("configs"));
    let apply = || cli(cluster.running(), "apply --prune").arg(dir);
    release(http, [put("live", "x")]).await?;
    apply().fails("cannot read").await?;
    fs::create_dir_all(dir.join("public/G"))?;
    apply().ends(5, "holds no config").await?;

    let invalid_files: [(&str, &[u8], &str); 7] = [
        ("public/G/a.yaml", b"a: 1\n\tb: 2", "a.yaml: line 2"),
        ("public/G/b.toml", b"a = ", "b.toml: line 1"),
        ("public/G/utf16", b"\xff\xfea\0", "utf16: it is not UTF-8"),
        ("public/G/empty", b"", "empty: content is empty"),
        ("public/G/a copy", b"x", "contains ' '"),
        ("public/no-group.yaml", b"x", "no-group.yaml: it is not a file at"),
        ("public/G/deep/a", b"x", "deep: it is not a file at"),
    ];
    write(dir, "public/G/good", "x")?;
    write(cluster.dir.path(), "secret", "x")?;
    symlink("../../../secret", dir.join("public/G/leak"))?;
    invalid_files.iter().try_for_each(|(path, bytes, _)| write(dir, path, bytes))?;
    let output = apply().ends(5, "leak: it is a link that leads out").await?;
    assert!(invalid_files.iter().all(|(.., words)| output.contains(words)), "{output}");
    assert_eq!(http.cluster().await?["revision"], 1);
    Ok(())
}

#[tokio::test]
async fn applying_a_pulled_folder_changes_nothing() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, dir) = (&cluster[0].http(), &cluster.dir.path().join("new/configs"));
    let run = |line: &str| cli(cluster.running(), line).arg(dir);
    let long = format!("group=G&dataId={}", "配".repeat(100));
    for query in [
        "group=G&dataId=broken.json",
        "tenant=dev&group=..&dataId=..",
        "group=G&dataId=.git",
        "group=G&dataId=a&encryptedDataKey=k",
        &long,
    ] {
        publish(http, query, "\u{feff}x\r\n").await?;
    }
    run("pull --dry-run").says("Would pull").await?;
    assert!(!dir.exists());
    assert_eq!(run("pull").json().await?["written"], json!(["dev/../..", "public/G/broken.json"]));
    assert_eq!(fs::read_to_string(dir.join("dev/%2E%2E/%2E%2E"))?, "\u{feff}x\r\n");
    run("apply --prune").says("Nothing to publish: 2 unchanged").await?;

    for path in ["public/G/broken.json", "public/G/stale", "dev/G/beyond", "README.md"] {
        write(dir, path, "local")?;
    }
    run("pull --prune --force").arg("public").says("1 written, 1 removed").await?;
    assert_eq!(
        ["public/G/stale", "dev/G/beyond", "README.md"].map(|path| dir.join(path).exists()),
        [false, true, true]
    );
    assert_eq!(fs::read_to_string(dir.join("public/G/broken.json"))?, "\u{feff}x\r\n");
    Ok(())
}

#[tokio::test]
async fn pull_does_not_prune_symlinked_files_or_unreadable_configs() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let (admin, dir) = (&cluster[0].http(), &cluster.dir.path().join("configs"));
    let run = |line: &str| {
        cli(cluster.running(), line).arg(dir).env("RAFTCONF_USER", "shop").with_password(PASSWORD)
    };
    user(admin, "shop", &[("rw", "*:SHOP:*")]).await?;
    for group in ["SHOP", "PAY"] {
        publish(admin, &format!("tenant=prod&group={group}&dataId=a"), "x").await?;
        write(dir, &format!("prod/{group}/a"), "x")?;
    }
    symlink("prod", dir.join("staging"))?;
    run("pull --prune").ends(6, "no file was removed").await?;
    run("pull --prune").arg("*/SHOP").says("0 removed").await?;
    assert!(dir.join("prod/PAY/a").exists() && dir.join("prod/SHOP/a").exists());

    fs::remove_file(dir.join("staging"))?;
    fs::remove_dir_all(dir.join("prod"))?;
    write(dir, "prod/.gitkeep", "")?;
    assert_eq!(run("apply --prune").json().await?["removed"], json!(["prod/SHOP/a"]));
    Ok(())
}

#[tokio::test]
async fn namespace_and_group_flags_replace_folder_levels_and_limit_pruning() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    let (flat, grouped) = (&cluster.dir.path().join("flat"), &cluster.dir.path().join("grouped"));
    let run = |line: &str, dir: &Path| cli(cluster.running(), line).arg(dir);
    for (path, content) in
        [("a.yaml", "password: !Abc"), ("b", "x"), ("README.md", "x"), (".raftconf.yaml", "name: flat")]
    {
        write(flat, path, content)?;
    }
    run("apply", flat).ends(5, "give --namespace or --group").await?;
    run("apply --group G", flat).ends(5, "give --namespace too").await?;
    run("apply --namespace public --group G", flat).arg("dev").ends(2, "leaves out public").await?;
    run("apply --namespace public --group G", flat)
        .says("a.yaml: line 1, column 11: this is read as a tag")
        .await?;
    run("apply --namespace public --group H", flat).says("2 to create").await?;
    fs::remove_file(flat.join("b"))?;
    run("apply --namespace public --group H --prune", flat).says("1 to remove").await?;
    assert_eq!(contents(http, ["a.yaml", "b", "README.md"]).await?, json!(["password: !Abc", "x", null]));

    run("pull --namespace public", grouped).says("3 written").await?;
    assert_eq!(fs::read_to_string(grouped.join("G/b"))?, "x");
    write(grouped, "G/b", "y")?;
    write(grouped, "OWNERS.yaml", "x")?;
    run("apply --namespace public", grouped).says("1 to update").await?;
    assert_eq!(contents(http, ["b"]).await?, json!(["y"]));
    Ok(())
}

#[tokio::test]
async fn a_flat_folder_copies_configs_and_their_types_to_another_group() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, dir) = (&cluster[0].http(), &cluster.dir.path().join("flat"));
    let run = |line: &str| cli(cluster.running(), line).arg(dir);
    for name in ["license-service", "owners.properties", "LICENSE.yaml"] {
        cli(cluster.running(), &format!("put public/G/{name} --type json")).stdin("{}").says("").await?;
    }
    run("pull --namespace public --group G").says("3 written").await?;
    write(dir, "LICENSE-MIT", "x")?;
    write(dir, "readme_zh.md", "x")?;
    run("apply --namespace public --group H").says("3 to create").await?;
    let copy = call(http, "GET /v1/cs/configs?show=all&group=H&dataId=license-service").json().await?;
    assert_eq!(copy["type"], "json");
    Ok(())
}
