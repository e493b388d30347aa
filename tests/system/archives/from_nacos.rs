//! Compatibility with the export and import of Nacos. `nacos::migration` tests this with a real Nacos.

use anyhow::Result;
use serde_json::json;

use super::{import, unzipped, zipped};
use crate::call::{call, publish};
use crate::cli::cli;
use crate::started;

#[tokio::test]
async fn descriptions_parse_as_snakeyaml_writes_them_and_survive_a_round_trip() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    let described = async || {
        anyhow::Ok(call(http, "GET /v1/cs/configs?show=all&group=G&dataId=a").json().await?["desc"].take())
    };
    for (written, read) in [
        ("|2-\n\u{85}    next", "\nnext"),
        ("\u{feff}marked", "\u{feff}marked"),
        ("!!binary |-\n    YQE=", "a\u{1}"),
    ] {
        let metadata = format!("metadata:\n- dataId: a\n  desc: {written}\n  group: G\n  type: text\n");
        import(http, "policy=OVERWRITE", zipped([("G/a", "x"), (".metadata.yml", &metadata)])?).await?;
        assert_eq!(described().await?, read);
    }
    publish(http, "group=G&dataId=a&desc=%C2%85a%E2%80%A8++++b%E2%80%A9", "x").await?;
    import(http, "policy=OVERWRITE", call(http, "GET /v1/cs/configs?exportV2=true").zip().await?).await?;
    assert_eq!(described().await?, "\u{85}a\u{2028}    b\u{2029}");
    Ok(())
}

#[tokio::test]
async fn a_readme_beside_the_groups_is_ignored() -> Result<()> {
    let cluster = started(1, &[]).await?;
    for files in [
        &[("README.md", "x"), ("G/a", "x")][..],
        &[("top/G/a", "x"), ("top/readme.txt", "x")],
        &[("top/G/a", "x"), ("top/README.md", "x"), ("top/.meta.yml", "G.a.app=shop")],
    ] {
        let report = import(&cluster[0].http(), "policy=OVERWRITE", zipped(files.iter().copied())?).await?;
        assert_eq!(report["succData"], json!([{"group": "G", "dataId": "a"}]));
        assert!(report["ignoredData"].to_string().to_lowercase().contains("readme"), "{report}");
    }
    Ok(())
}

#[tokio::test]
async fn export_warns_of_what_nacos_cannot_import_and_import_refuses_decrypted_content() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, file) = (&cluster[0].http(), cluster.dir.path().join("export.zip"));
    for key in
        ["G&dataId=a:b", "c:d&dataId=e", "G&dataId=cipher-key&encryptedDataKey=k", "G&dataId=cipher-plain"]
    {
        publish(http, &format!("group={key}"), "x").await?;
    }
    let output = cli(cluster.running(), "export public")
        .arg(&file)
        .says("cipher-key: an import into Nacos drops")
        .await?;
    assert!(
        output.contains("public/c:d/e: an import into Nacos does not find it") && !output.contains("a:b"),
        "{output}"
    );
    assert!(unzipped(&std::fs::read(&file)?)?.iter().any(|(name, _)| name == "G/a:b"));
    let import = || cli(cluster.running(), "import --existing overwrite public").arg(&file);
    import().says("Imported 4 configs").await?;

    let metadata = "metadata:\n- {dataId: cipher-key, group: G, type: text}\n";
    std::fs::write(&file, zipped([("G/cipher-key", "decrypted"), (".metadata.yml", metadata)])?)?;
    import().ends(5, "would be stored as plain text").await?;
    assert_eq!(http.read("cipher-key").await?.as_deref(), Some("x"));
    Ok(())
}
