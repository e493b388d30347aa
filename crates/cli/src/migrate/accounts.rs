//! Copies users, roles and grants. It only adds: what the target has stays as it is.

use std::collections::BTreeSet;

use itertools::Itertools;
use model::auth::{ADMIN, ADMIN_ROLE, BcryptHash};

use super::account_routes::AccountRoutes;
use super::grants::Meaning;
use super::model::Accounts;
use super::nacos_client::Trouble;
use super::report::{Report, Step, Subject};
use super::{Rules, grants};
use crate::terminal::say;

struct Copier<'a> {
    source: &'a Accounts,
    target: AccountRoutes<'a>,
    /// What the target had at the start.
    known: Accounts,
    dry_run: bool,
    report: &'a mut Report,
}

pub async fn copy(
    source: &Accounts,
    target: AccountRoutes<'_>,
    rules: &Rules,
    report: &mut Report,
) -> Result<(), Trouble> {
    let mut copier = Copier { source, known: target.read().await?, target, dry_run: rules.dry_run, report };
    let users = copier.users().await?;
    let roles = copier.bindings(&users).await?;
    copier.grants(&roles).await
}

/// What the source has changed or removed since it was copied would go on working on the target.
pub fn list_withdrawn(first: &Accounts, now: &Accounts, report: &mut Report) -> Result<(), Trouble> {
    let users =
        first.users.iter().filter(|(name, hash)| *name != ADMIN && now.users.get(*name) != Some(hash));
    let (bindings, grants) = (BTreeSet::from_iter(&now.bindings), BTreeSet::from_iter(&now.grants));
    let cause = "the source has changed or removed it during this run; do the same on the target";
    users
        .map(|(name, _)| user_in_words(name))
        .chain(first.bindings.iter().filter(|one| !bindings.contains(one)).map(binding_in_words))
        .chain(first.grants.iter().filter(|one| !grants.contains(one)).map(grant_in_words))
        .try_for_each(|subject| report.note(Subject::Account(subject), [], [Trouble::Other(cause.into())]))
}

