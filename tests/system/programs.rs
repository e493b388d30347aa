//! Debian's builds of the servers that people run beside a cluster. The scripts unpack them.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use harness::{Cluster, Http, eventually};
use itertools::Itertools;
use tokio::process::{Child, Command};

pub fn unpacked(path: &str) -> Result<PathBuf> {
    let root = std::env::var_os("TEST_PROGRAMS")
        .context("TEST_PROGRAMS names no folder with the unpacked servers; the scripts set it")?;
    Ok(Path::new(&root).join(path))
}

pub fn program(path: &str) -> Result<Command> {
    let mut command = Command::new(unpacked(path)?);
    command.kill_on_drop(true).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

/// Expects the command to succeed, and returns its stdout.
pub async fn output_of(command: &mut Command) -> Result<String> {
    let output = command.kill_on_drop(true).stdout(Stdio::piped()).stderr(Stdio::piped()).output().await?;
    let stdout = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "{command:?}:\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    Ok(stdout)
}

pub fn shipped(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("cluster").join(file)
}

/// Copies a file of `cluster/` into the test cluster's directory, with these replacements made.
pub fn adapted(cluster: &Cluster, file: &str, changes: &[(String, String)]) -> Result<PathBuf> {
    let mut text = fs::read_to_string(shipped(file))?;
    for (old, new) in changes {
        ensure!(text.contains(old), "{file} has no {old}");
        text = text.replace(old, new);
    }
    let copy = cluster.dir.path().join(file.replace('/', "-"));
    fs::write(&copy, text)?;
    Ok(copy)
}

/// Runs `cluster/haproxy.cfg` in front of three nodes.
pub async fn haproxy(cluster: &Cluster) -> Result<(Child, SocketAddr)> {
    let front = cluster.subnet.http(9);
    let mut changes = (1..=3)
        .map(|host| (format!(" 10.0.0.{host}:"), format!(" {}:", cluster.subnet.http(host).ip())))
        .collect_vec();
    changes.extend([
        ("bind :".into(), format!("bind {}:", front.ip())),
        (":8848".into(), ":HTTP".into()),
        ("port 8848".into(), "port HTTP".into()),
        (":9848".into(), format!(":{}", front.port() + 1000)),
        (":HTTP".into(), format!(":{}", front.port())),
        ("port HTTP".into(), format!("port {}", front.port())),
        // HAProxy would otherwise ask for more open files than a test may have.
        ("maxconn 100000".into(), "maxconn 100".into()),
    ]);
    let settings = adapted(cluster, "haproxy.cfg", &changes)?;
    let running = program("usr/sbin/haproxy")?.args(["-db", "-f"]).arg(settings).spawn()?;
    eventually("HAProxy", async || Http::new(front).get("/readyz").await?.ok()).await?;
    Ok((running, front))
}

/// Runs nginx with one `server` that has these directives.
pub async fn nginx(cluster: &Cluster, front: SocketAddr, directives: &str) -> Result<Child> {
    let dir = cluster.dir.path().join(format!("nginx-{}", front.ip()));
    fs::create_dir(&dir)?;
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .join(" ");
    let settings = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; {folders} server {{ listen {front}; {directives} }} }}"
    );
    fs::write(dir.join("nginx.conf"), settings)?;
    let running =
        program("usr/sbin/nginx")?.arg("-p").arg(dir).args(["-c", "nginx.conf", "-e", "stderr"]).spawn()?;
    eventually("nginx", async || Ok(tokio::net::TcpStream::connect(front).await?)).await?;
    Ok(running)
}
