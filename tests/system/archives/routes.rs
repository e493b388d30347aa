//! The Nacos routes for export, import and clone.

use std::pin::pin;

use anyhow::Result;
use futures::future::{poll_immediate, try_join_all};
use harness::md5;
use serde_json::{Value, json};

use super::{import, inventory, unzipped, zipped};
use crate::call::{call, column, create_namespace, publish};
use crate::{scaled, started};

fn names<const N: usize>(data_ids: [&str; N]) -> Value {
    data_ids.map(|data_id| json!({"dataId": data_id, "group": "G"})).as_slice().into()
}

#[tokio::test]
async fn an_export_has_the_requested_layout() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    publish(http, "tenant=dev&group=G&dataId=a.b.yaml&type=yaml&appName=shop&desc=text", "a: 1\r\n").await?;
    publish(http, "tenant=dev&group=H&dataId=1.10", "x").await?;
    let export = async |route: &str| unzipped(&call(http, format!("GET {route}")).zip().await?);
    let file = |name: &str, text: &str| (name.to_owned(), text.to_owned());
    let (first, second) = (file("G/a.b.yaml", "a: 1\r\n"), file("H/1.10", "x"));

    let v1 = [first.clone(), second.clone(), file(".meta.yml", "G.a.b~yaml.app=shop\r\n")];
    assert_eq!(export("/v1/cs/configs?export=true&tenant=dev&ids=").await?, v1);
    assert_eq!(export("/v1/cs/configs?export=true&ids=2").await?, std::slice::from_ref(&second));
    assert_eq!(
        export("/v1/cs/configs?export=true&tenant=dev&dataId=1*").await?,
        std::slice::from_ref(&second)
    );

    let metadata = "metadata:\n\
        - appName: 'shop'\n  dataId: 'a.b.yaml'\n  desc: 'text'\n  group: 'G'\n  type: 'yaml'\n\
        - appName: ''\n  dataId: '1.10'\n  group: 'H'\n  type: 'text'\n";
    let v2 = [first, second, file(".metadata.yml", metadata)];
    assert_eq!(export("/v1/cs/configs?exportV2=true&tenant=dev").await?, v2);
    assert_eq!(export("/v3/admin/cs/config/export?namespaceId=dev").await?, v2);
    Ok(())
}

#[tokio::test]
async fn unusual_names_and_metadata_survive_export_and_import() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    create_namespace(http, "copy").await?;
    let names = [
        ("..", ".."),
        ("C:", "."),
        ("G", ".metadata.yml"),
        ("G", ".DS_Store"),
        ("no", "null"),
        ("组", "1.10"),
    ];
    let metadata = [
        ("desc", " it's \"a\":\n\t- #b\r\n\u{1}\u{85}\u{2028}\\ "),
        ("config_tags", "a,b"),
        ("encryptedDataKey", "k=="),
        ("appName", "~"),
    ];
    let key = |namespace, (group, data_id)| format!("tenant={namespace}&group={group}&dataId={data_id}");
    for name in names {
        call(http, format!("POST /v1/cs/configs?{}&type=toml&content=%EF%BB%BFa", key("", name)))
            .form(&metadata)
            .done()
            .await?;
    }
    let zip = call(http, "GET /v1/cs/configs?exportV2=true").zip().await?;
    assert_eq!(unzipped(&zip)?[0].0, "%2E%2E/%2E%2E");
    import(http, "namespace=copy", zip).await?;

    assert_eq!(inventory(http, "copy").await?, inventory(http, "").await?);
    let copy = call(http, format!("GET /v1/cs/configs?show=all&{}", key("copy", names[0]))).bare().await?;
    assert_eq!(
        ["desc", "configTags", "encryptedDataKey", "appName"].map(|field| &copy[field]),
        metadata.map(|(_, value)| value)
    );
    // The v1 layout cannot hold the encrypted data key, without which the content is unreadable.
    call(http, "GET /v1/cs/configs?export=true").refused(400, 0, "use exportV2").await
}

