//! Which directories a node accepts.

use std::fs;

use tempfile::TempDir;

use crate::DataDir;

/// Returns why `dir` is refused, and checks that the refusal adds or removes no file.
fn refusal(dir: &TempDir) -> String {
    let names = || fs::read_dir(dir.path()).unwrap().count();
    let before = names();
    let cause = DataDir::open(dir.path()).err().unwrap().to_string();
    assert_eq!(names(), before);
    cause
}

#[test]
fn a_directory_of_another_format_is_refused_untouched() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("FORMAT"), "2\n").unwrap();
    assert!(refusal(&dir).contains("in format \"2\""));
}

#[test]
fn someone_elses_dump_is_refused_untouched() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("dump")).unwrap();
    assert!(refusal(&dir).contains("not raftconf's"));
}

#[test]
fn a_fresh_volume_and_an_interrupted_first_start_are_accepted() {
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("lost+found")).unwrap();
    fs::write(dir.path().join("FORMAT.tmp"), "").unwrap();
    DataDir::open(dir.path()).unwrap();
    assert_eq!(fs::read_to_string(dir.path().join("FORMAT")).unwrap(), "1\n");
}
