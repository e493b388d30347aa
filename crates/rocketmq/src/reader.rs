//! Reads frames from a socket, within the node's limits on time and memory.

use std::time::Duration;

use base::budget::{BodyReservation, Budget, Call};
use futures::TryFutureExt;
use gateway::Gateway;
use service::{RouteRight, RouteSession};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, timeout_at};

use crate::error::{ConnectionEnd, Malformed};
use crate::frame::{Header, Prefix};
use crate::request::{ACCESS_KEY, BODY_BYTES_MAX, Code, REGISTRATION_BYTES_MAX, Request};

/// As in RocketMQ. Clients poll every 30 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const BUFFER_BYTES: usize = 4 << 10;
const READ_BYTES_MAX: usize = 256 << 10;
/// The approximate memory that a call uses besides its frame.
const CALL_BYTES: usize = 4 << 10;
/// A header of many short fields takes this much more memory when it is decoded.
const HEADER_GROWTH: usize = 16;

pub struct Incoming {
    pub request: Request,
    /// It holds the request's memory.
    pub call: Call,
    pub began: Instant,
}

pub struct FrameReader<'a, R> {
    socket: BufReader<R>,
    gateway: &'a Gateway,
    budget: &'a Budget,
    session: &'a RouteSession,
}

impl<'a, R: AsyncRead + Unpin> FrameReader<'a, R> {
    pub fn new(socket: R, gateway: &'a Gateway, budget: &'a Budget, session: &'a RouteSession) -> Self {
        Self { socket: BufReader::with_capacity(BUFFER_BYTES, socket), gateway, budget, session }
    }

    /// Returns the next frame, and the reader for the rest.
    pub async fn next(mut self) -> Result<(Incoming, Self), ConnectionEnd> {
        let mut prefix = [0; Prefix::BYTES];
        within(Instant::now() + IDLE_TIMEOUT, async { Ok(self.socket.read_exact(&mut prefix).await?) })
            .await?;
        let Prefix { encoding, header_bytes, body_bytes } = Prefix::decode(prefix)?;
        let too_large = |limit| Malformed::TooLarge { part: "body", bytes: body_bytes, limit }.into();
        if body_bytes > REGISTRATION_BYTES_MAX {
            return Err(too_large(REGISTRATION_BYTES_MAX));
        }

        let (call, began) = (Call::new(self.budget), Instant::now());
        let mut reserved = BodyReservation::of(&call);
        let header = self.read_part(header_bytes, &mut reserved).await?;
        call.wait_for(CALL_BYTES + header_bytes * HEADER_GROWTH).await?;
        let header = Header::decode(encoding, &header)?;
        if body_bytes > BODY_BYTES_MAX {
            if header.code != Code::Register as i32 {
                return Err(too_large(BODY_BYTES_MAX));
            }
            // A stranger must not take up the memory that the brokers need for their registrations.
            self.session.check_claim(RouteRight::Register, header.fields.get(ACCESS_KEY))?;
        }
        let body = self.read_part(body_bytes, &mut reserved).await?.into();
        Ok((Incoming { request: Request { encoding, header, body }, call, began }, self))
    }

    /// Memory and time are granted as bytes arrive, so a large length alone gets neither.
    ///
    /// A close within a frame does not count as the client's death, as a broker gives up on an upload that is slow.
    async fn read_part(
        &mut self,
        length: usize,
        reserved: &mut BodyReservation,
    ) -> Result<Vec<u8>, ConnectionEnd> {
        let (mut bytes, began) = (Vec::new(), Instant::now());
        while bytes.len() < length {
            let start = bytes.len();
            let more = (length - start).min(start.clamp(BUFFER_BYTES, READ_BYTES_MAX));
            reserved.add(more).await?;
            bytes.resize(start + more, 0);
            let deadline = began + self.gateway.body_timeout(start);
            within(deadline, self.socket.read_exact(&mut bytes[start..]).map_err(ConnectionEnd::Io)).await?;
        }
        Ok(bytes)
    }
}

pub async fn within<T>(
    deadline: Instant,
    work: impl Future<Output = Result<T, ConnectionEnd>>,
) -> Result<T, ConnectionEnd> {
    timeout_at(deadline, work).await.unwrap_or(Err(ConnectionEnd::TimedOut))
}
