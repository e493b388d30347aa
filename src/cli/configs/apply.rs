//! `apply`. Each change is conditional on the version that its diff was made from.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::arguments::read_file;
use super::read;
use super::write::{self, Manner};
use crate::api::shapes::{Config, NewChange, TypeName, Variant};
use crate::diff;
use crate::domain::{ConfigKey, ConfigType, Content, Draft, Invalid, Md5};
use crate::folder::{Folder, relative_path};
use crate::remote::{Client, Exit, Output};
use crate::service::Bulk;
use crate::terminal::{agrees, counted, is_attended, printable, remark};

#[derive(Args)]
pub struct Apply {
    /// It holds a folder for each namespace
    dir: PathBuf,
    /// Also remove the configs that have no file, in each namespace that has a folder
    #[arg(long)]
    prune: bool,
    /// Do not check the syntax
    #[arg(long)]
    no_validate: bool,
    /// Publish without asking. Off a terminal it never asks
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Default, Serialize)]
struct Applied {
    /// `None` for a dry run, or if nothing differs.
    revision: Option<u64>,
    created: Vec<String>,
    updated: Vec<String>,
    removed: Vec<String>,
    unchanged: usize,
    skipped: Vec<String>,
}

/// What a config is to hold, where `None` removes it.
type Wanted = BTreeMap<ConfigKey, Option<Content>>;

impl Apply {
    pub async fn run(self, client: &Client, output: Output) -> Result<()> {
        let folder = Folder::read(&self.dir)?;
        let mut applied = Applied {
            skipped: folder.skipped.iter().map(|path| path.display().to_string()).collect(),
            ..Applied::default()
        };
        for path in folder.skipped.iter().filter(|path| !is_hidden(path)) {
            remark(format_args!("Skipping {}", path.display()));
        }
        let mut wanted = self.differing(client, &folder).await?;
        applied.unchanged = folder.files.len() - wanted.len();
        if self.prune {
            wanted.extend(orphans(client, &folder).await?.into_iter().map(|key| (key, None)));
        }
        let changes = applied.plan(client, output, wanted).await?;

        let (Manner { note, dry_run, wait }, count) = (self.manner, counted(changes.len() as u64, "change"));
        if changes.is_empty() {
            output.tell(format_args!("Nothing to publish: {} unchanged", applied.unchanged));
            // An earlier run may have published this, and given up waiting.
            let namespaces =
                folder.namespaces.iter().filter(|_| !dry_run).map(|id| json!({"namespace": id.as_str()}));
            return wait.conclude_all(client, output, namespaces, applied).await;
        }
        let [created, updated, removed] =
            [&applied.created, &applied.updated, &applied.removed].map(Vec::len);
        output.tell(format_args!(
            "{created} to create, {updated} to update, {removed} to remove, {} unchanged",
            applied.unchanged
        ));
        ensure!(
            dry_run || self.yes || !is_attended() || agrees("Publish this release?")?,
            "nothing was published"
        );
        applied.revision =
            write::release(client, &note.release(changes, !self.no_validate, dry_run)).await?.revision;
        output.tell(write::outcome(applied.revision, ["Released", "release"], &count));
        wait.conclude(client, output, applied.revision, applied).await
    }

    /// The files whose bytes are not those of their config. It fails with all that is wrong in the folder.
    async fn differing(&self, client: &Client, folder: &Folder) -> Result<Wanted> {
        let mut md5s = HashMap::new();
        for keys in folder.files.keys().map(ToString::to_string).collect_vec().chunks(Bulk::CONFIGS_MAX) {
            md5s.extend(
                read::batch(client, keys.into(), false)
                    .await?
                    .configs
                    .into_iter()
                    .map(|one| (one.key, one.md5)),
            );
        }
        let (mut wanted, mut flaws) = (Wanted::new(), folder.flaws.clone());
        for (key, path) in &folder.files {
            let content = match read_file(path) {
                Ok(content) => content,
                Err(cause) => {
                    flaws.push(format!("{}: {cause:#}", path.display()));
                    continue;
                }
            };
            let differs = md5s.get(&key.to_string()) != Some(&Md5::of(content.as_bytes()).to_string());
            let publication = Draft::new(content, None).over(key, None);
            if !self.no_validate
                && let Err(Invalid::Syntax(_, flaw)) = publication.check_syntax(key)
            {
                // What is live already must not hold up the release that has nothing to do with it.
                match differs {
                    true => flaws.push(format!("{}: {flaw}", path.display())),
                    false => remark(format_args!("Warning: {}, which is unchanged: {flaw}", path.display())),
                }
            }
            wanted.extend(differs.then(|| (key.clone(), Some(publication.content))));
        }
        if !flaws.is_empty() {
            let list = flaws.iter().map(printable).join("\n  ");
            return Err(Exit::Invalid.because(format_args!("nothing was published:\n  {list}")));
        } else if folder.files.is_empty() && !folder.skipped.iter().any(|path| path.ends_with(".gitkeep")) {
            let dir = self.dir.display();
            return Err(Exit::Invalid
                .because(format_args!("{dir} holds no config; put each at {dir}/namespace/group/dataId")));
        }
        Ok(wanted)
    }
}

impl Applied {
    /// Shows the diff of each change, and counts it.
    async fn plan(&mut self, client: &Client, output: Output, wanted: Wanted) -> Result<Vec<NewChange>> {
        let stored = read::batch(client, wanted.keys().map(ToString::to_string).collect(), true).await?;
        let mut stored: HashMap<_, Config> =
            stored.configs.into_iter().map(|one| (one.key.clone(), one)).collect();
        let changes = wanted.into_iter().filter_map(|(key, content)| {
            let config_type =
                Some(ConfigType::from_extension(key.data_id())).filter(|found| *found != ConfigType::Text);
            let (key, content) = (key.to_string(), content.map(Content::into_string));
            let old = stored.remove(&key);
            match (&old, &content) {
                (None, None) => return None,
                (None, Some(_)) => &mut self.created,
                (Some(_), Some(_)) => &mut self.updated,
                (Some(_), None) => &mut self.removed,
            }
            .push(key.clone());
            let old_content = old.as_ref().and_then(|old| old.content.as_deref());
            output.show_diff(&diff::unified((&key, old_content), (&key, content.as_deref())));
            let names = old.iter().flat_map(|old| old.variants.clone());
            write::note_variants(output, &names.map(|name| Variant { key: key.clone(), name }).collect_vec());
            Some(NewChange {
                r#type: config_type.map(TypeName),
                remove: content.is_none(),
                if_revision: old.as_ref().map(|old| old.revision),
                if_md5: None,
                if_absent: old.is_none(),
                key,
                content,
            })
        });
        Ok(changes.collect())
    }
}

/// The configs that have no file, and could have one.
async fn orphans(client: &Client, folder: &Folder) -> Result<Vec<ConfigKey>> {
    let mut orphans = Vec::new();
    for namespace in &folder.namespaces {
        for config in read::list(client, &namespace.as_str().parse()?).await?.configs {
            let key = ConfigKey::parse(&config.key)?;
            orphans.extend(
                (!folder.files.contains_key(&key)
                    && config.encrypted_data_key.is_none()
                    && relative_path(&key).is_some())
                .then_some(key),
            );
        }
    }
    Ok(orphans)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
