//! `migrate --from FILE.sql`, compared with what a real MariaDB loads from the same file.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use harness::{Cluster, eventually};
use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::call::{call, column};
use crate::cli::{Cli, cli};
use crate::programs::{output_of, program, unpacked};
use crate::started;

const SAMPLE: &str = include_str!("../../fixtures/nacos/dump.sql");

/// A MariaDB server that listens only on a Unix socket in its own directory.
struct MariaDb {
    _process: Child,
    dir: TempDir,
}

impl MariaDb {
    async fn start() -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let mut command = program("usr/sbin/mariadbd")?;
        command.args([
            "--no-defaults",
            "--skip-networking",
            "--skip-grant-tables",
            "--user=root",
            "--socket=socket",
        ]);
        command.args([
            "--character-set-server=utf8mb4",
            "--innodb-log-file-size=4M",
            "--skip-innodb-use-native-aio",
        ]);
        command
            .arg("--basedir")
            .arg(unpacked("usr")?)
            .arg("--datadir")
            .arg(dir.path())
            .arg("--tmpdir")
            .arg(dir.path());
        let database = Self { _process: command.spawn()?, dir };
        eventually("MariaDB", async || database.query("CREATE DATABASE nacos").await).await?;
        Ok(database)
    }

    fn client(&self, name: &str) -> Result<Command> {
        let mut command = program(&format!("usr/bin/{name}"))?;
        command
            .args(["--no-defaults", "--default-character-set=utf8mb4", "--socket"])
            .arg(self.dir.path().join("socket"));
        Ok(command)
    }

    async fn query(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        let rows =
            output_of(self.client("mariadb")?.args(["--batch", "--skip-column-names", "--execute", sql]))
                .await?;
        Ok(rows.lines().map(|row| row.split('\t').map(String::from).collect()).collect())
    }

    /// Loads the file, and returns the key, content, application and description of each config in hex.
    async fn configs_in(&self, file: &Path) -> Result<Vec<Vec<String>>> {
        // MariaDB lacks the default collation of MySQL 8.
        let copy = self.dir.path().join("copy.sql");
        fs::write(&copy, fs::read_to_string(file)?.replace("utf8mb4_0900_ai_ci", "utf8mb4_bin"))?;
        output_of(self.client("mariadb")?.arg("nacos").stdin(File::open(copy)?)).await?;
        let schema = self
            .query("SELECT table_schema FROM information_schema.tables WHERE table_name = 'config_info'")
            .await?;
        let columns = [
            "IF(tenant_id = 'public', '', tenant_id)",
            "group_id",
            "data_id",
            "content",
            "app_name",
            "c_desc",
        ];
        let columns = columns.map(|column| format!("HEX(IFNULL({column}, ''))")).join(", ");
        let rows =
            self.query(&format!("SELECT DISTINCT {columns} FROM `{}`.config_info", schema[0][0])).await?;
        Ok(rows.into_iter().sorted().collect())
    }
}

fn migrate(cluster: &Cluster, file: &Path) -> Cli {
    cli(cluster.running(), "migrate --from").arg(file)
}

/// Returns the configs of the cluster in the format of [`MariaDb::configs_in`].
async fn configs_on(cluster: &Cluster) -> Result<Vec<Vec<String>>> {
    let (http, mut rows) = (&cluster[0].http(), Vec::new());
    let page = call(http, "GET /v1/cs/configs?search=blur&tenant=*&pageSize=10000").json().await?;
    for item in page["pageItems"].as_array().into_iter().flatten() {
        let key = ["tenant", "group", "dataId"]
            .map(|name| format!("{name}={}", item[name].as_str().unwrap()))
            .join("&");
        let config = call(http, format!("GET /v1/cs/configs?show=all&{key}")).json().await?;
        let fields = ["tenant", "group", "dataId", "content", "appName", "desc"];
        rows.push(fields.map(|field| hex::encode_upper(config[field].as_str().unwrap_or_default())).to_vec());
    }
    Ok(rows.into_iter().sorted().collect())
}

async fn migrate_and_compare(file: &Path) -> Result<(MariaDb, Cluster)> {
    let (database, cluster) = (MariaDb::start().await?, started(1, &[]).await?);
    let loaded = database.configs_in(file).await?;
    migrate(&cluster, file).says(&format!("{} equal, 0 not", loaded.len())).await?;
    let copied = configs_on(&cluster).await?;
    let differing = loaded.iter().zip_eq(&copied).find(|(loaded, copied)| loaded != copied);
    ensure!(!loaded.is_empty() && differing.is_none(), "{}: {differing:?}", file.display());
    Ok((database, cluster))
}

