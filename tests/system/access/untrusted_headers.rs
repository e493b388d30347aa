//! Checks on the headers that give the origin of a request and the client address behind a proxy.

use anyhow::Result;
use harness::Reply;
use serde_json::json;

use crate::call::{call, column};
use crate::started;

#[tokio::test]
async fn a_page_from_another_origin_can_neither_read_nor_write_on_loopback() -> Result<()> {
    let cluster = started(1, &["--host-names", "config.test"]).await?;
    let (http, own) = (&cluster[0].http(), format!("http://{}", cluster[0].listen));
    http.write("app", "a").await?;
    let cases: [(&[(&str, &str)], _); _] = [
        (&[("origin", "http://page.test")], [403; 2]),
        (&[("origin", "null")], [403; 2]),
        (&[("origin", &format!("http://{}:1", cluster[0].listen.ip()))], [403; 2]),
        (&[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "script")], [403; 2]),
        (&[("sec-fetch-site", "same-site"), ("origin", &own)], [403; 2]),
        (
            &[("host", "page.test"), ("origin", "http://page.test"), ("sec-fetch-site", "same-origin")],
            [403; 2],
        ),
        (&[("host", "127.0.0.1.page.test")], [403; 2]),
        (&[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")], [200, 403]),
        (&[("origin", &own)], [200; 2]),
        (&[("host", "LOCALHOST:1")], [200; 2]),
        (&[("host", "config.test")], [200; 2]),
    ];
    for (headers, expected) in cases {
        for (method, status) in ["GET", "POST"].into_iter().zip(expected) {
            let request = http.config(method, "app").query(&[("content", "a")]);
            let reply = Reply::to(
                headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)),
            )
            .await?;
            assert_eq!(
                (reply.status, reply.header("access-control-allow-origin")),
                (status, None),
                "{method} {headers:?}"
            );
        }
    }
    assert_eq!(http.cluster().await?["revision"], 4);
    Ok(())
}

#[tokio::test]
async fn without_auth_a_form_from_another_port_of_the_same_host_is_refused() -> Result<()> {
    let cluster = started(1, &["--host-names", "config.test"]).await?;
    for (host, is_refused) in [("config.test:8848", true), ("config.test", false), ("127.0.0.1:8848", false)]
    {
        let form = cluster[0].http().request("POST", "/console/edit");
        let reply = Reply::to(form.header("host", host).header("origin", "http://config.test:3000")).await?;
        assert_eq!(
            reply.body.contains("have it pass on the Host header"),
            is_refused,
            "{host}: {}",
            reply.body
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_forwarded_address_counts_only_from_a_trusted_proxy() -> Result<()> {
    let cluster = started(1, &["--trusted-proxies", "127.0.0.7"]).await?;
    for caller in [[127, 0, 0, 7], [127, 0, 0, 8]] {
        let post = call(
            &cluster[0].http().calling_from(caller.into())?,
            "POST /v1/cs/configs?dataId=app&group=G&content=a",
        );
        post.header("X-Forwarded-For", "10.0.0.1, 10.0.0.2").header("X-Real-IP", "10.0.0.3").done().await?;
    }
    let history = call(&cluster[0].http(), "GET /v2/cs/history/list?dataId=app&group=G").bare().await?;
    assert_eq!(column(&history, "srcIp"), json!(["127.0.0.8", "10.0.0.2"]));
    Ok(())
}
