//! The migration of a data directory, with steps that exist only here.

use std::sync::Arc;
use std::{fs, io};

use base::engine::{Engine, Family};
use tempfile::TempDir;

use crate::data_dir::DataDirError;
use crate::engine::watermark::Watermark;
use crate::migration::Migration;
use crate::{DataDir, RocksEngine};

/// The record to which each step appends its name.
const STEPS_RUN: &[u8] = b"steps";

fn steps_run(engine: &Arc<RocksEngine>) -> Vec<u8> {
    let snapshot = engine.clone().snapshot();
    snapshot.get(Family::Log, STEPS_RUN).unwrap().map_or(Vec::new(), |names| (*names).as_ref().into())
}

fn step<const NAME: u8>(engine: &Arc<RocksEngine>) -> io::Result<()> {
    let mut batch = engine.batch(0);
    batch.put(Family::Log, STEPS_RUN, &[steps_run(engine), vec![NAME]].concat());
    batch.write()
}

fn interrupted<const NAME: u8>(engine: &Arc<RocksEngine>) -> io::Result<()> {
    step::<NAME>(engine).and(Err(io::ErrorKind::Interrupted.into()))
}

fn version(root: &TempDir) -> u32 {
    fs::read_to_string(root.path().join("FORMAT")).unwrap().trim().parse().unwrap()
}

fn new_dir() -> (TempDir, DataDir) {
    let root = TempDir::new().unwrap();
    let dir = DataDir::open(root.path()).unwrap();
    (root, dir)
}

/// Opens the database as a release with these migrations would, and returns the steps that have ever run.
fn start(root: &TempDir, dir: &DataDir, migrations: &[Migration]) -> io::Result<String> {
    let engine = RocksEngine::open(&dir.database()?)?;
    dir.migrate(&engine, version(root), migrations)?;
    Ok(String::from_utf8(steps_run(&engine)).unwrap())
}

#[test]
fn each_step_runs_once_and_in_order() {
    let (root, dir) = new_dir();
    assert_eq!(start(&root, &dir, &[step::<b'a'>]).unwrap(), "a");
    for _ in 0..2 {
        assert_eq!(start(&root, &dir, &[step::<b'a'>, step::<b'b'>, step::<b'c'>]).unwrap(), "abc");
        assert_eq!(version(&root), 4);
    }
}

#[test]
fn the_next_start_repeats_only_the_interrupted_step() {
    let (root, dir) = new_dir();
    assert!(start(&root, &dir, &[step::<b'a'>, interrupted::<b'b'>, step::<b'c'>]).is_err());
    assert_eq!(version(&root), 2);
    assert_eq!(start(&root, &dir, &[step::<b'a'>, step::<b'b'>, step::<b'c'>]).unwrap(), "abbc");
    assert_eq!(version(&root), 4);
}

#[test]
fn a_step_is_synced_before_the_version_advances() {
    let (root, dir) = new_dir();
    let (engine, draft) = (dir.open_engine().unwrap(), root.path().join("FORMAT.tmp"));
    // A directory in its place keeps the new version from being written.
    fs::create_dir(&draft).unwrap();
    assert!(dir.migrate(&engine, 1, &[step::<b'a'>]).is_err());
    assert_eq!((version(&root), steps_run(&engine)), (1, b"a".into()));
    assert_eq!(Watermark::read(&dir.database().unwrap()).unwrap().sequence, engine.last_sequence());
}

#[test]
fn a_directory_that_a_newer_release_has_migrated_is_refused() {
    let (root, dir) = new_dir();
    start(&root, &dir, &[step::<b'a'>]).unwrap();
    drop(dir);
    for open in [DataDir::open, DataDir::open_existing] {
        assert!(matches!(open(root.path()), Err(DataDirError::OtherFormat(found)) if found == "2"));
    }
    assert_eq!(version(&root), 2);
}
