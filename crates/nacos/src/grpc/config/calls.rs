//! Handles the unary requests for configs.

use base::blocking;
use model::auth::Caller;
use service::{Freshness, ListenResult, RetryStamp, Services, WriteRequest};

use crate::error::RequestError;
use crate::grpc::connection::{CSHARP_SDK, Connection, Session};
use crate::grpc::fuzzy_watch;
use crate::grpc::replies::{self, Reply, ReplyType};
use crate::grpc::requests::{BatchListen, ConfigRequest, Frame, FuzzyWatch, ListenEntry};
use crate::listens::partition_valid;
use crate::parameters::Parameters;
use crate::{group_key, writes};

#[derive(Debug, Clone, Copy)]
pub enum ConfigKind {
    Query,
    Publish,
    Remove,
    Listen,
    Watch,
}

impl ConfigKind {
    fn reply_type(self) -> ReplyType {
        match self {
            Self::Query => ReplyType::Query,
            Self::Publish => ReplyType::Plain("ConfigPublishResponse"),
            Self::Remove => ReplyType::Plain("ConfigRemoveResponse"),
            Self::Listen => ReplyType::Listen,
            Self::Watch => ReplyType::Plain("ConfigFuzzyWatchResponse"),
        }
    }
}

pub struct ConfigCall<'a> {
    pub services: &'a Services,
    pub connection: &'a Connection,
    pub session: &'a Session,
    pub caller: Caller,
    pub stamp: Option<RetryStamp>,
}

impl ConfigCall<'_> {
    pub async fn handle(&self, kind: ConfigKind, request: Frame) -> Reply {
        let reply = match kind {
            ConfigKind::Query => self.query(request).await,
            ConfigKind::Publish => self.publish(request).await,
            ConfigKind::Remove => self.remove(request).await,
            ConfigKind::Listen => self.batch_listen(request).await.inspect_err(|failure| {
                // The C# SDK repeats a failed listen only after it reconnects. The others retry on their own.
                if self.session.is_from(CSHARP_SDK) && failure.is_transient() {
                    self.connection.disconnect();
                }
            }),
            ConfigKind::Watch => self.fuzzy_watch(request).await,
        };
        reply.unwrap_or_else(|failure| kind.reply_type().failure(&failure))
    }

    async fn query(&self, request: Frame) -> Result<Reply, RequestError> {
        let _timer = self.services.metrics.nacos.grpc_read_time.start();
        let request: ConfigRequest = request.parse().await?;
        let (raw_key, tag) = (request.key()?, request.non_blank("tag"));
        // Use the tag with which the client listens to this key. Otherwise the md5 of the query and that of
        // the listen would never match.
        let own_tag = self.session.listener.tag_for(raw_key.key()).or_else(|| self.caller.tag.clone());
        let caller = Caller { tag: own_tag, ..self.caller.clone() };
        let found = self.services.reads.read(&caller, raw_key.key(), tag).await?;
        if tag.is_none() {
            self.session.listener.served(raw_key.key(), found.as_ref());
        }
        Ok(replies::config(found).await)
    }

    async fn publish(&self, payload: Frame) -> Result<Reply, RequestError> {
        let _timer = self.services.metrics.nacos.grpc_write_time.start();
        let mut request: ConfigRequest = payload.parse().await?;
        drop(payload);
        let content = std::mem::take(&mut request.content);
        let write = writes::publish(request.key()?.key().clone(), content, &request)?;
        writes::submit(self.services, &self.caller, WriteRequest { stamp: self.stamp, ..write }).await?;
        Ok(ConfigKind::Publish.reply_type().success())
    }

    async fn remove(&self, request: Frame) -> Result<Reply, RequestError> {
        let request: ConfigRequest = request.parse().await?;
        let write = writes::remove(request.key()?.key().clone(), &request)?;
        writes::submit(self.services, &self.caller, WriteRequest { stamp: self.stamp, ..write }).await?;
        Ok(ConfigKind::Remove.reply_type().success())
    }

    async fn batch_listen(&self, request: Frame) -> Result<Reply, RequestError> {
        let request: BatchListen = request.parse().await?;
        let entries = request.config_listen_contexts.0.iter();
        let (listens, invalid) = partition_valid(entries.map(ListenEntry::listen))?;
        let ListenResult { changed, freshness, denials } = if request.listen.unwrap_or(true) {
            self.services.listens.listen(&self.caller, &self.session.listener, listens).await?
        } else {
            self.session.listener.unlisten(listens.into_iter().map(|listen| listen.key));
            ListenResult { changed: Vec::new(), freshness: Freshness::Fresh, denials: Vec::new() }
        };
        let cause = invalid.first().map(ToString::to_string).or(denials.first().map(ToString::to_string));
        let warning =
            cause.map(|cause| format!("skipped {} of the keys: {cause}", invalid.len() + denials.len()));
        Ok(replies::changed_configs(&changed, freshness, warning.as_deref()))
    }

    async fn fuzzy_watch(&self, request: Frame) -> Result<Reply, RequestError> {
        let request: FuzzyWatch = request.parse().await?;
        let watch = fuzzy_watch::parse(&request.group_key_pattern)?;
        if let Some(kind) = request.sync_kind() {
            let received = request.received_group_keys.0;
            let bytes = received.iter().map(String::len).sum();
            let known = blocking::sized(bytes, move || {
                received.iter().filter_map(|key| group_key::parse(key)).collect()
            });
            self.services
                .listens
                .watch(&self.caller, &self.session.listener, watch, known.await, kind)
                .await?;
        } else {
            self.session.listener.unwatch(&watch.name);
        }
        Ok(ConfigKind::Watch.reply_type().success())
    }
}
