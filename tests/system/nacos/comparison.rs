//! Replays scripts of calls, and compares the responses with those recorded from Nacos. Each difference must
//! be listed in `differences.txt` under a row of `docs/nacos.md`.

use std::collections::BTreeSet;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use harness::Http;
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};

use super::real_nacos;
use super::script_runner::ScriptRunner;
use crate::BEHIND_A_PROXY;
use crate::access::started_with_auth;

const COMPATIBILITY: &str = include_str!("../../../docs/nacos.md");

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/nacos").join(name)
}

fn lines_of(name: &str) -> Result<Vec<String>> {
    let text = fs::read_to_string(fixture(name))?;
    Ok(text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect())
}

async fn answers(major: u8, address: SocketAddr, admin: Http) -> Result<Vec<Value>> {
    let (mut runner, mut answers) = (ScriptRunner::new(address, admin).await?, Vec::new());
    for call in lines_of(&format!("calls-{major}.txt"))? {
        let answer = runner.run(&call).await.with_context(|| call.clone())?;
        answers.push(json!([call, answer]));
    }
    Ok(answers)
}

/// Returns each path at which the values differ, with both values. A null field differs from a missing one.
fn differences(path: &str, theirs: Option<&Value>, ours: Option<&Value>) -> Vec<String> {
    match (theirs, ours) {
        _ if theirs == ours => Vec::new(),
        (Some(Value::Object(theirs)), Some(Value::Object(ours))) => {
            let names: BTreeSet<_> = theirs.keys().chain(ours.keys()).collect();
            names
                .into_iter()
                .flat_map(|name| differences(&format!("{path}/{name}"), theirs.get(name), ours.get(name)))
                .collect()
        }
        (Some(Value::Array(theirs)), Some(Value::Array(ours))) if theirs.len() == ours.len() => theirs
            .iter()
            .zip(ours)
            .flat_map(|(theirs, ours)| differences(&format!("{path}/*"), Some(theirs), Some(ours)))
            .collect(),
        _ => {
            let [theirs, ours] = [theirs, ours].map(|value| value.map_or("absent".into(), Value::to_string));
            vec![format!("{path}: {theirs} => {ours}")]
        }
    }
}

/// Returns each difference as `CALL @ STATUS PLACE: THEIRS => OURS`, where the status is that of Nacos.
async fn compare(major: u8) -> Result<Vec<String>> {
    let recorded = lines_of(&format!("answers-{major}.jsonl"))?;
    let cluster = started_with_auth(1, BEHIND_A_PROXY).await?;
    let mut found = Vec::new();
    for (theirs, ours) in recorded.iter().zip_eq(answers(major, cluster[0].listen, cluster[0].http()).await?)
    {
        let theirs: Value = serde_json::from_str(theirs)?;
        ensure!(theirs[0] == ours[0], "{} is not recorded; run scripts/test-nacos", ours[0]);
        let (call, status) = (ours[0].as_str().unwrap_or_default(), &theirs[1]["status"]);
        found.extend(
            differences("", theirs.get(1), ours.get(1))
                .into_iter()
                .map(|how| format!("{call} @ {status} {how}")),
        );
    }
    Ok(found)
}

async fn check_differences() -> Result<()> {
    let found = [compare(2).await?, compare(3).await?].concat();
    let (mut row, mut listed, mut errors) = (String::new(), Vec::new(), Vec::new());
    for line in lines_of("differences.txt")? {
        match line.strip_prefix("    ") {
            Some(pattern) => listed.push((row.clone(), Regex::new(pattern)?)),
            None if COMPATIBILITY.contains(&format!("\n| {line} |")) => row = line,
            None => errors.push(format!("docs/nacos.md has no row {line}")),
        }
    }
    let unlisted =
        found.iter().filter(|one| !listed.iter().any(|(_, pattern)| pattern.is_match(one))).unique();
    errors.extend(unlisted.map(|one| format!("unlisted: {one:.600}")));
    let unused = listed.iter().filter(|(_, pattern)| !found.iter().any(|one| pattern.is_match(one)));
    errors.extend(unused.map(|(row, pattern)| format!("no longer differs: {row}: {pattern}")));
    ensure!(errors.is_empty(), "\n{}", errors.join("\n"));
    Ok(())
}

#[tokio::test]
async fn responses_differ_from_recorded_nacos_responses_only_as_documented() -> Result<()> {
    check_differences().await
}

#[tokio::test]
#[ignore = "needs NACOS_HOME: scripts/test-nacos"]
async fn responses_of_a_real_nacos_are_recorded_and_compared() -> Result<()> {
    let (nacos, admin, _subnet) = real_nacos().await?;
    let answers = answers(nacos.major, nacos.listen, admin).await?;
    fs::write(fixture(&format!("answers-{}.jsonl", nacos.major)), answers.iter().join("\n") + "\n")?;
    check_differences().await
}
