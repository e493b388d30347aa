//! `cluster recover` and `cluster accept-copy`, which work on the data directory of a node that is stopped.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::clock::now_ms;
use crate::remote::Output;
use crate::storage::{ClusterId, Damage, DataDir, Database, Survivor};
use crate::terminal::say;

pub(super) const NOTHING_CHANGED: &str =
    "nothing was changed; to go ahead, run this again with --accept-loss and no --dry-run";

#[derive(Serialize)]
struct Recovery {
    node: String,
    revision: u64,
    last_term: u64,
    last_index: u64,
    shut_out: Vec<String>,
    old_cluster: String,
    /// `None` unless it was carried out.
    new_cluster: Option<String>,
}

pub fn recover(output: Output, data_dir: &Path, accepts_loss: bool) -> Result<()> {
    let dir = DataDir::open_existing(data_dir).with_context(|| cannot_use(data_dir))?;
    let path = dir.database().with_context(|| cannot_use(data_dir))?;
    let (database, lost_tail) = Database::open_read_only(&path).with_context(|| cannot_use(data_dir))?;
    let survivor = database
        .survivor()?
        .context("this node has never held its cluster's data; choose one that has, restore a backup, or add --from-dump")?;
    drop(database);
    ensure!(
        !survivor.was_removed,
        "this node was removed, and its cluster may be well; recover a member, or, if all are lost, \
         start this node, run: raftconf backup --stale, and restore that into a new cluster"
    );
    explain(output, &survivor);
    if let Some(Damage { cause, .. }) = &lost_tail {
        output.tell(format_args!("- The database is damaged: {cause}. Its last writes may be lost."));
    }

    let mut recovery = Recovery {
        node: survivor.identity.name.clone(),
        revision: survivor.revision.0,
        last_term: survivor.last_entry.leader_id.term,
        last_index: survivor.last_entry.index,
        shut_out: survivor.others.clone(),
        old_cluster: survivor.cluster.to_string(),
        new_cluster: None,
    };
    if accepts_loss {
        let cluster = ClusterId(rand::random());
        if lost_tail.is_some() {
            let aside = dir.set_dump_aside()?;
            output.tell(format_args!(
                "The dump files may hold those writes, and are kept in {}.",
                aside.display()
            ));
        }
        Database::open_accepting_loss(&path)?.recover(survivor, cluster, now_ms())?;
        recovery.new_cluster = Some(cluster.to_string());
    }
    output.end(&recovery, |recovery| {
        if let Recovery { node, new_cluster: Some(cluster), .. } = recovery {
            say(format_args!("Done: {node} is the only member of the new cluster {cluster}. Start it as before."));
            say("Then start others on empty directories, with it in their --peers, and take each in with: raftconf cluster add --promote");
        }
    })?;
    ensure!(accepts_loss, NOTHING_CHANGED);
    Ok(())
}

/// Lets the node vote on this directory, whatever its files and its peers say.
pub fn accept_copy(output: Output, data_dir: &Path) -> Result<()> {
    let accept = || {
        let dir = DataDir::open_existing(data_dir)?;
        let database = Database::open(&dir.database()?)?;
        let identity = database.identity()?.context("no node has run on it")?;
        database.begin_position_epoch(0)?;
        database.set_copy(false)?;
        anyhow::Ok(identity.name)
    };
    let node = accept().with_context(|| cannot_use(data_dir))?;
    output.end(&serde_json::json!({"node": node}), |_| {
        say(format_args!("Done: {node} votes on this directory from its next start."));
        say("If it is older than the node's last run, writes that the node acknowledged since then may be lost.");
    })
}

pub(super) fn cannot_use(data_dir: &Path) -> String {
    format!("cannot use the data directory {}", data_dir.display())
}

fn explain(
    output: Output,
    Survivor { identity, cluster, revision, last_entry, pending, others, is_diverged, superseded_by, .. }: &Survivor,
) {
    let (name, term, index) = (&identity.name, last_entry.leader_id.term, last_entry.index);
    output.tell(format_args!(
        "{name} of cluster {cluster} is at revision {}, and its log ends at term {term}, index {index}.",
        revision.0
    ));
    output
        .tell("Of several survivors, recover only the one with the highest term and then the highest index.");
    output.tell(format_args!("Recovery makes {name} the only member of a new cluster:"));
    output.tell(format_args!(
        "- Acknowledged writes that never reached {name} are lost, and no one can tell how many there are."
    ));
    if *pending > 0 {
        output.tell(format_args!("- The end of its log takes effect, though it may never have been acknowledged (entries: {pending})."));
    }
    if !others.is_empty() {
        output.tell(format_args!(
            "- The other members are shut out: {}. Keep them stopped until {name} runs again.",
            others.join(", ")
        ));
    }
    if let Some(other) = superseded_by {
        output.tell(format_args!(
            "- An earlier recovery has made the cluster {other}. That is not shut out, so stop its nodes yourself."
        ));
    }
    if *is_diverged {
        output.tell(format_args!(
            "- The state of {name} was found to differ from the majority's. It becomes the truth."
        ));
    }
}
