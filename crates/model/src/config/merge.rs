//! The three-way merge of one file into its config.

use crate::config::config_type::ConfigType;
use crate::config::key::ConfigKey;
use crate::config::owner::{FileState, Metadata};
use crate::config::record::Config;

/// A part of a config that a folder can set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Content,
    Type,
    Description,
    Application,
}

/// Sorts the fields in which a file and its config differ by who changed them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Merge {
    /// Only the folder has changed these, so they are to be published.
    pub changed: Vec<Field>,
    /// Only someone else has changed these, so they are left alone.
    pub drifted: Vec<Field>,
    /// Both sides have changed these, or there is no base to show which side did.
    pub conflicting: Vec<Field>,
}

impl Field {
    pub fn name(self) -> &'static str {
        match self {
            Self::Content => "content",
            Self::Type => "type",
            Self::Description => "description",
            Self::Application => "application",
        }
    }
}

impl Merge {
    /// `base` is what the folder last applied or pulled, and `live` is the config as it is.
    pub fn of(key: &ConfigKey, base: Option<&FileState>, file: &FileState, live: Option<&Config>) -> Self {
        let mut merge = Self::default();
        let Some(live) = live else {
            match base {
                None => &mut merge.changed,
                Some(base) if base.md5 == file.md5 => &mut merge.drifted,
                Some(_) => &mut merge.conflicting,
            }
            .push(Field::Content);
            return merge;
        };
        if live.md5 != file.md5 {
            match base {
                Some(base) if base.md5 == file.md5 => &mut merge.drifted,
                Some(base) if base.md5 == live.md5 => &mut merge.changed,
                _ => &mut merge.conflicting,
            }
            .push(Field::Content);
        }
        let (was, is) = (base.map(|base| base.metadata.clone()).unwrap_or_default(), &file.metadata);
        let Metadata { config_type, description, app_name } = was;
        let implied = ConfigType::from_extension(key.data_id());
        merge.add(Field::Type, [&config_type, &is.config_type], &live.config_type, &implied);
        merge.add(
            Field::Description,
            [&description, &is.description],
            &live.details.description,
            &String::new(),
        );
        merge.add(Field::Application, [&app_name, &is.app_name], &live.details.app_name, &String::new());
        merge
    }

    /// Classifies one metadata field. A field that the folder no longer sets returns to `implied`. A field
    /// that it never set is ignored.
    fn add<T: PartialEq + Default>(
        &mut self,
        field: Field,
        [base, file]: [&Option<T>; 2],
        live: &T,
        implied: &T,
    ) {
        let (was, wanted) = (base.as_ref().unwrap_or(implied), file.as_ref().unwrap_or(implied));
        if live == wanted || (file.is_none() && was == wanted) {
            return;
        }
        let is_unset = base.is_none() && *live == T::default();
        match (is_unset || live == was, was == wanted) {
            (true, _) => &mut self.changed,
            (false, true) => &mut self.drifted,
            (false, false) => &mut self.conflicting,
        }
        .push(field);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::content::Md5;
    use crate::config::origin::Origin;
    use crate::config::txn::WriteTxn;
    use crate::config::write::{Operation, Write};

    /// Each side is its content and, after a space, any description. `-` is none.
    fn merged([base, file, live]: [&str; 3]) -> [Vec<Field>; 3] {
        let state = |side: &str| {
            let mut words = side.split(' ');
            let md5 = Md5::of(words.next().filter(|content| *content != "-")?.as_bytes());
            Some(FileState {
                md5,
                metadata: Metadata { description: words.next().map(Into::into), ..Metadata::default() },
            })
        };
        let (mut write_txn, publish) = (WriteTxn::default(), Operation::publish("a", "x"));
        let key = publish.key.clone();
        write_txn.write(Write { origin: Origin::default(), operations: vec![publish] }).unwrap();
        let live = state(live).map(|live| {
            let mut config = write_txn.configs[&key].base().unwrap().clone();
            (config.md5, config.details.description) =
                (live.md5, live.metadata.description.unwrap_or_default());
            config
        });
        let merge = Merge::of(&key, state(base).as_ref(), &state(file).unwrap(), live.as_ref());
        [merge.changed, merge.drifted, merge.conflicting]
    }

    #[test]
    fn each_field_goes_to_the_side_that_changed_it() {
        let (content, description) = (&[Field::Content][..], &[Field::Description][..]);
        let none = &[][..];
        for (sides, expected) in [
            (["-", "a", "-"], [content, none, none]),
            (["-", "a", "a"], [none, none, none]),
            (["-", "a", "b"], [none, none, content]),
            (["a", "b", "a"], [content, none, none]),
            (["a", "a", "b"], [none, content, none]),
            (["a", "b", "b"], [none, none, none]),
            (["a", "b", "c"], [none, none, content]),
            (["a", "a", "-"], [none, content, none]),
            (["a", "b", "-"], [none, none, content]),
            (["a", "a x", "b"], [description, content, none]),
            (["a", "b", "a theirs"], [content, none, none]),
            (["a", "a x", "a theirs"], [none, none, description]),
            (["a x", "a", "a x"], [description, none, none]),
            (["a x", "a x", "a"], [none, description, none]),
        ] {
            assert_eq!(merged(sides), expected, "{sides:?}");
        }
    }
}
