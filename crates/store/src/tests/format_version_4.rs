//! The bytes that came into format 1 with command version 4.

use base::codec::encode;
use model::auth::{AccountEdit, Grant, TokenId, TokenSecret, User, UserCredentials};
use model::config::{
    Action, Audience, Canary, Claim, ConfigType, FileState, Intent, LastApplied, Md5, Metadata, NamespaceId,
    Operation, OwnerName, Rule,
};
use model::{
    ApplyError, Attempt, Command, CommandVersion, FirstAttempt, Principal, RequestHeader, Revision, TxnId,
    VerificationResult,
};
use raft::testing::{LogEdit, ProcessPosition, SyncPosition, encode_entry};
use raft::{Entry, NodeId};

use super::fixture::{Node, command, write};

/// These entries apply to an empty state, and also after the entries of the earlier versions.
pub fn entries_from(first_index: u64) -> Vec<Entry> {
    let result = VerificationResult {
        check_index: 5,
        agreeing: [6].into(),
        differing: [7].into(),
        undecided_at: Some(Revision(8)),
    };
    let mut commands =
        vec![Command::RaiseVersion(CommandVersion::REQUESTS), Command::RecordVerification(result)];
    commands.extend(account_edits().map(Command::EditAccounts));
    commands.extend(requests());
    commands.extend(writes().map(write));
    (first_index..).zip(commands).map(|(index, one)| command(index, one)).collect()
}

fn credentials() -> UserCredentials {
    UserCredentials { password_hash: "h".into(), token_key: [9; 32] }
}

fn account_edits() -> [AccountEdit; 9] {
    let [user, role] = ["v", "s"].map(|name| move || name.to_owned());
    let grant = |action| Grant::parse("*:G:*", action).unwrap();
    let [first, second] = [1, 2].map(|byte| TokenSecret([byte; 32]));
    [
        AccountEdit::CreateUser { user: user(), credentials: credentials() },
        AccountEdit::Bind { role: role(), user: user() },
        AccountEdit::Grant { role: role(), grant: grant("r") },
        AccountEdit::Grant { role: role(), grant: grant("w") },
        AccountEdit::Grant { role: role(), grant: grant("rw") },
        AccountEdit::Revoke { role: role(), grant: grant("w") },
        AccountEdit::LogOut { user: user(), token: TokenId { expires: 20, digest: u128::MAX - 1 } },
        AccountEdit::SetTokenSecret { secret: first, replaces: None, replaced_until: 30 },
        AccountEdit::SetTokenSecret { secret: second, replaces: Some(first), replaced_until: 40 },
    ]
}

fn principal(token: Option<TokenId>) -> Principal {
    Principal::new("v", &User { credentials: credentials(), roles: [].into() }, token)
}

fn requests() -> [Command; 3] {
    let principal = || principal(None);
    let attempt = |byte, is_conditional| Some(Attempt { digest: [byte; 16], connection: 5, is_conditional });
    [(principal(), attempt(3, false)), (Principal::Trusted, attempt(4, true)), (principal(), None)].map(
        |(principal, attempt)| {
            Command::Request(
                RequestHeader { principal, attempt },
                write(vec![Operation::publish("c", "c=1")]).into(),
            )
        },
    )
}

fn writes() -> impl Iterator<Item = Vec<Operation>> {
    let on = |data_id, action| Operation { action, ..Operation::remove(data_id) };
    let canary = Canary { audience: Audience::parse(&["k=v,l=w".into()], 0).unwrap(), base_md5: None };
    let metadata = Metadata {
        config_type: Some(ConfigType::Json),
        description: Some("d".into()),
        app_name: Some("p".into()),
    };
    let claim = |file: Option<FileState>| {
        let (is_pulled, is_written) = (file.is_some(), file.is_none());
        let applied = LastApplied { file, revision: Revision(3), is_pulled };
        Action::Claim(Claim { owner: OwnerName::new("o").unwrap(), applied, is_written }.into())
    };
    let plain = [
        vec![Operation::publish("c", "c=2").for_variant(Rule::Canary(canary)), on("d", Action::Check)],
        vec![on("c", claim(Some(FileState { md5: Md5::of(b"c"), metadata }))), on("d", claim(None))],
    ];
    let intents = [
        Intent::RollBackTo(Revision(1)),
        Intent::RollBackRelease(Revision(2)),
        Intent::PromoteCanary,
        Intent::AbortCanary,
    ];
    let annotated = (1..).zip(intents).map(move |(number, intent)| {
        vec![Operation::publish("e", &format!("e={number}")), on("e", Action::Annotate(intent))]
    });
    plain.into_iter().chain(annotated)
}

/// An attempt is stored with its outcome, so these errors are on disk too.
fn write_errors() -> [ApplyError; 7] {
    let (key, namespace) = (|| Operation::remove("a").key, NamespaceId::new("dev").unwrap());
    [
        ApplyError::ConditionFailed { key: key(), found: Some(Revision(2)) },
        ApplyError::TooManyVariants(key()),
        ApplyError::OverConfigQuota { namespace, limit: 3 },
        ApplyError::OverSizeQuota { key: key(), limit: 4 },
        ApplyError::TxnExpired,
        ApplyError::Revoked,
        ApplyError::MayBeRetry,
    ]
}

#[tokio::test]
async fn every_kind_of_record_has_its_bytes() {
    let mut node = Node::in_format(crate::Format::One);
    let position = ProcessPosition { process: 1, position: SyncPosition { epoch: 2, sequence: 3 } };
    node.storage.write_and_sync(&[LogEdit::SavePeerPositions([(NodeId(7), position)].into())]).unwrap();
    node.apply(entries_from(0)).await;

    let entries =
        entries_from(0).into_iter().map(|entry| format!("entry {}\n", hex::encode(encode_entry(&entry))));
    let attempts = write_errors().map(|error| {
        format!("attempt {}\n", hex::encode(encode(&FirstAttempt { connection: 5, outcome: Err(error) })))
    });
    let records = [node.log_lines(b""), node.state_lines()];
    let lines: String = entries.chain(records).chain(attempts).collect();
    assert!(lines == include_str!("format-1-version-4.txt"), "the records are:\n{lines}");
}

#[test]
fn a_principal_with_a_token_has_its_bytes() {
    let principal = principal(Some(TokenId { expires: 21, digest: 6 }));
    assert_eq!(hex::encode(encode(&principal)), "01020176fd148afa47a8331cbc1506");
}

#[test]
fn an_unvalidated_write_has_its_bytes() {
    let namespaces = [NamespaceId::new("dev").unwrap()].into();
    let command = Command::Unvalidated(namespaces, Command::Abort(TxnId(7)).into());
    assert_eq!(hex::encode(encode(&command)), "011101036465760307");
}
