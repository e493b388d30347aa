//! What a migration has done and what it could not, and how that is printed.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use super::model::Key;
use super::nacos_client::Trouble;
use crate::terminal::say;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// The list of a namespace's configs.
    Listing(String),
    /// Those that are held back.
    Removals,
    Namespace(String),
    Config(Key),
    /// With its name.
    Variant(Key, String),
    /// A user, a role of one or a grant, in words.
    Account(String),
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
    /// What still stands between the target and a full copy.
    problems: BTreeMap<Subject, String>,
    /// Those of `problems` that have been printed while following.
    printed: BTreeMap<Subject, String>,
    /// Whether the source gives nothing but content.
    pub has_bare_configs: bool,
}

impl Report {
    /// Fails if a server is down, since all else would then fail too.
    pub fn note(
        &mut self,
        subject: Subject,
        steps: impl IntoIterator<Item = Step>,
        troubles: impl IntoIterator<Item = Trouble>,
    ) -> Result<(), Trouble> {
        self.steps.extend(steps.into_iter().map(|step| (subject.clone(), step)));
        let causes: Vec<_> = troubles.into_iter().map(Trouble::unless_down).try_collect()?;
        if causes.is_empty() {
            self.problems.remove(&subject);
        } else {
            self.problems.insert(subject, causes.join("; "));
        }
        Ok(())
    }

    /// Begins a pass, which lists and compares all namespaces afresh.
    pub fn note_listings(&mut self, failures: &BTreeMap<String, String>) {
        self.problems.retain(|subject, _| {
            matches!(subject, Subject::Config(_) | Subject::Variant(..) | Subject::Account(_))
        });
        self.problems
            .extend(failures.iter().map(|(id, cause)| (Subject::Listing(id.clone()), cause.clone())));
    }

    /// Before the accounts are compared afresh.
    pub fn forget_accounts(&mut self) {
        self.problems.retain(|subject, _| !matches!(subject, Subject::Account(_)));
    }

    pub fn troubled_configs(&self) -> impl Iterator<Item = &Key> {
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
            .for_each(|(subject, step)| say(format_args!("{prefix}{} {subject}", step.verb())));
    }

    pub fn totals(&self) -> String {
        type Kind = fn(&Subject) -> bool;
        let [configs, namespaces, accounts]: [Kind; 3] = [
            |subject| matches!(subject, Subject::Config(_)),
            |subject| matches!(subject, Subject::Namespace(_)),
            |subject| matches!(subject, Subject::Account(_)),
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
        format!(
            "Configs: {}. Namespaces: {}. Betas: {published} published, {stopped} stopped.{accounts}",
            edits(configs),
            edits(namespaces)
        )
    }

    /// Prints the totals, and each removal. Then it forgets the steps.
    pub fn print_summary(&mut self) {
        let totals = self.totals();
        self.steps.retain(|(_, step)| *step == Step::Remove);
        self.print_steps("");
        say(totals);
    }

    pub fn print_new_problems(&mut self) {
        let new = self.problems.iter().filter(|(subject, cause)| self.printed.get(subject) != Some(cause));
        new.for_each(|(subject, cause)| say(format_args!("not carried: {subject}: {cause}")));
        self.printed.clone_from(&self.problems);
    }

    pub fn print_all_not_carried(&mut self, with_accounts: bool) {
        self.printed.clear();
        self.print_new_problems();
        if self.has_bare_configs {
            say(
                "The source tells no descriptions, tags or betas. Where it tells no type, that follows the data id.",
            );
        }
        say(
            "Never carried: history, quotas, validation settings, tag variants, canaries, and a beta whose config does not exist.",
        );
        say(match with_accounts {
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
            Self::Account(words) => f.write_str(words),
        }
    }
}
