//! An archive that is corrupt, ambiguous or too large changes nothing, and the response gives the cause.

use anyhow::Result;
use harness::Http;
use serde_json::json;

use super::{replaced, zipped};
use crate::call::call;
use crate::started;

async fn assert_refused(http: &Http, zip: Vec<u8>, code: u32, words: &[&str]) -> Result<()> {
    let answer = call(http, "POST /v1/cs/configs?import=true").upload(zip).json().await?;
    let message = answer["message"].as_str().unwrap_or_default();
    assert!(words.iter().all(|words| message.contains(words)), "expected {words:?} in {answer}");
    assert_eq!([&answer["code"], &answer["data"]], [&json!(code), &json!({"succCount": 0})], "{answer}");
    assert_eq!(http.cluster().await?["revision"], 0);
    Ok(())
}

#[tokio::test]
async fn an_invalid_entry_is_reported_with_its_name_and_cause() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    let cases: [(&str, &[u8], u32, &str); 13] = [
        ("../G/a", b"a", 100_003, "leads out"),
        ("G/../../a", b"a", 100_003, "leads out"),
        ("..\\a", b"a", 100_003, "leads out"),
        ("/etc/a", b"a", 100_003, "leads out"),
        ("loose", b"a", 100_003, "group/dataId"),
        ("G/deep/a", b"a", 100_003, "group/dataId"),
        ("./G/good", b"a", 100_003, "twice"),
        ("G/gbk", b"\xc5\xe4", 100_003, "UTF-8"),
        ("G/blank", b" \n", 100_003, "blank"),
        ("G/good copy", b"a", 100_003, "' '"),
        (".meta.yml", b"no sign", 100_002, "no sign"),
        (".metadata.yml", b"metadata:\n- group: G\n\tdataId: good", 100_002, "tab at line 2"),
        (
            ".metadata.yml",
            b"metadata: [{group: G, dataId: good}, {group: G, dataId: lost}]",
            100_002,
            "G/lost",
        ),
    ];
    for (name, bytes, code, cause) in cases {
        assert_refused(http, zipped([("G/good", &b"a"[..]), (name, bytes)])?, code, &[name, cause]).await?;
    }
    assert_refused(
        http,
        zipped([("G/new", "a"), (".metadata.yml", "metadata: []")])?,
        100_003,
        &["G/new", "no item"],
    )
    .await?;
    assert_refused(
        http,
        zipped([("a/.metadata.yml", "x"), ("b/.metadata.yml", "x")])?,
        100_002,
        &["a/.", "b/.", "one export"],
    )
    .await?;

    let good = zipped([("G/first", "some text"), ("G/other", "a")])?;
    assert_refused(
        http,
        replaced(good.clone(), b"some text", b"same text"),
        100_003,
        &["G/first", "cannot be unpacked"],
    )
    .await?;
    assert_refused(http, replaced(good.clone(), b"G/other", b"G/first"), 100_003, &["G/first", "twice"])
        .await?;
    assert_refused(
        http,
        replaced(good.clone(), b"G/other", b"G/\xc5\xe4her"),
        100_003,
        &["her", "UTF-8 names"],
    )
    .await?;
    for no_zip in [&good[..good.len() - 30], b"a=1", b""] {
        assert_refused(http, no_zip.into(), 100_005, &["no ZIP"]).await?;
    }
    assert_refused(http, zipped([("G/", "")])?, 100_005, &["no config"]).await
}

#[tokio::test]
async fn an_archive_past_a_limit_is_refused_without_being_unpacked() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, peak_mib) = (&cluster[0].http(), cluster[0].peak_mib()?);
    let large = vec![b'a'; 10 << 20];
    let zip = zipped((0..7).map(|count| (format!("G/{count}"), &large)))?;
    assert_refused(http, zip.clone(), 100_004, &["64 MiB unpacked"]).await?;
    let understated = replaced(zip, &(10_u32 << 20).to_le_bytes(), &10_u32.to_le_bytes());
    assert_refused(http, understated, 100_003, &["G/0"]).await?;
    assert!(cluster[0].peak_mib()? < peak_mib + 32);

    assert_refused(
        http,
        zipped((0..50_001).map(|count| (format!("G/{count}"), "a")))?,
        100_004,
        &["50000 configs"],
    )
    .await?;
    assert_refused(
        http,
        zipped((0..150_001).map(|count| (format!("{count}/"), "")))?,
        100_004,
        &["150000 entries"],
    )
    .await
}
