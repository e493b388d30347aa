//! Makes the target hold for one config what the source holds. It goes by reads of that config alone.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::model::{Beta, Key, Version};
use super::nacos_client::Trouble;
use super::reader::Reader;
use super::report::Step;
use super::server::Server;

/// The fingerprints of a version and of what the target has made of it. Publishing it again would not help.
pub type NotHeld = Mutex<BTreeSet<(Key, [u128; 2])>>;

/// What becomes of the target's config if the source says that it has none.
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
    /// If not, there is no need to read it there.
    pub may_be_on_target: bool,
    pub if_absent: IfAbsent,
    /// If not, it only says that the config is [`Standing::Lost`].
    pub removes: bool,
    /// Whether the source had a beta when it was last asked.
    pub had_beta: bool,
    pub not_held: Arc<NotHeld>,
}

#[derive(Default)]
pub struct Mirrored {
    pub steps: Vec<Step>,
    pub troubles: Vec<Trouble>,
    pub has_beta: bool,
    pub standing: Standing,
}

#[derive(Default)]
pub enum Standing {
    #[default]
    Untouched,
    /// `is_bare` if the source gave nothing but the content.
    Copied { is_bare: bool },
    /// Only the target has it, and it may be removed.
    Lost,
    /// Neither side has it now.
    Gone,
}

impl Mirror<'_> {
    pub async fn run(&self) -> Mirrored {
        let mut done = Mirrored { has_beta: self.had_beta, ..Mirrored::default() };
        let mirrored = async {
            done.standing = self.config(&mut done).await?;
            match done.standing {
                Standing::Copied { .. } | Standing::Gone => self.beta(&mut done).await,
                Standing::Untouched | Standing::Lost => Ok(()),
            }
        };
        let trouble = mirrored.await.err();
        done.troubles.extend(trouble);
        done
    }

    async fn config(&self, done: &mut Mirrored) -> Result<Standing, Trouble> {
        let here = if self.may_be_on_target { self.target.config(self.key).await? } else { None };
        Ok(match (self.source.config(self.key).await?, here) {
            (Some(there), here) => {
                self.publish_config(&there, here.as_ref(), done).await?;
                Standing::Copied { is_bare: there.is_bare() }
            }
            (None, None) => Standing::Gone,
            (None, Some(here)) if !self.may_remove(&here) => Standing::Untouched,
            (None, Some(_)) if !self.removes => Standing::Lost,
            (None, Some(_)) => {
                self.take(Step::Remove, self.target.remove(self.key, self.source.mark()), done).await?;
                Standing::Gone
            }
        })
    }

    fn may_remove(&self, here: &Version) -> bool {
        match self.if_absent {
            IfAbsent::Keep => false,
            IfAbsent::RemoveCopy => here.author.contains(self.source.mark()),
            IfAbsent::Remove => true,
        }
    }

    async fn publish_config(
        &self,
        there: &Version,
        here: Option<&Version>,
        done: &mut Mirrored,
    ) -> Result<(), Trouble> {
        let step = if here.is_some() { Step::Update } else { Step::Create };
        match self.publish(step, there, here, done).await {
            // A description that is too long must not keep the content from the applications.
            Err(Trouble::Invalid(cause)) => {
                self.publish(step, &there.without_notes(), here, done).await?;
                done.troubles.push(Trouble::Other(format!("only its content and type were taken: {cause}")));
                Ok(())
            }
            published => published,
        }
    }

    async fn beta(&self, done: &mut Mirrored) -> Result<(), Trouble> {
        let there = match self.source.beta(self.key).await? {
            Beta::Running(version) => Some(version),
            Beta::None => None,
            Beta::Unsupported => return Ok(()),
        };
        // It stays set until the target has followed, so that a failure is tried again.
        done.has_beta |= there.is_some();
        match (there, self.target.beta(self.key).await?) {
            (Some(there), Beta::Running(here)) => {
                self.publish(Step::PublishBeta, &there, Some(&here), done).await
            }
            (Some(there), Beta::None) => self.publish(Step::PublishBeta, &there, None, done).await,
            (Some(_), Beta::Unsupported) => {
                Err(Trouble::Other("it has a beta, and the target takes none".into()))
            }
            (None, here) => {
                if matches!(here, Beta::Running(_)) {
                    // The source may have lost its database since the config was read.
                    let was_there = matches!(done.standing, Standing::Copied { .. });
                    if was_there && self.source.config(self.key).await?.is_none() {
                        return Ok(());
                    }
                    self.take(Step::StopBeta, self.target.stop_beta(self.key, self.source.mark()), done)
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
        there: &Version,
        here: Option<&Version>,
        done: &mut Mirrored,
    ) -> Result<(), Trouble> {
        if there.was_decrypted() {
            let cause =
                "the source decrypts it on the way out; publish it again through an SDK that encrypts";
            return Err(Trouble::Other(cause.into()));
        }
        let pair =
            |here: &Version| (self.key.clone(), [there, here].map(|version| version.fingerprint().number()));
        let lost = |here: &Version| match there.differences(here).join(", ") {
            names if names.is_empty() => Ok(()),
            names => Err(Trouble::Other(format!("the target has taken it, and does not keep its {names}"))),
        };
        if let Some(here) =
            here.filter(|here| lost(here).is_ok() || self.not_held.lock().contains(&pair(here)))
        {
            return lost(here);
        }
        self.take(step, self.target.publish(self.key, there, self.source.mark()), done).await?;
        if self.dry_run || self.target.is_raftconf() {
            return Ok(());
        }
        // Older releases of Nacos say yes to a data key or a type that they do not know.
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
            kept.ok_or_else(|| Trouble::Other("the target has taken it, and does not have it".into()))?;
        lost(&kept).inspect_err(|_| _ = self.not_held.lock().insert(pair(&kept)))
    }

    async fn take(
        &self,
        step: Step,
        write: impl Future<Output = Result<(), Trouble>>,
        done: &mut Mirrored,
    ) -> Result<(), Trouble> {
        if !self.dry_run {
            write.await?;
        }
        done.steps.push(step);
        Ok(())
    }
}
