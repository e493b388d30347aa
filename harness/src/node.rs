use std::ffi::OsString;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail, ensure};
use base::failpoint::{Failpoint, FailpointAction};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::config::GROUP;
use crate::grpc::Client;
use crate::http::Http;
use crate::wait::eventually;

/// One `raftconf serve` process. Changes to the fields take effect at the next start. Dropping the value
/// kills the process.
pub struct Node {
    pub name: String,
    pub listen: SocketAddr,
    pub data_dir: PathBuf,
    /// The binary, preceded by any wrappers such as `env` or `prlimit`.
    pub command: Vec<OsString>,
    /// Empty for a single node.
    pub peers: String,
    pub flags: Vec<String>,
    /// The access token that [`Self::http`] and [`Self::client`] send.
    pub token: Option<String>,
    /// The directory for `--failpoints`. It must be `None` for a release that lacks the flag.
    pub failpoints: Option<PathBuf>,
    log: PathBuf,
    logged_before_start: usize,
    process: Option<Child>,
}

impl Node {
    /// The node's data directory and log file go in `dir`.
    pub fn new(binary: &Path, name: &str, listen: SocketAddr, dir: &Path) -> Self {
        Self {
            name: name.into(),
            listen,
            data_dir: dir.join(name),
            command: vec![binary.into()],
            peers: String::new(),
            flags: Vec::new(),
            token: None,
            failpoints: None,
            log: dir.join(format!("{name}.log")),
            logged_before_start: 0,
            process: None,
        }
    }

