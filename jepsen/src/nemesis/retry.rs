//! An SDK loses the answer to a write, and sends the write again.

use anyhow::Result;
use promises::operation::{Answer, Call, ClientId, Key, NodeIndex, Value};
use rand::prelude::*;

use super::active_fault::ActiveFault;
use crate::workload::Client;

/// The workers lose answers at random. Then the nemesis plays the order most likely to expose a bug.
pub async fn lost_answer(fault: &mut ActiveFault<'_>) -> Result<bool> {
    let nodes = fault.pick(2);
    fault.ctx.target.set_losing_answers(true);
    fault.hold(1.0, 2.0).await;
    fault.ctx.target.set_losing_answers(false);
    let sent_near_duplicates = send_near_duplicates(fault, nodes[0], nodes[1]).await;
    Ok(retry_late(fault, nodes[0], nodes[1]).await? && sent_near_duplicates)
}

/// Half of the time the node that took the first tries is dead when the retries come.
async fn retry_late(fault: &mut ActiveFault<'_>, node: NodeIndex, other: NodeIndex) -> Result<bool> {
    let target = &fault.ctx.target;
    let (mut sdk, mut other_client) =
        (Client::grpc(target, ClientId::Nemesis, node), fault.ctx.client(other));
    let new_value = || target.recorder.new_value();
    let writes: [fn(Value, Value) -> Call; 3] = [
        |_, value| Call::Publish(value),
        |expected, value| Call::CompareAndSet { expected, value },
        |_, _| Call::Remove,
    ];
    let (mut lost, mut fired) = (Vec::new(), true);
    for write in writes {
        let first = new_value();
        let (key, call) = (Key::Retried(first.0), write(first, new_value()));
        fired &= other_client.call(key, Call::Publish(first)).await == Answer::Done;
        lost.extend(sdk.lose_answer(key, call).await.map(|pending| (key, pending)));
        fired &= other_client.call(key, Call::Read).await.seen_fresh() == call.result();
        fired &= other_client.call(key, Call::Publish(new_value())).await == Answer::Done;
    }

    let victims = if fault.rng.random() { vec![node] } else { Vec::new() };
    fault.detail = format!("of {node}{}", if victims.is_empty() { "" } else { ", which then dies" });
    fault.ctx.kill(&victims).await?;
    fault.expect_writes().await;
    for (key, pending) in lost {
        let (call, answer) = (pending.call, sdk.retry(pending).await);
        fired &= answer == Answer::Done || matches!(call, Call::CompareAndSet { .. });
        fired &= other_client.call(key, Call::Read).await.seen_fresh().is_some();
    }
    fault.ctx.start(&victims)?;
    Ok(fired)
}

/// Each write differs from an earlier one only in key, stamp, client or content, and must take effect.
async fn send_near_duplicates(fault: &ActiveFault<'_>, node: NodeIndex, other: NodeIndex) -> bool {
    let (target, recorder) = (&fault.ctx.target, &fault.ctx.target.recorder);
    let (key, stamp) = (Key::Retried(recorder.new_value().0), recorder.new_stamp());
    let other_key = Key::Retried(recorder.new_value().0);
    let mut other_client = fault.ctx.client(other);
    let mut sdks = [node, other, other].map(|node| Client::grpc(target, ClientId::Nemesis, node));
    sdks[2].claimed_ip = "127.0.0.2";

    let mut fired = true;
    let removals = [(0, key, stamp), (1, other_key, stamp), (1, key, recorder.new_stamp()), (2, key, stamp)];
    for (sdk, key, stamp) in removals {
        fired &= other_client.call(key, Call::Publish(recorder.new_value())).await == Answer::Done;
        fired &= sdks[sdk].call_stamped(key, Call::Remove, stamp).await == Answer::Done;
        fired &= other_client.call(key, Call::Read).await.seen_fresh().is_some();
    }
    for sdk in &mut sdks[..2] {
        fired &= sdk.call_stamped(key, Call::Publish(recorder.new_value()), stamp).await == Answer::Done;
        fired &= other_client.call(key, Call::Read).await.seen_fresh().is_some();
    }
    fired
}
