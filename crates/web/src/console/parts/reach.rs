use std::time::Duration;

use maud::{Markup, html};
use model::config::VariantName;
use service::RolloutTarget;

use crate::console::Trouble;
use crate::console::visit::Visit;

/// How many clients a change of the base content will reach. Those of a variant that is `promoted` have it.
pub async fn reach(
    v: &Visit,
    subject: RolloutTarget,
    promoted: Option<VariantName>,
) -> Result<Markup, Trouble> {
    let rollout = v.services.rollouts.rollout(&v.caller, subject, Duration::ZERO).await?;
    let variants = || rollout.listed.iter().filter(|one| one.state.variant.is_some());
    let ahead = variants().filter(|one| one.state.variant == promoted).count() as u64;
    let apart = variants().count() as u64 - ahead;
    let clients = |count| v.language.count(count, ["client", "clients", "个客户端"]);
    let (reached, others, silent) =
        (clients(rollout.listens - ahead - apart), clients(apart), rollout.silent.join(", "));
    Ok(html! {
        p #reach {
            @if rollout.listens == 0 {
                (v.t("No client is listening now.", "当前没有客户端在监听。"))
            } @else {
                // Those that are not listed may have a variant.
                @if (rollout.listed.len() as u64) < rollout.listens { (v.t("Up to ", "最多 ")) }
                strong { (reached) } (v.t(" will get this change.", "将收到此变更。"))
            }
            @if ahead > 0 {
                (v.t(format!(" The canary has reached {} already.", clients(ahead)), format!("灰度中的 {}已在使用。", clients(ahead))))
            }
            @if apart > 0 {
                (v.t(format!(" A canary, a beta or a tag keeps it from {others}."), format!("另有 {others}因灰度、Beta 或标签而不会收到。")))
            }
            @if !silent.is_empty() {
                (v.t(format!(" The clients of {silent} are unknown, as there is no answer from there."), format!("{silent} 无响应，其上的客户端未计入。")))
            }
        }
    })
}
