//! Finds the owner name of an unnamed folder. A fresh checkout can be identified only by its files.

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
    /// The number of the folder's files that the owner has now (`shared`), and has ever had (`known`).
    shared: usize,
    known: usize,
    /// The number of files that the owner has.
    owned: usize,
}

impl Overlap {
    /// A few files that were copied out for a hotfix must not match the whole folder, or the folder's next
    /// apply would undo the hotfix. With `prune`, the caller asserts that the folder is complete.
    fn is_same_folder(&self, files: usize, prune: bool) -> bool {
        let has_only_grown = self.shared == self.owned && self.shared > 0;
        has_only_grown || (2 * self.known > files && (prune || 2 * self.shared > self.owned))
    }

    /// The number of files that only one of the two has.
    fn distance(&self, files: usize) -> usize {
        files + self.owned - 2 * self.shared
    }
}

/// Returns the default owner name whose files match the folder's best, if any is close enough.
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
