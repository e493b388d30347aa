use itertools::{EitherOrBoth, Itertools};

use super::{Service, ServiceError};
use crate::access::Need;
use crate::budget::{self, cost};
use crate::domain::{Caller, ConfigKey, KeyPattern, NamespaceId, Page, Paging};

pub struct Comparison {
    /// The configs whose content is the same in both.
    pub alike: u64,
    pub mismatches: Page<Mismatch>,
}

/// One group and data id, in the namespaces that have it.
pub struct Mismatch {
    pub keys: [Option<ConfigKey>; 2],
}

impl Service {
    /// Compares the formal content in two namespaces, at one revision. It leaves out a name that the caller
    /// may not read in both, where the config would pass for absent.
    pub async fn compare(
        &self,
        caller: &Caller,
        namespaces: [NamespaceId; 2],
        paging: Paging,
    ) -> Result<Comparison, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        self.scan(move |view| {
            let patterns = namespaces.each_ref().map(KeyPattern::all_in);
            patterns.iter().try_for_each(|keys| permit.check(Need::Browse(&keys.namespace)))?;
            let is_shown = |key: &ConfigKey| namespaces.iter().all(|id| permit.may_read(&key.moved_to(id)));
            let mut alike = 0;
            let mismatches = view.configs(&patterns[0]).process_results(|left| {
                view.configs(&patterns[1]).process_results(|right| {
                    let pairs = left.merge_join_by(right, |(left, _), (right, _)| {
                        (left.group(), left.data_id()).cmp(&(right.group(), right.data_id()))
                    });
                    let shown = pairs.filter(|pair| is_shown(&pair.as_ref().into_left().0));
                    let differing = shown.filter(|pair| {
                        let is_alike =
                            matches!(pair, EitherOrBoth::Both(left, right) if left.1.md5 == right.1.md5);
                        alike += u64::from(is_alike);
                        !is_alike
                    });
                    paging.cut(differing.map(Ok::<_, ServiceError>), |pair| {
                        budget::take(cost::ITEM)?;
                        let (left, right) = pair.left_and_right();
                        Ok::<_, ServiceError>(Mismatch {
                            keys: [left, right].map(|side| side.map(|(key, _)| key)),
                        })
                    })
                })
            })???;
            Ok(Comparison { alike, mismatches })
        })
        .await
    }
}
