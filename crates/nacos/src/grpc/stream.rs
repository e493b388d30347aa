//! A client's bidirectional stream. The client sends its setup request and acks, and the node sends pushes.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use bytes::Bytes;
use futures::StreamExt;
use model::auth::{Caller, Credentials, Labels};
use model::naming::ClientInfo;
use service::{ClientKind, NamingPush, PushBatch, Services};
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::config::pushes::{self as config_pushes, CONFIGS};
use super::connection::{CSHARP_SDK, Connection, NamingSession, Session};
use super::framing::{self, Inbound, frame};
use super::naming::pushes::{self as naming_pushes, LIST_PUSH_ID, PROBE_ID, SERVICES};
use super::pb::Payload;
use super::replies;
use super::requests::{Ack, Frame, Setup};

/// Once this many pushes are queued for a slow client, further changes are merged in its outbox.
const PUSHES_QUEUED_MAX: usize = 8;
/// A client that takes none of those for this long loses its connection, which frees them.
const STALL_MAX: Duration = Duration::from_secs(60);

/// The longest host name. The address is truncated, as a listener report repeats it for each listen.
const ADDRESS_CHARS_MAX: usize = 255;
/// Notification ids start at 1, so the ack of this id matches none of them.
const IDLE_PROBE_ID: &str = "0";

/// Why a stream has ended.
enum End {
    /// The stream or its connection was closed from outside the handler.
    Closed,
    ByNode(Status),
}

impl From<Status> for End {
    fn from(status: Status) -> Self {
        Self::ByNode(status)
    }
}

/// Spawns the stream's handler, and returns the outbound stream. That always ends in an error status, because
/// the Python SDK does not notice a stream that ends normally.
pub fn open(
    services: Arc<Services>,
    connection: Arc<Connection>,
    address: IpAddr,
    inbound: Inbound,
) -> Result<Response, Status> {
    let permit = connection.streams.clone().try_acquire_owned();
    let permit = permit
        .map_err(|_| Status::resource_exhausted("this connection has too many streams; one is enough"))?;
    let (outbound, pushes) = mpsc::channel(PUSHES_QUEUED_MAX);
    let task = tokio::spawn(async move {
        let _permit = permit;
        let mut handler = StreamHandler {
            services: &services,
            connection: &connection,
            address,
            outbound: &outbound,
            session: None,
        };
        let Err(end) = tokio::select! {
            cause = services.availability.disconnect(ClientKind::Stream) => Err(handler.disconnect(cause)),
            cause = connection.disconnect_requested() => Err(handler.disconnect(cause)),
            () = outbound.closed() => Err(End::Closed),
            ended = handler.run(inbound) => ended,
        };
        let status = handler.finish(end);
        tracing::debug!(connection = connection.id, "stream ended: {}", status.message());
        status
    });
    Ok(framing::stream_response(ReceiverStream::new(pushes), async {
        task.await.unwrap_or_else(|_| client_closed())
    }))
}

struct StreamHandler<'a> {
    services: &'a Services,
    connection: &'a Connection,
    address: IpAddr,
    outbound: &'a mpsc::Sender<Bytes>,
    session: Option<Arc<Session>>,
}

