//! Copies one server to another through the HTTP API of Nacos. Either may be Nacos or raftconf, and the
//! source may be a dump of its database.

mod account_routes;
mod accounts;
mod comparison;
mod copier;
mod dump;
mod grants;
mod listing;
mod mirror;
mod model;
mod nacos_client;
mod reader;
mod removals;
mod report;
mod server;
mod survey;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use client::{Certificates, Exit};
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::comparison::Comparison;
use self::copier::{Copier, Depth};
use self::dump::Dump;
use self::nacos_client::Trouble;
pub use self::nacos_client::{Credentials, Endpoint};
use self::reader::Reader;
use self::report::{Report, Subject};
use self::server::Server;
use crate::terminal::say;

/// How often the comparison may find what has changed meanwhile, and have it copied.
const CATCH_UPS_MAX: usize = 2;

const RUN_AGAIN: &str = "the copy is not complete; run it again, and it goes on where it stopped";

pub struct Settings {
    pub from: Origin,
    pub to: Endpoint,
    pub certificates: Certificates,
    pub rules: Rules,
    /// The pause between passes, if they go on until a signal.
    pub follow: Option<Duration>,
}

pub enum Origin {
    Server(Endpoint),
    Dump(PathBuf),
}

pub struct Rules {
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub accounts: bool,
    pub dry_run: bool,
    pub removes: Removes,
}

/// Which configs are removed from the target when the source has none of that name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Removes {
    /// Those that the source had earlier in this run.
    Seen,
    /// Also those that an earlier run has copied from this source.
    Copied,
    /// Unless `however_many`, a loss of most configs at once is still doubted.
    All { however_many: bool },
}

pub async fn run(Settings { from, to, certificates, rules, follow }: Settings) -> anyhow::Result<()> {
    let (server, dump, mut report);
    report = Report::default();
    let source = match from {
        Origin::Server(from) => {
            ensure!(!from.addresses.overlaps(&to.addresses), "--from and --to name the same server");
            server = Server::connect("source", from, &certificates).await?;
            Reader::Server(&server)
        }
        Origin::Dump(path) => {
            dump = Dump::open(&path, rules.accounts)
                .map_err(|cause| Exit::Invalid.because(format_args!("{cause:#}")))?;
            tell_of(&dump, &rules, &mut report)?;
            Reader::Dump(&dump)
        }
    };
    let target = Server::connect("target", to, &certificates).await?;
    if rules.accounts {
        ensure!(target.is_raftconf(), "only raftconf takes the hashes of passwords; drop --accounts");
        target
            .accounts()
            .read()
            .await
            .context("--accounts needs a target with auth on, and its admin as --to-user")?;
    }
    let mut copier = Copier::new(source, &target, &rules);
    let Some(pause) = follow.filter(|_| !rules.dry_run) else {
        return finish(&mut copier, &mut report).await;
    };

    let mut stop =
        Stop { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? };
    tokio::select! {
        () = stop.asked() => say("Making a last full pass. Interrupt again to give up."),
        failed = keep_copying(&mut copier, &mut report, pause) => return failed,
    }
    tokio::select! {
        () = stop.asked() => bail!("interrupted before the comparison; run it again to finish"),
        finished = finish(&mut copier, &mut report) => finished,
    }
}

/// What a dump shows and a live server does not.
fn tell_of(dump: &Dump, rules: &Rules, report: &mut Report) -> Result<(), Trouble> {
    let is_chosen =
        |key: &model::Key| rules.namespaces.is_empty() || rules.namespaces.contains(&key.namespace);
    for key in dump.edited.iter().filter(|key| is_chosen(key)) {
        say(format_args!(
            "note: {key} does not have the md5 that is stored with it, so the file was edited; its content counts"
        ));
    }
    for (key, name) in dump.other_variants.iter().filter(|(key, _)| is_chosen(key)) {
        let cause =
            Trouble::Other("only the beta of a config that exists is carried; publish this one again".into());
        report.note(Subject::Variant(key.clone(), name.clone()), [], [cause])?;
    }
    Ok(())
}

/// Ends only if the first pass fails.
async fn keep_copying(copier: &mut Copier<'_>, report: &mut Report, pause: Duration) -> anyhow::Result<()> {
    copier.pass(Depth::Full, report).await.context(RUN_AGAIN)?;
    report.print_summary();
    report.print_new_problems();
    say("Following the source. Once it takes no more edits, press Ctrl-C.");
    loop {
        tokio::time::sleep(pause).await;
        let passed = copier.pass(Depth::Quick, report).await;
        report.print_steps("");
        report.print_new_problems();
        if let Err(trouble) = passed {
            say(format_args!("This pass failed, and the next will try again: {trouble}"));
        }
    }
}

async fn finish(copier: &mut Copier<'_>, report: &mut Report) -> anyhow::Result<()> {
    if copier.rules.dry_run {
        copier.pass(Depth::Full, report).await?;
        let totals = report.totals();
        report.print_steps("would ");
        report.print_all_not_carried(copier.rules.accounts);
        say(format_args!("A dry run, so nothing was written. {totals}"));
        ensure!(report.is_clean(), "not everything can be carried; see the lines above");
        return Ok(());
    }

    let compared = copy_and_compare(copier, report).await;
    report.print_summary();
    report.print_all_not_carried(copier.rules.accounts);
    let comparison = compared.context(RUN_AGAIN)?;
    comparison.print();
    ensure!(report.is_clean() && comparison.is_clean(), "the target is no full copy; see the lines above");
    Ok(())
}

async fn copy_and_compare(copier: &mut Copier<'_>, report: &mut Report) -> Result<Comparison, Trouble> {
    copier.pass(Depth::Full, report).await?;
    let mut comparison = Comparison::make(copier).await?;
    for _ in 0..CATCH_UPS_MAX {
        let Comparison { survey, differing, .. } = &comparison;
        if differing.keys().all(|key| report.has_problem_with(key)) {
            break;
        }
        copier.copy(survey, differing.keys().cloned().collect(), Depth::Quick, report).await?;
        comparison = Comparison::make(copier).await?;
    }
    Ok(comparison)
}

struct Stop {
    interrupt: Signal,
    terminate: Signal,
}

impl Stop {
    async fn asked(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}
