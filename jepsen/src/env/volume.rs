//! A node's own disk: ext4 on a loop device, so that the kernel decides what a power cut loses.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;

use super::command::run;

const UNSYNCED: &str = "this line was never synced";

pub struct Volume {
    image: String,
    mount: String,
}

impl Volume {
    pub const BYTES: u64 = 1 << 30;

    pub fn create(mount: String) -> Result<Self> {
        let volume = Self { image: format!("{mount}.img"), mount };
        File::create(&volume.image)?.set_len(Self::BYTES)?;
        let lazily = "lazy_itable_init=1,lazy_journal_init=1";
        run("mkfs.ext4", &["-q", "-m0", "-N200000", "-Jsize=16", "-E", lazily, &volume.image])?;
        fs::create_dir(&volume.mount)?;
        volume.mount()?;
        Ok(volume)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        Path::new(&self.mount).join(name)
    }

    /// Discards all unsynced data, and returns whether a write made just before is really lost. The node must
    /// have exited.
    pub fn cut_power(&self) -> Result<bool> {
        let marker = self.path("unsynced");
        fs::remove_file(&marker).ok();
        fs::write(&marker, UNSYNCED)?;
        // From here on the file system writes nothing, not even its journal.
        run("xfs_io", &["-x", "-c", "shutdown", &self.mount])?;
        run("umount", &[&self.mount])?;
        self.mount()?;
        Ok(!fs::read(marker).is_ok_and(|found| found == UNSYNCED.as_bytes()))
    }

    pub fn free_bytes(&self) -> Result<u64> {
        let space = statvfs(self.mount.as_str())?;
        Ok(space.f_bavail * space.f_frsize)
    }

    pub fn fill_leaving(&self, bytes: u64) -> Result<()> {
        let wanted = if bytes == 0 { Self::BYTES } else { self.free_bytes()? - bytes };
        match fallocate(File::create(self.path("filler"))?, FallocateFlags::empty(), 0, wanted) {
            // The file keeps the blocks that were allocated before the disk was full.
            Ok(()) | Err(Errno::NOSPC) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn remove_filler(&self) -> Result<()> {
        fs::remove_file(self.path("filler"))?;
        // ext4 reuses freed blocks only after the removal is committed to its journal.
        Ok(File::open(&self.mount)?.sync_all()?)
    }

    fn mount(&self) -> Result<()> {
        run("mount", &["-o", "loop,noinit_itable", &self.image, &self.mount]).map(drop)
    }
}
