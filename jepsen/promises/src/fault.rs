//! The kinds of fault that the fault suite injects.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[derive(strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Fault {
    LeaderCutOff,
    Minority,
    Bridge,
    Hub,
    OneWay,
    CutFromPeers,
    Blackout,
    PacketLoss,

    KillLeader,
    KillFollower,
    KillMajority,
    KillAll,
    PauseLeader,
    PauseFollower,
    RollingRestart,
    LostAnswer,
    ClockSkew,
    WrongClock,
    DnsOutage,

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

    CrashBuilding,
    CrashSending,
    CrashInstalling,
    StopInstalling,

    TransferLeader,
    RemoveMember,
    ReplaceMember,
    ShrinkToOne,
    LoneSurvivor,
    SdkCutOff,
}

impl Fault {
    pub fn needs_snapshots(self) -> bool {
        matches!(
            self,
            Self::CrashBuilding | Self::CrashSending | Self::CrashInstalling | Self::StopInstalling
        )
    }
}
