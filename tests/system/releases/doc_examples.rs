//! Runs the `console` examples of the docs, and compares what they print.

use std::path::Path;

use anyhow::Result;
use harness::{Cluster, with_timeout};
use itertools::Itertools;
use nacos_sdk::api::props::ClientProps;
use tokio::process::Command;

use crate::sdks::RustSdk;
use crate::{BINARY, started};

/// Returns each command with its expected output.
fn examples(page: &str) -> Vec<(String, String)> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut examples: Vec<(String, String)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match (line.split_at_checked(2), examples.last_mut()) {
            (Some(("$ ", command)), _) => examples.push((command.into(), String::new())),
            (Some(("> ", more)), Some((command, _))) => *command += more,
            (_, last) => last.unwrap().1 += &format!("{line}\n"),
        }
    }
    examples
}

/// Removes timestamps, addresses, quotes and column padding.
fn normalize(output: &str) -> String {
    let is_volatile = |word: &str| {
        word.parse::<std::net::IpAddr>().is_ok()
            || word.trim_end_matches(',').parse::<jiff::Timestamp>().is_ok()
    };
    let lines = output.trim_end().lines();
    lines
        .map(|line| line.split([' ', '"']).filter(|word| !word.is_empty() && !is_volatile(word)).join(" "))
        .join("\n")
}

async fn run_examples(cluster: &Cluster, page: &str, commands: usize) -> Result<()> {
    let (examples, binaries) = (examples(page), Path::new(BINARY).with_file_name(""));
    assert_eq!(examples.len(), commands);
    for (command, expected) in examples {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("exec 2>&1; {command}")]).current_dir(cluster.dir.path()).env_clear();
        shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH")?));
        shell.env("RAFTCONF_SERVER", cluster[0].listen.to_string()).env("USER", "ops");
        let output = with_timeout(&command, shell.kill_on_drop(true).output()).await??;
        assert_eq!(normalize(&String::from_utf8(output.stdout)?), normalize(&expected), "{command}");
        assert_eq!(output.status.success(), !expected.starts_with("error: "), "{command}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_examples_in_the_releases_guide_print_what_it_shows() -> Result<()> {
    let (cluster, mut applications) = (started(1, &[]).await?, Vec::new());
    for (app, zone) in [("cart", "a"), ("till", "b")] {
        let props =
            ClientProps::new().namespace("prod").app_name(app).labels([("zone".into(), zone.into())].into());
        applications.push(RustSdk::listening_as(&[cluster[0].listen], props, "SHOP", "app.yaml").await?);
    }
    cluster[0].http().wait_for_metric("listens", |listens| listens == 2.0).await?;
    run_examples(&cluster, include_str!("../../../docs/releases.md"), 13).await
}

#[tokio::test]
async fn the_examples_in_the_api_guide_print_what_it_shows() -> Result<()> {
    run_examples(&started(1, &[]).await?, include_str!("../../../docs/api.md"), 4).await
}
