//! Compares the syntax checks with SnakeYAML and Jackson.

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
const TYPOS: [&str; 14] =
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

/// Inserts each typo at each position. The empty typo deletes a character instead.
fn with_typos(text: &str) -> impl Iterator<Item = String> {
    text.char_indices().cartesian_product(TYPOS).map(|((at, character), typo)| {
        let resume = if typo.is_empty() { at + character.len_utf8() } else { at };
        format!("{}{typo}{}", &text[..at], &text[resume..])
    })
}

#[tokio::test]
async fn content_passes_without_a_warning_exactly_when_spring_can_parse_it() -> Result<()> {
    let reported = REPORTED.map(|(kind, text)| (kind, text.to_owned()));
    let mutated =
        with_typos(YAML).map(|text| ("yaml", text)).chain(with_typos(JSON).map(|text| ("json", text)));
    let (samples, dir) = (reported.into_iter().chain(mutated).unique().collect_vec(), tempfile::tempdir()?);

    for (number, (kind, text)) in samples.iter().enumerate() {
        fs::write(dir.path().join(format!("{number}.{kind}")), text)?;
    }
    let output =
        cli([], "check --namespace n --group g").arg(dir.path()).ends(5, "cannot be applied").await?;

    let (mut parsers, mut differences) = (Vec::new(), Vec::new());
    for client in clients(&["parsers"]) {
        parsers.push(client.start(&[], json!({})).await?);
    }
    for (number, (kind, text)) in samples.iter().enumerate() {
        let ours = output.lines().find(|line| line.contains(&format!("/{number}.{kind}: ")));
        let mut theirs = Vec::new();
        for parser in &mut parsers {
            theirs.push(parser.run(json!({"do": kind, "content": text})).await?);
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
