//! Which clients get new content before all others do.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::invalid::{Invalid, check_line};
use super::{Caller, Md5};

const LABELS_MAX: usize = 20;
const LABEL_CHARS_MAX: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Canary {
    pub audience: Audience,
    /// The formal content when it began, by which a promotion sees that it would undo a later change.
    pub base: Option<Md5>,
}

/// The clients that have any of the labels, and a share of all.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audience {
    /// Names and values.
    pub labels: BTreeSet<(String, String)>,
    pub percent: u8,
}

impl Canary {
    /// Whether to promote its `own` content would undo a change of the formal one.
    pub fn is_overtaken(&self, own: Md5, formal: Option<Md5>) -> bool {
        ![self.base, Some(own)].contains(&formal)
    }
}

impl Audience {
    /// Reads labels that are written as `name=value`.
    pub fn parse(labels: &[String], percent: u8) -> Result<Self, Invalid> {
        let labels = labels.iter().map(|label| {
            check_line("a label", label, LABEL_CHARS_MAX)?;
            let parts = label.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
            let (name, value) =
                parts.filter(|(name, value)| !name.is_empty() && !value.is_empty()).ok_or(Invalid::Label)?;
            Ok((name.into(), value.into()))
        });
        let audience = Self { labels: labels.try_collect()?, percent };
        audience.check().map(|()| audience)
    }

    /// The reverse of [`Self::parse`].
    pub fn written_labels(&self) -> impl Iterator<Item = String> {
        self.labels.iter().map(|(name, value)| format!("{name}={value}"))
    }

    /// All who are in either.
    pub fn with(mut self, more: Self) -> Self {
        self.labels.extend(more.labels);
        Self { percent: self.percent.max(more.percent), ..self }
    }

    pub(super) fn check(&self) -> Result<(), Invalid> {
        match self.labels.len() {
            _ if self.percent > 100 => Err(Invalid::Percent),
            0 if self.percent == 0 => Err(Invalid::NoAudience),
            count if count > LABELS_MAX => Err(Invalid::TooMany { what: "labels", count, limit: LABELS_MAX }),
            _ => Ok(()),
        }
    }

    pub(super) fn includes(&self, caller: &Caller) -> bool {
        self.labels.iter().any(|(name, value)| caller.label(name) == Some(value))
            || rank(caller) < self.percent
    }
}

/// From 0 to 99. It outlasts reconnections and restarts, and is the same for every config, so that
/// related canaries meet in the same clients. Every node and release must compute it alike.
fn rank(caller: &Caller) -> u8 {
    let app = caller.label(Caller::APP_LABEL).unwrap_or_default();
    (Md5::of(format!("{} {app}", caller.client_address()).as_bytes()).number() % 100) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    fn client(number: u32, labels: &[(&str, &str)]) -> Caller {
        let labels = labels.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Caller {
            labels: std::sync::Arc::new(labels),
            ..Caller::at(&std::net::Ipv4Addr::from(0x0a00_0000 + number).to_string())
        }
    }

    fn audience(labels: &[&str], percent: u8) -> Result<Audience, Invalid> {
        Audience::parse(&labels.iter().map(ToString::to_string).collect_vec(), percent)
    }

    #[test]
    fn a_rank_never_changes() {
        assert_eq!([rank(&client(1, &[])), rank(&client(1, &[("AppName", "shop")]))], [90, 81]);
    }

    #[test]
    fn a_share_is_near_its_size_and_holds_every_smaller_one() {
        let members = |percent| -> BTreeSet<_> {
            let audience = audience(&[], percent).unwrap();
            (0..10_000).filter(|&number| audience.includes(&client(number, &[]))).collect()
        };
        let [tenth, half, all] = [10, 50, 100].map(members);
        assert!((900..1100).contains(&tenth.len()) && (4800..5200).contains(&half.len()));
        assert!(tenth.is_subset(&half) && all.len() == 10_000);
    }

    #[test]
    fn any_label_will_do_with_or_without_the_prefix_that_sdks_add() {
        let audience = audience(&["zone = a", "AppName=shop"], 0).unwrap();
        for (label, is_in) in [(("app_zone", "a"), true), (("AppName", "shop"), true), (("zone", "b"), false)]
        {
            assert_eq!(audience.includes(&client(1, &[label])), is_in, "{label:?}");
        }
    }

    #[test]
    fn an_audience_that_means_nothing_is_refused() {
        assert_eq!(audience(&[], 0), Err(Invalid::NoAudience));
        assert_eq!(audience(&[], 101), Err(Invalid::Percent));
        for label in ["zone", "zone=", "=a"] {
            assert_eq!(audience(&[label], 5), Err(Invalid::Label));
        }
    }
}
