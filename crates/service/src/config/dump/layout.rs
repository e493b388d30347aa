//! Where a config's file is, within the dump directory.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use model::config::{ConfigKey, Md5};

const FILE_NAME_BYTES_MAX: usize = 255;
const SHORTENED_PREFIX_BYTES: usize = 200;

pub fn relative_path(key: &ConfigKey) -> PathBuf {
    [key.namespace(), key.group(), key.data_id()]
        .into_iter()
        .map(|name| file_name(name).into_owned())
        .collect()
}

/// The reverse of [`relative_path`]. It fails for a name that was shortened.
pub fn dump_key_at(relative: &Path) -> Result<ConfigKey, String> {
    let names: Option<Vec<_>> =
        relative.iter().map(|name| Some(name.to_str()?.replace("%2E", "."))).collect();
    match names.as_deref() {
        Some([_, _, _]) if names.iter().flatten().any(|name| name.contains('%')) => {
            Err("its name was too long for a file, and was cut".into())
        }
        Some([namespace, group, data_id]) => {
            ConfigKey::new(namespace, group, data_id).map_err(|cause| cause.to_string())
        }
        _ => Err("it is not at namespace/group/dataId".into()),
    }
}

/// No valid name contains `%`, so an encoded name never collides with that of another config.
fn file_name(name: &str) -> Cow<'_, str> {
    match name {
        "." | ".." => name.replace('.', "%2E").into(),
        _ if name.len() > FILE_NAME_BYTES_MAX => {
            let prefix = &name[..name.floor_char_boundary(SHORTENED_PREFIX_BYTES)];
            format!("{prefix}%{}", Md5::of(name.as_bytes())).into()
        }
        _ => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(group: &str, data_id: &str) -> String {
        relative_path(&ConfigKey::new("", group, data_id).unwrap()).to_str().unwrap().into()
    }

    #[test]
    fn ordinary_names_are_kept() {
        assert_eq!(path("G", ".app:配置.yaml"), "public/G/.app:配置.yaml");
        assert_eq!(path("G", &"a".repeat(255)), format!("public/G/{}", "a".repeat(255)));
    }

    #[test]
    fn dots_cannot_leave_the_directory() {
        assert_eq!(path("..", "."), "public/%2E%2E/%2E");
    }

    #[test]
    fn long_names_are_cut_between_characters_and_stay_distinct() {
        let name = "配".repeat(100);
        assert_eq!(path("G", &name), format!("public/G/{}%{}", "配".repeat(66), Md5::of(name.as_bytes())));
        assert_ne!(path("G", &name), path("G", &format!("{name}x")));
    }
}
