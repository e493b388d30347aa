//! Copies users, roles and grants. It only adds: what the target has stays as it is.

use std::collections::{BTreeMap, BTreeSet};

use super::Rules;
use super::account_routes::AccountRoutes;
use super::client::Trouble;
use super::grants::{self, Meaning};
use super::model::Accounts;
use super::report::{Report, Step, Subject};
use crate::blocking;
use crate::domain::{ADMIN, ADMIN_ROLE, BcryptHash};
use crate::terminal::say;

struct Copier<'a> {
    target: AccountRoutes<'a>,
    /// What the target had at the start.
    known: Accounts,
    dry_run: bool,
    report: &'a mut Report,
}

pub async fn copy(
    source: Accounts,
    target: AccountRoutes<'_>,
    rules: &Rules,
    report: &mut Report,
) -> Result<(), Trouble> {
    let mut copier = Copier { known: target.read().await?, target, dry_run: rules.dry_run, report };
    let users = copier.users(source.users).await?;
    let roles = copier.bindings(source.bindings, &users).await?;
    copier.grants(source.grants, source.names_default_public, &roles).await
}

impl Copier<'_> {
    /// Returns those that the target has now, but for the admin.
    async fn users(&mut self, users: BTreeMap<String, Option<String>>) -> Result<BTreeSet<String>, Trouble> {
        let mut carried = BTreeSet::new();
        for (name, hash) in users.into_iter().filter(|(name, _)| name != ADMIN) {
            let subject = format!("the user {name}");
            let is_there = match hash {
                None => pass_over(&subject, "it is disabled"),
                Some(_) if self.known.users.contains_key(&name) => true,
                Some(hash) if hash.is_empty() => {
                    self.refuse(subject, "the source shows no hash of its password; create it")?
                }
                Some(hash) => match blocking::long(move || BcryptHash::importable(&hash)).await {
                    Ok(hash) => {
                        self.add(subject, async |target| target.import_user(&name, &hash.into_string()).await)
                            .await?
                    }
                    Err(cause) => self.refuse(subject, &format!("{cause}, and run this again"))?,
                },
            };
            carried.extend(is_there.then_some(name));
        }
        Ok(carried)
    }

    /// Returns the roles that have a user on the target now.
    async fn bindings(
        &mut self,
        bindings: Vec<[String; 2]>,
        users: &BTreeSet<String>,
    ) -> Result<BTreeSet<String>, Trouble> {
        let (known, mut held) =
            (BTreeSet::from_iter(std::mem::take(&mut self.known.bindings)), BTreeSet::new());
        for binding in BTreeSet::from_iter(bindings).into_iter().filter(|[_, user]| users.contains(user)) {
            let [role, user] = &binding;
            let subject = format!("the role {role} of {user}");
            let is_there = if role == ADMIN_ROLE {
                self.refuse(subject, &format!("only {ADMIN} is an admin here; grant {user} what it needs"))?
            } else {
                known.contains(&binding)
                    || self.add(subject, async |target| target.bind(&binding).await).await?
            };
            held.extend(is_there.then(|| role.clone()));
        }
        Ok(held)
    }

    async fn grants(
        &mut self,
        grants: Vec<[String; 3]>,
        names_default_public: bool,
        roles: &BTreeSet<String>,
    ) -> Result<(), Trouble> {
        let mut known = BTreeSet::from_iter(std::mem::take(&mut self.known.grants));
        for [role, resource, action] in grants {
            let subject = format!("the grant of {action} on {resource} to {role}");
            match grants::translate(&resource, &action, names_default_public) {
                _ if !roles.contains(&role) => pass_over(&subject, "no user who is carried has that role"),
                Meaning::NoConfigs => pass_over(&subject, "it covers no config in Nacos"),
                Meaning::Unclear(cause) => self.refuse(subject, cause)?,
                Meaning::Same { resource, action } => {
                    let grant = [role, resource, action.into()];
                    known.insert(grant.clone())
                        && self.add(subject, async |target| target.grant(&grant).await).await?
                }
            };
        }
        Ok(())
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