#[tokio::test]
async fn the_v1_layout_never_loses_data_silently() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    for (namespace, names) in [
        ("a", "group=G&dataId=.meta.yml"),
        ("b", "group=G&dataId=._x"),
        ("c", "group=a.b&dataId=c.y&appName=x"),
    ] {
        publish(http, &format!("tenant={namespace}&group=a&dataId=b.c.y"), "x").await?;
        publish(http, &format!("tenant={namespace}&{names}"), "x").await?;
        call(http, format!("GET /v1/cs/configs?export=true&tenant={namespace}"))
            .refused(400, 0, "use exportV2")
            .await?;
    }
    publish(http, "group=G&dataId=app&encryptedDataKey=k", "cipher").await?;
    for (content, key) in [("cipher", Some("k")), ("plain", None)] {
        import(http, "policy=OVERWRITE", zipped([("G/app", content)])?).await?;
        assert_eq!(http.query("app").await?.header("encrypted-data-key"), key);
    }
    Ok(())
}

#[tokio::test]
async fn each_import_policy_reports_the_result_for_each_config() -> Result<()> {
    for (route, message) in
        [("/v1/cs/configs?import=true&", Some("import success")), ("/v3/admin/cs/config/import?", None)]
    {
        let cluster = started(1, &[]).await?;
        let http = &cluster[0].http();
        http.write("b", "old").await?;
        let zip = zipped([("G/a", "new"), ("G/b", "new"), ("G/c.yml", "new")])?;
        let post = |policy| call(http, format!("POST {route}{policy}")).upload(zip.clone());

        let aborted = json!({"succCount": 0, "skipCount": 2, "failData": names(["b"]), "skipData": names(["a", "c.yml"])});
        assert_eq!(post("").wrapped(message).await?, aborted);
        assert_eq!(http.read("a").await?, None);
        let skipped = json!({"succCount": 2, "skipCount": 1, "succData": names(["a", "c.yml"]), "skipData": names(["b"])});
        assert_eq!(post("policy=SKIP").wrapped(message).await?, skipped);
        assert_eq!(http.read("b").await?.as_deref(), Some("old"));
        let replaced = json!({"succCount": 3, "skipCount": 0, "succData": names(["a", "b", "c.yml"])});
        assert_eq!(post("policy=OVERWRITE").wrapped(message).await?, replaced);

        let [_, _, md5s, types, _] = inventory(http, "").await?;
        assert_eq!([md5s, types], [json!(vec![md5("new"); 3]), json!(["text", "text", "yaml"])]);
        post("policy=MERGE").refused(400, 20002, "ABORT, SKIP or OVERWRITE").await?;
        let unknown = post("namespace=typo&namespaceId=typo").json().await?;
        assert_eq!(
            [&unknown["code"], &unknown["data"]],
            [&json!(if message.is_some() { 100_001 } else { 22001 }), &json!({"succCount": 0})]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_clone_copies_all_selected_configs_or_none() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let http = &cluster[0].http();
    create_namespace(http, "dev").await?;
    publish(http, "group=G&dataId=a&type=json&desc=d&config_tags=t", "{}").await?;
    let v1 = |chosen| call(http, "POST /v1/cs/configs?clone=true&tenant=dev").body(chosen);

    for (chosen, code) in [
        (json!([]), 100_006),
        (json!([{"cfgId": 1}, {"cfgId": 9}]), 100_005),
        (json!([{"cfgId": 1}, {"cfgId": 1, "dataId": "a b"}]), 100_003),
        (json!([{"cfgId": 1}, {"cfgId": 1}]), 100_003),
    ] {
        let answer = v1(chosen).json().await?;
        assert_eq!([&answer["code"], &answer["data"]], [&json!(code), &json!({"succCount": 0})]);
    }
    let report =
        v1(json!([{"cfgId": "1", "dataId": "", "group": ""}])).wrapped(Some("Clone Completed Successfully"));
    assert_eq!(report.await?, json!({"succCount": 1, "skipCount": 0, "succData": names(["a"])}));

    let chosen = json!([{"configId": 1}, {"configId": 1, "targetDataId": "b", "targetGroupName": "G"}]);
    let report =
        call(http, "POST /v3/admin/cs/config/clone?namespaceId=dev&policy=SKIP").body(chosen).bare().await?;
    assert_eq!(
        report,
        json!({"succCount": 1, "skipCount": 1, "succData": names(["b"]), "skipData": names(["a"])})
    );
    let copy = call(http, "GET /v1/cs/configs?show=all&tenant=dev&group=G&dataId=b").bare().await?;
    assert_eq!(["content", "type", "desc", "configTags"].map(|field| &copy[field]), ["{}", "json", "d", "t"]);
    let without_tenant = call(http, "POST /v1/cs/configs?clone=true&namespace=dev&policy=OVERWRITE");
    without_tenant.body(json!([{"cfgId": 2}])).refused(400, 0, "tenant").await?;
    v1(json!({})).refused(400, 0, "no list of configs").await
}

/// Together, the configs exceed the maximum size of a log entry.
#[tokio::test(flavor = "multi_thread")]
async fn thousands_of_configs_are_exported_under_edits_and_imported_in_one_revision() -> Result<()> {
    let count = scaled(2000, 10_000);
    let (source, target) = (started(3, &[]).await?, started(3, &[]).await?);
    let (source_http, target_http) = (&source[0].http(), &target[1].http());
    let files =
        (0..count).map(|index| (format!("G/{index}"), md5(&index.to_string()).repeat(400_000 / count)));
    import(source_http, "", zipped(files)?).await?;

    // Each edit sets the first and the last config together, so an export must show them equal.
    let edit = async |round: u32| {
        let zip = zipped(["G/.first", "G/last"].map(|name| (name, round.to_string())))?;
        import(&source[1].http(), "policy=OVERWRITE", zip).await.map(drop)
    };
    edit(0).await?;
    let mut export = pin!(call(source_http, "GET /v1/cs/configs?exportV2=true").zip());
    let mut rounds = 1..;
    let during = loop {
        let edited = edit(rounds.next().unwrap());
        if let (Some(zip), ()) =
            tokio::try_join!(async { poll_immediate(&mut export).await.transpose() }, edited)?
        {
            break zip;
        }
    };
    let mut files = unzipped(&during)?;
    files.pop();
    assert_eq!(files[0].1, files[count + 1].1);

    call(target_http, format!("POST /v1/cs/capacity?tenant=&quota={count}")).wrapped(None).await?;
    call(target_http, "POST /v1/cs/configs?import=true")
        .upload(during.clone())
        .refused(429, 0, "quota")
        .await?;
    assert_eq!(inventory(target_http, "").await?[0], json!([]));
    call(target_http, "POST /v1/cs/capacity?tenant=&quota=0").wrapped(None).await?;

    assert_eq!(import(target_http, "", during).await?["succCount"], files.len());
    assert!(
        inventory(target_http, "").await?[2]
            == Value::from_iter(files.iter().map(|(_, content)| md5(content)))
    );
    let revisions = [".first", "last"].map(async |data_id| {
        let history =
            call(target_http, format!("GET /v2/cs/history/list?group=G&dataId={data_id}")).bare().await?;
        anyhow::Ok(column(&history, "id")[0].as_str().unwrap().parse::<u64>()? / 1_000_000)
    });
    let revisions = try_join_all(revisions).await?;
    assert_eq!(revisions[0], revisions[1]);

    import(target_http, "policy=OVERWRITE", call(source_http, "GET /v1/cs/configs?export=true").zip().await?)
        .await?;
    let expected = inventory(source_http, "").await?;
    for node in &target.nodes {
        assert!(inventory(&node.http(), "").await? == expected);
    }
    Ok(())
}
