//! How a call is sent over each protocol of Nacos, and what its reply means.

use anyhow::Result;
use harness::{Http, Message, Reply, md5};
use promises::operation::{Answer, Call, Value};

const CAS_FAILED: &str = "Cas publish fail";

pub async fn over_http(http: &Http, data_id: &str, call: Call) -> Result<Reply> {
    match call {
        Call::Read => http.query(data_id).await,
        Call::Publish(value) => http.publish(data_id, &value.content()).await,
        Call::CompareAndSet { expected, value } => {
            let request = http.config("POST", data_id).header("casMd5", md5(&expected.content()));
            Reply::to(request.form(&[("content", value.content())])).await
        }
        Call::Remove => Reply::to(http.config("DELETE", data_id)).await,
    }
}

pub fn http_answer(call: Call, reply: Reply) -> Answer {
    match (call, reply.status) {
        (Call::Read, 200) => {
            found(&reply.body, reply.header("content-md5").unwrap_or_default(), reply.is_stale())
        }
        (Call::Read, 404) => Answer::Absent,
        (_, 200) if reply.body == "true" => Answer::Done,
        (Call::CompareAndSet { .. }, 500) if reply.body.contains(CAS_FAILED) => Answer::Mismatch,
        (_, 503) => Answer::Refused(reply.body),
        (_, 504) => Answer::Unknown(reply.body),
        (_, status) => Answer::Malformed(format!("HTTP {status}: {}", reply.body)),
    }
}

pub async fn over_grpc(session: &harness::Client, data_id: &str, call: Call) -> Result<Message> {
    match call {
        Call::Read => session.query(data_id).await,
        Call::Publish(value) => session.publish(data_id, &value.content()).await,
        Call::CompareAndSet { expected, value } => {
            session.compare_and_set(data_id, &md5(&expected.content()), &value.content()).await
        }
        Call::Remove => session.remove(data_id).await,
    }
}

pub fn grpc_answer(call: Call, reply: &Message) -> Answer {
    let message = reply.text("message");
    match (call, reply.error_code()) {
        (_, 301 | 503) if reply.kind == "ErrorResponse" => Answer::Refused(message.into()),
        (Call::Read, 0) => found(reply.text("content"), reply.text("md5"), reply.is_stale()),
        (Call::Read, 300) => Answer::Absent,
        (_, 0) => Answer::Done,
        (Call::CompareAndSet { .. }, 500) if message.contains(CAS_FAILED) => Answer::Mismatch,
        (_, 500) if message.contains("may still take effect") => Answer::Unknown(message.into()),
        (Call::CompareAndSet { .. }, 500) if message.contains("may have taken effect") => {
            Answer::Unknown(message.into())
        }
        _ => Answer::Malformed(format!("{} {}", reply.kind, reply.body)),
    }
}

fn found(content: &str, claimed_md5: &str, stale: bool) -> Answer {
    match Value::of(content).filter(|_| md5(content) == claimed_md5) {
        Some(value) if stale => Answer::Stale(value),
        Some(value) => Answer::Found(value),
        None => Answer::Malformed(format!("the content {content:.40?} with the md5 {claimed_md5}")),
    }
}
