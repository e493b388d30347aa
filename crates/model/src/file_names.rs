//! Maps the names of configs to file names, in an archive or in a folder.

use unicode_normalization::{UnicodeNormalization, is_nfd};

/// Escapes a name as a path component. `.`, `..` and `C:` are valid names, but would lead out of the folder.
pub fn path_part(name: &str) -> String {
    match name.as_bytes() {
        b"." | b".." => name.replace('.', "%2E"),
        [drive, b':', ..] if drive.is_ascii_alphabetic() => name.replacen(':', "%3A", 1),
        _ => name.into(),
    }
}

/// The reverse of [`path_part`]. It is unambiguous, because names cannot contain `%`.
pub fn name_in(path_part: &str) -> String {
    path_part.replace("%2E", ".").replace("%3A", ":")
}

/// Converts a name from NFD to NFC, because macOS decomposes accented letters and Hangul in file names.
pub fn composed(name: &str) -> String {
    if is_nfd(name) { name.nfc().collect() } else { name.into() }
}

/// Whether a file outside the config layout is probably documentation or a tool's settings, such as a README.
pub fn is_readme_or_dotfile(name: &str) -> bool {
    name.starts_with('.')
        || ["README", "OWNERS", "LICENSE"].iter().any(|start| name.to_uppercase().starts_with(start))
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
