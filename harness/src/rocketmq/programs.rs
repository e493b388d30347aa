//! RocketMQ's own name server, broker and `mqadmin`. They open ports on all addresses, so they run only in a network
//! namespace that has nothing but loopback.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::rocketmq::client::{Call, Remoting};
use crate::wait::{eventually, with_timeout};

/// The store's files are small, so that a broker starts within seconds.
const BROKER_SETTINGS: &str = "brokerClusterName=C
brokerIP1=127.0.0.1
brokerIP2=127.0.0.1
registerNameServerPeriod=10000
mappedFileSizeCommitLog=33554432
mappedFileSizeConsumeQueue=200000
maxHashSlotNum=1000
maxIndexNum=400000
timerWheelEnable=false
enableCompaction=false
autoCreateTopicEnable=false
";

/// The quick compiler and the simple collector halve the CPU time of a short run.
const SMALL: &[&str] = &["-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"];

/// One release of RocketMQ, which the scripts have fetched.
pub struct RocketMq {
    pub version: String,
    libraries: PathBuf,
}

/// One process, which is killed when this is dropped.
pub struct Program {
    process: Child,
    home: TempDir,
}

impl RocketMq {
    /// Returns the releases in `versions.tsv`, the newest first.
    pub fn releases() -> Result<Vec<Self>> {
        // The first line has the headings. A namespace with loopback alone has no routes in this table.
        let is_isolated = fs::read_to_string("/proc/net/route")?.lines().count() <= 1;
        ensure!(
            is_isolated,
            "RocketMQ must run with loopback alone; use scripts/test-rocketmq or scripts/bench"
        );
        let built = PathBuf::from(
            std::env::var_os("TEST_CLIENTS").context("TEST_CLIENTS is not set; use the scripts")?,
        );
        let rows = include_str!("../../../tests/clients/versions.tsv").lines();
        let versions = rows.filter_map(|row| row.strip_prefix("rocketmq\t")?.split('\t').next());
        Ok(versions
            .map(|version| Self {
                version: version.into(),
                libraries: built.join(format!("rocketmq-{version}/lib")),
            })
            .collect())
    }

    pub fn is_5(&self) -> bool {
        self.version.starts_with('5')
    }

    /// The command for a name server that keeps all its files in `home`.
    pub fn name_server_command(&self, home: &Path, port: u16, memory: &[&str]) -> Result<Command> {
        self.with_settings(home, "namesrv.NamesrvStartup", memory, &format!("listenPort={port}\n"))
    }

    pub async fn start_name_server(&self, listen: SocketAddr) -> Result<Program> {
        let program = Program::start(|home| self.name_server_command(home, listen.port(), SMALL))?;
        let answers = eventually("the name server", async || {
            Remoting::connect(listen).await?.ok(&Call::new(106, &[])).await
        });
        answers.await.with_context(|| program.output())?;
        Ok(program)
    }

    /// It also uses the ports at offsets -2 and +1. `settings` has more lines of its properties.
    pub fn start_broker(
        &self,
        servers: &[SocketAddr],
        group: &str,
        id: u8,
        port: u16,
        settings: &str,
    ) -> Result<Program> {
        let (role, servers) = (if id == 0 { "ASYNC_MASTER" } else { "SLAVE" }, server_list(servers));
        let own = format!(
            "namesrvAddr={servers}\nbrokerName={group}\nbrokerId={id}\nbrokerRole={role}\nlistenPort={port}\n"
        );
        let address = format!("-Drocketmq.namesrv.addr={servers}");
        let options = [SMALL, &[&address]].concat();
        Program::start(|home| {
            self.with_settings(
                home,
                "broker.BrokerStartup",
                &options,
                &[BROKER_SETTINGS, &own, settings].concat(),
            )
        })
    }

    /// Returns what `mqadmin` prints to stdout and to stderr. It exits with 0 even if it fails.
    pub async fn mqadmin(
        &self,
        servers: &[SocketAddr],
        line: &str,
        tools_yml: Option<&str>,
    ) -> Result<[String; 2]> {
        let (home, servers) = (tempfile::tempdir()?, server_list(servers));
        let address = format!("-Drocketmq.namesrv.addr={servers}");
        let mut command =
            self.command(home.path(), "tools.command.MQAdminStartup", &[SMALL, &[&address]].concat())?;
        tools_yml.map(|keys| fs::write(home.path().join("conf/tools.yml"), keys)).transpose()?;
        command.args(line.split(' ')).args(["-n", &servers]);
        let output =
            with_timeout("mqadmin", tokio::process::Command::from(command).kill_on_drop(true).output())
                .await??;
        Ok([output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    fn with_settings(&self, home: &Path, class: &str, options: &[&str], settings: &str) -> Result<Command> {
        let (mut command, file) = (self.command(home, class, options)?, home.join("conf/own.properties"));
        fs::write(&file, settings)?;
        command.arg("-c").arg(file);
        Ok(command)
    }

    fn command(&self, home: &Path, class: &str, options: &[&str]) -> Result<Command> {
        fs::create_dir_all(home.join("conf"))?;
        for program in ["broker", "namesrv", "tools"] {
            fs::write(home.join(format!("conf/logback_{program}.xml")), "<configuration/>")?;
        }
        let mut command = Command::new("java");
        command.current_dir(home).stdin(Stdio::null()).args(options).arg("-Dtls.server.mode=disabled");
        command.args(
            ["java.nio", "sun.nio.ch", "jdk.internal.ref"]
                .map(|name| format!("--add-opens=java.base/{name}=ALL-UNNAMED")),
        );
        command.args(
            ["rocketmq.home.dir", "user.home", "java.io.tmpdir"]
                .map(|name| format!("-D{name}={}", home.display())),
        );
        command.arg("-cp").arg(self.libraries.join("*")).arg(format!("org.apache.rocketmq.{class}"));
        Ok(command)
    }
}

impl Program {
    pub fn output(&self) -> String {
        fs::read_to_string(self.home.path().join("output.log")).unwrap_or_default()
    }

    /// Its `user.home`.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Sends SIGTERM, and waits for the process to exit.
    pub async fn stop(mut self) -> Result<()> {
        kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        eventually("RocketMQ to exit", async || self.process.try_wait()?.map(drop).context("it is running"))
            .await
    }

    fn start(command: impl FnOnce(&Path) -> Result<Command>) -> Result<Self> {
        let home = tempfile::Builder::new().prefix("raftconf-rocketmq-").tempdir()?;
        let log = File::create(home.path().join("output.log"))?;
        let process =
            command(home.path())?.stdout(log.try_clone()?).stderr(log).spawn().context("cannot run java")?;
        Ok(Self { process, home })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

fn server_list(servers: &[SocketAddr]) -> String {
    servers.iter().map(ToString::to_string).collect::<Vec<_>>().join(";")
}
