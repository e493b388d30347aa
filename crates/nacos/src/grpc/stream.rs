//! A client's stream: its setup and acks come up, and pushes go down.

use std::convert::Infallible;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use model::auth::{Caller, Labels};
use service::{ClientKind, PushBatch, Services};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::connection::{Connection, Session};
use super::pb::Payload;
use super::requests::{Ack, Frame, Setup};
use super::{fuzzy_watch, replies};

/// When this many pushes wait for a slow client, its changes merge in its inbox instead.
const PUSHES_QUEUED_MAX: usize = 8;

/// No host name is longer, and a report of listeners repeats the address for each listen.
const ADDRESS_CHARS_MAX: usize = 255;

/// Starts the conversation. What goes down always ends in an error status, because the Python SDK
/// does not notice a stream that ends well.
pub fn open(
    services: Arc<Services>,
    connection: Arc<Connection>,
    up: Streaming<Payload>,
) -> Result<impl Stream<Item = Result<Payload, Status>>, Status> {
    let place = connection.streams.clone().try_acquire_owned();
    let place = place
        .map_err(|_| Status::resource_exhausted("this connection has too many streams; one is enough"))?;
    let (down, pushes) = mpsc::channel(PUSHES_QUEUED_MAX);
    let conversation = tokio::spawn(async move {
        let _place = place;
        let mut conversation =
            Conversation { services: &services, connection: &connection, down: &down, session: None };
        let Err(status) = tokio::select! {
                    cause = services.availability.disconnect(ClientKind::Stream) => Err(conversation.dismiss(cause)),
        cause = connection.dismissal() => Err(conversation.dismiss(cause)),
        () = down.closed() => Err(hung_up()),
        ended = conversation.run(up) => ended,
        };
        tracing::debug!(connection = connection.id, "stream ended: {}", status.message());
        status
    });
    let ending = async { Err(conversation.await.unwrap_or_else(|_| hung_up())) };
    Ok(ReceiverStream::new(pushes).map(Ok).chain(stream::once(ending)))
}

struct Conversation<'a> {
    services: &'a Services,
    connection: &'a Connection,
    down: &'a mpsc::Sender<Payload>,
    session: Option<Arc<Session>>,
}

impl Conversation<'_> {
    async fn run(&mut self, mut up: Streaming<Payload>) -> Result<Infallible, Status> {
        let session = self.set_up(&mut up).await?;
        tokio::select! {
            ended = self.take_acks(&session, &mut up) => ended,
            ended = self.push(&session) => ended,
            () = self.connection.replaced(&session) => Err(Status::unavailable("a later stream replaced this one")),
        }
    }

    async fn set_up(&mut self, up: &mut Streaming<Payload>) -> Result<Arc<Session>, Status> {
        let (setup, client_ip) = loop {
            let payload = self.receive(up).await?;
            if payload.kind() == "ConnectionSetupRequest" {
                let setup: Setup =
                    payload.parse().await.map_err(|failure| Status::invalid_argument(failure.to_string()))?;
                break (setup, payload.metadata.client_ip);
            }
        };
        let mut labels: Labels = setup.labels.0;
        labels.extend([
            (Caller::ADDRESS_LABEL.into(), format!("{client_ip:.ADDRESS_CHARS_MAX$}")),
            (Caller::SDK_LABEL.into(), setup.client_version),
        ]);

        let session = Arc::new(Session {
            labels: Arc::new(labels),
            listener: self.services.listens.new_listener(ClientKind::Stream),
        });
        self.session = Some(session.clone());
        self.connection.open(session.clone());
        // Even an empty table means that the client waits for ours.
        if setup.ability_table.is_some() {
            self.send(replies::setup_ack()).await?;
        }
        Ok(session)
    }

    /// Anything that is no ack is dropped, as Nacos and its SDKs do.
    async fn take_acks(&self, session: &Session, up: &mut Streaming<Payload>) -> Result<Infallible, Status> {
        loop {
            let Ok(Ack { request_id, result_code: replies::RESULT_OK }) =
                self.receive(up).await?.parse().await
            else {
                continue;
            };
            if let Ok(notice_id) = request_id.parse() {
                session.listener.acked(notice_id);
            } else if let Some(push) = fuzzy_watch::after_ack(&request_id) {
                self.send(push).await?;
            }
        }
    }

    async fn push(&self, session: &Session) -> Result<Infallible, Status> {
        loop {
            tokio::select! {
                PushBatch { notifications, deltas } = session.listener.next_pushes() => {
                    for notice in &notifications {
                        self.send(replies::change_notice(notice)).await?;
                    }
                    for difference in &deltas {
                        for push in fuzzy_watch::pushes(difference) {
                            self.send(push).await?;
                        }
                    }
                }
                () = self.connection.probe_wanted() => self.send(replies::client_detection()).await?,
            }
        }
    }

    /// The C# SDK moves on a `ConnectResetRequest` alone, and all others on the error that ends the stream.
    /// The Java SDK must not get both: it would move twice, and could lose its listens on the way.
    fn dismiss(&self, cause: impl ToString) -> Status {
        if self.session.as_ref().is_some_and(|session| session.is_csharp()) {
            self.down.try_send(replies::connect_reset()).ok();
        }
        Status::unavailable(cause.to_string())
    }

    async fn receive(&self, up: &mut Streaming<Payload>) -> Result<Frame, Status> {
        let payload = up.message().await?.ok_or_else(hung_up)?;
        self.connection.heard();
        payload.try_into()
    }

    async fn send(&self, push: Payload) -> Result<(), Status> {
        self.down.send(push).await.map_err(|_| hung_up())
    }
}

impl Drop for Conversation<'_> {
    fn drop(&mut self) {
        if let Some(session) = &self.session {
            self.connection.end(session);
        }
    }
}

fn hung_up() -> Status {
    Status::unavailable("the client closed the stream")
}
