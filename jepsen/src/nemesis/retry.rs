//! An SDK loses the answer to a write, and sends the write again.

use anyhow::Result;
use rand::prelude::*;

use super::Turn;
use crate::operation::{Answer, Call, Key, NodeIndex, Value, Who};

impl Turn<'_> {
    /// The workers lose answers at random. The nemesis also takes the steps in the order that shows most.
    pub(super) async fn lost_answer(&mut self) -> Result<bool> {
        let nodes = self.some(2);
        self.stage.target.set_losing_answers(true);
        self.hold(1.0, 2.0).await;
        self.stage.target.set_losing_answers(false);
        let sent_lookalikes = self.send_lookalikes(nodes[0], nodes[1]).await;
        Ok(self.retry_after_later_writes(nodes[0], nodes[1]).await? && sent_lookalikes)
    }

    /// Half of the time the node that took the first tries is dead when the retries come.
    async fn retry_after_later_writes(&mut self, node: NodeIndex, other: NodeIndex) -> Result<bool> {
        let target = &self.stage.target;
        let (mut sdk, mut bystander) = (target.grpc(Who::Nemesis, node), self.stage.client(other));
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
            fired &= bystander.call(key, Call::Publish(first)).await == Answer::Done;
            lost.extend(sdk.lose_answer(key, call).await.map(|open| (key, open)));
            fired &= bystander.call(key, Call::Read).await.vouched() == call.result();
            fired &= bystander.call(key, Call::Publish(new_value())).await == Answer::Done;
        }

        let victims = if self.rng.random() { vec![node] } else { Vec::new() };
        self.detail = format!("of {node}{}", if victims.is_empty() { "" } else { ", which then dies" });
        self.stage.kill(&victims).await?;
        self.expect_writes().await;
        for (key, open) in lost {
            let (call, answer) = (open.call, sdk.retry(open).await);
            fired &= answer == Answer::Done || matches!(call, Call::CompareAndSet { .. });
            fired &= bystander.call(key, Call::Read).await.vouched().is_some();
        }
        self.stage.start(&victims)?;
        Ok(fired)
    }

    /// Each write differs from an earlier one in just its key, stamp, client or content, so it must take effect.
    async fn send_lookalikes(&self, node: NodeIndex, other: NodeIndex) -> bool {
        let (target, recorder) = (&self.stage.target, &self.stage.target.recorder);
        let (key, stamp) = (Key::Retried(recorder.new_value().0), recorder.new_stamp());
        let other_key = Key::Retried(recorder.new_value().0);
        let mut bystander = self.stage.client(other);
        let mut sdks = [node, other, other].map(|node| target.grpc(Who::Nemesis, node));
        sdks[2].claimed_ip = "127.0.0.2";

        let mut fired = true;
        let removals =
            [(0, key, stamp), (1, other_key, stamp), (1, key, recorder.new_stamp()), (2, key, stamp)];
        for (sdk, key, stamp) in removals {
            fired &= bystander.call(key, Call::Publish(recorder.new_value())).await == Answer::Done;
            fired &= sdks[sdk].call_stamped(key, Call::Remove, stamp).await == Answer::Done;
            fired &= bystander.call(key, Call::Read).await.vouched().is_some();
        }
        for sdk in &mut sdks[..2] {
            fired &= sdk.call_stamped(key, Call::Publish(recorder.new_value()), stamp).await == Answer::Done;
            fired &= bystander.call(key, Call::Read).await.vouched().is_some();
        }
        fired
    }
}
