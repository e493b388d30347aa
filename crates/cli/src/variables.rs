//! Gives each flag an environment variable, and rejects stray characters that would change a value's meaning.

use std::any::TypeId;
use std::path::PathBuf;

use clap::builder::{BoolishValueParser, PathBufValueParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Command};

pub fn add_to(command: Command) -> Command {
    command.mut_args(|arg| with_variable(with_checked_path(arg))).mut_subcommands(add_to)
}

/// Rejects a variable that ends in a carriage return, as a file with CRLF line ends leaves it. Stripping the
/// character could move a node away from the directory that it has used so far.
pub fn check(command: &Command) -> Result<(), clap::Error> {
    // A secret's line end is dropped where it is read.
    let names = command.get_arguments().filter(|arg| !arg.is_hide_env_values_set()).filter_map(Arg::get_env);
    for name in names {
        if std::env::var_os(name).is_some_and(|value| value.as_encoded_bytes().ends_with(b"\r")) {
            let cause = format!(
                "{} ends in a carriage return; save the file that sets it with LF line ends\n",
                name.display()
            );
            return Err(clap::Error::raw(ErrorKind::ValueValidation, cause));
        }
    }
    command.get_subcommands().try_for_each(check)
}

/// Gives a flag the variable `RAFTCONF_<FLAG>`, unless it already has one.
fn with_variable(mut arg: Arg) -> Arg {
    if let Some(flag) = arg.get_long().filter(|_| arg.get_env().is_none()) {
        let name = format!("RAFTCONF_{}", flag.to_uppercase().replace('-', "_"));
        arg = arg.env(name).hide_env(true);
        if matches!(arg.get_action(), ArgAction::SetTrue) {
            arg = arg.value_parser(BoolishValueParser::new());
        }
    }
    // Compose and Kubernetes pass a variable that is not set as an empty one. A switch that is off
    // must not count as given either, or it would conflict with other flags.
    let is_off = |value: &str| {
        matches!(arg.get_action(), ArgAction::SetTrue)
            && ["0", "false", "no", "off"].contains(&&*value.to_lowercase())
    };
    let value = arg.get_env().and_then(|name| std::env::var(name).ok());
    if value.is_some_and(|value| value.is_empty() || is_off(&value)) { arg.env(None) } else { arg }
}

fn with_checked_path(arg: Arg) -> Arg {
    if arg.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
        arg.value_parser(PathBufValueParser::new().try_map(check_path))
    } else {
        arg
    }
}

/// Rejects quotes, spaces and `~` that no shell has processed. They name another path, which a node would
/// create empty.
fn check_path(path: PathBuf) -> Result<PathBuf, String> {
    let text = path.to_string_lossy();
    let is_stray = |end: &char| end.is_whitespace() || end.is_control() || "\"'\u{feff}".contains(*end);
    match [text.chars().next(), text.chars().next_back()].into_iter().flatten().find(is_stray) {
        Some(found) => Err(format!("the path begins or ends with {found:?}; remove that")),
        None if path.starts_with("~") => Err("no shell has expanded the ~; write the whole path".into()),
        None => Ok(path),
    }
}