impl Copier<'_> {
    /// Returns those that the target has now, but for the admin.
    async fn users(&mut self) -> Result<BTreeSet<String>, Trouble> {
        let mut carried = BTreeSet::new();
        for (name, hash) in self.source.users.iter().filter(|(name, _)| *name != ADMIN) {
            let subject = user_in_words(name);
            let is_there = match hash.clone() {
                _ if self.known.users.contains_key(name) => true,
                None => self.refuse(
                    subject,
                    "it is marked as disabled, and Nacos lets it log in all the same; enable it or remove it",
                )?,
                Some(hash) if hash.is_empty() => {
                    self.refuse(subject, "the source shows no hash of its password; create it")?
                }
                Some(hash) => match tokio::task::block_in_place(|| BcryptHash::importable(&hash)) {
                    Ok(hash) => {
                        self.add(subject, async |target| target.import_user(name, &hash.into_string()).await)
                            .await?
                    }
                    Err(cause) => self.refuse(subject, &format!("{cause}, and run this again"))?,
                },
            };
            carried.extend(is_there.then(|| name.clone()));
        }
        Ok(carried)
    }

    /// Returns the roles that have a user on the target now.
    async fn bindings(&mut self, users: &BTreeSet<String>) -> Result<BTreeSet<String>, Trouble> {
        let (known, mut held) = (BTreeSet::from_iter(self.known.bindings.clone()), BTreeSet::new());
        let (wider, lowercase) =
            (self.roles_with_other_grants(), users.iter().into_group_map_by(|name| name.to_lowercase()));
        for binding in BTreeSet::from_iter(&self.source.bindings) {
            let ([role, user], subject) = (binding, binding_in_words(binding));
            let is_there = if !users.contains(user) {
                // MySQL may take the two spellings for one.
                !self.source.users.contains_key(user)
                    && lowercase.contains_key(&user.to_lowercase())
                    && self.refuse(subject, "the user's name is in another case; give the role by hand")?
            } else if role == ADMIN_ROLE {
                self.refuse(subject, &format!("only {ADMIN} is an admin here; grant {user} what it needs"))?
            } else if known.contains(binding) {
                true
            } else if wider.contains(role) {
                self.refuse(
                    subject,
                    "the target gives that role other grants; if they are right, give the role by hand",
                )?
            } else {
                self.add(subject, async |target| target.bind(binding).await).await?
            };
            held.extend(is_there.then(|| role.clone()));
        }
        Ok(held)
    }

    async fn grants(&mut self, roles: &BTreeSet<String>) -> Result<(), Trouble> {
        let (mut known, shared) =
            (BTreeSet::from_iter(self.known.grants.clone()), self.roles_with_other_users());
        for given @ [role, resource, action] in &self.source.grants {
            let subject = grant_in_words(given);
            match grants::translate(resource, action, self.source.names_default_public) {
                _ if !roles.contains(role) => pass_over(&subject, "no user who is carried has that role"),
                Meaning::NoConfigs => pass_over(&subject, "it covers no config in Nacos"),
                Meaning::Unclear(cause) => self.refuse(subject, cause)?,
                Meaning::Same { resource, action } => match [role.clone(), resource, action.into()] {
                    grant if !known.insert(grant.clone()) => true,
                    _ if shared.contains(role) => self.refuse(
                        subject,
                        "the target gives that role to other users; if they are right, grant it by hand",
                    )?,
                    grant => self.add(subject, async |target| target.grant(&grant).await).await?,
                },
            };
        }
        Ok(())
    }

    /// Their users would get more than they had on the source.
    fn roles_with_other_grants(&self) -> BTreeSet<String> {
        let carried =
            self.source.grants.iter().filter_map(|[role, resource, action]| {
                match grants::translate(resource, action, self.source.names_default_public) {
                    Meaning::Same { resource, action } => Some([role.clone(), resource, action.into()]),
                    _ => None,
                }
            });
        let carried: BTreeSet<_> = carried.collect();
        self.known
            .grants
            .iter()
            .filter(|grant| !carried.contains(*grant))
            .map(|[role, ..]| role.clone())
            .collect()
    }

    /// Their grants would reach users who did not have them on the source.
    fn roles_with_other_users(&self) -> BTreeSet<String> {
        let carried = BTreeSet::from_iter(&self.source.bindings);
        self.known
            .bindings
            .iter()
            .filter(|binding| !carried.contains(binding))
            .map(|[role, _]| role.clone())
            .collect()
    }

    /// This and the two that follow return whether the target has it now.
    async fn add(
        &mut self,
        subject: String,
        write: impl AsyncFnOnce(&AccountRoutes) -> Result<(), Trouble>,
    ) -> Result<bool, Trouble> {
        let trouble = if self.dry_run { None } else { write(&self.target).await.err() };
        let is_done = trouble.is_none();
        self.report
            .note(Subject::Account(subject), is_done.then_some(Step::Create), trouble)
            .map(|()| is_done)
    }

    fn refuse(&mut self, subject: String, cause: &str) -> Result<bool, Trouble> {
        self.report.note(Subject::Account(subject), [], [Trouble::Other(cause.into())]).map(|()| false)
    }
}

/// For what no one will miss.
fn pass_over(subject: &str, cause: &str) -> bool {
    say(format_args!("left out: {subject}: {cause}"));
    false
}

fn user_in_words(name: &str) -> String {
    format!("the user {name}")
}

fn binding_in_words([role, user]: &[String; 2]) -> String {
    format!("the role {role} of {user}")
}

fn grant_in_words([role, resource, action]: &[String; 3]) -> String {
    format!("the grant of {action} on {resource} to {role}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_source_has_taken_back_is_listed() {
        let first = Accounts {
            users: [("shop".into(), Some("old".into()))].into(),
            bindings: vec![["readers", "shop"].map(Into::into)],
            grants: vec![["readers", "*", "r"].map(Into::into)],
            ..Accounts::default()
        };
        type Edit = fn(&mut Accounts);
        let edits: [(Edit, bool); 5] = [
            (|now| _ = now.users.insert("other".into(), None), true),
            (|now| _ = now.users.insert("shop".into(), Some("new".into())), false),
            (|now| now.users.clear(), false),
            (|now| now.bindings.clear(), false),
            (|now| now.grants.clear(), false),
        ];
        for (edit, is_clean) in edits {
            let (mut now, mut report) = (first.clone(), Report::default());
            edit(&mut now);
            assert!(list_withdrawn(&first, &now, &mut report).is_ok());
            assert_eq!(report.is_clean(), is_clean);
        }
    }
}
