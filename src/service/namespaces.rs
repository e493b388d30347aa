use std::collections::HashSet;
use std::io;

use itertools::Itertools;

use super::{Service, ServiceError};
use crate::access::{Need, Permit};
use crate::domain::{Caller, Command, KeyPattern, Namespace, NamespaceEdit, NamespaceId, Quota, QuotaPatch};
use crate::storage::View;

pub struct NamespaceStatus {
    pub id: NamespaceId,
    pub namespace: Namespace,
    /// With no bounds if none is set, and always with the number of configs that the caller may read.
    pub quota: Quota,
    /// Whether the syntax is checked for Nacos clients too.
    pub is_validated: bool,
}

pub struct NamespaceChoice {
    pub id: NamespaceId,
    /// `None` if it has configs and was not created.
    pub name: Option<String>,
}

impl Service {
    /// As [`Self::namespaces`], with those that only have configs. It counts nothing, and so is quick.
    pub async fn namespace_choices(&self, caller: &Caller) -> Result<Vec<NamespaceChoice>, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::Login)?;
        self.scan(move |view| {
            let created = view
                .namespaces()
                .map_ok(|(id, namespace)| NamespaceChoice { id, name: Some(namespace.name) });
            let used = view.namespaces_in_use().map_ok(|id| NamespaceChoice { id, name: None });
            let shown: Vec<_> =
                created.chain(used).filter_ok(|choice| permit.shows(Need::See(&choice.id))).try_collect()?;
            Ok(shown.into_iter().unique_by(|choice| choice.id.clone()).collect())
        })
        .await
    }

    /// The default one, and then those that were created, of those in which the caller has a grant.
    pub async fn namespaces(&self, caller: &Caller) -> Result<Vec<NamespaceStatus>, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::Login)?;
        self.scan(move |view| {
            let shown = view.namespaces().filter_ok(|(id, _)| permit.shows(Need::See(id)));
            let all =
                shown.map(|found| found.and_then(|(id, namespace)| status(view, &permit, id, namespace)));
            Ok(all.collect::<io::Result<_>>()?)
        })
        .await
    }

    pub async fn namespace(
        &self,
        caller: &Caller,
        id: NamespaceId,
    ) -> Result<Option<NamespaceStatus>, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::See(&id))?;
        self.scan(move |view| {
            Ok(view.namespace(&id)?.map(|namespace| status(view, &permit, id, namespace)).transpose()?)
        })
        .await
    }

    pub async fn edit_namespace(
        &self,
        caller: &Caller,
        id: NamespaceId,
        edit: NamespaceEdit,
    ) -> Result<(), ServiceError> {
        let (permit, action) =
            (self.admit_writer(caller).await?, format!("{} the namespace {id}", edit.verb()));
        permit.check(Need::Admin(&action))?;
        edit.check(&id)?;
        self.administer(&permit, action, Command::EditNamespace(id, edit)).await.map(drop)
    }

    /// The namespace need not exist.
    pub async fn quota(&self, caller: &Caller, id: NamespaceId) -> Result<Quota, ServiceError> {
        let permit = self.admit_reader(caller).await?;
        permit.check(Need::See(&id))?;
        self.scan(move |view| Ok(quota(view, &permit, &id)?)).await
    }

    pub async fn set_quota(
        &self,
        caller: &Caller,
        id: NamespaceId,
        patch: QuotaPatch,
    ) -> Result<(), ServiceError> {
        let (permit, action) = (self.admit_writer(caller).await?, format!("set the quota of {id}"));
        permit.check(Need::Admin(&action))?;
        self.administer(&permit, action, Command::SetQuota(id, patch)).await.map(drop)
    }

    /// The namespace need not exist.
    pub async fn set_validation(
        &self,
        caller: &Caller,
        id: NamespaceId,
        is_on: bool,
    ) -> Result<(), ServiceError> {
        let action = format!("turn validation {} in {id}", if is_on { "on" } else { "off" });
        let permit = self.admit_writer(caller).await?;
        permit.check(Need::Admin(&action))?;
        let revision = self.administer(&permit, action, Command::SetValidation(id, is_on)).await?;
        // Without auth a publish passes no barrier. So wait for the members, which answer once they know.
        self.consensus.find_uptake(&HashSet::new(), revision).await;
        Ok(())
    }
}

fn status(
    view: &View,
    permit: &Permit,
    id: NamespaceId,
    namespace: Namespace,
) -> io::Result<NamespaceStatus> {
    Ok(NamespaceStatus {
        quota: quota(view, permit, &id)?,
        is_validated: view.is_validated(&id)?,
        id,
        namespace,
    })
}

fn quota(view: &View, permit: &Permit, id: &NamespaceId) -> io::Result<Quota> {
    let stored = view.quota(id)?;
    let configs = match stored {
        _ if !permit.reads_all() => view
            .configs(&KeyPattern::all_in(id))
            .fold_ok(0, |count, (key, _)| count + u64::from(permit.may_read(&key)))?,
        Some(quota) => quota.configs,
        None => view.count_configs(id)?,
    };
    Ok(Quota { configs, ..stored.unwrap_or_default() })
}
