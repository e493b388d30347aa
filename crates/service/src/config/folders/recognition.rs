//! Which owner a folder with no name is. A fresh checkout has only its files to be known by.

use std::collections::BTreeMap;

use base::budget;
use model::auth::Right;
use model::config::{KeyPattern, OwnerName};
use store::ConfigView;

use crate::auth::context::{AuthContext, Permission};
use crate::config::folders::plan::FolderRequest;
use crate::error::ServiceError;

/// What a folder has in common with one owner that has a default name.
#[derive(Default)]
struct Overlap {
    /// The folder's files that the owner has now, and those that it has ever had.
    shared: usize,
    known: usize,
    /// All the files that the owner has.
    owned: usize,
}

impl Overlap {
    /// A few files that were copied out for a hotfix must not pass for the whole folder, or that would take
    /// the hotfix for its own and undo it. With `prune`, the caller says that the folder is whole.
    fn is_same_folder(&self, files: usize, prune: bool) -> bool {
        let has_only_grown = self.shared == self.owned && self.shared > 0;
        has_only_grown || (2 * self.known > files && (prune || 2 * self.shared > self.owned))
    }

    /// The files that only one of the two has.
    fn distance(&self, files: usize) -> usize {
        files + self.owned - 2 * self.shared
    }
}

/// The closest of the default names whose files are much the same as the folder's.
pub fn recognise(
    view: &ConfigView,
    auth: &AuthContext,
    folder: &FolderRequest,
) -> Result<Option<OwnerName>, ServiceError> {
    let (mut overlaps, mut files) = (BTreeMap::<OwnerName, Overlap>::new(), 0);
    let others = folder.other_keys.iter().filter(|key| auth.allows(&Permission::Config(Right::Read, key)));
    for key in folder.files.keys().chain(others) {
        files += 1;
        for (name, last) in view.owners(key)?.iter().filter(|(name, _)| name.is_default()) {
            let overlap = overlaps.entry(name.clone()).or_default();
            overlap.known += 1;
            overlap.shared += usize::from(last.file.is_some());
        }
    }
    if overlaps.is_empty() {
        return Ok(None);
    }
    for found in view.owned(&KeyPattern::ANY) {
        budget::check()?;
        for (name, _) in found?.1.iter().filter(|(_, last)| last.file.is_some()) {
            overlaps.get_mut(name).into_iter().for_each(|overlap| overlap.owned += 1);
        }
    }
    overlaps.retain(|_, overlap| overlap.is_same_folder(files, folder.prune));
    Ok(overlaps.into_iter().min_by_key(|(_, overlap)| overlap.distance(files)).map(|(name, _)| name))
}
