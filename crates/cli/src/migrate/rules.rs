//! What a migration copies and removes.

pub struct Rules {
    /// The namespaces to copy. Empty means all.
    pub namespaces: Vec<String>,
    pub accounts: bool,
    /// Whether to copy the settings of services and their persistent instances.
    pub services: bool,
    /// Whether to mirror ephemeral instances both ways.
    pub instances: bool,
    pub dry_run: bool,
    pub removes: RemovalPolicy,
}

/// Which configs are removed from the target when the source has none of that name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RemovalPolicy {
    /// The configs that the source had earlier in this run.
    Seen,
    /// Also the configs that an earlier run copied from this source.
    Copied,
    /// All of them. Losing most configs at once still counts as an accident, unless `allow_mass_removal` is
    /// set.
    All { allow_mass_removal: bool },
}