    pub fn start(&mut self) -> Result<()> {
        ensure!(self.process.is_none(), "{} is already running", self.name);
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).arg("serve").arg("--data-dir").arg(&self.data_dir);
        command.args(["--name", &self.name, "--listen", &self.listen.to_string(), "--peers", &self.peers]);
        command.args(&self.flags);
        if let Some(dir) = &self.failpoints {
            command.arg("--failpoints").arg(dir);
        }
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"RAFTCONF_"))
        {
            command.env_remove(name);
        }
        let log = File::options().create(true).append(true).open(&self.log)?;
        self.logged_before_start = log.metadata()?.len().try_into()?;
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        self.process = Some(command.spawn().with_context(|| format!("cannot run {:?}", self.command))?);
        Ok(())
    }

    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    pub fn pid(&self) -> Result<u32> {
        Ok(self.process.as_ref().with_context(|| format!("{} is not running", self.name))?.id())
    }

    /// The peak resident memory of the process.
    pub fn peak_mib(&self) -> Result<u64> {
        Ok(self.proc_status("VmHWM:")? >> 10)
    }

    /// Resets the peak to the memory that is resident now, and returns that.
    pub fn reset_peak_mib(&self) -> Result<u64> {
        fs::write(format!("/proc/{}/clear_refs", self.pid()?), "5")?;
        self.peak_mib()
    }

    pub fn threads(&self) -> Result<u64> {
        self.proc_status("Threads:")
    }

    fn proc_status(&self, name: &str) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid()?))?;
        let value = status.split_whitespace().skip_while(|word| *word != name).nth(1);
        Ok(value.with_context(|| format!("the kernel shows no {name}"))?.parse()?)
    }

    /// Kills the node and deletes its data directory.
    pub fn wipe(&mut self) -> Result<()> {
        self.kill();
        Ok(fs::remove_dir_all(&self.data_dir)?)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let process = self.process.as_ref().with_context(|| format!("{} is not running", self.name))?;
        Ok(kill_process(Pid::from_child(process), signal)?)
    }

    /// Sends SIGKILL, and waits for the process to exit.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).ok();
        }
    }

    /// Sends SIGTERM, and fails unless the process exits with code 0.
    pub async fn stop(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        let status = self.exit().await?;
        ensure!(status.success(), "{} ended with {status}", self.name);
        Ok(())
    }

    /// The exit status, if the process has exited since the last call.
    pub fn ended(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.process.as_mut().map(Child::try_wait).transpose()?.flatten();
        self.process.take_if(|_| status.is_some());
        Ok(status)
    }

    pub async fn exit(&mut self) -> Result<ExitStatus> {
        eventually("the node to end", async || self.ended()?.context("it is still running")).await
    }

    /// Starts the node, expects exit code 1, and returns the last line of its log.
    pub async fn start_and_fail(&mut self) -> Result<String> {
        self.start()?;
        let status = self.exit().await?;
        ensure!(status.code() == Some(1), "{} ended with {status}", self.name);
        Ok(self.log_text()?.lines().last().unwrap_or_default().into())
    }

    /// Waits until `/healthz` passes.
    pub async fn runs(&self) -> Result<()> {
        self.wait_for_probe("/healthz").await
    }

    /// Waits until `/readyz` passes.
    pub async fn ready(&self) -> Result<()> {
        self.wait_for_probe("/readyz").await
    }

    /// Waits until `/readyz` fails, and gives one of these causes.
    pub async fn unready(&self, causes: &[&str]) -> Result<()> {
        let http = self.http();
        eventually(&format!("{} to be unready with one of {causes:?}", self.name), async || {
            let reply = http.get("/readyz").await?;
            ensure!(
                reply.status == 503 && causes.iter().any(|cause| reply.body.contains(cause)),
                "{reply:?}"
            );
            Ok(())
        })
        .await
    }

    /// Makes the node record the next time that it reaches `point`. The node may be running or stopped.
    pub fn arm(&self, point: Failpoint) -> Result<()> {
        self.arm_to(FailpointAction::Continue, point)
    }

    pub fn arm_to(&self, action: FailpointAction, point: Failpoint) -> Result<()> {
        let file = self.failpoint_file(point)?;
        fs::create_dir_all(file.with_file_name(""))?;
        if self.has_reached(point)? {
            fs::remove_file(file.with_extension("used"))?;
        }
        Ok(fs::write(file, action.to_string())?)
    }

    /// Makes the thread that reaches `point` stand still there, until [`Self::release`].
    pub fn hold_at(&self, point: Failpoint) -> Result<()> {
        self.arm_to(FailpointAction::Hold, point)
    }

    pub fn release(&self, point: Failpoint) -> Result<()> {
        Ok(fs::remove_file(self.failpoint_file(point)?.with_extension("used"))?)
    }

    /// Whether the node has reached `point` since that was last armed.
    pub fn has_reached(&self, point: Failpoint) -> Result<bool> {
        Ok(self.failpoint_file(point)?.with_extension("used").exists())
    }

    /// Waits until the node has reached `point`, which must have been armed.
    pub async fn reaches(&self, point: Failpoint) -> Result<()> {
        eventually(&format!("{} to reach {point}", self.name), async || {
            self.has_reached(point)?.then_some(()).context("it has not")
        })
        .await
    }

    fn failpoint_file(&self, point: Failpoint) -> Result<PathBuf> {
        let dir = self.failpoints.as_ref().with_context(|| format!("{} has no failpoints", self.name))?;
        Ok(dir.join(point.to_string()))
    }

    async fn wait_for_probe(&self, probe: &str) -> Result<()> {
        let http = self.http();
        eventually(&format!("{} to pass {probe}", self.name), async || http.get(probe).await?.ok().map(drop))
            .await
    }

    pub fn http(&self) -> Http {
        let mut http = Http::new(self.listen);
        http.token.clone_from(&self.token);
        http
    }

    pub async fn client(&self) -> Result<Client> {
        let mut client = Client::connect(self.listen).await?;
        client.connection.token.clone_from(&self.token);
        Ok(client)
    }

    /// The node's stdout and stderr, over all its starts.
    pub fn log_text(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.log)?)
    }

    /// Waits for `words` in the log since the last start. It is only for a test of what the log says, such
    /// as an audit entry. Other tests wait on a route, a metric, a file or a failpoint.
    pub async fn logs(&self, words: &str) -> Result<()> {
        eventually(&format!("{} to log {words:?}", self.name), async || {
            self.log_text()?[self.logged_before_start..].contains(words).then_some(()).context("it has not")
        })
        .await
    }

    pub fn dump_file(&self, data_id: &str) -> PathBuf {
        self.data_dir.join("dump/public").join(GROUP).join(data_id)
    }

    /// Waits until the dump file has `content`, or is absent if that is `None`.
    pub async fn dumps(&self, data_id: &str, content: Option<&str>) -> Result<()> {
        let path = self.dump_file(data_id);
        eventually(&format!("the file of {data_id} on {}", self.name), async || match fs::read(&path).ok() {
            found if found.as_deref() == content.map(str::as_bytes) => Ok(()),
            Some(found) => bail!("it has {} bytes that are not the expected ones", found.len()),
            None => bail!("it is missing"),
        })
        .await
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}
