//! The names of configs as those of files, in an archive or in a folder.

use unicode_normalization::{UnicodeNormalization, is_nfd};

use crate::domain::ConfigType;

/// A name as a part of a path. `.`, `..` and `C:` are good names that would leave the folder.
pub fn path_part(name: &str) -> String {
    match name.as_bytes() {
        b"." | b".." => name.replace('.', "%2E"),
        [drive, b':', ..] if drive.is_ascii_alphabetic() => name.replacen(':', "%3A", 1),
        _ => name.into(),
    }
}

/// The reverse of [`path_part`]. No name has a `%` of its own.
pub fn name_in(path_part: &str) -> String {
    path_part.replace("%2E", ".").replace("%3A", ":")
}

/// macOS takes accented letters and Hangul apart in file names.
pub fn composed(name: &str) -> String {
    if is_nfd(name) { name.nfc().collect() } else { name.into() }
}

/// Whether a file of this name is likely to be for people or tools, if it lies where no config is expected.
pub fn is_about_a_folder(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    // `LICENSE-MIT` is such a file, and `license-service` is a config.
    let is_named_so = ["README", "OWNERS", "LICENSE"]
        .iter()
        .any(|word| stem.starts_with(word) || stem.eq_ignore_ascii_case(word));
    stem.is_empty()
        || (is_named_so && matches!(ConfigType::from_extension(name), ConfigType::Text | ConfigType::Html))
}

/// Whether a file manager or an editor is likely to have left the file at this path.
pub fn is_clutter(path: &[impl AsRef<str>]) -> bool {
    const NAMES: [&str; 7] =
        ["__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini", ".git", ".idea", ".vscode"];
    let file = path.last().map_or("", AsRef::as_ref);
    path.iter().any(|part| NAMES.iter().any(|name| part.as_ref().eq_ignore_ascii_case(name)))
        || file.starts_with("._")
        || file.ends_with(['~', '#'])
        || (file.starts_with('.') && file.ends_with(".swp"))
}
