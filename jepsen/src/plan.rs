//! The plan of a run. The same scenario and seed always give the same schedule of faults.

use std::fmt;
use std::str::FromStr;

use promises::fault::Fault::{self, *};
use promises::history::Checker;
use rand::prelude::*;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use self::NegativeControl::*;

const PARTITIONS: &[Fault] =
    &[LeaderCutOff, Minority, Bridge, Hub, OneWay, CutFromPeers, Blackout, PacketLoss];
const FAILOVERS: &[Fault] = &[
    KillLeader,
    KillFollower,
    KillMajority,
    KillAll,
    PauseLeader,
    PauseFollower,
    RollingRestart,
    LostAnswer,
];
const MACHINES: &[Fault] = &[
    PowerLoss,
    SlowDisk,
    LowDisk,
    FullDisk,
    FailingSync,
    DamagedLog,
    DamagedTable,
    LostFile,
    OlderCopy,
    Wipe,
    ClockSkew,
    WrongClock,
    DnsOutage,
];
const SNAPSHOTS: &[Fault] = &[CrashBuilding, CrashSending, CrashInstalling, StopInstalling];
const MEMBERS: &[Fault] = &[TransferLeader, RemoveMember, ReplaceMember, ShrinkToOne];
const OUTAGES: &[Fault] = &[LoneSurvivor, SdkCutOff];
const KILLS: &[Fault] = &[KillLeader, KillFollower, KillMajority, KillAll];

/// These faults heal by themselves and stop no process, so they can overlap any foreground fault.
const BACKGROUNDS: &[Fault] = &[LeaderCutOff, Minority, Bridge, Hub, OneWay, PacketLoss, ClockSkew, SlowDisk];
const FOREGROUNDS: &[&[Fault]] = &[
    FAILOVERS,
    SNAPSHOTS,
    MEMBERS,
    &[PowerLoss, FullDisk, FailingSync, DamagedLog, LostFile, OlderCopy, Wipe],
];

const DRAWN_ROUNDS: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Family {
    Partitions,
    Failovers,
    Machines,
    Snapshots,
    Members,
    Outages,
    Kills,
    Mixed,
}

