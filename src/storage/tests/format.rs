//! The bytes of format 1. They are on users' disks, so a change here needs a migration.

use std::collections::{BTreeMap, BTreeSet};

use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use rocksdb::{ColumnFamily, IteratorMode};

use super::*;
use crate::domain::{
    AccountEdit, Action, Alarms, Audience, Canary, Chunk, CommandVersion, Condition, ConfigId, ConfigType,
    DetailsPatch, Expected, Grant, Md5, Namespace, NamespaceEdit, NamespaceId, Parcel, QuotaPatch, Rule,
    Secrets, StageId, VariantName, Version,
};

pub fn entries_of_every_kind() -> Vec<Entry> {
    let mut entries = entries_up_to_version_3();
    entries.extend(super::format_version_4::entries_from(entries.len() as u64));
    entries
}

/// One line for each record of `family` whose key begins with `prefix`.
pub fn lines_of(store: &Store, name: &str, family: &ColumnFamily, prefix: &[u8]) -> String {
    let records = store.database.rocks().iterator_cf(family, IteratorMode::Start).map(Result::unwrap);
    let wanted = records.filter(|(key, _)| key.starts_with(prefix));
    wanted.map(|(key, value)| format!("{name} {} {}\n", key.escape_ascii(), hex::encode(value))).collect()
}

fn entries_up_to_version_3() -> Vec<Entry> {
    let member = Member { name: "n1".into(), address: "h:1".into() };
    let membership =
        Membership::new(vec![BTreeSet::from([NodeId(7)])], BTreeMap::from([(NodeId(7), member)]));

    let mut publish = Operation::publish("a", "a=1");
    publish.condition = Condition::OneOf(vec![Expected::Absent, Expected::Md5(Md5::of(b"a=0"))]);
    let Action::Publish(publication) = &mut publish.action else { panic!("expected a publish") };
    (publication.config_type, publication.encrypted_data_key) = (ConfigType::Toml, "k".into());
    let [app_name, description, usage, effect, schema] =
        ["p", "d", "u", "e", "s"].map(|text| Some(text.into()));
    publication.details =
        DetailsPatch { app_name, tags: Some(vec!["t".into()]), description, usage, effect, schema };
    let origin =
        Origin { author: "w".into(), address: "::1".into(), time_ms: 1_700_000_000_000, message: "m".into() };

    let beta = Operation::publish("a", "a=2").for_variant(Rule::Beta(vec!["h".into()]));
    let tag = Operation::publish("a", "a=3")
        .for_variant(Rule::Tag("t".into()))
        .expecting(Expected::Id(ConfigId(4)));
    let action =
        Action::RemoveVariant { name: VariantName::Tag("t".into()), fallback: Some(VariantName::Beta) };
    let chunk = |operations| Chunk { time_ms: 5, operations };
    let (id, namespace) =
        (NamespaceId::new("dev").unwrap(), Namespace { name: "n".into(), description: "d".into() });
    let commands = [
        Command::Stage { stage: StageId(1), index: 0, chunk: chunk(vec![beta]) },
        Command::Commit { stage: StageId(1), chunks: 1, origin: Origin::default() },
        Command::Stage {
            stage: StageId(2),
            index: 3,
            chunk: chunk(vec![tag, Operation { action, ..Operation::remove("a") }]),
        },
        Command::Unstage(StageId(1)),
        Command::EditNamespace(id.clone(), NamespaceEdit::Remove),
        Command::EditNamespace(id.clone(), NamespaceEdit::Create(namespace.clone())),
        Command::EditNamespace(id.clone(), NamespaceEdit::Rename(namespace)),
        Command::SetQuota(id, QuotaPatch { configs_max: Some(6), content_bytes_max: None }),
        Command::DropHistory(vec![Version { revision: Revision(99), position: 1 }]),
    ];
    let [user, role] = ["u", "r"].map(|name| move || name.to_owned());
    let secrets = || Secrets { password_hash: "h".into(), token_key: [9; 32] };
    let grant = |action| Grant::parse("*:G:config/a*", action).unwrap();
    let edits = [
        AccountEdit::RemoveUser { user: user() },
        AccountEdit::RemoveRole { role: role() },
        AccountEdit::Unbind { role: role(), user: user() },
        AccountEdit::Revoke { role: role(), grant: grant("w") },
        AccountEdit::CreateUser { user: user(), secrets: secrets() },
        AccountEdit::SetPassword { user: user(), secrets: secrets() },
        AccountEdit::Bind { role: role(), user: user() },
        AccountEdit::Grant { role: role(), grant: grant("r") },
        AccountEdit::Grant { role: role(), grant: grant("rw") },
    ];
    let parcel = Parcel { time_ms: 5, records: vec![("k".into(), "v".into())] };
    let operations = [
        Command::RaiseVersion(CommandVersion::OPERATIONS),
        Command::Checkpoint(CheckpointId(3)),
        Command::SetAlarms(Alarms { diverged: [8].into(), undecided_at: Some(Revision(2)) }),
        Command::StageBackup { stage: StageId(4), index: 1, parcel },
        Command::Restore { stage: StageId(4), parcels: 2, time_ms: 6 },
        Command::BeginEpoch { time_ms: 7 },
    ];
    let canary =
        Canary { audience: Audience::parse(&["k=v".into()], 10).unwrap(), base: Some(Md5::of(b"b")) };
    let start = Operation::publish("a", "a=4").for_variant(Rule::Canary(canary));
    let stale = start.clone().expecting(Expected::Revision(Revision(2)));
    let releases = [
        Command::Write(Write { origin: Origin::default(), operations: vec![start] }),
        Command::Write(Write { origin: Origin::default(), operations: vec![stale] }),
        Command::SetValidation(NamespaceId::new("dev").unwrap(), true),
    ];
    let commands =
        commands.into_iter().chain(edits.map(Command::EditAccounts)).chain(operations).chain(releases);

    let mut entries = vec![
        Entry { log_id: log_id(1, 0), payload: EntryPayload::Blank },
        Entry { log_id: log_id(1, 1), payload: EntryPayload::Membership(membership.unwrap()) },
        Entry { log_id: log_id(1, 2), payload: EntryPayload::Blank },
        entry_of(3, Write { origin, operations: vec![Operation::remove("b"), publish] }),
    ];
    entries.extend((4..).zip(commands).map(|(index, one)| command(index, one)));
    entries
}

