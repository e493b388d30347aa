//! Makes one config on the target equal to the source. It decides from direct reads, not from listings.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::model::{Beta, Key, Version};
use super::nacos_client::Error;
use super::reader::Reader;
use super::report::Step;
use super::server::Server;

/// The fingerprints of a source version and of the lossy copy that the target stored. Publishing that version
/// again would not help.
pub type LossyCopies = Mutex<BTreeSet<(Key, [u128; 2])>>;

/// What to do with the target's config if the source has none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfAbsent {
    Keep,
    /// Remove it if a migration from this source was the last to write it.
    RemoveCopy,
    Remove,
}

pub struct Mirror<'a> {
    pub source: Reader<'a>,
    pub target: &'a Server,
    pub dry_run: bool,
    pub key: &'a Key,
    /// If false, the config is not read from the target.
    pub may_be_on_target: bool,
    pub if_absent: IfAbsent,
    /// If false, a config that is due for removal is only reported as [`SyncState::Lost`].
    pub removes: bool,
    /// Whether the source had a beta at the last read.
    pub had_beta: bool,
    pub lossy_copies: Arc<LossyCopies>,
}

#[derive(Default)]
pub struct Mirrored {
    pub steps: Vec<Step>,
    pub errors: Vec<Error>,
    pub has_beta: bool,
    pub state: SyncState,
}

#[derive(Default)]
pub enum SyncState {
    #[default]
    Untouched,
    /// `is_bare` is true if the source returned no metadata.
    Copied { is_bare: bool },
    /// Only the target has the config, and it may be removed.
    Lost,
    /// Neither side has the config.
    Gone,
}

impl Mirror<'_> {
    pub async fn run(&self) -> Mirrored {
        let mut done = Mirrored { has_beta: self.had_beta, ..Mirrored::default() };
        let mirrored = async {
            done.state = self.config(&mut done).await?;
            match done.state {
                SyncState::Copied { .. } | SyncState::Gone => self.beta(&mut done).await,
                SyncState::Untouched | SyncState::Lost => Ok(()),
            }
        };
        let error = mirrored.await.err();
        done.errors.extend(error);
        done
    }

    async fn config(&self, done: &mut Mirrored) -> Result<SyncState, Error> {
        let on_target = if self.may_be_on_target { self.target.config(self.key).await? } else { None };
        Ok(match (self.source.config(self.key).await?, on_target) {
            (Some(on_source), on_target) => {
                self.publish_config(&on_source, on_target.as_ref(), done).await?;
                SyncState::Copied { is_bare: on_source.is_bare() }
            }
            (None, None) => SyncState::Gone,
            (None, Some(on_target)) if !self.may_remove(&on_target) => SyncState::Untouched,
            (None, Some(_)) if !self.removes => SyncState::Lost,
            (None, Some(_)) => {
                self.execute(Step::Remove, self.target.remove(self.key, self.source.author_tag()), done)
                    .await?;
                SyncState::Gone
            }
        })
    }

    fn may_remove(&self, on_target: &Version) -> bool {
        match self.if_absent {
            IfAbsent::Keep => false,
            IfAbsent::RemoveCopy => on_target.author.contains(self.source.author_tag()),
            IfAbsent::Remove => true,
        }
    }

    async fn publish_config(
        &self,
        on_source: &Version,
        on_target: Option<&Version>,
        done: &mut Mirrored,
    ) -> Result<(), Error> {
        let step = if on_target.is_some() { Step::Update } else { Step::Create };
        match self.publish(step, on_source, on_target, done).await {
            // Invalid metadata, such as a long description, must not stop the content from being copied.
            Err(Error::Invalid(cause)) => {
                self.publish(step, &on_source.without_metadata(), on_target, done).await?;
                done.errors.push(Error::Other(format!("only its content and type were taken: {cause}")));
                Ok(())
            }
            published => published,
        }
    }

    async fn beta(&self, done: &mut Mirrored) -> Result<(), Error> {
        let on_source = match self.source.beta(self.key).await? {
            Beta::Running(version) => Some(version),
            Beta::None => None,
            Beta::Unsupported => return Ok(()),
        };
        // The flag stays set until the target has stopped its beta too, so that a failure is retried.
        done.has_beta |= on_source.is_some();
        match (on_source, self.target.beta(self.key).await?) {
            (Some(on_source), Beta::Running(on_target)) => {
                self.publish(Step::PublishBeta, &on_source, Some(&on_target), done).await
            }
            (Some(on_source), Beta::None) => self.publish(Step::PublishBeta, &on_source, None, done).await,
            (Some(_), Beta::Unsupported) => {
                Err(Error::Other("it has a beta, and the target takes none".into()))
            }
            (None, on_target) => {
                if matches!(on_target, Beta::Running(_)) {
                    // The source may have lost its database since the config was read.
                    let was_on_source = matches!(done.state, SyncState::Copied { .. });
                    if was_on_source && self.source.config(self.key).await?.is_none() {
                        return Ok(());
                    }
                    self.execute(
                        Step::StopBeta,
                        self.target.stop_beta(self.key, self.source.author_tag()),
                        done,
                    )
                    .await?;
                }
                done.has_beta = false;
                Ok(())
            }
        }
    }

    async fn publish(
        &self,
        step: Step,
        on_source: &Version,
        on_target: Option<&Version>,
        done: &mut Mirrored,
    ) -> Result<(), Error> {
        if on_source.was_decrypted() {
            let cause =
                "the source decrypts it on the way out; publish it again through an SDK that encrypts";
            return Err(Error::Other(cause.into()));
        }
        let pair = |on_target: &Version| {
            (self.key.clone(), [on_source, on_target].map(|version| version.fingerprint().number()))
        };
        let check_copy = |on_target: &Version| match on_source.differences(on_target).join(", ") {
            names if names.is_empty() => Ok(()),
            names => Err(Error::Other(format!("the target has taken it, and does not keep its {names}"))),
        };
        if let Some(on_target) = on_target.filter(|on_target| {
            check_copy(on_target).is_ok() || self.lossy_copies.lock().contains(&pair(on_target))
        }) {
            return check_copy(on_target);
        }
        self.execute(step, self.target.publish(self.key, on_source, self.source.author_tag()), done).await?;
        if self.dry_run || self.target.is_raftconf() {
            return Ok(());
        }
        // Older versions of Nacos accept a data key or a type that they do not know, and silently drop it.
        let kept = match step {
            Step::PublishBeta => {
                if let Beta::Running(beta) = self.target.beta(self.key).await? {
                    Some(beta)
                } else {
                    None
                }
            }
            _ => self.target.config(self.key).await?,
        };
        let kept =
            kept.ok_or_else(|| Error::Other("the target has taken it, and does not have it".into()))?;
        check_copy(&kept).inspect_err(|_| _ = self.lossy_copies.lock().insert(pair(&kept)))
    }

    async fn execute(
        &self,
        step: Step,
        write: impl Future<Output = Result<(), Error>>,
        done: &mut Mirrored,
    ) -> Result<(), Error> {
        if !self.dry_run {
            write.await?;
        }
        done.steps.push(step);
        Ok(())
    }
}
