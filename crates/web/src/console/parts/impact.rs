use std::time::Duration;

use maud::{Markup, html};
use model::config::VariantName;
use service::RolloutTarget;

use crate::console::context::RequestContext;
use crate::console::error::PageError;

/// Shows how many clients a change of the base content will reach. Clients on the `promoted` variant already
/// have the new content.
pub async fn impact(
    cx: &RequestContext,
    target: RolloutTarget,
    promoted: Option<VariantName>,
) -> Result<Markup, PageError> {
    let rollout = cx.services.rollouts.rollout(&cx.caller, target, Duration::ZERO).await?;
    let variants = || rollout.listed.iter().filter(|listener| listener.state.variant.is_some());
    let on_promoted = variants().filter(|listener| listener.state.variant == promoted).count() as u64;
    let on_other_variant = variants().count() as u64 - on_promoted;
    let clients = |count| cx.language.count(count, ["client", "clients", "个客户端"]);
    let (reached, others, silent) = (
        clients(rollout.listens - on_promoted - on_other_variant),
        clients(on_other_variant),
        rollout.silent.join(", "),
    );
    Ok(html! {
        p #reach {
            @if rollout.listens == 0 {
                (cx.t("No client is listening now.", "当前没有客户端在监听。"))
            } @else {
                // The count is an upper bound, as listeners beyond the listed ones may be on a variant.
                @if (rollout.listed.len() as u64) < rollout.listens { (cx.t("Up to ", "最多 ")) }
                strong { (reached) } (cx.t(" will get this change.", "将收到此变更。"))
            }
            @if on_promoted > 0 {
                (cx.t(format!(" The canary has reached {} already.", clients(on_promoted)), format!("灰度中的 {}已在使用。", clients(on_promoted))))
            }
            @if on_other_variant > 0 {
                (cx.t(format!(" A canary, a beta or a tag keeps it from {others}."), format!("另有 {others}因灰度、Beta 或标签而不会收到。")))
            }
            @if !silent.is_empty() {
                (cx.t(format!(" The clients of {silent} are unknown, as there is no answer from there."), format!("{silent} 无响应，其上的客户端未计入。")))
            }
        }
    })
}
