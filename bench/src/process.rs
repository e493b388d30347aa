//! A server process, with its CPU and memory usage from `/proc`.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use harness::{Signal, eventually};
use rustix::process::{Pid, kill_process};

/// `/proc` reports times in this unit, whatever the kernel's tick rate is.
const TICK: Duration = Duration::from_millis(10);

/// The process is killed on drop.
pub struct Process(Child);

impl Process {
    pub fn spawn(mut command: Command, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        command.spawn().map(Self).with_context(|| format!("cannot run {:?}", command.get_program()))
    }

    /// Sends `signal`, and waits for the process to exit.
    pub async fn stop(mut self, signal: Signal) -> Result<()> {
        self.signal(signal)?;
        eventually("a node to exit", async || self.0.try_wait()?.map(drop).context("it is running")).await
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }

    /// Returns the sum of user and system time.
    pub fn cpu_time(&self) -> Result<Duration> {
        cpu_time_in(&self.file("stat")?)
    }

    /// Returns the time of the threads that have this name.
    pub fn cpu_time_of(&self, name: &str) -> Result<Duration> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.id()))?;
        let stats = threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("stat")).ok());
        stats.filter(|stat| stat.contains(&format!("({name})"))).map(|stat| cpu_time_in(&stat)).sum()
    }

    pub fn resident_kib(&self) -> Result<f64> {
        self.status_field("VmRSS:")
    }

    pub fn peak_kib(&self) -> Result<f64> {
        self.status_field("VmHWM:")
    }

    fn status_field(&self, name: &str) -> Result<f64> {
        let status = self.file("status")?;
        let value = status.split_whitespace().skip_while(|word| *word != name).nth(1);
        Ok(value.context("the node has ended")?.parse()?)
    }

    fn file(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(format!("/proc/{}/{name}", self.0.id()))?)
    }
}

fn cpu_time_in(stat: &str) -> Result<Duration> {
    let after_name = stat.rsplit_once(')').context("the kernel shows no name")?.1;
    let ticks =
        after_name.split_whitespace().skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?;
    Ok(TICK * ticks)
}

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}
