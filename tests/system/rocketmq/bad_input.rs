//! Malformed frames, wrong fields and the limits.

use anyhow::Result;
use harness::rocketmq::{Call, MockBroker};
use harness::{eventually, with_timeout};

use super::{NO_ROUTE, TOPICS, connect, put_kv, route, started};

#[tokio::test]
async fn a_malformed_frame_closes_its_connection_and_no_other() -> Result<()> {
    let cluster = started(1, &[]).await?;
    let mut broker = connect(&cluster, 0).await?;
    broker.ok(&MockBroker::new("a", 0).register(TOPICS)).await?;
    // The length claims more than follows, so the node must refuse it without waiting for the body.
    let claiming = |call: Call, length: u32| [&length.to_be_bytes(), &call.frame(1)[4..]].concat();
    let frames: [&[u8]; 6] = [
        b"POST / HTTP/1.1\r\n\r\n",
        b"\0\0\0\x06\0\0\0\x02{]",
        b"\0\0\0\x07\x01\0\0\x03\0\x69\0",
        b"\x01\0\0\0\0\xff\xff\xff",
        &claiming(Call::route("T"), 1 << 20),
        &claiming(Call::new(103, &[]), 65 << 20),
    ];
    for frame in frames {
        let mut channel = connect(&cluster, 0).await?;
        channel.send_bytes(frame).await?;
        assert!(with_timeout("the close", channel.receive()).await?.is_err());
    }
    cluster[0].http().wait_for_metric("namesrv_malformed_frames_total", |count| count == 6.0).await?;
    assert_eq!(route(&mut broker, "T").await?, "a 6 0");
    Ok(())
}

#[tokio::test]
async fn a_wrong_call_gets_its_cause_and_changes_nothing() -> Result<()> {
    let (cluster, broker) = (started(1, &["--max-topics=3"]).await?, MockBroker::new("a", 0));
    let mut channel = connect(&cluster, 0).await?;
    for (call, code, cause) in [
        (Call::new(9999, &[]), 3, "9999 not supported"),
        (Call::new(105, &[]), 1, "topic is missing"),
        (broker.register(TOPICS).with("brokerId", "x"), 1, "brokerId"),
        (broker.register(TOPICS).with("brokerId", -1), 1, "brokerId must be"),
        (broker.register(TOPICS).with("brokerAddr", "a:1,b:2"), 1, "brokerAddr contains ','"),
        (broker.register(TOPICS).with("bodyCrc32", 1), 1, "checksum"),
        (broker.register(TOPICS).with_body("{\"a\":"), 1, "not the JSON"),
        (broker.register(TOPICS).with_body("xyz"), 1, "compressed body"),
        (broker.register(["T"]), 1, "only one topic"),
        (broker.register(["T", &"x".repeat(513)]), 1, "shorten it to 512"),
        (put_kv("ORDER_TOPIC_CONFIG", "T", "a"), 1, "broker-a:4;broker-b:4"),
        (put_kv("N", "k", &"x".repeat(16_385)), 1, "shorten it to 16384"),
    ] {
        let answer = channel.call(&call).await?;
        assert!(answer.code == code && answer.remark.contains(cause), "{cause}: {answer:?}");
        // A one-way call gets no answer even if it fails, or the next call would get that.
        channel.send(&Call { is_one_way: true, ..call }).await?;
        assert_eq!(route(&mut channel, "T").await?, NO_ROUTE);
    }
    assert!(channel.call(&broker.register(["T", "U", "V", "W"])).await?.remark.contains("--max-topics"));
    assert_eq!([route(&mut channel, "V").await?, route(&mut channel, "W").await?], ["a 6 0", NO_ROUTE]);
    Ok(())
}

#[tokio::test]
async fn a_client_that_does_not_read_its_replies_holds_up_no_large_registration() -> Result<()> {
    let cluster = started(1, &["--request-timeout=1h"]).await?;
    let topics = || (0..5000).map(|number| format!("{number:0>200}"));
    let (mut broker, mut stalled) = (connect(&cluster, 0).await?, connect(&cluster, 0).await?);
    broker.ok(&MockBroker::new("a", 0).register(topics())).await?;
    for _ in 0..100 {
        stalled.send(&Call::new(206, &[])).await?;
    }
    let answered = r#"namesrv_calls_total{call="all_topics",result="ok"}"#;
    cluster[0].http().wait_for_metric(answered, |count| count >= 64.0).await?;
    broker.ok(&MockBroker::new("b", 0).register(topics())).await.map(drop)
}

#[tokio::test]
async fn a_stranger_is_cut_off_before_it_has_sent_a_large_registration() -> Result<()> {
    let cluster = started(1, &["--namesrv-readers=127.0.0.1", "--request-timeout=1h"]).await?;
    let (mut channel, frame) = (
        connect(&cluster, 0).await?,
        MockBroker::new("a", 0).register(TOPICS).with_body("x".repeat(1 << 20)).frame(1),
    );
    channel.send_bytes(&frame[..1000]).await?;
    assert!(with_timeout("the close", channel.receive()).await?.is_err());
    cluster[0].logs("may not register brokers").await
}

#[tokio::test]
async fn the_port_shares_the_limit_on_connections() -> Result<()> {
    let cluster = started(1, &["--max-connections=4"]).await?;
    let served = async || {
        let mut channel = connect(&cluster, 0).await?;
        route(&mut channel, "T").await.map(|_| channel)
    };
    let mut held = Vec::new();
    for _ in 0..4 {
        held.push(eventually("a free connection", served).await?);
    }
    assert!(served().await.is_err());
    held.pop();
    eventually("a free connection", served).await.map(drop)
}
