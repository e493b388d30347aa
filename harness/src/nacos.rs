//! A real Nacos, with its embedded database.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::files::copy_dir;
use crate::http::{Http, Reply};
use crate::wait::eventually;

/// The key for Nacos's tokens and its calls between peers. It must be valid Base64.
const SECRET: &str = "OnlyForTheTestsOfRaftconf0123456789012345678";

/// One process, which is killed when this is dropped. Nacos 2 opens its gRPC ports on all addresses.
pub struct Nacos {
    pub listen: SocketAddr,
    /// The major version.
    pub major: u8,
    process: Child,
    home: TempDir,
}

impl Nacos {
    /// The installation that `NACOS_HOME` names. Nothing is written there.
    pub fn installation() -> Result<PathBuf> {
        let home = PathBuf::from(
            std::env::var_os("NACOS_HOME").context("NACOS_HOME names no installation of Nacos")?,
        );
        ensure!(home.join("target/nacos-server.jar").is_file(), "NACOS_HOME has no target/nacos-server.jar");
        Ok(home.canonicalize()?)
    }

    /// The command for a Nacos node that keeps all its files in `home`. With no `members` it runs standalone.
    /// It also uses the ports at offsets -1000, +1, +1000 and +1001 from `listen`.
    pub fn command(
        home: &Path,
        listen: SocketAddr,
        members: &[SocketAddr],
        has_auth: bool,
    ) -> Result<Command> {
        let (installation, ip, port) = (Self::installation()?, listen.ip(), listen.port());
        if !home.join("conf").exists() {
            fs::create_dir_all(home.join("logs"))?;
            copy_dir(&installation.join("conf"), &home.join("conf"))?;
        }
        // Without this file a node would ask an address server on the internet.
        fs::write(
            home.join("conf/cluster.conf"),
            members.iter().map(|member| format!("{member}\n")).collect::<String>(),
        )?;
        let mut command = Command::new("java");
        command.current_dir(home).stdin(Stdio::null());
        command.args(
            ["lang", "lang.reflect", "util"]
                .map(|name| format!("--add-opens=java.base/java.{name}=ALL-UNNAMED")),
        );
        let properties = [
            format!("nacos.standalone={}", members.is_empty()),
            "embeddedStorage=true".into(),
            "nacos.deployment.type=server".into(),
            format!("nacos.home={}", home.display()),
            format!("user.home={}", home.display()),
            format!("nacos.server.ip={ip}"),
            format!("nacos.remote.grpc.listen.ip={ip}"),
            format!("server.address={ip}"),
            format!("server.port={port}"),
            format!("nacos.server.main.port={port}"),
            "server.tomcat.accesslog.enabled=false".into(),
            format!("nacos.core.auth.enabled={has_auth}"),
            format!("nacos.core.auth.admin.enabled={has_auth}"),
            "nacos.core.auth.caching.enabled=false".into(),
            format!("nacos.core.auth.server.identity.key={SECRET}"),
            format!("nacos.core.auth.server.identity.value={SECRET}"),
            format!("nacos.core.auth.plugin.nacos.token.secret.key={SECRET}"),
        ];
        command.args(properties.map(|property| format!("-D{property}")));
        command.arg("-jar").arg(installation.join("target/nacos-server.jar"));
        command.arg(format!("--spring.config.additional-location=file:{}/conf/", home.display()));
        command.arg(format!("--logging.config={}/conf/nacos-logback.xml", home.display()));
        Ok(command)
    }

    /// Starts Nacos with auth on, and returns it with a client that is logged in as its admin.
    pub async fn start(listen: SocketAddr, admin_password: &str) -> Result<(Self, Http)> {
        let home = tempfile::Builder::new().prefix("raftconf-nacos-").tempdir()?;
        let log = File::create(home.path().join("output.log"))?;
        let mut command = Self::command(home.path(), listen, &[], true)?;
        // Using only the C1 compiler halves the start time.
        command.env("JDK_JAVA_OPTIONS", "-Xmx1g -XX:TieredStopAtLevel=1");
        let process = command.stdout(log.try_clone()?).stderr(log).spawn().context("cannot run java")?;
        let (mut nacos, http) = (Self { listen, major: 0, process, home }, Http::new(listen));

        let answers = async || {
            eventually("Nacos", async || http.get("/nacos/v3/admin/core/state/readiness").await).await
        };
        let probe = match answers().await {
            Ok(reply) => reply,
            Err(_) => answers().await.with_context(|| nacos.output())?,
        };
        nacos.major = if probe.status == 404 { 2 } else { 3 };
        let path = if nacos.major == 2 { "/nacos/v1/auth/users/admin" } else { "/nacos/v3/auth/user/admin" };
        let admin = eventually("the admin of Nacos", async || {
            Reply::to(http.request("POST", path).form(&[("password", admin_password)])).await?;
            http.logged_in("nacos", admin_password).await
        });
        let admin = admin.await.with_context(|| nacos.output())?;
        Ok((nacos, admin))
    }

    fn output(&self) -> String {
        fs::read_to_string(self.home.path().join("output.log")).unwrap_or_default()
    }
}

impl Drop for Nacos {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}
