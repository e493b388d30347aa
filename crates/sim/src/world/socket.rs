//! TCP over the simulated links. Bytes arrive in order, however late, until the connection is reset.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use base::net::{Acceptor, ByteStream};
use bytes::{Buf, Bytes};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use promises::operation::{NodeIndex, Time};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::{mpsc, oneshot};

use crate::world::network::{Links, RETRANSMIT_AFTER};
use crate::world::os::now;
use crate::world::process::{End, Process};

pub struct Tcp {
    pub links: Arc<Links>,
    listeners: Mutex<BTreeMap<NodeIndex, (Arc<Process>, Backlog)>>,
    connections: Mutex<Vec<Weak<Connection>>>,
}

type Backlog = mpsc::UnboundedSender<Socket>;

pub struct Listener(mpsc::UnboundedReceiver<Socket>);

struct Connection {
    links: Arc<Links>,
    nodes: [NodeIndex; 2],
    sides: Mutex<[Side; 2]>,
}

#[derive(Default)]
struct Side {
    /// What this side has sent and the other has not got, each with its earliest time of arrival.
    sent: VecDeque<(Time, Segment)>,
    is_retransmitting: bool,
    received: VecDeque<Bytes>,
    reader: Option<Waker>,
    has_got_fin: bool,
    is_reset: bool,
    is_closed: bool,
}

enum Segment {
    Data(Bytes),
    Fin,
    Reset,
}

struct Socket {
    connection: Arc<Connection>,
    side: usize,
    process: Arc<Process>,
}

impl Tcp {
    pub fn new(links: Arc<Links>) -> Self {
        Self { links, listeners: Mutex::default(), connections: Mutex::default() }
    }

    pub fn listen(&self, process: &Arc<Process>) -> Listener {
        let (backlog, accepted) = mpsc::unbounded_channel();
        self.listeners.lock().insert(process.node, (process.clone(), backlog));
        Listener(accepted)
    }

    /// If a packet of the handshake is dropped, this never returns. The caller gives up before TCP would retry.
    pub async fn connect(
        self: Arc<Self>,
        from: Arc<Process>,
        to: NodeIndex,
    ) -> io::Result<Box<dyn ByteStream>> {
        let (links, (answer, answered)) = (self.links.clone(), oneshot::channel());
        let round_trip = links.latency(from.node, to) + links.latency(to, from.node);
        links.world.events.add(round_trip, move || {
            if from.is_alive() && self.links.carries(from.node, to) && self.links.carries(to, from.node) {
                answer.send(self.open(from, to)).ok();
            }
        });
        match answered.await {
            Ok(Some(socket)) => Ok(Box::new(socket)),
            Ok(None) => Err(io::ErrorKind::ConnectionRefused.into()),
            Err(_) => std::future::pending().await,
        }
    }

    /// Resets the open connections whose caller and listener are `chosen`, and returns how many there were.
    pub fn reset(&self, mut chosen: impl FnMut([NodeIndex; 2]) -> bool) -> usize {
        let all: Vec<_> = self.connections.lock().iter().filter_map(Weak::upgrade).collect();
        all.iter().filter(|connection| connection.is_open() && chosen(connection.nodes)).fold(
            0,
            |count, one| {
                one.sides.lock().iter_mut().for_each(|side| side.receive(Segment::Reset));
                count + 1
            },
        )
    }

    fn open(&self, from: Arc<Process>, to: NodeIndex) -> Option<Socket> {
        let listener = self.listeners.lock().get(&to).cloned();
        let (server, backlog) =
            listener.filter(|(server, _)| server.is_alive() && !self.links.refuses(from.node, to))?;
        let connection = Arc::new(Connection {
            links: self.links.clone(),
            nodes: [from.node, to],
            sides: Mutex::default(),
        });
        backlog.send(Socket { connection: connection.clone(), side: 1, process: server }).ok()?;
        let mut connections = self.connections.lock();
        connections.retain(|known| known.strong_count() > 0);
        connections.push(Arc::downgrade(&connection));
        Some(Socket { connection, side: 0, process: from })
    }
}

impl Acceptor for Listener {
    fn next_connection(&mut self) -> BoxFuture<'_, Box<dyn ByteStream>> {
        Box::pin(async {
            match self.0.recv().await {
                Some(socket) => Box::new(socket) as _,
                None => std::future::pending().await,
            }
        })
    }
}

impl Connection {
    fn is_open(&self) -> bool {
        self.sides.lock().iter().all(|side| !side.is_closed && !side.is_reset)
    }

    fn send(self: &Arc<Self>, from: usize, segment: Segment) {
        let (latency, this) = (self.links.latency(self.nodes[from], self.nodes[1 - from]), self.clone());
        self.sides.lock()[from].sent.push_back((now() + latency, segment));
        self.links.world.events.add(latency, move || this.deliver(from));
    }

    /// Hands over the segments that are due. One that is late holds up all that follow it.
    fn deliver(self: Arc<Self>, from: usize) {
        let mut sides = self.sides.lock();
        if sides[1 - from].is_reset || sides.iter().all(|side| side.is_closed) || sides[from].sent.is_empty()
        {
            return;
        }
        if !self.links.carries(self.nodes[from], self.nodes[1 - from]) {
            if !std::mem::replace(&mut sides[from].is_retransmitting, true) {
                let this = self.clone();
                self.links.world.events.add(RETRANSMIT_AFTER, move || {
                    this.sides.lock()[from].is_retransmitting = false;
                    this.deliver(from);
                });
            }
            return;
        }
        let mut is_unwanted = false;
        while let Some((_, segment)) = sides[from].sent.pop_front_if(|(arrival, _)| *arrival <= now()) {
            is_unwanted |= sides[1 - from].is_closed && matches!(segment, Segment::Data(_));
            sides[1 - from].receive(segment);
        }
        drop(sides);
        if is_unwanted {
            self.send(1 - from, Segment::Reset);
        }
    }
}

impl Side {
    fn receive(&mut self, segment: Segment) {
        match segment {
            Segment::Data(bytes) => self.received.push_back(bytes),
            Segment::Fin => self.has_got_fin = true,
            Segment::Reset => self.is_reset = true,
        }
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let side = &mut self.connection.sides.lock()[self.side];
        if side.is_reset {
            return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
        }
        if let Some(bytes) = side.received.front_mut() {
            let length = bytes.len().min(buffer.remaining());
            buffer.put_slice(&bytes[..length]);
            bytes.advance(length);
            side.received.pop_front_if(|bytes| bytes.is_empty());
        } else if !side.has_got_fin {
            side.reader = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }
}

/// A write never waits. The flow control of HTTP/2 bounds what is under way.
impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.connection.sides.lock()[self.side].is_reset {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        }
        self.process.may_crash();
        if self.process.is_alive() && !bytes.is_empty() {
            self.process.world.trace.add(crc32fast::hash(bytes));
            self.connection.send(self.side, Segment::Data(Bytes::copy_from_slice(bytes)));
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.process.is_alive() {
            self.connection.send(self.side, Segment::Fin);
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        let mut sides = self.connection.sides.lock();
        sides[self.side].is_closed = true;
        if self.process.how_ended() == Some(End::PowerCut) {
            let sent = &mut sides[self.side].sent;
            sent.truncate(self.process.world.below(sent.len() + 1));
        } else {
            drop(sides);
            self.connection.send(self.side, Segment::Fin);
        }
    }
}
