//! Which directories a node accepts.

use std::fs;

use base::env::Env;
use tempfile::TempDir;

use super::fixture::Node;
use crate::{DataDir, Format};

/// Returns why `dir` is refused, and checks that the refusal adds or removes no file.
fn refusal(dir: &TempDir) -> String {
    let names = || fs::read_dir(dir.path()).unwrap().count();
    let before = names();
    let cause = DataDir::open(dir.path(), Format::LATEST).err().unwrap().to_string();
    assert_eq!(names(), before);
    cause
}

#[test]
fn a_directory_of_another_format_is_refused_untouched() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("FORMAT"), "3\n").unwrap();
    assert!(refusal(&dir).contains("in format \"3\""));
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
    DataDir::open(dir.path(), Format::LATEST).unwrap();
    assert_eq!(fs::read_to_string(dir.path().join("FORMAT")).unwrap(), "2\n");
}

#[test]
fn a_lost_format_file_is_refused_with_the_line_to_put_in_it() {
    for format in Format::ALL {
        let node = Node::in_format(format);
        node.storage.claim(&Env::system(), "n1").unwrap();
        let dir = node.close();
        fs::remove_file(dir.path().join("FORMAT")).unwrap();
        assert!(refusal(&dir).contains(&format!("put the line {}", format as u32)));
    }
}
