//! The records of accounts: how they are read and edited, and their observer.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use itertools::Itertools;
use model::auth::{AccountEdit, Accounts};
use model::{ApplyError, Outcome};
use serde::Serialize;

use crate::batch::StateBatch;
use crate::context::ApplyContext;
use crate::keys;
use crate::view::StateView;

pub trait AuthObserver: Send + Sync {
    /// Called when the accounts may have changed. It must not block on a disk or a socket.
    fn accounts_changed(&self, accounts: &Arc<Accounts>);
}

pub fn read_accounts(view: &StateView) -> io::Result<Accounts> {
    Ok(Accounts {
        users: view.all_named(keys::USERS)?,
        roles: view.all_named(keys::ROLES)?,
        logouts: view.all_named(keys::LOGOUTS)?,
        token_secrets: view.record(keys::TOKEN_SECRETS)?.unwrap_or_default(),
    })
}

pub(crate) struct AuthApplier<'a> {
    before: &'a Accounts,
    pub changed: Option<Accounts>,
}

impl<'a> AuthApplier<'a> {
    pub fn new(before: &'a Accounts) -> Self {
        Self { before, changed: None }
    }

    pub fn edit(&mut self, context: &mut ApplyContext, edit: AccountEdit) -> Outcome {
        assert!(self.changed.is_none(), "a second edit in one batch would undo the first");
        let is_visible = !matches!(edit, AccountEdit::SetTokenSecret { .. });
        let (before, after) = (self.before, self.before.clone().edited(edit).map_err(ApplyError::Account)?);
        store_difference(&mut context.batch, keys::USERS, &before.users, &after.users);
        store_difference(&mut context.batch, keys::ROLES, &before.roles, &after.roles);
        store_difference(&mut context.batch, keys::LOGOUTS, &before.logouts, &after.logouts);
        if before.token_secrets != after.token_secrets {
            context.batch.put(keys::TOKEN_SECRETS, &after.token_secrets);
        }
        self.changed = Some(after);
        if is_visible { context.next_revision() } else { context.same_revision() }
    }
}

fn store_difference<T: PartialEq + Serialize>(
    batch: &mut StateBatch,
    kind: &[u8],
    before: &BTreeMap<String, T>,
    after: &BTreeMap<String, T>,
) {
    for name in before.keys().merge(after.keys()).dedup().filter(|name| before.get(*name) != after.get(*name))
    {
        batch.set(&keys::named(kind, name), after.get(name));
    }
}
