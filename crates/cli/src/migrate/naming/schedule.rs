//! Chooses the services to read. Reading all of them each time would be too slow for a large registry.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use itertools::Itertools;
use model::naming::ServiceKey;

use super::routes::{Listed, NamingRoutes};
use crate::migrate::nacos_client::Error;
use crate::migrate::report::{Report, Subject};

/// The catalog shows only counts, so each pass also reads this many services, in rotation.
const ROTATION_SERVICES: usize = 200;

/// The counts of each service's instances.
type Catalog = BTreeMap<ServiceKey, [u64; 2]>;

#[derive(Default)]
pub struct Schedule {
    catalog: Catalog,
    /// Whether the catalog of a namespace could not be read.
    has_gaps: bool,
    /// Whether the user may read the catalog of no namespace.
    is_denied: bool,
    /// A service stays due until it has been handled without an error.
    due: BTreeSet<ServiceKey>,
    rotation_cursor: Option<ServiceKey>,
}

impl Schedule {
    pub async fn refresh(
        &mut self,
        routes: NamingRoutes<'_>,
        namespaces: &BTreeSet<String>,
        report: &mut Report,
    ) -> Result<(), Error> {
        let mut catalog = Catalog::new();
        (self.has_gaps, self.is_denied) = (false, true);
        for namespace in namespaces {
            let (listed, mut errors) = routes
                .catalog(namespace)
                .await
                .map_or_else(|error| (Vec::new(), vec![error]), |listed| (listed, Vec::new()));
            self.has_gaps |= !errors.is_empty();
            self.is_denied &= matches!(errors[..], [Error::Denied(_)]);
            for Listed { group, name, counts } in listed {
                match ServiceKey::new(namespace, &group, &name) {
                    Ok(key) => _ = catalog.insert(key, counts),
                    Err(cause) => errors.push(cause.within(format_args!("{group:.100}/{name:.100}")).into()),
                }
            }
            report.record(
                Subject::Catalog { namespace: namespace.clone(), role: routes.client.role },
                [],
                errors,
            )?;
        }
        self.replace(catalog);
        Ok(())
    }

    fn replace(&mut self, catalog: Catalog) {
        let changed =
            catalog.keys().chain(self.catalog.keys()).filter(|key| catalog.get(key) != self.catalog.get(key));
        let rest = catalog.range((self.rotation_cursor.take().map_or(Unbounded, Excluded), Unbounded));
        let next = rest.take(ROTATION_SERVICES).map(|(key, _)| key).collect_vec();
        self.rotation_cursor = next.get(ROTATION_SERVICES - 1).copied().cloned();
        self.due.extend(changed.chain(next).cloned());
        self.catalog = catalog;
    }

    pub fn due(&self) -> impl Iterator<Item = &ServiceKey> {
        self.due.iter()
    }

    pub fn mark_done(&mut self, key: &ServiceKey) {
        self.due.remove(key);
    }

    pub fn all(&self) -> impl Iterator<Item = &ServiceKey> {
        self.catalog.keys()
    }

    /// Whether a service that the catalog lacks does not exist. An empty catalog may be that of a server which has
    /// lost its data, or which has no service discovery.
    pub fn is_complete(&self) -> bool {
        !self.has_gaps && !self.catalog.is_empty()
    }

    pub fn is_denied(&self) -> bool {
        self.is_denied
    }

    pub fn lists(&self, key: &ServiceKey) -> bool {
        self.catalog.contains_key(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_count_is_due_at_once_and_every_service_in_its_turn() {
        let key = |number: usize| ServiceKey::new("", "", &format!("{number:03}")).unwrap();
        let mut catalog: Catalog = (0..500).map(|number| (key(number), [1, 1])).collect();
        let mut schedule = Schedule::default();
        let mut pass = |catalog: &Catalog| {
            schedule.replace(catalog.clone());
            std::mem::take(&mut schedule.due).into_iter().collect_vec()
        };
        assert_eq!(pass(&catalog).len(), 500);

        catalog.insert(key(7), [1, 0]);
        catalog.remove(&key(9));
        assert_eq!(pass(&catalog), [7, 9].into_iter().chain(200..400).map(key).collect_vec());
        assert_eq!(pass(&catalog), (400..500).map(key).collect_vec());
        assert_eq!(pass(&catalog).first(), Some(&key(0)));
    }
}