#[tokio::test]
async fn a_script_and_each_dump_format_migrate_as_mariadb_loads_them() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let file = dir.path().join("my nacos.SQL");
    fs::write(&file, format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n")))?;
    let (database, first) = migrate_and_compare(&file).await?;
    let http = &first[0].http();
    let shown = async |query| call(http, format!("GET /v1/cs/configs?group=G&{query}")).json().await;
    let app = shown("show=all&tenant=dev&dataId=app.yaml").await?;
    assert_eq!([&app["type"], &app["configTags"]], ["yaml", "a,b"]);
    assert_eq!(shown("show=all&tenant=dev&dataId=cipher-db").await?["encryptedDataKey"], "a2V5");
    for (key, beta) in [
        ("beta=true&tenant=dev&dataId=app.yaml", ["a: beta", "192.0.2.1,192.0.2.2"]),
        ("beta=true&dataId=hex", ["gray", "192.0.2.3"]),
    ] {
        let found = shown(key).await?["data"].take();
        assert_eq!([&found["content"], &found["betaIps"]], beta);
    }
    let namespaces = call(http, "GET /v2/console/namespace/list").bare().await?;
    assert!(column(&namespaces, "namespaceShowName").as_array().unwrap().contains(&Value::from("开发")));

    // All these scripts describe the same database, so none changes the target.
    let mut scripts = vec![SAMPLE.to_owned()];
    for flags in [
        &["nacos"][..],
        &["--complete-insert", "--skip-extended-insert", "nacos"],
        &["--no-create-info", "--compact", "--replace", "--skip-quote-names", "nacos"],
        &["--hex-blob", "--add-drop-database", "--databases", "shop", "nacos"],
    ] {
        scripts.push(output_of(database.client("mariadb-dump")?.args(flags)).await?);
    }
    for script in scripts {
        fs::write(&file, script)?;
        let output = migrate(&first, &file).says("11 equal, 0 not").await?;
        ensure!(output.contains("Configs: 0 new, 0 changed, 0 removed. Namespaces: 0 new, 0 changed, 0 removed. Betas: 0 published, 0 stopped"), "{output}");
    }
    Ok(())
}

#[tokio::test]
async fn a_dry_run_or_an_invalid_file_writes_nothing() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let file = cluster.dir.path().join("nacos.sql");
    migrate(&cluster, &file).ends(5, "No such file").await?;
    fs::write(&file, SAMPLE)?;
    migrate(&cluster, &file).arg("--dry-run").says("would create dev/G/app.yaml").await?;
    migrate(&cluster, &file).arg("--follow").ends(2, "drop --follow").await?;
    fs::write(&file, format!("{SAMPLE};\nUPDATE config_info SET content = UPPER(content);"))?;
    migrate(&cluster, &file)
        .ends(5, &format!("nothing was copied: line {}: ", SAMPLE.lines().count() + 2))
        .await?;
    assert!(configs_on(&cluster).await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn both_ids_of_the_default_namespace_are_merged_and_tag_variants_are_reported() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let file = cluster.dir.path().join("nacos.sql");
    let sql = "INSERT INTO config_info (tenant_id, group_id, data_id, content) VALUES
                 ('', 'G', 'same', 'x'), ('public', 'G', 'same', 'x'), ('', 'G', 'torn', 'x'), ('public', 'G', 'torn', 'y');
               INSERT INTO config_info_gray (group_id, data_id, content, gray_name) VALUES ('G', 'same', 'x', 'tag_blue');";
    fs::write(&file, sql)?;
    let output = migrate(&cluster, &file).fails("not carried: the variant tag_blue of public/G/same").await?;
    assert!(output.contains("not carried: public/G/torn: the statements at lines 1 and 1"), "{output}");
    assert_eq!(
        [cluster[0].http().read("same").await?, cluster[0].http().read("torn").await?],
        [Some("x".into()), None]
    );
    Ok(())
}

#[tokio::test]
#[ignore = "needs a folder of dumps in SQL_DUMPS"]
async fn each_dump_in_a_folder_migrates_as_mariadb_loads_it() -> Result<()> {
    let files: Vec<PathBuf> =
        fs::read_dir(std::env::var("SQL_DUMPS")?)?.map_ok(|entry| entry.path()).try_collect()?;
    ensure!(!files.is_empty(), "the folder is empty");
    for file in files {
        let (_, cluster) = migrate_and_compare(&file).await?;
        println!("{}: {} configs", file.display(), configs_on(&cluster).await?.len());
    }
    Ok(())
}
