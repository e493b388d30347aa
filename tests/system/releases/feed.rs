//! The change feed, and `raftconf watch`.

use anyhow::{Context, Result, ensure};
use harness::{Http, with_timeout};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{key, put, refused, release, remove};
use crate::call::{column, publish};
use crate::cli::cli;
use crate::{SHORT_LOG, force_snapshot, kill_all_but_first, started};

pub struct Feed {
    response: reqwest::Response,
    unread: Vec<u8>,
    pub last_id: u64,
}

impl Feed {
    pub async fn open(http: &Http, query: &str) -> Result<Self> {
        Self::from_request(http.request("GET", &format!("/api/v1/feed?{query}"))).await
    }

    async fn from_request(request: reqwest::RequestBuilder) -> Result<Self> {
        let response = request.send().await?.error_for_status()?;
        ensure!(response.headers()["content-type"] == "text/event-stream");
        Ok(Self { response, unread: Vec::new(), last_id: 0 })
    }

    /// Returns the data of the next event, which must be a `name` event. Skips progress events unless `name`
    /// is `progress`.
    pub async fn next(&mut self, name: &str) -> Result<Value> {
        loop {
            let event = self.next_event().await?;
            if event.0 != "progress" || name == "progress" {
                ensure!(event.0 == name, "expected {name}, and got {event:?}");
                return Ok(event.1);
            }
        }
    }

    async fn next_event(&mut self) -> Result<(String, Value)> {
        let mut lines = Vec::new();
        while lines.len() < 4 {
            while !self.unread.contains(&b'\n') {
                self.unread.extend(self.response.chunk().await?.context("the feed has ended")?);
            }
            let end = self.unread.iter().position(|&byte| byte == b'\n').unwrap();
            lines.push(String::from_utf8(self.unread.drain(..=end).collect())?);
        }
        let field =
            |line: usize, name| lines[line].trim_end().strip_prefix(name).context("a field is missing");
        self.last_id = field(1, "id: ")?.parse()?;
        Ok((field(0, "event: ")?.into(), serde_json::from_str(field(2, "data: ")?)?))
    }
}

#[tokio::test]
async fn the_feed_has_the_matching_changes_of_each_release_from_any_route() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, tricky) = (&cluster[0].http(), "\u{feff}a\r\n\nevent: x\n");
    release(http, [put("db.before", "0")]).await?;
    let mut feed = Feed::open(http, "namespace=public&group=G&prefix=db.&content=true").await?;
    for others in ["tenant=dev&group=G&dataId=db.a", "group=H&dataId=db.a", "group=G&dataId=dba"] {
        publish(http, others, "x").await?;
    }
    let revision = release(http, [put("db.a", tricky), put("other", "x"), remove("db.before")]).await?;
    publish(http, "group=G&dataId=db.a&tag=t", "tagged").await?;

    let changes = feed.next("release").await?["changes"].take();
    assert_eq!((feed.last_id, column(&changes, "key")), (revision, json!([key("db.a"), key("db.before")])));
    assert_eq!(
        [column(&changes, "content"), column(&changes, "removed")],
        [json!([tricky, null]), json!([false, true])]
    );
    assert_eq!(feed.next("release").await?["changes"][0]["variant"], "tag_t");
    let latest = release(http, [put("other", "y")]).await?;
    while feed.next("progress").await?["revision"] != latest {}

    refused(http, &format!("GET /feed?after={}", latest + 1), Value::Null, (410, "unknown to this cluster"))
        .await?;
    refused(http, "GET /feed?prefix=a/b", Value::Null, (400, "dataId contains")).await.map(drop)
}

#[tokio::test]
async fn paging_never_splits_a_release() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let (http, mut expected) = (&cluster[0].http(), Vec::new());
    for (count, bytes) in
        [(1, 1), (1500, 1), (3, 100_000), (1, 1), (200, 1), (200, 1), (2, 1_000_000), (1, 1)]
    {
        let revision =
            release(http, (0..count).map(|number| put(&number.to_string(), &"x".repeat(bytes)))).await?;
        expected.push((revision, count));
    }
    for (query, most) in [("content=true", usize::MAX), ("content=false", usize::MAX), ("data_id=0", 1)] {
        let mut feed = Feed::open(http, &format!("after=0&follow=false&{query}")).await?;
        for &(revision, count) in &expected {
            let changes = feed.next("release").await?["changes"].as_array().unwrap().len();
            assert_eq!((feed.last_id, changes), (revision, count.min(most)), "{query}");
        }
        feed.next("end").await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_feed_resumes_on_a_node_restored_by_snapshot_and_fails_without_a_quorum() -> Result<()> {
    let mut cluster = started(3, SHORT_LOG).await?;
    cluster[0].kill();
    cluster.leader().await?;
    let seen = release(&cluster[1].http(), [put("app", "1")]).await?;
    let missed = release(&cluster[1].http(), [put("app", "2")]).await?;
    force_snapshot(&cluster, 0).await?;
    cluster.start().await?;
    assert!(cluster[0].http().metric("snapshots_installed_total").await? >= 1.0);

    let request = cluster[0].http().request("GET", "/api/v1/feed?data_id=app&after=0");
    let mut feed = Feed::from_request(request.header("Last-Event-ID", seen)).await?;
    assert_eq!(feed.next("release").await?["revision"], missed);
    kill_all_but_first(&mut cluster);
    assert_eq!(feed.next("failure").await?["code"], "unavailable");
    Ok(())
}

#[tokio::test]
async fn watch_prints_each_release_once_across_node_failures() -> Result<()> {
    let mut cluster = started(3, &[]).await?;
    let mut watch = cli(cluster.running(), "watch public/G --json --after 0").spawn()?;
    let mut lines = BufReader::new(watch.stdout.take().context("no pipe")?).lines();
    for victim in [0, 1, 2, 0] {
        let http = &cluster[(victim + 1) % 3].http();
        let mut revisions = vec![release(http, [put("app", "before")]).await?];
        if victim == 0 {
            // Wait for the first line, so that the kill interrupts an open feed.
            let line = with_timeout("watch", lines.next_line()).await??.context("watch has ended")?;
            assert_eq!(serde_json::from_str::<Value>(&line)?["revision"], revisions.remove(0));
        }
        cluster[victim].kill();
        cluster.leader().await?;
        revisions.push(release(http, [put("app", "after")]).await?);
        for revision in revisions {
            let line = with_timeout("watch", lines.next_line()).await??.context("watch has ended")?;
            assert_eq!(serde_json::from_str::<Value>(&line)?["revision"], revision);
        }
        cluster.start().await?;
    }
    Ok(())
}
