//! A client's bidirectional stream. The client sends its setup request and acks, and the node sends pushes.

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

/// Once this many pushes are queued for a slow client, further changes are merged in its outbox.
const PUSHES_QUEUED_MAX: usize = 8;

/// The longest host name. The address is truncated, as a listener report repeats it for each listen.
const ADDRESS_CHARS_MAX: usize = 255;

/// Spawns the stream's handler, and returns the outbound stream. That always ends in an error status, because
/// the Python SDK does not notice a stream that ends normally.
pub fn open(
    services: Arc<Services>,
    connection: Arc<Connection>,
    inbound: Streaming<Payload>,
) -> Result<impl Stream<Item = Result<Payload, Status>>, Status> {
    let permit = connection.streams.clone().try_acquire_owned();
    let permit = permit
        .map_err(|_| Status::resource_exhausted("this connection has too many streams; one is enough"))?;
    let (outbound, pushes) = mpsc::channel(PUSHES_QUEUED_MAX);
    let task = tokio::spawn(async move {
        let _permit = permit;
        let mut handler = StreamHandler {
            services: &services,
            connection: &connection,
            outbound: &outbound,
            session: None,
        };
        let Err(status) = tokio::select! {
            cause = services.availability.disconnect(ClientKind::Stream) => Err(handler.disconnect(cause)),
            cause = connection.disconnect_requested() => Err(handler.disconnect(cause)),
            () = outbound.closed() => Err(client_closed()),
            ended = handler.run(inbound) => ended,
        };
        tracing::debug!(connection = connection.id, "stream ended: {}", status.message());
        status
    });
    let ending = async { Err(task.await.unwrap_or_else(|_| client_closed())) };
    Ok(ReceiverStream::new(pushes).map(Ok).chain(stream::once(ending)))
}

struct StreamHandler<'a> {
    services: &'a Services,
    connection: &'a Connection,
    outbound: &'a mpsc::Sender<Payload>,
    session: Option<Arc<Session>>,
}

impl StreamHandler<'_> {
    async fn run(&mut self, mut inbound: Streaming<Payload>) -> Result<Infallible, Status> {
        let session = self.set_up(&mut inbound).await?;
        tokio::select! {
            ended = self.receive_acks(&session, &mut inbound) => ended,
            ended = self.push(&session) => ended,
            () = self.connection.replaced(&session) => {
                Err(Status::unavailable("a later stream replaced this one"))
            }
        }
    }

    async fn set_up(&mut self, inbound: &mut Streaming<Payload>) -> Result<Arc<Session>, Status> {
        let (setup, client_ip) = loop {
            let payload = self.receive(inbound).await?;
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
        // A client that sends an ability table, even an empty one, waits for ours.
        if setup.ability_table.is_some() {
            self.send(replies::setup_ack()).await?;
        }
        Ok(session)
    }

    /// Messages other than acks are dropped, as Nacos and its SDKs do.
    async fn receive_acks(
        &self,
        session: &Session,
        inbound: &mut Streaming<Payload>,
    ) -> Result<Infallible, Status> {
        loop {
            let Ok(Ack { request_id, result_code: replies::RESULT_OK }) =
                self.receive(inbound).await?.parse().await
            else {
                continue;
            };
            if let Ok(notification_id) = request_id.parse() {
                session.listener.acked(notification_id);
            } else if let Some(push) = fuzzy_watch::after_ack(&request_id) {
                self.send(push).await?;
            }
        }
    }

    async fn push(&self, session: &Session) -> Result<Infallible, Status> {
        loop {
            tokio::select! {
                PushBatch { notifications, deltas } = session.listener.next_pushes() => {
                    for notification in &notifications {
                        self.send(replies::change_notification(notification)).await?;
                    }
                    for delta in &deltas {
                        for push in fuzzy_watch::pushes(delta) {
                            self.send(push).await?;
                        }
                    }
                }
                () = self.connection.probe_due() => self.send(replies::client_detection()).await?,
            }
        }
    }

    /// Returns the status that makes the client reconnect. The C# SDK reconnects only on a
    /// `ConnectResetRequest`, and the others on the error that ends the stream. The Java SDK must not get
    /// both: it would reconnect twice, and could lose its listens.
    fn disconnect(&self, cause: impl ToString) -> Status {
        if self.session.as_ref().is_some_and(|session| session.is_csharp()) {
            self.outbound.try_send(replies::connect_reset()).ok();
        }
        Status::unavailable(cause.to_string())
    }

    async fn receive(&self, inbound: &mut Streaming<Payload>) -> Result<Frame, Status> {
        let payload = inbound.message().await?.ok_or_else(client_closed)?;
        self.connection.mark_active();
        payload.try_into()
    }

    async fn send(&self, push: Payload) -> Result<(), Status> {
        self.outbound.send(push).await.map_err(|_| client_closed())
    }
}

impl Drop for StreamHandler<'_> {
    fn drop(&mut self) {
        if let Some(session) = &self.session {
            self.connection.end(session);
        }
    }
}

fn client_closed() -> Status {
    Status::unavailable("the client closed the stream")
}
