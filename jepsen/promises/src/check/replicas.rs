//! At the last revision all nodes serve the same, and each node's dump matches what it serves.

use itertools::Itertools;

use super::verdict::{Findings, Violation};
use crate::history::History;

pub fn check(history: &History) -> Findings {
    let Some(first) = history.replicas.first() else {
        return (String::new(), vec![Violation::new("the nodes could not be compared", [])]);
    };
    let mut violations = Vec::new();
    for replica in &history.replicas {
        let names = first.served.keys().merge(replica.served.keys()).dedup();
        let differing = names.filter(|name| first.served.get(*name) != replica.served.get(*name));
        for (problem, names) in [
            (format!("differs from {}", first.node), differing.collect_vec()),
            ("has wrong dump files".into(), replica.wrong_dump_files()),
            ("has wrong CacheItems".into(), replica.wrong_cache_items.iter().collect()),
        ] {
            if let Some(example) = names.first() {
                let text =
                    format!("{} {problem} for {} configs, such as {example}", replica.node, names.len());
                violations.push(Violation::new(text, []));
            }
        }
    }
    let (configs, nodes) = (first.served.len(), history.replicas.len());
    let summary =
        format!("{configs} configs, CacheItems and files on {nodes} nodes at revision {}", first.revision);
    (summary, violations)
}
