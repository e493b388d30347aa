//! Releases and batch reads.

use anyhow::Result;
use harness::md5;
use serde_json::{Value, json};

use super::{contents, get, key, ok, put, refused, release, remove};
use crate::call::{column, publish, with};
use crate::started;

#[tokio::test]
async fn a_release_takes_one_revision_on_all_nodes_and_reaches_listeners() -> Result<()> {
    let cluster = started(3, &[]).await?;
    let http = &cluster[0].http();
    publish(http, "group=G&dataId=a&type=yaml&desc=noted", "a: 1").await?;
    let first = release(http, [put("gone", "x")]).await?;
    let mut listener = cluster[2].client().await?;
    listener.listen(&[("a", md5("a: 1"))]).await?.ok()?;

    let changes = [
        with(put("a", "a: 2"), json!({"if_md5": md5("a: 1")})),
        with(put("b.json", "{}"), json!({"if_absent": true})),
        with(remove("gone"), json!({"if_revision": first})),
    ];
    let body = json!({"changes": changes, "message": "why", "author": "ops"});
    let revision = ok(&cluster[1].http(), "POST /releases", body).await?["revision"].take();
    assert_eq!(listener.next_notification().await?, "a");
    for node in &cluster.nodes {
        let batch =
            ok(&node.http(), "POST /read", json!({"keys": (["a", "b.json", "gone"].map(key))})).await?;
        assert_eq!((&batch["revision"], &batch["absent"]), (&revision, &json!([key("gone")])));
        let shown = ["revision", "type", "content", "message", "author"]
            .map(|field| column(&batch["configs"], field));
        assert_eq!(
            json!(shown),
            json!([[revision, revision], ["yaml", "json"], ["a: 2", "{}"], ["why", "why"], ["ops", "ops"]])
        );
    }
    let done = get(http, &format!("/release?revision={revision}")).await?;
    assert_eq!(column(&done["changes"], "previous"), json!([1, null, first]));
    assert!(http.get("/nacos/v1/cs/configs?show=all&group=G&dataId=a").await?.ok()?.contains("noted"));
    Ok(())
}

#[tokio::test]
async fn one_invalid_change_rejects_the_whole_release_and_is_reported() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    let revision = release(http, [put("a", "1")]).await?;
    ok(http, "PUT /namespaces/quota?id=public&max_bytes=5", Value::Null).await?;
    let a = |more| with(put("a", "2"), more);
    for (change, expected) in [
        (a(json!({"if_revision": revision + 1})), (409, "public/G/a exists at revision 1")),
        (a(json!({"if_md5": md5("other")})), (409, "public/G/a exists")),
        (a(json!({"if_absent": true})), (409, "public/G/a exists")),
        (with(put("c", "2"), json!({"if_md5": md5("1")})), (409, "public/G/c does not exist")),
        (put("c", "123456"), (409, "larger than the 5 bytes")),
        (remove("c"), (404, "no config public/G/c")),
        (put("c.json", "{"), (422, "public/G/c.json: line 1")),
        (put("new", "2"), (400, "named twice")),
        (put("c", " "), (400, "public/G/c: content is empty")),
        (a(json!({"if_md5": "x"})), (400, "hexadecimal")),
        (a(json!({"if_absent": true, "if_revision": 1})), (400, "at most one")),
        (a(json!({"remove": true})), (400, "either content or remove")),
        (json!({"key": key("a")}), (400, "either content or remove")),
        (a(json!({"ifRevision": 1})), (400, "unknown field `ifRevision`")),
        (a(json!({"type": "yml"})), (400, "one of text")),
        (a(json!({"key": "G/a"})), (400, "namespace/group/dataId")),
    ] {
        for dry_run in [true, false] {
            let body = json!({"changes": [put("new", "1"), change], "dry_run": dry_run});
            refused(http, "POST /releases", body, expected).await?;
        }
    }
    refused(http, "POST /releases", json!({"changes": []}), (400, "empty")).await?;
    refused(http, "POST /releases?dry_run=true", json!({"changes": [remove("a")]}), (400, "dry_run")).await?;
    refused(http, "POST /read", json!({"keys": vec![""; 50_001]}), (400, "50000 configs")).await?;
    let dry = ok(http, "POST /releases", json!({"changes": [remove("a")], "dry_run": true})).await?;
    assert_eq!(dry, json!({"revision": null}));
    assert_eq!(http.cluster().await?["revision"], revision + 1);
    assert_eq!(contents(http, ["a", "new"]).await?, json!(["1", null]));
    Ok(())
}

#[tokio::test]
async fn exactly_one_of_concurrent_conditional_releases_succeeds() -> Result<()> {
    let cluster = started(3, &[]).await?;
    let revision = release(&cluster[0].http(), [put("a", "0")]).await?;
    let attempts = (0..12).map(async |number| {
        let conditional = with(put("a", "0"), json!({"if_revision": revision}));
        let body = json!({"changes": [put(&format!("own-{number}"), "x"), conditional]});
        anyhow::Ok(super::api(&cluster[number % 3].http(), "POST /releases", body).await?.0)
    });
    let mut statuses = futures::future::try_join_all(attempts).await?;
    statuses.sort_unstable();
    assert_eq!(statuses, [&[200][..], &[409; 11]].concat());
    assert_eq!(get(&cluster[0].http(), "/configs?data_id=own-*").await?["total"], 1);
    Ok(())
}

#[tokio::test]
async fn a_release_larger_than_a_log_entry_is_atomic_and_can_be_rolled_back() -> Result<()> {
    let cluster = started(3, &[]).await?;
    let (http, content) = (&cluster[0].http(), "x".repeat(1 << 20));
    let revision = release(http, (0..13).map(|number| put(&format!("big-{number}"), &content))).await?;
    let listed = get(&cluster[1].http(), "/configs").await?;
    assert_eq!(column(&listed["configs"], "revision"), Value::from(vec![revision; 13]));
    ok(http, "POST /rollback", json!({"release": revision})).await?;
    assert_eq!(get(&cluster[2].http(), "/configs").await?["total"], 0);
    Ok(())
}
