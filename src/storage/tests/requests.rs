//! What apply does with a request's header.

use super::super::attempts::SEGMENT_WRITES;
use super::super::state_batch::StateBatch;
use super::*;
use crate::domain::{AccountEdit, Attempt, Chunk, Grant, Principal, RequestHeader, Secrets, StageId};

fn publish(header: RequestHeader, text: &str) -> Command {
    let write = Write { origin: Origin::default(), operations: vec![Operation::publish("a", text)] };
    Command::Request(header, Command::Write(write).into())
}

fn attempt(digest: u8, connection: u64) -> RequestHeader {
    let attempt = Attempt { digest: [digest; 16], connection, is_conditional: false };
    RequestHeader { principal: None, attempt: Some(attempt) }
}

async fn run(store: &mut Store, commands: impl IntoIterator<Item = Command>) {
    let first = store.database.view().unwrap().applied().unwrap().map_or(1, |last| last.index + 1);
    store.apply((first..).zip(commands).map(|(index, one)| command(index, one))).await;
}

fn content(store: &Store) -> Option<String> {
    let view = store.database.view().unwrap();
    let config = view.config(&Operation::remove("a").key).unwrap()?;
    Some(view.content(&config).unwrap().into_string())
}

#[tokio::test]
async fn rights_are_checked_when_the_last_entry_of_a_write_applies() {
    let [user, role] = ["u", "r"].map(|name| move || name.to_owned());
    let secrets = |byte| Secrets { password_hash: String::new(), token_key: [byte; 32] };
    let grant = || Grant::parse(":G:config/a", "w").unwrap();
    for (meanwhile, expected) in [
        (AccountEdit::RemoveUser { user: "another".into() }, Some("staged")),
        (AccountEdit::SetPassword { user: user(), secrets: secrets(2) }, None),
        (AccountEdit::RemoveUser { user: user() }, None),
        (AccountEdit::Revoke { role: role(), grant: grant() }, None),
    ] {
        let mut store = Store::new();
        let edits = [
            AccountEdit::CreateUser { user: user(), secrets: secrets(1) },
            AccountEdit::Bind { role: role(), user: user() },
            AccountEdit::Grant { role: role(), grant: grant() },
        ];
        run(&mut store, edits.map(Command::EditAccounts)).await;
        let principal = Principal::new("u", &store.database.view().unwrap().accounts().unwrap().users["u"]);
        let header = RequestHeader { principal: Some(principal), attempt: None };
        let (stage, operations) = (StageId(1), vec![Operation::publish("a", "staged")]);
        let commands = [
            Command::Stage { stage, index: 0, chunk: Chunk { time_ms: 0, operations } },
            Command::EditAccounts(meanwhile),
            Command::Request(header, Command::Commit { stage, chunks: 1, origin: Origin::default() }.into()),
        ];
        let mut store = store.reopen();
        run(&mut store, commands).await;
        assert_eq!(content(&store).as_deref(), expected);
    }
}

#[tokio::test]
async fn a_write_is_remembered_until_the_segment_after_its_own_is_full_however_entries_are_batched() {
    let skip_to = |store: &Store, count: u64| {
        let mut batch = StateBatch::new(&store.database, store.database.view().unwrap().generation());
        batch.put(keys::ATTEMPT_COUNT, &count);
        batch.write().unwrap();
    };
    let mut digests = Vec::new();
    for batch_size in [1, 3] {
        let mut store = Store::new();
        for (count, commands, expected) in [
            (SEGMENT_WRITES - 1, [(1, 1, "A"), (2, 1, "B"), (1, 2, "A")], "B"),
            (2 * SEGMENT_WRITES - 1, [(1, 3, "A"), (3, 1, "C"), (2, 2, "B")], "C"),
            (2 * SEGMENT_WRITES, [(3, 2, "C"), (1, 4, "A"), (2, 3, "B")], "A"),
        ] {
            skip_to(&store, count);
            let commands =
                commands.map(|(digest, connection, text)| publish(attempt(digest, connection), text));
            for batch in commands.chunks(batch_size) {
                run(&mut store, batch.to_vec()).await;
            }
            assert_eq!(content(&store).as_deref(), Some(expected));
        }
        let view = store.database.view().unwrap();
        assert_eq!(view.count(&keys::attempt(0, &[])).unwrap(), 0);
        digests.push(view.digest().unwrap());
    }
    assert_eq!(digests[0], digests[1]);
}
