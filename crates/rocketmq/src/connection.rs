//! Serves one connection, on which calls overlap and replies go out as they are ready.

use std::convert::Infallible;
use std::sync::Arc;

use base::budget::{self, Reservation};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use gateway::{Accepted, Certificates, Gateway, Rejection, Socket};
use model::FailureKind;
use service::{RouteSession, Services};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::time::Instant;

use crate::calls;
use crate::error::{CallError, ConnectionEnd};
use crate::frame::Header;
use crate::reader::{FrameReader, Incoming, within};
use crate::replies::{Reply, Status};
use crate::request::Code;

/// A call counts until its reply is sent.
const CALLS_PER_CONNECTION_MAX: usize = 64;

struct Connection {
    services: Arc<Services>,
    session: RouteSession,
    /// Writes take effect in the order in which they came, or a registration could overtake the broker's leaving.
    writing: Mutex<()>,
}

/// A frame, and the memory that it holds until it is sent.
type Outgoing = (Vec<u8>, Reservation);

/// Serves until the gateway closes. `tls` replaces the gateway's own on this port.
pub async fn serve(
    listener: TcpListener,
    gateway: Arc<Gateway>,
    tls: Option<Certificates>,
    services: Arc<Services>,
) {
    let serve = move |socket, accepted| serve_connection(services.clone(), socket, accepted);
    gateway.accept_with(listener, tls, "rocketmq", serve).await;
}

async fn serve_connection(services: Arc<Services>, socket: Socket, accepted: Accepted) {
    let Accepted { gateway, peer, .. } = &accepted;
    if let Some(rejection) = accepted.rejection {
        match rejection {
            Rejection::NeedsTls => services.metrics.routes.count_call("connect", "needs_tls"),
            _ => _ = services.metrics.shed.inc(),
        }
        return tracing::debug!("refusing {peer} on the name server's port: {rejection}");
    }
    let session = services.routes.sessions.open(peer.ip(), |name| gateway::is_certified(&socket, name));
    let connection = Connection { services, session, writing: Mutex::new(()) };
    let Some(Err(end)) = gateway.closing.run_until_cancelled(connection.run(socket, gateway)).await else {
        return;
    };
    tracing::debug!("the connection of {peer} to the name server's port ends: {end}");
    match end {
        // A proxy may close a connection for reasons of its own.
        ConnectionEnd::ByClient if !accepted.is_proxied() => connection.session.closed_by_client(),
        ConnectionEnd::Malformed(_) => _ = connection.services.metrics.routes.malformed_frames.inc(),
        ConnectionEnd::OverBudget(_) => _ = connection.services.metrics.shed.inc(),
        _ => {}
    }
}

impl Connection {
    /// The end of the connection cancels its calls. Their caller has given up, and they may be out of date.
    ///
    /// Calls go on while a client is slow to read, as they may hold places in queues that the whole node shares.
    async fn run(&self, socket: Socket, gateway: &Gateway) -> Result<Infallible, ConnectionEnd> {
        let (reading, mut sending) = tokio::io::split(socket);
        let (places, (outbox, mut ready)) =
            (Semaphore::new(CALLS_PER_CONNECTION_MAX), mpsc::unbounded_channel());
        let receive = async {
            let frames = stream::try_unfold(
                FrameReader::new(reading, gateway, &self.services.budget, &self.session),
                |reader| async {
                    let place = places.acquire().await;
                    let (incoming, reader) = reader.next().await?;
                    Ok(Some(((incoming, place), reader)))
                },
            );
            let calls = frames.try_for_each_concurrent(None, |(incoming, place)| {
                self.answer(incoming).map_ok(|reply| _ = reply.map(|reply| outbox.send((reply, place))))
            });
            calls.boxed().await.and(Err(ConnectionEnd::ByClient))
        };
        let send = async {
            let mut replies = Vec::new();
            loop {
                // One system call sends all the frames that are ready.
                ready.recv_many(&mut replies, CALLS_PER_CONNECTION_MAX).await;
                let bytes =
                    itertools::concat(replies.iter_mut().map(|((frame, _), _)| std::mem::take(frame)));
                let send = async { Ok(sending.write_all(&bytes).await.and(sending.flush().await)?) };
                within(Instant::now() + gateway.body_timeout(bytes.len()), send).await?;
                replies.clear();
            }
        };
        tokio::select! {
            biased;
            end = receive => end,
            end = send => end,
        }
    }

    async fn answer(&self, incoming: Incoming) -> Result<Option<Outgoing>, ConnectionEnd> {
        let Incoming { request, call, began } = incoming;
        if request.header.is_reply() {
            return Ok(None);
        }
        let (is_write, request) = (request.code().is_some_and(Code::is_write), Arc::new(request));
        let _turn = if is_write { Some(self.writing.lock().await) } else { None };
        let work = async {
            let caller = self.session.begin_call(began, request.signature()).await;
            calls::answer(&self.services.routes, &caller, &request).await
        };
        let reply = call.run(budget::WAIT_MAX, work).await.or_else(|error| failure(error, is_write));
        let result = reply.as_ref().map_or("closed", |reply| reply.status.into());
        self.services.metrics.routes.count_call(request.code().map_or("other", Into::into), result);
        let Reply { status, remark, fields, body } = reply?;
        if request.header.is_one_way() {
            return Ok(None);
        }
        let header = Header { remark, fields, ..Header::reply_to(&request.header, status as i32) };
        let mut frame = header.encode(request.encoding, body.len());
        frame.extend(body);
        let memory = call.keep_only(frame.len())?;
        Ok(Some((frame, memory)))
    }
}

fn failure(error: CallError, is_write: bool) -> Result<Reply, ConnectionEnd> {
    let status = match &error {
        CallError::UnknownCode(_) => Status::UnknownCode,
        CallError::Service(cause) => match cause.kind() {
            FailureKind::Denied => Status::Denied,
            FailureKind::Unavailable | FailureKind::TooFast => Status::Busy,
            _ => Status::Error,
        },
        _ => Status::Error,
    };
    match error {
        CallError::Service(cause) if status == Status::Busy && !is_write => {
            Err(ConnectionEnd::Unanswered(cause))
        }
        error => Ok(Reply::failure(status, error)),
    }
}
