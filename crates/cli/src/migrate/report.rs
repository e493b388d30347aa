//! Records and prints what a migration did, and what it could not copy.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use model::naming::{InstanceKey, ServiceKey};

use super::model::Key;
use super::nacos_client::Error;
use crate::terminal::print_line;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// The list of a namespace's configs.
    Listing(String),
    /// The removals that were withheld as a likely accident.
    Removals,
    Namespace(String),
    Config(Key),
    /// A config's key and the variant's name.
    Variant(Key, String),
    /// The description of a user, a role binding or a grant.
    Account(String),
    /// The list of a namespace's services on the source or on the target.
    Catalog {
        namespace: String,
        role: &'static str,
    },
    /// As the subject of a step, the service's settings.
    Service(ServiceKey),
    Instance(ServiceKey, InstanceKey),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Create,
    Update,
    Remove,
    PublishBeta,
    StopBeta,
}

#[derive(Default)]
pub struct Report {
    steps: Vec<(Subject, Step)>,
    /// The problems that still keep the target from being a full copy.
    problems: BTreeMap<Subject, String>,
    /// The problems that `--follow` has already printed.
    printed: BTreeMap<Subject, String>,
    /// Whether the source returned a config without metadata.
    pub has_bare_configs: bool,
    is_config_only: bool,
}

impl Report {
    /// Replaces the subject's problems with `errors`. Fails if a server is unavailable, as all other calls
    /// would.
    pub fn record(
        &mut self,
        subject: Subject,
        steps: impl IntoIterator<Item = Step>,
        errors: impl IntoIterator<Item = Error>,
    ) -> Result<(), Error> {
        self.steps.extend(steps.into_iter().map(|step| (subject.clone(), step)));
        let causes: Vec<_> = errors.into_iter().map(Error::into_nonfatal).try_collect()?;
        if causes.is_empty() {
            self.problems.remove(&subject);
        } else {
            self.problems.insert(subject, causes.join("; "));
        }
        Ok(())
    }

    pub fn add_steps(&mut self, steps: impl IntoIterator<Item = (Subject, Step)>) {
        self.steps.extend(steps);
    }

    /// Begins a pass: replaces the problems with listings, namespaces and removals, which each pass finds
    /// again.
    pub fn record_listings(&mut self, failures: &BTreeMap<String, String>) {
        self.problems.retain(|subject, _| {
            matches!(
                subject,
                Subject::Config(_) | Subject::Variant(..) | Subject::Account(_) | Subject::Service(_)
            )
        });
        self.problems
            .extend(failures.iter().map(|(id, cause)| (Subject::Listing(id.clone()), cause.clone())));
    }

    /// A user who has rights to no service on the source means to copy configs alone, so the refusals are no problem.
    pub fn set_config_only(&mut self, is_config_only: bool) {
        self.is_config_only = is_config_only;
        self.problems.retain(|subject, _| !(is_config_only && matches!(subject, Subject::Catalog { .. })));
    }

    /// Clears the problems with accounts, before the accounts are compared again.
    pub fn clear_account_problems(&mut self) {
        self.problems.retain(|subject, _| !matches!(subject, Subject::Account(_)));
    }

    pub fn failed_configs(&self) -> impl Iterator<Item = &Key> {
        self.problems
            .keys()
            .filter_map(|subject| if let Subject::Config(key) = subject { Some(key) } else { None })
    }

    pub fn has_problem_with(&self, key: &Key) -> bool {
        self.problems.contains_key(&Subject::Config(key.clone()))
    }

    pub fn is_clean(&self) -> bool {
        self.problems.is_empty()
    }

    /// Prints each step, and forgets it.
    pub fn print_steps(&mut self, prefix: &str) {
        self.steps.sort_by(|one, other| one.0.cmp(&other.0));
        self.steps
            .drain(..)
            .for_each(|(subject, step)| print_line(format_args!("{prefix}{} {subject}", step.verb())));
    }

    pub fn totals(&self) -> String {
        type Kind = fn(&Subject) -> bool;
        let [configs, namespaces, accounts, services, instances]: [Kind; 5] = [
            |subject| matches!(subject, Subject::Config(_)),
            |subject| matches!(subject, Subject::Namespace(_)),
            |subject| matches!(subject, Subject::Account(_)),
            |subject| matches!(subject, Subject::Service(_)),
            |subject| matches!(subject, Subject::Instance(..)),
        ];
        let count = |is_of: Kind, wanted| {
            self.steps.iter().filter(|(subject, step)| is_of(subject) && *step == wanted).count()
        };
        let edits = |kind| {
            let [created, updated, removed] =
                [Step::Create, Step::Update, Step::Remove].map(|step| count(kind, step));
            format!("{created} new, {updated} changed, {removed} removed")
        };
        let (published, stopped) = (count(configs, Step::PublishBeta), count(configs, Step::StopBeta));
        let accounts = match count(accounts, Step::Create) {
            0 => String::new(),
            new => format!(" Users, roles and grants: {new} new."),
        };
        let naming = [("Settings of services", services), ("Persistent instances", instances)].into_iter();
        let naming = naming.filter(|(_, is_of)| self.steps.iter().any(|(subject, _)| is_of(subject)));
        let naming = naming.map(|(title, kind)| format!(" {title}: {}.", edits(kind))).join("");
        format!(
            "Configs: {}. Namespaces: {}. Betas: {published} published, {stopped} stopped.{naming}{accounts}",
            edits(configs),
            edits(namespaces)
        )
    }

    /// Prints the totals, and each removal. Then it forgets the steps.
    pub fn print_summary(&mut self) {
        let totals = self.totals();
        self.steps.retain(|(_, step)| *step == Step::Remove);
        self.print_steps("");
        print_line(totals);
    }

    pub fn print_new_problems(&mut self) {
        let new = self.problems.iter().filter(|(subject, cause)| self.printed.get(subject) != Some(cause));
        new.for_each(|(subject, cause)| print_line(format_args!("not carried: {subject}: {cause}")));
        self.printed.clone_from(&self.problems);
    }

    pub fn print_all_problems(&mut self, with_accounts: bool) {
        self.printed.clear();
        self.print_new_problems();
        if self.has_bare_configs {
            print_line(
                "The source tells no descriptions, tags or betas. A missing type is taken from the data id.",
            );
        }
        if self.is_config_only {
            print_line("No services were copied, because the user may read none on the source.");
        }
        print_line(
            "Never carried: history, quotas, validation settings, tag variants, canaries, a beta whose config does not exist, and overrides of ephemeral instances.",
        );
        print_line(match with_accounts {
            true => "The admin, nacos, keeps the password that it has on the target.",
            false => "Users, roles and grants come along only with --accounts.",
        });
    }
}

impl Step {
    fn verb(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "change",
            Self::Remove => "remove",
            Self::PublishBeta => "publish the beta of",
            Self::StopBeta => "stop the beta of",
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listing(id) => write!(f, "the configs in {id}"),
            Self::Removals => f.write_str("deletions"),
            Self::Namespace(id) => write!(f, "namespace {id}"),
            Self::Config(key) => key.fmt(f),
            Self::Variant(key, name) => write!(f, "the variant {name} of {key}"),
            Self::Account(description) => f.write_str(description),
            Self::Catalog { namespace, role } => write!(f, "the services in {namespace} on the {role}"),
            Self::Service(key) => write!(f, "the service {key}"),
            Self::Instance(service, instance) => write!(f, "the instance {instance} of {service}"),
        }
    }
}