impl StreamHandler<'_> {
    async fn run(&mut self, mut inbound: Inbound) -> Result<Infallible, End> {
        let session = self.set_up(&mut inbound).await?;
        tokio::select! {
            ended = self.receive_acks(&session, &mut inbound) => ended,
            ended = self.push_configs(&session) => ended,
            // Boxed, so that a connection for configs does not pay for it.
            Some(ended) = async { Some(Box::pin(self.push_services(session.naming.as_deref()?)).await) } => ended,
            () = self.connection.replaced(&session) => Err(Status::unavailable("a later stream replaced this one").into()),
        }
    }

    async fn set_up(&mut self, inbound: &mut Inbound) -> Result<Arc<Session>, End> {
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

        let labels = Arc::new(labels);
        let is_for_naming = labels.get("module").is_some_and(|module| module == "naming");
        let session = Arc::new(Session {
            naming: is_for_naming.then(|| self.open_naming_session(labels.clone()).into()),
            labels,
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

    fn open_naming_session(&self, labels: Arc<Labels>) -> NamingSession {
        let caller = Caller { address: self.address, labels, tag: None, credentials: Credentials::None };
        let (client, naming) =
            (Arc::new(ClientInfo::new(self.connection.id.clone(), &caller)), &self.services.naming);
        NamingSession {
            provider: naming.instances.open_session(client.clone()),
            subscriber: naming.discovery.new_subscriber(client),
        }
    }

    /// Messages other than acks are dropped, as Nacos and its SDKs do.
    async fn receive_acks(&self, session: &Session, inbound: &mut Inbound) -> Result<Infallible, End> {
        loop {
            let Ok(Ack { request_id, result_code: replies::RESULT_OK }) =
                self.receive(inbound).await?.parse().await
            else {
                continue;
            };
            let listing_id = request_id.strip_prefix(LIST_PUSH_ID).and_then(|id| id.parse().ok());
            if let Ok(notification_id) = request_id.parse() {
                session.listener.acked(notification_id);
            } else if let Some((naming, listing_id)) = session.naming.as_ref().zip(listing_id) {
                naming.subscriber.acked(listing_id);
            } else if let Some(naming) = session.naming.as_ref().filter(|_| request_id == PROBE_ID) {
                naming.provider.probe_answered();
            } else if let Some(push) =
                CONFIGS.after_ack(&request_id).or_else(|| SERVICES.after_ack(&request_id))
            {
                self.send(push).await?;
            }
        }
    }

    async fn push_configs(&self, session: &Session) -> Result<Infallible, End> {
        loop {
            tokio::select! {
                PushBatch { notifications, deltas } = session.listener.next_pushes() => {
                    for notification in &notifications {
                        self.send(replies::change_notification(notification)).await?;
                    }
                    for delta in &deltas {
                        self.send_all(config_pushes::of_watch(delta)).await?;
                    }
                }
                () = self.connection.probe_due() => self.send(replies::client_detection(IDLE_PROBE_ID)).await?,
            }
        }
    }

    async fn push_services(
        &self,
        NamingSession { provider, subscriber }: &NamingSession,
    ) -> Result<Infallible, End> {
        let push = async {
            loop {
                tokio::select! {
                    push = subscriber.next_push() => match push {
                        NamingPush::List(listing) => self.send_frame(naming_pushes::list(&listing)).await?,
                        NamingPush::Deltas(deltas) => {
                            for delta in &deltas {
                                self.send_all(naming_pushes::of_watch(delta)).await?;
                            }
                        }
                    },
                    () = provider.probe_due() => self.send(replies::client_detection(PROBE_ID)).await?,
                }
            }
        };
        tokio::select! {
            ended = push => ended,
            cause = provider.expired() => Err(self.disconnect(cause)),
        }
    }

    /// Makes the client reconnect. The C# SDK reconnects only on a `ConnectResetRequest`, and the others on the
    /// error that ends the stream. The Java SDK must not get both: it would reconnect twice, and could lose its
    /// listens.
    fn disconnect(&self, cause: impl ToString) -> End {
        if self.session.as_ref().is_some_and(|session| session.is_from(CSHARP_SDK)) {
            self.outbound.try_send(frame(&replies::connect_reset())).ok();
        }
        Status::unavailable(cause.to_string()).into()
    }

    /// Ends the session, and returns the status with which the stream ends.
    fn finish(&self, end: End) -> Status {
        if let Some(session) = &self.session {
            let closing = matches!(end, End::Closed).then(|| self.connection.closing(session)).flatten();
            session.naming.iter().for_each(|naming| naming.provider.close(closing));
            self.connection.end(session);
        }
        match end {
            End::Closed => client_closed(),
            End::ByNode(status) => status,
        }
    }

    async fn receive(&self, inbound: &mut Inbound) -> Result<Frame, End> {
        let payload = inbound.next().await.ok_or(End::Closed)??;
        self.connection.mark_active();
        Ok(payload.try_into()?)
    }

    async fn send_all(&self, pushes: Vec<Payload>) -> Result<(), End> {
        for push in pushes {
            self.send(push).await?;
        }
        Ok(())
    }

    async fn send(&self, push: Payload) -> Result<(), End> {
        self.send_frame(frame(&push)).await
    }

    async fn send_frame(&self, push: Bytes) -> Result<(), End> {
        // Boxed, as the timer would enlarge the future of every stream.
        let sent = match self.outbound.try_send(push) {
            Err(TrySendError::Full(push)) => Box::pin(timeout(STALL_MAX, self.outbound.send(push))).await,
            sent => return sent.map_err(|_| End::Closed),
        };
        sent.inspect_err(|_| self.connection.abort()).ok().and_then(Result::ok).ok_or(End::Closed)
    }
}

fn client_closed() -> Status {
    Status::unavailable("the client closed the stream")
}
