//! The peak memory of a single call with the largest content, in its most expensive forms.

use anyhow::{Result, ensure};
use bytes::Bytes;
use harness::Cluster;
use itertools::Itertools;
use serde_json::json;

use super::raw_calls::{GrpcCall, HttpCall};
use super::{form_encoded, uncompressed_zip};
use crate::content::CONTENT_BYTES_MAX as LARGEST;
use crate::started;

const CALL_MIB_MAX: u64 = 300;

/// Restarts the node first, because the call could otherwise reuse freed memory without raising the peak.
async fn measure(
    cluster: &mut Cluster,
    name: &str,
    call: impl AsyncFnOnce(&Cluster) -> Result<Option<u16>>,
) -> Result<u16> {
    cluster[0].stop().await?;
    cluster.start().await?;
    let (before, status) = (cluster[0].reset_peak_mib()?, call(cluster).await?);
    let mib = cluster[0].peak_mib()?.saturating_sub(before);
    println!("{mib} MiB for {name}: {status:?}");
    ensure!(mib < CALL_MIB_MAX, "{name} takes {mib} MiB");
    Ok(status.unwrap_or_default())
}

async fn measure_http(cluster: &mut Cluster, name: &str, line: &str, body: impl Into<Bytes>) -> Result<u16> {
    let (method, target) = line.split_once(' ').unwrap();
    let call = HttpCall::new(method, target, "", ("application/x-www-form-urlencoded", body.into()));
    measure(cluster, &format!("{line} {name}"), async |cluster| {
        Ok(call.send(cluster[0].listen, true).await?.status)
    })
    .await
}

/// Returns `first`, as many uniquely named pieces as fit in the largest content, and `last`.
fn numbered([first, last]: [&str; 2], piece: impl Fn(&str) -> String) -> String {
    let digits = ('a'..='z').chain('A'..='Z').collect_vec();
    let name = |number: usize| {
        [1, 52, 52 * 52, 52 * 52 * 52].map(|unit| digits[number / unit % 52]).iter().collect::<String>()
    };
    let count = (LARGEST - first.len() - last.len()) / piece("aaaa").len();
    format!("{first}{}{last}", (0..count).map(|number| piece(&name(number))).collect::<String>())
}

fn repeated([first, last]: [&str; 2], piece: &str) -> String {
    format!("{first}{}{last}", piece.repeat((LARGEST - first.len() - last.len()) / piece.len()))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_syntax_check_uses_bounded_memory() -> Result<()> {
    let mut cluster = started(1, &[]).await?;
    for (data_id, content) in [
        ("array.toml", repeated(["a=[", "]"], "1,")),
        ("unclosed.toml", repeated(["a=[", ""], "{},")),
        ("keys.toml", numbered(["", ""], |name| format!("{name}=1\n"))),
        ("flow.yaml", repeated(["[", "]"], "1,")),
        ("nested-flow.yaml", repeated(["a: [[", "]]"], "1,")),
        ("keys.yaml", numbered(["{", "}"], |name| format!("\"{name}\","))),
        ("anchors.yaml", numbered(["a: [", "]"], |name| format!("&{name} ,"))),
        ("placeholders.json", numbered(["[", "1]"], |name| format!("${{{name}}},"))),
        ("attributes.xml", numbered(["<a", "/>"], |name| format!(" {name}=''"))),
    ] {
        let body =
            json!({"dry_run": true, "changes": [{"key": format!("public/G/{data_id}"), "content": content}]});
        let status = measure_http(&mut cluster, data_id, "POST /api/v1/releases", body.to_string()).await?;
        assert!([200, 422].contains(&status), "{data_id} gets {status}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_console_page_uses_bounded_memory() -> Result<()> {
    for (name, [old, new]) in [("one line", ["< ", "\""]), ("short lines", ["a\n", "\"\"\n"])] {
        let mut cluster = started(1, &[]).await?;
        for piece in [old, new] {
            cluster[0].http().write("app", &piece.repeat(LARGEST / piece.len())).await?;
        }
        for path in [
            "/console/diff?old=public/G/app@1&new=public/G/app",
            "/console/config?key=public/G/app",
            "/console/edit?key=public/G/app",
        ] {
            assert_eq!(measure_http(&mut cluster, name, &format!("GET {path}"), "").await?, 200);
        }
        // With revision 1 as the base, the edit conflicts, and the response has both texts and a diff.
        let typed = form_encoded(new, LARGEST / new.len() - 1);
        for (base, status) in [(2, 200), (1, 409)] {
            let form = format!("csrf=c&namespace=public&group=G&data_id=app&base={base}&content={typed}");
            assert_eq!(measure_http(&mut cluster, name, "POST /console/edit", form).await?, status);
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_publish_or_read_uses_bounded_memory() -> Result<()> {
    let (mut cluster, content) = (started(1, &[]).await?, "\u{1}".repeat(LARGEST));
    let request = format!(r#"{{"group": "G", "dataId": "app", "content": "{}"}}"#, r"\u0001".repeat(LARGEST));
    for (kind, json) in [
        ("ConfigPublishRequest", request),
        ("ConfigQueryRequest", r#"{"group": "G", "dataId": "app"}"#.into()),
    ] {
        let call = GrpcCall::new(kind, "", json);
        measure(&mut cluster, kind, async |cluster| Ok(call.send(cluster[0].listen, true).await?.status))
            .await?;
    }
    let form = format!("group=G&dataId=app&content={}", form_encoded("\u{1}", LARGEST));
    for (line, body) in [
        ("POST /nacos/v1/cs/configs", form.into()),
        (
            "POST /api/v1/import?namespace=public&existing=overwrite",
            uncompressed_zip([("G/app".into(), &*content)])?,
        ),
        ("GET /nacos/v2/cs/history/detail?group=G&dataId=app&nid=2000000", Vec::new()),
        ("GET /api/v1/feed?after=2&follow=false&content=true", Vec::new()),
        ("GET /api/v1/export?namespace=public", Vec::new()),
    ] {
        assert_eq!(measure_http(&mut cluster, "", line, body).await?, 200, "{line}");
    }
    assert_eq!(cluster[0].http().cluster().await?["revision"], 3);
    Ok(())
}
