//! The syntax checks, with SnakeYAML and Jackson as the judges.

use std::fs;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::clients;
use crate::cli::cli;

const YAML: &str = "spring:
  datasource:
    url: jdbc:mysql://${HOST:db}:3306/shop?a=b&c=d # 数据库
    password: \"p#ss\"
    name: 'it''s'
  hosts:
    - a
    - {b: 1, c: [2, 3]}
  base: &base
    text: |
      one
      two
  copy: *base
---
a: 1
";
const JSON: &str =
    "{\n  \"a\": [1, -2.5e3, true, null], // note\n  /* more */ \"b\": {\"c\": \"d\\n\\u0041\"}\n}\n";

/// What people type by mistake, or paste.
const SLIPS: [&str; 14] =
    ["", " ", "\t", "\n", "#", ": ", ",", "\"", "'", "${X}", "@x@", "!", "\u{a0}", "\\"];

const REPORTED: [(&str, &str); 10] = [
    ("json", "{\"a\": 1 // note\n}"),
    ("json", "{\"a\": ${PORT}}"),
    ("yaml", "a: 1\n\t\nb: 2"),
    ("yaml", "a:\t1"),
    ("yaml", "a: \"x\"\t"),
    ("yaml", "a: ${X: y}"),
    ("yaml", "a: {b: ${X}}"),
    ("yaml", "password: !Abc123"),
    ("yaml", "a: \"x\"#note"),
    ("yaml", "a: @project.version@"),
];

/// Each slip at each place, where the empty one drops a character.
fn with_slips(text: &str) -> impl Iterator<Item = String> {
    text.char_indices().cartesian_product(SLIPS).map(|((at, character), slip)| {
        let resume = if slip.is_empty() { at + character.len_utf8() } else { at };
        format!("{}{slip}{}", &text[..at], &text[resume..])
    })
}

#[tokio::test]
async fn content_passes_with_no_warning_exactly_if_springs_parsers_read_it() -> Result<()> {
    let reported = REPORTED.map(|(kind, text)| (kind, text.to_owned()));
    let slipped =
        with_slips(YAML).map(|text| ("yaml", text)).chain(with_slips(JSON).map(|text| ("json", text)));
    let (samples, dir) = (reported.into_iter().chain(slipped).unique().collect_vec(), tempfile::tempdir()?);

    for (number, (kind, text)) in samples.iter().enumerate() {
        fs::write(dir.path().join(format!("{number}.{kind}")), text)?;
    }
    let said = cli([], "check --namespace n --group g").arg(dir.path()).ends(5, "cannot be applied").await?;

    let (mut judges, mut differences) = (Vec::new(), Vec::new());
    for client in clients(&["parsers"]) {
        judges.push(client.start(&[], json!({})).await?);
    }
    for (number, (kind, text)) in samples.iter().enumerate() {
        let ours = said.lines().find(|line| line.contains(&format!("/{number}.{kind}: ")));
        let mut theirs = Vec::new();
        for judge in &mut judges {
            theirs.push(judge.run(json!({"do": kind, "content": text})).await?);
        }
        if ours.is_none() != theirs.iter().all(|refusal| refusal.is_null()) {
            differences
                .push(format!("{text:?}\n  ours: {ours:?}\n  theirs: {:.400}", json!(theirs).to_string()));
        }
    }
    assert!(
        differences.is_empty(),
        "{} of {}:\n{}",
        differences.len(),
        samples.len(),
        differences.join("\n")
    );
    Ok(())
}
