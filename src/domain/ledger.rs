use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{
    Action, Change, Config, ConfigId, ConfigKey, Content, Md5, Origin, Publication, Revision, Version, Write,
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub revision: Revision,
    /// Revisions below this one belong to an earlier epoch, whose history may not be ours.
    pub epoch_start: Revision,
    pub last_config_id: ConfigId,
}

/// How an applied write ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done(Revision),
    /// The condition of the operation at this position did not hold, so nothing changed.
    ConditionFailed {
        position: u32,
    },
}

/// A change, with the content to store for it.
#[derive(Debug)]
pub struct Edit {
    pub change: Change,
    pub content: Option<Content>,
}

/// Decides what a run of writes does. Each write sees those before it.
pub struct Ledger {
    counters: Counters,
    configs: HashMap<ConfigKey, Config>,
    edits: Vec<Edit>,
}

impl Ledger {
    /// `configs` must hold every stored config that the writes name.
    pub fn new(counters: Counters, configs: HashMap<ConfigKey, Config>) -> Self {
        Self { counters, configs, edits: Vec::new() }
    }

    pub fn write(&mut self, write: Write) -> Outcome {
        let unmet = (0..)
            .zip(&write.operations)
            .find(|(_, operation)| !operation.condition.holds_for(self.configs.get(&operation.key)));
        if let Some((position, _)) = unmet {
            return Outcome::ConditionFailed { position };
        }

        self.counters.revision.0 += 1;
        let revision = self.counters.revision;
        for (position, operation) in (0..).zip(write.operations) {
            let version = Version { revision, position };
            match operation.action {
                Action::Publish(publication) => {
                    self.publish(operation.key, *publication, version, &write.origin)
                }
                Action::Remove => self.remove(operation.key),
            }
        }
        Outcome::Done(revision)
    }

    pub fn close(self) -> (Counters, Vec<Edit>) {
        (self.counters, self.edits)
    }

    fn publish(&mut self, key: ConfigKey, publication: Publication, version: Version, origin: &Origin) {
        let (id, created_ms, details) = match self.configs.get(&key) {
            Some(stored) => (stored.id, stored.created_ms, stored.details.clone()),
            None => {
                self.counters.last_config_id.0 += 1;
                (self.counters.last_config_id, origin.time_ms, Default::default())
            }
        };
        let config = Config {
            id,
            created_ms,
            version,
            origin: origin.clone(),
            md5: Md5::of(publication.content.as_bytes()),
            bytes: publication.content.as_bytes().len() as u64,
            config_type: publication.config_type,
            encrypted_data_key: publication.encrypted_data_key,
            details: publication.details.over(details),
        };
        let before = self.configs.insert(key.clone(), config.clone());
        self.edits.push(Edit {
            change: Change { key, before, after: Some(config) },
            content: Some(publication.content),
        });
    }

    fn remove(&mut self, key: ConfigKey) {
        if let before @ Some(_) = self.configs.remove(&key) {
            self.edits.push(Edit { change: Change { key, before, after: None }, content: None });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{DetailsPatch, Expected, Operation};

    fn run<const N: usize>(writes: [Vec<Operation>; N]) -> ([Outcome; N], Vec<Config>) {
        let mut ledger = Ledger::new(Counters::default(), HashMap::new());
        let outcomes = writes.map(|operations| ledger.write(Write { origin: Origin::default(), operations }));
        let (_, edits) = ledger.close();
        (outcomes, edits.into_iter().filter_map(|edit| edit.change.after).collect())
    }

    #[test]
    fn a_write_takes_one_revision_and_each_change_a_position() {
        let (outcomes, configs) = run([vec![Operation::publish("a", "1"), Operation::publish("b", "1")]]);
        assert_eq!(outcomes, [Outcome::Done(Revision(1))]);
        let versions: Vec<_> = configs.iter().map(|c| (c.version.revision.0, c.version.position)).collect();
        assert_eq!(versions, [(1, 0), (1, 1)]);
    }

    #[test]
    fn one_unmet_condition_stops_the_whole_write() {
        let (outcomes, configs) = run([
            vec![Operation::publish("a", "1")],
            vec![Operation::publish("b", "1"), Operation::publish("a", "2").expecting(Expected::Absent)],
            vec![Operation::publish("a", "3").expecting(Expected::Md5(Md5::of(b"1")))],
            vec![Operation::publish("c", "1").expecting(Expected::Md5(Md5::of(b"1")))],
        ]);
        assert_eq!(
            outcomes,
            [
                Outcome::Done(Revision(1)),
                Outcome::ConditionFailed { position: 1 },
                Outcome::Done(Revision(2)),
                Outcome::ConditionFailed { position: 0 },
            ]
        );
        assert_eq!(configs.iter().map(|c| c.md5).collect::<Vec<_>>(), [Md5::of(b"1"), Md5::of(b"3")]);
    }

    #[test]
    fn an_id_survives_updates_and_is_not_used_again() {
        let (_, configs) = run([
            vec![Operation::publish("a", "1")],
            vec![Operation::publish("a", "2")],
            vec![Operation::remove("a")],
            vec![Operation::publish("a", "3")],
        ]);
        assert_eq!(configs.iter().map(|c| c.id.0).collect::<Vec<_>>(), [1, 1, 2]);
    }

    #[test]
    fn details_left_out_of_a_patch_are_kept() {
        let publish = |app_name: Option<&str>, description: &str| {
            let mut operation = Operation::publish("a", "1");
            if let Action::Publish(publication) = &mut operation.action {
                publication.details = DetailsPatch {
                    app_name: app_name.map(String::from),
                    description: Some(description.into()),
                    ..DetailsPatch::default()
                };
            }
            vec![operation]
        };
        let (_, configs) = run([publish(Some("shop"), "first"), publish(None, "")]);
        assert_eq!(configs[1].details.app_name, "shop");
        assert_eq!(configs[1].details.description, "");
    }
}