#[tokio::test]
async fn every_kind_of_record_has_its_bytes() {
    let mut store = Store::new();
    let identity = Identity { node: NodeId(7), name: "n1".into(), cluster: Some(ClusterId(8)) };
    store.database.save_identity(&identity).unwrap();
    store.log.save_vote(&Vote::new_committed(1, NodeId(7))).await.unwrap();
    store.log.blocking_append(entries_up_to_version_3()).await.unwrap();
    store.log.purge(log_id(1, 0)).await.unwrap();
    let mut leader = Store::new();
    leader.apply(entries_up_to_version_3()).await;
    let Snapshot { meta, snapshot } = leader.machine.get_current_snapshot().await.unwrap().unwrap();
    store.machine.install_snapshot(&meta, snapshot).await.unwrap();

    let mut lines = String::new();
    let mut note = |name, family, prefix: &[u8]| lines += &lines_of(&store, name, family, prefix);
    note("log", store.database.log_family(), b"");
    note("state", store.database.state_family(), b"");
    store.database.recover(store.database.survivor().unwrap().unwrap(), ClusterId(9), 0).unwrap();
    note("log", store.database.log_family(), keys::FORMER_CLUSTERS);
    for ousting in [Ousting::RemovedAt(log_id(1, 2)), Ousting::SupersededBy(ClusterId(9))] {
        store.database.save_ousting(ousting).unwrap();
        note("log", store.database.log_family(), keys::OUSTING);
    }
    assert!(lines == include_str!("format-1.txt"), "the records are:\n{lines}");
}

#[test]
fn a_record_that_is_cut_padded_or_newer_is_refused() {
    let bytes = encode_entry(&entries_of_every_kind()[3]);
    assert_eq!(decode_entry(&bytes).unwrap(), entries_of_every_kind()[3]);
    for bad in [&bytes[..bytes.len() - 1], &[&bytes[..], &[0]].concat(), &[&[2], &bytes[1..]].concat(), &[]] {
        assert!(decode_entry(bad).unwrap_err().to_string().contains("damaged, or from a newer raftconf"));
    }
}

#[test]
fn fuzzed_entries_and_keys_are_refused_or_survive_another_trip() {
    let version = Version { revision: Revision(1), position: 2 };
    let mut samples: Vec<_> = entries_of_every_kind().iter().map(encode_entry).collect();
    samples
        .extend([keys::mark(&Operation::remove("a").key, version), keys::part(keys::CHUNKS, StageId(1), 2)]);
    crate::fuzz::run(&samples, |bytes| {
        if let Ok(entry) = decode_entry(bytes) {
            assert_eq!(decode_entry(&encode_entry(&entry)).unwrap(), entry);
            if let EntryPayload::Normal(proposal) = entry.payload {
                Proposal::from_bytes(proposal.bytes().clone()).ok();
            }
        }
        if let Ok((key, version)) = keys::parse_mark(bytes) {
            assert_eq!(keys::mark(&key, version)[1..], bytes[1..]);
        }
        keys::parse_stage(bytes).ok();
    });
}
