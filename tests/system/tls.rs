//! TLS on the client ports. The SDKs use it in `access::sdks`.

use std::fs;

use anyhow::Result;
use harness::{Authority, Cluster, Failpoint, Http, IssuedCert, Node, eventually, flag};

use crate::BINARY;

async fn with_tls(authority: &Authority, flags: &[&str]) -> Result<(Cluster, IssuedCert)> {
    let mut cluster = Cluster::new(BINARY, 1, flags)?;
    let files = authority.certify("node", [cluster[0].listen.ip()])?;
    cluster[0].flags.extend(files.flags("tls"));
    cluster.start().await?;
    Ok((cluster, files))
}

/// Waits until the node has refused its certificate files, and checks that it has logged `words`.
async fn refuses_files(node: &Node, words: &str) -> Result<()> {
    // The first refusal may be of files that were still being written.
    for _ in 0..2 {
        node.arm(Failpoint::CertificateRefused)?;
        node.reaches(Failpoint::CertificateRefused).await?;
    }
    assert!(node.log_text()?.contains(words));
    Ok(())
}

#[tokio::test]
async fn each_mode_accepts_only_its_kinds_of_connection() -> Result<()> {
    let authority = Authority::new()?;
    for (flags, accepts_plain, accepts_tls) in [
        (&["--tls=disabled"][..], true, false),
        (&["--tls=permissive"], true, true),
        (&["--tls=enforcing"], false, true),
        (&[], false, true),
    ] {
        let (cluster, files) = with_tls(&authority, flags).await?;
        let over_tls = Http::over_tls(cluster[0].listen, &files.authority, None)?;
        assert_eq!(over_tls.write("app", "a").await.is_ok(), accepts_tls, "{flags:?}");
        let plain = [cluster[0].http().write("app", "b").await, cluster[0].client().await.map(drop)];
        for outcome in plain {
            assert_eq!(
                outcome.err().map(|error| error.to_string().contains("takes only TLS")),
                (!accepts_plain).then_some(true),
                "{flags:?}"
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_client_needs_a_certificate_from_the_named_authority() -> Result<()> {
    let (ours, clients) = (Authority::new()?, Authority::new()?);
    let (cluster, _) = with_tls(&ours, &[&flag("tls-client-ca", &clients.file())]).await?;
    for (own, passes) in [
        (None, false),
        (Some(ours.certify("client", [])?), false),
        (Some(clients.certify("client", [])?), true),
    ] {
        assert_eq!(
            Http::over_tls(cluster[0].listen, &ours.file(), own.as_ref())?.write("app", "a").await.is_ok(),
            passes
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_new_certificate_is_loaded_once_its_key_is_there_too() -> Result<()> {
    let (old, new) = (Authority::new()?, Authority::new()?);
    let (cluster, files) = with_tls(&old, &[]).await?;
    let trusting = |authority: &Authority| Http::over_tls(cluster[0].listen, &authority.file(), None);
    let connected = trusting(&old)?;
    connected.write("app", "a").await?;

    let renewed = new.certify("node", [cluster[0].listen.ip()])?;
    let as_notepad_saves_it =
        format!("\u{feff}{}", fs::read_to_string(&renewed.certificate)?.replace('\n', "\r\n"));
    fs::write(&files.certificate, as_notepad_saves_it)?;
    refuses_files(&cluster[0], "keeping the certificate in use").await?;
    trusting(&old)?.write("app", "b").await?;

    fs::copy(&renewed.key, &files.key)?;
    eventually("the new certificate", async || trusting(&new)?.write("app", "c").await).await?;
    assert!(trusting(&old)?.read("app").await.is_err());
    assert_eq!(connected.read("app").await?.as_deref(), Some("c"));
    Ok(())
}

#[tokio::test]
async fn an_expired_certificate_does_not_replace_a_good_one() -> Result<()> {
    let authority = Authority::new()?;
    let (cluster, files) = with_tls(&authority, &[]).await?;
    authority.certify_expired("node")?;
    refuses_files(&cluster[0], "certificate expired").await?;
    Http::over_tls(cluster[0].listen, &files.authority, None)?.write("app", "a").await
}
