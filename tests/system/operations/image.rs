//! The Dockerfile and the Compose file, without a Docker engine.
//!
//! A folder stands for each stage's file system, and this machine stands for the base images. So a `RUN`
//! before a stage's `WORKDIR`, which installs packages or adds a user, is not carried out.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use harness::{Http, Subnet, eventually};
use itertools::Itertools;
use regex::{Captures, Regex};
use serde::Deserialize;
use tempfile::TempDir;
use tokio::process::Command;

use crate::programs::output_of;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Clone, Default)]
struct Image {
    root: PathBuf,
    workdir: Option<PathBuf>,
    variables: BTreeMap<String, String>,
    healthcheck: Vec<String>,
}

impl Image {
    fn path(&self, path: &str) -> PathBuf {
        match path.strip_prefix('/') {
            Some(absolute) => self.root.join(absolute),
            None => self.workdir.as_ref().unwrap_or(&self.root).join(path),
        }
    }
}

#[derive(Deserialize)]
struct Service {
    #[serde(default)]
    entrypoint: Vec<String>,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    environment: BTreeMap<String, String>,
    volumes: Vec<String>,
    profiles: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Compose {
    services: BTreeMap<String, Service>,
}

fn read(file: &str) -> Result<String> {
    Ok(fs::read_to_string(Path::new(CHECKOUT).join(file))?)
}

/// Copies as `COPY` does: a folder's content and not the folder itself, with the files' times.
async fn copy(from: &Path, to: &Path) -> Result<()> {
    let is_into_folder = from.is_dir() || to.to_string_lossy().ends_with('/');
    fs::create_dir_all(if is_into_folder { to } else { to.parent().unwrap() })?;
    let from = if from.is_dir() { from.join(".") } else { from.into() };
    output_of(Command::new("cp").arg("--archive").arg(from).arg(to)).await.map(drop)
}

async fn build_context(dir: &Path) -> Result<()> {
    let rules = read(".dockerignore")?;
    let mut rules = rules.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    ensure!(rules.next() == Some("*"), "this test expects .dockerignore to exclude everything first");
    for rule in rules {
        let path = rule.strip_prefix('!').context("this test expects only exceptions after that")?;
        copy(&Path::new(CHECKOUT).join(path), &dir.join(path)).await?;
    }
    Ok(())
}

async fn run_step(command: &str, workdir: &Path) -> Result<()> {
    let kept = env::var("IMAGE_BUILD_DIR").context("run this test with scripts/test-image")?;
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).current_dir(workdir).env_remove("CARGO_TARGET_DIR");
    // Optimizing would take most of the time, and does not change which files the build needs.
    shell.envs([("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0"), ("CARGO_PROFILE_RELEASE_LTO", "off")]);
    output_of(shell.env("CARGO_BUILD_BUILD_DIR", kept)).await.map(drop)
}

/// Builds every stage in `dir`, and returns the last.
async fn build_image(dir: &Path) -> Result<Image> {
    let context = Image { root: dir.join("context"), ..Image::default() };
    build_context(&context.root).await?;
    let (mut stages, mut image) = (BTreeMap::<String, Image>::new(), Image::default());
    let (dockerfile, mut name) = (read("Dockerfile")?.replace("\\\n", ""), "");
    for (instruction, rest) in dockerfile.lines().filter_map(|line| line.split_once(' ')) {
        let words = rest.split_whitespace().collect_vec();
        match instruction {
            "FROM" => {
                stages.insert(name.into(), image);
                name = words.get(2).unwrap_or(&"last");
                image = Image { root: dir.join(name), ..stages.get(words[0]).cloned().unwrap_or_default() };
                if let Some(base) = stages.get(words[0]) {
                    copy(&base.root, &image.root).await?;
                }
            }
            "COPY" => {
                let stage = words[0].strip_prefix("--from=").map(|stage| &stages[stage]);
                let (to, sources) = words[usize::from(stage.is_some())..].split_last().unwrap();
                for source in sources {
                    copy(&stage.unwrap_or(&context).path(source), &image.path(to)).await?;
                }
            }
            "RUN" if let Some(workdir) = &image.workdir => run_step(rest, workdir).await?,
            "WORKDIR" => fs::create_dir_all(image.workdir.insert(image.path(rest)))?,
            "ENV" => image.variables.extend(
                words.iter().filter_map(|word| word.split_once('=')).map(|(k, v)| (k.into(), v.into())),
            ),
            "HEALTHCHECK" => image.healthcheck = serde_json::from_str(rest.split_once("CMD").unwrap().1)?,
            // The Compose file has its own entrypoint, command and volumes.
            "#" | "ARG" | "RUN" | "USER" | "EXPOSE" | "VOLUME" | "ENTRYPOINT" | "CMD" => {}
            _ => bail!("this test does not know the instruction {instruction}"),
        }
    }
    Ok(image)
}

