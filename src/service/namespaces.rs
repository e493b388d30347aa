use std::io;

use super::{Service, ServiceError};
use crate::domain::{Caller, Command, Namespace, NamespaceEdit, NamespaceId, Quota, QuotaPatch};
use crate::storage::View;

pub struct NamespaceStatus {
    pub id: NamespaceId,
    pub namespace: Namespace,
    /// With no bounds if none is set, and always with the number of configs.
    pub quota: Quota,
}

impl Service {
    /// The default one, and then those that were created.
    pub async fn namespaces(&self, _caller: &Caller) -> Result<Vec<NamespaceStatus>, ServiceError> {
        self.scan(|view| {
            let all =
                view.namespaces().map(|found| found.and_then(|(id, namespace)| status(view, id, namespace)));
            Ok(all.collect::<io::Result<_>>()?)
        })
        .await
    }

    pub async fn namespace(
        &self,
        _caller: &Caller,
        id: NamespaceId,
    ) -> Result<Option<NamespaceStatus>, ServiceError> {
        self.scan(move |view| {
            Ok(view.namespace(&id)?.map(|namespace| status(view, id, namespace)).transpose()?)
        })
        .await
    }

    pub async fn edit_namespace(
        &self,
        _caller: &Caller,
        id: NamespaceId,
        edit: NamespaceEdit,
    ) -> Result<(), ServiceError> {
        edit.check(&id)?;
        self.carry_out(Command::EditNamespace(id, edit)).await.map(drop)
    }

    /// The namespace need not exist.
    pub async fn quota(&self, _caller: &Caller, id: NamespaceId) -> Result<Quota, ServiceError> {
        self.scan(move |view| Ok(quota(view, &id)?)).await
    }

    pub async fn set_quota(
        &self,
        _caller: &Caller,
        id: NamespaceId,
        patch: QuotaPatch,
    ) -> Result<(), ServiceError> {
        self.carry_out(Command::SetQuota(id, patch)).await.map(drop)
    }
}

fn status(view: &View, id: NamespaceId, namespace: Namespace) -> io::Result<NamespaceStatus> {
    Ok(NamespaceStatus { quota: quota(view, &id)?, id, namespace })
}

fn quota(view: &View, id: &NamespaceId) -> io::Result<Quota> {
    match view.quota(id)? {
        Some(quota) => Ok(quota),
        None => Ok(Quota { configs: view.count_configs(id)?, ..Quota::default() }),
    }
}
