//! The failpoints of a node that runs with `--failpoints DIR`, and what it can do on reaching one.

#[derive(Debug, Clone, Copy, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[expect(clippy::enum_variant_names, reason = "the variants are the names that the node knows")]
pub enum Failpoint {
    SnapshotBuilding,
    SnapshotChunkSent,
    SnapshotChunkStaged,
    SnapshotInstalling,
    SnapshotSwitched,
}

#[derive(Debug, Clone, Copy, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum FailpointAction {
    #[expect(dead_code, reason = "every fault that arms a failpoint stops the node")]
    Continue,
    Kill,
    Terminate,
}
