//! Maps config keys to paths in a folder and back, and decides which files are not configs.

use std::fmt;
use std::path::PathBuf;

use itertools::Itertools;
use model::ValidationError;
use model::config::{ConfigKey, ConfigType, NamespaceId};
use model::file_names::{composed, is_readme_or_dotfile, name_in, path_part};

const FILE_NAME_BYTES_MAX: usize = 255;

/// A path is `namespace/group/dataId`, without the parts that are fixed for the whole folder.
#[derive(Clone, Default)]
pub struct Layout {
    namespace: Option<NamespaceId>,
    group: Option<String>,
}

impl Layout {
    pub fn new(namespace: Option<&str>, group: Option<&str>) -> Result<Self, ValidationError> {
        group.map(|group| ConfigKey::new("", group, "any")).transpose()?;
        Ok(Self { namespace: namespace.map(NamespaceId::new).transpose()?, group: group.map(Into::into) })
    }

    /// The fixed namespace and group, which the paths omit.
    pub fn given(&self) -> [Option<&str>; 2] {
        [self.namespace.as_ref().map(NamespaceId::as_str), self.group.as_deref()]
    }

    /// The number of parts in the path of a config.
    pub fn depth(&self) -> usize {
        self.in_path([(); 3]).count()
    }

    /// The namespace of a path. Empty `parts` mean the folder itself, which has one only if it is fixed.
    pub fn namespace(&self, parts: &[String]) -> Option<Result<NamespaceId, ValidationError>> {
        self.namespace.clone().map(Ok).or_else(|| Some(NamespaceId::new(&name_in(parts.first()?))))
    }

    /// `parts` must have [`Self::depth`] elements.
    pub fn key(&self, parts: &[String]) -> Result<ConfigKey, ValidationError> {
        let mut parts = parts.iter().map(|part| name_in(part));
        let [namespace, group] = self.given();
        let [namespace, group, data_id] = [namespace, group, None]
            .map(|given| given.map(String::from).or_else(|| parts.next()).unwrap_or_default());
        ConfigKey::new(&namespace, &group, &data_id)
    }

    /// The key under which this layout reads the file of a config that was pulled from another namespace or
    /// group.
    pub fn read_as(&self, key: &ConfigKey) -> Result<ConfigKey, ValidationError> {
        let [namespace, group] = self.given();
        ConfigKey::new(namespace.unwrap_or(key.namespace()), group.unwrap_or(key.group()), key.data_id())
    }

    /// `None` if no file would be read back as this config.
    pub fn path(&self, key: &ConfigKey) -> Option<PathBuf> {
        let parts = self.in_path([key.namespace(), key.group(), key.data_id()]).map(path_part).collect_vec();
        let fits = parts.iter().all(|part| part.len() <= FILE_NAME_BYTES_MAX && composed(part) == *part);
        let is_skipped = (1..=parts.len()).any(|depth| self.is_clutter(&parts[..depth], depth < parts.len()));
        (fits && !is_skipped && self.key(&parts).as_ref() == Ok(key)).then(|| parts.iter().collect())
    }

    pub fn is_clutter(&self, parts: &[String], is_dir: bool) -> bool {
        const NAMES: [&str; 9] = [
            ".svn",
            ".hg",
            "CVS",
            ".gitignore",
            ".gitattributes",
            ".gitkeep",
            ".keep",
            ".editorconfig",
            ".directory",
        ];
        const ENDINGS: [&str; 6] = [".orig", ".rej", ".bak", ".swo", ".swx", ":Zone.Identifier"];
        let name = parts.last().map_or("", String::as_str);
        let is_project_file = match (parts.len(), is_dir) {
            (1, true) => name.starts_with('.'),
            (1, false) => self.depth() > 1 || (is_readme_or_dotfile(name) && !is_named_like_a_config(name)),
            (2, false) => self.depth() > 2 && is_readme_or_dotfile(name),
            _ => false,
        };
        is_project_file
            || model::file_names::is_clutter(parts)
            || NAMES.contains(&name)
            || name.starts_with(".#")
            || ENDINGS.iter().any(|ending| name.ends_with(ending) && !is_dir)
    }

    /// The end of an error message about a misplaced file.
    pub fn advice(&self) -> &'static str {
        match self.given() {
            [None, None] => ", or give --namespace or --group for a level that the folder lacks",
            [None, Some(_)] => ", or give --namespace too if the folder lacks that level",
            [Some(_), None] => ", or give --group too if the folder lacks that level",
            [Some(_), Some(_)] => "",
        }
    }

    fn in_path<T>(&self, parts: [T; 3]) -> impl Iterator<Item = T> + use<T> {
        let is_given = [self.namespace.is_some(), self.group.is_some(), false];
        parts.into_iter().zip(is_given).filter(|(_, is_given)| !is_given).map(|(part, _)| part)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.in_path(["namespace", "group", "dataId"]).format("/").fmt(f)
    }
}

/// The namespace, the group and the data id of a scope, with `*` for one that is left out.
pub fn scope_parts(scope: &str) -> [&str; 3] {
    let mut given = scope.trim_end_matches('/').splitn(3, '/');
    std::array::from_fn(|_| given.next().unwrap_or("*"))
}

/// For a file that lies among configs: `license-service` and `OWNERS.yaml` are configs, and `LICENSE-MIT` is
/// not.
fn is_named_like_a_config(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    let goes_on_in_lowercase =
        ["license", "owners"].iter().any(|word| stem.starts_with(word) && stem != *word);
    let has_a_syntax = !matches!(ConfigType::from_extension(name), ConfigType::Text | ConfigType::Html);
    !stem.is_empty() && (goes_on_in_lowercase || has_a_syntax)
}