#[tokio::test]
#[ignore = "it compiles raftconf again; scripts/test-image runs it"]
async fn the_image_builds_from_its_context_and_the_compose_nodes_become_a_cluster() -> Result<()> {
    let (dir, subnet) = (TempDir::new()?, Subnet::claim()?);
    let image = build_image(dir.path()).await?;
    let with_defaults = Regex::new(r"\$\{\w+:-([^}]*)\}")?
        .replace_all(&read("docker-compose.yml")?, |variable: &Captures| match &variable[1] {
            "" => "''".into(),
            default => default.to_owned(),
        })
        .into_owned();
    let Compose { services } = serde_saphyr::from_str(&with_defaults)?;
    let nodes = services.iter().filter(|(_, service)| service.profiles.is_none());
    let nodes =
        nodes.zip(1..).map(|((name, service), host)| (name, service, subnet.http(host))).collect_vec();
    assert_eq!(nodes.len(), 3);

    // Each container's address and volumes become an address on loopback and folders.
    let mut running = Vec::new();
    for (name, service, address) in &nodes {
        let mut changes = vec![("0.0.0.0:8848".to_owned(), address.to_string())];
        changes.extend(
            nodes.iter().zip(1..).map(|((n, ..), host)| (format!("{n}:7848"), subnet.peer(host).to_string())),
        );
        for (volume, mount) in service.volumes.iter().filter_map(|volume| volume.split_once(':')) {
            let folder = dir.path().join("volumes").join(volume);
            fs::create_dir_all(&folder)?;
            changes.insert(0, (mount.into(), folder.display().to_string()));
        }
        let variables = image.variables.iter().chain(&service.environment).map(|(variable, value)| {
            (variable, changes.iter().fold(value.clone(), |value, (old, new)| value.replace(old, new)))
        });
        let variables = variables.collect_vec();
        let path = format!("{}:/usr/bin:/bin", image.path("/usr/local/bin").display());
        let process = |words: &[String]| {
            let mut command = Command::new(&words[0]);
            command
                .args(&words[1..])
                .env_clear()
                .envs(variables.clone())
                .env("PATH", &path)
                .kill_on_drop(true);
            command
        };
        // The health check calls the container's own loopback address.
        let (script, adapted) = (format!("/usr/local/bin/{}", image.healthcheck[0]), dir.path().join(name));
        let script = fs::read_to_string(image.path(&script))?;
        fs::write(&adapted, script.replace(&Ipv4Addr::LOCALHOST.to_string(), &address.ip().to_string()))?;
        let mut healthcheck = process(&["bash".into(), adapted.display().to_string()]);
        assert!(output_of(&mut healthcheck).await.is_err(), "{name} is healthy before it runs");
        running.push((process(&[&service.entrypoint[..], &service.command].concat()).spawn()?, healthcheck));
    }

    for (_, healthcheck) in &mut running {
        eventually("a node to be healthy", async || output_of(healthcheck).await).await?;
    }
    Http::new(nodes[0].2).write("app", "a=1").await?;
    for (_, _, address) in nodes {
        assert_eq!(Http::new(address).read("app").await?.as_deref(), Some("a=1"));
    }
    Ok(())
}
