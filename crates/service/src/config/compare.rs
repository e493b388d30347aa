//! Compares two namespaces.

use std::sync::Arc;

use base::budget;
use base::budget::cost;
use itertools::{EitherOrBoth, Itertools};
use model::auth::Caller;
use model::config::{ConfigKey, KeyPattern, NamespaceId, Page, Paging};

use crate::auth::authorizer::Authorizer;
use crate::auth::context::Permission;
use crate::error::ServiceError;
use crate::state::StateReader;

pub struct Comparison {
    /// The number of configs whose content is the same in both namespaces.
    pub alike: u64,
    pub mismatches: Page<Mismatch>,
}

/// A group and data id that differ. A key is `None` where its namespace lacks the config.
pub struct Mismatch {
    pub keys: [Option<ConfigKey>; 2],
}

pub struct CompareService {
    pub(crate) authorizer: Arc<Authorizer>,
    pub(crate) state: Arc<StateReader>,
}

impl CompareService {
    /// Compares the base content in two namespaces, at one revision. It skips a name that the caller may not
    /// read in both, as an unreadable config would look absent.
    pub async fn compare(
        &self,
        caller: &Caller,
        namespaces: [NamespaceId; 2],
        paging: Paging,
    ) -> Result<Comparison, ServiceError> {
        let auth = self.authorizer.authorize_read(caller).await?;
        self.state
            .scan(move |view| {
                let patterns = namespaces.each_ref().map(KeyPattern::all_in);
                patterns.iter().try_for_each(|keys| auth.check(Permission::ReadAnyIn(&keys.namespace)))?;
                let is_shown = |key: &ConfigKey| namespaces.iter().all(|id| auth.may_read(&key.moved_to(id)));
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
