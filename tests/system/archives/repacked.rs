//! An export that was unpacked and zipped again by other tools imports like the original.

use std::process::Command;

use anyhow::{Result, ensure};
use harness::{Cluster, Http};
use serde_json::json;
use unicode_normalization::UnicodeNormalization;

use super::{import, inventory, replaced, unzipped, zipped};
use crate::call::{call, column, create_namespace, publish};
use crate::started;

async fn with_configs() -> Result<Cluster> {
    let cluster = started(1, &[]).await?;
    publish(&cluster[0].http(), "group=G&dataId=app.yaml&type=yaml&appName=shop", "\u{feff}a: 1\r\n").await?;
    publish(&cluster[0].http(), "group=配置&dataId=café-한.json&type=json&appName=é", "{}").await?;
    Ok(cluster)
}

/// Imports `zip` into a new namespace, and checks that the result equals the default namespace. Returns the
/// names of the ignored entries.
async fn import_and_compare(http: &Http, namespace: &str, zip: Vec<u8>) -> Result<serde_json::Value> {
    create_namespace(http, namespace).await?;
    let report = import(http, &format!("namespace={namespace}"), zip).await?;
    assert_eq!(inventory(http, namespace).await?, inventory(http, "").await?, "{namespace}");
    Ok(report.get("ignoredData").map_or(json!([]), |ignored| column(ignored, "itemName")))
}

#[tokio::test]
async fn an_export_imports_after_unzip_and_zip() -> Result<()> {
    let cluster = with_configs().await?;
    let http = &cluster[0].http();
    for layout in ["export", "exportV2"] {
        let dir = tempfile::tempdir()?;
        std::fs::write(
            dir.path().join("export.zip"),
            call(http, format!("GET /v1/cs/configs?{layout}=true")).zip().await?,
        )?;
        let script = "unzip -q export.zip -d 'my export' && zip -qr folder.zip 'my export' && cd 'my export' \
            && zip -qr0 ../inside.zip . && zip -qr - . | cat >../piped.zip && zip -qr -fz ../zip64.zip .";
        let mut shell = Command::new("sh");
        ensure!(shell.args(["-c", script]).env("LC_ALL", "C.UTF-8").current_dir(&dir).status()?.success());
        for name in ["folder", "inside", "piped", "zip64"] {
            let zip = std::fs::read(dir.path().join(format!("{name}.zip")))?;
            assert_eq!(import_and_compare(http, &format!("{layout}-{name}"), zip).await?, json!([]));
        }
    }
    Ok(())
}

#[tokio::test]
async fn files_added_by_macos_and_windows_are_ignored() -> Result<()> {
    let cluster = with_configs().await?;
    let http = &cluster[0].http();
    for layout in ["export", "exportV2"] {
        let files = unzipped(&call(http, format!("GET /v1/cs/configs?{layout}=true")).zip().await?)?;

        let clutter = [
            "x/.DS_Store",
            "x/G/.DS_Store",
            "__MACOSX/x/._.metadata.yml",
            "__MACOSX/x/G/._app.yaml",
            "x/G/app.yaml~",
        ];
        let finder = files.iter().map(|(name, text)| (format!("x/{}", name.nfd()), text.as_bytes()));
        let zip = zipped(finder.chain(clutter.map(|name| (name.into(), &b"\0\x05\xff"[..]))))?;
        assert_eq!(import_and_compare(http, &format!("{layout}-macos"), zip).await?, json!(clutter));

        let explorer = files.iter().map(|(name, text)| match name.starts_with(".meta") {
            true => (
                format!("x\\{name}"),
                format!("\u{feff}{}\r\n", text.lines().collect::<Vec<_>>().join(" \r\n")),
            ),
            false => (format!("x/{name}").replace('/', "\\"), text.clone()),
        });
        let zip = zipped(
            explorer.chain([("x\\G\\".into(), String::new()), ("x\\desktop.ini".into(), "x".into())]),
        )?;
        assert_eq!(
            import_and_compare(http, &format!("{layout}-windows"), zip).await?,
            json!(["x\\desktop.ini"])
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_top_folder_may_have_any_name() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    // The last two names are in the code pages of Chinese and German Windows.
    for folder in [&b"C#"[..], b"v~", b"\xc5\xe4", b"B\x81"] {
        let zip = replaced(zipped([("@@/G/a", "x"), ("@@/G/b", "x")])?, b"@@/G", &[folder, b"/G"].concat());
        assert_eq!(import(http, "policy=OVERWRITE", zip).await?["succCount"], 2);
    }
    Ok(())
}

#[tokio::test]
async fn metadata_values_are_read_as_strings() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    let metadata = "# ours\n---\nmetadata:\n\
        - appName: ''\n  dataId: 1.10\n  desc: a long text that\n    is folded\n  group: no\n  type: YAML\n\
        - {dataId: 007.json, group: 1e3, appName: true, desc: null, owner: me}\n";
    import(http, "", zipped([("no/1.10", "a"), ("1e3/007.json", "b"), (".metadata.yml", metadata)])?).await?;
    let [groups, data_ids, _, types, apps] = inventory(http, "").await?;
    assert_eq!(
        json!([groups, data_ids, types, apps]),
        json!([["1e3", "no"], ["007.json", "1.10"], ["json", "yaml"], ["true", ""]])
    );
    let described = call(http, "GET /v1/cs/configs?show=all&group=no&dataId=1.10").bare().await?;
    assert_eq!(described["desc"], "a long text that is folded");
    Ok(())
}
