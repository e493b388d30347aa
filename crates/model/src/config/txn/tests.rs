use crate::config::content::Md5;
use crate::config::key::ConfigKey;
use crate::config::namespace::Quota;
use crate::config::origin::Origin;
use crate::config::record::{Config, ConfigId, DetailsPatch};
use crate::config::txn::WriteTxn;
use crate::config::variant::Rule;
use crate::config::write::{Action, Expected, Operation, Write};
use crate::counters::Counters;
use crate::outcome::{ApplyError, Outcome};
use crate::revision::Revision;

fn run_on<const N: usize>(write_txn: &mut WriteTxn, writes: [Vec<Operation>; N]) -> [Outcome; N] {
    writes.map(|operations| write_txn.write(Write { origin: Origin::default(), operations }))
}

fn run<const N: usize>(writes: [Vec<Operation>; N]) -> ([Outcome; N], Vec<Config>) {
    let mut write_txn = WriteTxn::default();
    let outcomes = run_on(&mut write_txn, writes);
    (outcomes, write_txn.edits.into_iter().filter_map(|edit| Some(edit.event.after?.config)).collect())
}

fn key(data_id: &str) -> ConfigKey {
    Operation::remove(data_id).key
}

fn failed(data_id: &str, found: Option<u64>) -> Outcome {
    Err(ApplyError::ConditionFailed { key: key(data_id), found: found.map(Revision) })
}

#[test]
fn a_revision_condition_fails_after_an_equal_publish_or_a_new_epoch() {
    let at = |revision| vec![Operation::publish("a", "1").expecting(Expected::Revision(Revision(revision)))];
    let mut write_txn = WriteTxn::default();
    let outcomes = run_on(&mut write_txn, [vec![Operation::publish("a", "1")], at(1), at(1)]);
    assert_eq!(outcomes, [Ok(Revision(1)), Ok(Revision(2)), failed("a", Some(2))]);

    write_txn.counters = Counters::of_new_epoch(2, 5_000_000);
    let outcomes = run_on(&mut write_txn, [at(2), at(5_000_000)]);
    assert_eq!(outcomes, [failed("a", Some(5_000_000)), Ok(Revision(5_000_001))]);
}

#[test]
fn a_write_takes_one_revision_and_each_change_a_position() {
    let (outcomes, configs) = run([vec![Operation::publish("a", "1"), Operation::publish("b", "1")]]);
    assert_eq!(outcomes, [Ok(Revision(1))]);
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
        vec![Operation::remove("a").expecting(Expected::Id(ConfigId(2)))],
    ]);
    assert_eq!(
        outcomes,
        [Ok(Revision(1)), failed("a", Some(1)), Ok(Revision(2)), failed("c", None), failed("a", Some(2))]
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

#[test]
fn the_bound_on_variants_counts_those_of_the_same_write() {
    let tags = |numbers: std::ops::Range<u8>| {
        numbers.map(|n| Operation::publish("a", "1").for_variant(Rule::Tag(n.to_string()))).collect()
    };
    let (outcomes, _) = run([tags(0..9), tags(9..11), tags(0..10)]);
    assert_eq!(outcomes, [Ok(Revision(1)), Err(ApplyError::TooManyVariants(key("a"))), Ok(Revision(2))]);
}

#[test]
fn a_quota_applies_to_the_result_of_the_whole_write() {
    let namespace = key("a").namespace_id();
    let quota = Quota { configs_max: 2, content_bytes_max: 3, configs: 0 };
    let mut write_txn = WriteTxn { quotas: [(namespace.clone(), quota)].into(), ..WriteTxn::default() };
    let publish = |data_id| Operation::publish(data_id, "123");
    let outcomes = run_on(
        &mut write_txn,
        [
            vec![publish("a"), publish("b"), publish("c")],
            vec![publish("a"), publish("b"), publish("b")],
            vec![publish("c"), Operation::remove("a"), Operation::remove("never")],
            vec![Operation::publish("b", "1234")],
            vec![Operation::publish("d", "1234").for_variant(Rule::Tag("t".into()))],
        ],
    );
    let too_many = ApplyError::OverConfigQuota { namespace: namespace.clone(), limit: 2 };
    let too_large = ApplyError::OverSizeQuota { key: key("b"), limit: 3 };
    assert_eq!(outcomes, [Err(too_many), Ok(Revision(1)), Ok(Revision(2)), Err(too_large), Ok(Revision(3))]);
    assert_eq!(write_txn.quotas[&namespace].configs, 2);
}