/// A bug that is planted on purpose, and that a checker must catch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum NegativeControl {
    /// The nodes run in `local` mode, and the clients ignore the stale mark.
    NoBarrier,
    /// The nodes' syncs do nothing.
    NoSync,
    /// The pushes of one change do not reach one listener.
    DroppedPush,
    /// The changes of each release are sent one by one.
    SplitRelease,
    /// The feed's readers resume from the present, and not from their last event.
    SkippingFeed,
    /// The feed's readers resume from the revision before their last event.
    RepeatingFeed,
    /// Each retry of a write has a stamp of its own.
    RestampedRetry,
    /// As `NoBarrier`, for the checker of service discovery.
    StaleList,
    /// Providers do not register again after they have reconnected.
    NoRedo,
    /// A provider that has ended leaves its connection open, and goes on answering probes.
    UndeadProvider,
    /// Subscribers drop every push.
    DroppedLists,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scenario {
    Family(Family),
    Single(Fault),
    Control(NegativeControl),
    /// The faults that work on containers.
    Compose,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display, clap::ValueEnum)]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    Strict,
    Degrade,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Plan {
    pub scenario: Scenario,
    pub mode: Mode,
    pub nodes: usize,
    pub seed: u64,
    /// By default, each of the scenario's faults once.
    pub rounds: Option<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Round {
    pub fault: Fault,
    pub background: Option<Fault>,
    pub seed: u64,
}

impl NegativeControl {
    pub fn checker(self) -> Checker {
        match self {
            Self::NoBarrier => Checker::Fresh,
            Self::NoSync => Checker::Durable,
            Self::DroppedPush => Checker::ListenersConverge,
            Self::SplitRelease => Checker::WholeReleases,
            Self::SkippingFeed | Self::RepeatingFeed => Checker::UnbrokenFeed,
            Self::RestampedRetry => Checker::Once,
            Self::StaleList => Checker::ListedAtOnce,
            Self::NoRedo => Checker::LiveProvidersStay,
            Self::UndeadProvider => Checker::DeadProvidersGo,
            Self::DroppedLists => Checker::SubscribersConverge,
        }
    }

    pub fn reads_locally(self) -> bool {
        matches!(self, Self::NoBarrier | Self::StaleList)
    }

    /// Whether its checker judges only runs in the strict read mode.
    pub fn needs_strict_mode(self) -> bool {
        matches!(self, Self::StaleList | Self::NoRedo)
    }

    /// Whether its checker needs the calm time at the end of a run.
    pub fn needs_calm(self) -> bool {
        matches!(self, Self::NoRedo | Self::UndeadProvider | Self::DroppedLists)
    }
}

impl Scenario {
    fn faults(self) -> Vec<Fault> {
        match self {
            Self::Family(Family::Partitions) => PARTITIONS.into(),
            Self::Family(Family::Failovers) => FAILOVERS.into(),
            Self::Family(Family::Machines) => MACHINES.into(),
            Self::Family(Family::Snapshots) => SNAPSHOTS.into(),
            Self::Family(Family::Members) => MEMBERS.into(),
            Self::Family(Family::Outages) => OUTAGES.into(),
            Self::Family(Family::Kills) => KILLS.into(),
            Self::Family(Family::Mixed) => FOREGROUNDS.concat(),
            Self::Compose => [PARTITIONS, FAILOVERS].concat(),
            Self::Single(fault) => vec![fault],
            Self::Control(NoBarrier | StaleList) => vec![LeaderCutOff],
            Self::Control(NoSync) => vec![PowerLoss],
            Self::Control(RestampedRetry) => vec![LostAnswer],
            Self::Control(DroppedPush | UndeadProvider | DroppedLists) => vec![SlowDisk],
            Self::Control(NoRedo) => vec![KillAll],
            Self::Control(SplitRelease | SkippingFeed | RepeatingFeed) => vec![KillFollower],
        }
    }
}

impl Plan {
    pub fn control(&self) -> Option<NegativeControl> {
        match self.scenario {
            Scenario::Control(control) => Some(control),
            _ => None,
        }
    }

    pub fn schedule(&self) -> Vec<Round> {
        let mut rng = StdRng::seed_from_u64(self.seed);
        let mut faults = self.scenario.faults();
        let mixed = self.scenario == Scenario::Family(Family::Mixed);
        let rounds = self.rounds.unwrap_or(if mixed { DRAWN_ROUNDS } else { faults.len() });
        let mut schedule = Vec::new();
        while schedule.len() < rounds {
            faults.shuffle(&mut rng);
            schedule.extend(faults.iter().map(|&fault| Round {
                fault,
                background: BACKGROUNDS.choose(&mut rng).copied().filter(|_| mixed),
                seed: rng.random(),
            }));
        }
        schedule.truncate(rounds);
        schedule
    }

    /// Whether the log is so short that any node that lags needs a snapshot.
    pub fn compacts_constantly(&self) -> bool {
        self.scenario == Scenario::Family(Family::Kills)
            || self.scenario.faults().into_iter().any(Fault::needs_snapshots)
            || (self.control().is_none() && self.seed.is_multiple_of(3))
    }

    /// The arguments of `scripts/jepsen` that repeat the run.
    pub fn arguments(&self) -> String {
        let Self { scenario, mode, nodes, seed, rounds } = self;
        let rounds = rounds.map(|rounds| format!(" --rounds {rounds}")).unwrap_or_default();
        let nodes = if *scenario == Scenario::Compose { String::new() } else { format!(" --nodes {nodes}") };
        format!("{scenario} --mode {mode}{nodes} --seed {seed}{rounds}")
    }
}

impl FromStr for Scenario {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = name.parse().map(Self::Family).or(name.parse().map(Self::Single));
        known.or(name.parse().map(Self::Control)).map_err(|_| "`scripts/jepsen list` has the names".into())
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Family(family) => family.fmt(f),
            Self::Single(fault) => fault.fmt(f),
            Self::Control(control) => control.fmt(f),
            Self::Compose => f.write_str("compose"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn schedule(family: Family, seed: u64) -> Vec<Round> {
        Plan { scenario: Scenario::Family(family), mode: Mode::Strict, nodes: 3, seed, rounds: None }
            .schedule()
    }

    #[test]
    fn the_families_cover_every_fault() {
        let rounds = Family::VARIANTS.iter().copied().flat_map(|family| schedule(family, 1));
        let planned: BTreeSet<_> = rounds.map(|round| round.fault).collect();
        assert_eq!(Vec::from_iter(planned), Fault::VARIANTS);
    }

    #[test]
    fn the_seed_decides_the_schedule() {
        assert_eq!(schedule(Family::Mixed, 1), schedule(Family::Mixed, 1));
        assert_ne!(schedule(Family::Mixed, 1), schedule(Family::Mixed, 2));
    }
}
