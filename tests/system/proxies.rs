//! Context paths, what proxies add to a request, and requests that are typed by hand.

use std::time::Duration;

use anyhow::Result;
use harness::{Connection, Reply, with_timeout};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::access::{ADMIN_PASSWORD, PASSWORD, started_with_auth, user};
use crate::archives::zipped;
use crate::call::call;
use crate::cli::cli;
use crate::started;

#[tokio::test]
async fn a_context_path_is_served_beside_the_usual_one_and_a_wrong_one_is_no_404() -> Result<()> {
    for (flag, base) in [("/", ""), ("config/center/", "/config/center")] {
        let cluster = started(1, &["--context-path", flag]).await?;
        let (http, route) = (cluster[0].http(), "/v1/cs/configs?group=G&dataId");
        http.write("app", "a").await?;
        for base in [base, &format!("{base}/"), "/nacos"] {
            assert_eq!(http.get(&format!("{base}{route}=app")).await?.ok()?, "a");
            assert_eq!(http.get(&format!("{base}{route}=absent")).await?.status, 404);
            assert!(http.get(&format!("{base}/")).await?.ok()?.contains("app"));
        }
        for path in [
            format!("/wrong{route}=app"),
            "/wrong/v3/client/cs/config".into(),
            "/nacos/v1/cs/configs/".into(),
        ] {
            let reply = http.get(&path).await?;
            assert!(reply.status == 400 && reply.body.contains("--context-path"), "{reply:?}");
        }
        let server = format!("--server=http://{}{base}", cluster[0].listen);
        assert_eq!(cli([], "get public/G/app").arg(server).stdout().await?, "a");
    }
    Ok(())
}

#[tokio::test]
async fn a_proxys_own_authorization_does_not_hide_the_clients_login() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let mut http = cluster[0].http();
    http.write("app", "a").await?;
    let token = user(&http, "ann", &[("r", ":*:*")]).await?.token.unwrap();
    http.token = None;
    for header in ["Basic cHJveHk6cHJveHk=", "Bearer the-proxys-own"] {
        for login in [&[("username", "ann"), ("password", PASSWORD)][..], &[("accessToken", &token)]] {
            let get = http.config("GET", "app").query(login).header("authorization", header);
            assert_eq!(Reply::to(get).await?.ok()?, "a");
        }
    }
    let create = http.request("POST", "/nacos/v1/auth/users?username=ann2&password=p");
    Reply::to(create.basic_auth("nacos", Some(ADMIN_PASSWORD))).await?.ok().map(drop)
}

#[tokio::test]
async fn an_unparsable_request_gets_an_error_that_shows_the_right_form() -> Result<()> {
    let cluster = started(1, &[]).await?;
    for (query, status) in [("a".repeat(70_000), 414), ("a".repeat(500_000), 414), ("<a>".into(), 400)] {
        let (mut socket, mut answer) = (TcpStream::connect(cluster[0].listen).await?, String::new());
        let request =
            format!("POST /nacos/v1/cs/configs?content={query} HTTP/1.1\r\nhost: localhost\r\n\r\n");
        socket.write_all(request.as_bytes()).await?;
        with_timeout("the answer", socket.read_to_string(&mut answer)).await??;
        assert!(
            answer.starts_with(&format!("HTTP/1.1 {status} ")) && answer.contains("--data-urlencode"),
            "{answer}"
        );
    }
    let import = cluster[0].http().request("POST", "/nacos/v1/cs/configs?import=true");
    let as_form =
        import.header("content-type", "application/x-www-form-urlencoded").body(zipped([("G/a", "x")])?);
    let reply = Reply::to(as_form).await?;
    assert!(reply.status == 400 && reply.body.contains("curl -F file=@"), "{reply:?}");
    Ok(())
}

#[tokio::test]
async fn any_user_may_learn_that_dubbos_probe_is_absent_and_not_what_it_holds() -> Result<()> {
    let cluster = started_with_auth(1, &[]).await?;
    let (admin, probe) =
        (&cluster[0].http(), "/nacos/v1/cs/configs?group=Dubbo-Nacos-Test&dataId=Dubbo-Nacos-Test");
    let (ann, stranger) = (user(admin, "ann", &[]).await?, harness::Http::new(cluster[0].listen));
    assert_eq!([ann.get(probe).await?.status, stranger.get(probe).await?.status], [404, 403]);
    call(admin, format!("POST {}&content=x", &probe["/nacos".len()..])).done().await?;
    assert_eq!(ann.get(probe).await?.status, 403);
    Ok(())
}

/// The test asserts only a minimum delay, which also holds on the slowest machine.
#[tokio::test]
async fn an_error_for_the_nodejs_sdk_is_delayed() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let since = tokio::time::Instant::now();
    let reply = Reply::to(
        cluster[0].http().config("GET", "a/b").header("Client-Version", "nodejs-diamond-client/2.6.0"),
    )
    .await?;
    assert!(reply.status == 400 && since.elapsed() >= Duration::from_millis(500));
    Ok(())
}

/// The tests have no C# SDK, so this test sends what that SDK's source code sends.
#[tokio::test]
async fn the_csharp_sdk_gets_a_reset_push_when_its_listen_is_rejected_or_its_node_stops() -> Result<()> {
    let mut cluster = started(1, &["--max-listens=1"]).await?;
    let connect = async || {
        let connection = Connection::dial(cluster[0].listen).await?;
        let stream = connection.open_stream().await?;
        stream.send("ConnectionSetupRequest", json!({"clientVersion": "Nacos-CSharp-Client:v1.3.10"}))?;
        anyhow::Ok((connection, stream))
    };
    let (mut first, mut second) = (connect().await?, connect().await?);
    first.0.listen(&[("a", "")]).await?.ok()?;
    assert_eq!(second.0.listen(&[("b", "")]).await?.error_code(), 503);
    second.1.expect("ConnectResetRequest").await?;
    cluster[0].stop().await?;
    first.1.expect("ConnectResetRequest").await.map(drop)
}

/// The Java SDK would reconnect once for a reset push and again for the end of the stream, and could lose its
/// listens.
#[tokio::test]
async fn the_java_sdk_gets_no_reset_push_when_its_node_stops() -> Result<()> {
    let mut cluster = started(1, &[]).await?;
    let connection = Connection::dial(cluster[0].listen).await?;
    let mut stream = connection.open_stream().await?;
    stream.send("ConnectionSetupRequest", json!({"clientVersion": "Nacos-Java-Client:v3.2.1"}))?;
    connection.listen(&[("a", "")]).await?.ok()?;
    cluster[0].stop().await?;
    let ending = stream.receive().await.expect_err("it got a push");
    assert!(ending.to_string().contains("shutting down"), "{ending}");
    Ok(())
}
