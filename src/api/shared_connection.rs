//! One HTTP/2 connection that many watches share. It is opened at first use, and again if it ends.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::client::legacy::connect::Connection as _;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::Body;
use tokio::sync::Mutex;
use tower::BoxError;

use super::dial::Dialer;

/// The API server allows 100 streams on a connection, and hyper makes any more wait. The rest is
/// room for streams that are still closing.
pub(super) const WATCHES_PER_CONNECTION: usize = 90;
/// The most that one watch can have received and not read. The connection's window is the sum, so
/// a watch that is not being read holds up no other.
const STREAM_WINDOW: u32 = 128 * 1024;
/// A connection that has been silent this long is pinged, and has this long to answer.
const PING_AFTER: Duration = Duration::from_secs(30);
const PING_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Default)]
enum ConnectionState {
    #[default]
    Closed,
    Open(SendRequest<Body>),
    /// The server, or something before it, speaks only HTTP/1.
    Declined,
}

#[derive(Default)]
pub(super) struct SharedConnection {
    state: Mutex<ConnectionState>,
    is_pinged: AtomicBool,
}

impl SharedConnection {
    /// Whether the server has agreed to HTTP/2, so that pings find out a dead connection.
    pub fn is_pinged(&self) -> bool {
        self.is_pinged.load(Ordering::Relaxed)
    }

    /// Gives the request back if it must go over HTTP/1.
    pub async fn send(
        &self,
        dialer: &Dialer,
        mut request: Request<Body>,
    ) -> Result<Result<Response<Incoming>, Request<Body>>, BoxError> {
        let mut may_retry = true;
        loop {
            let Some(mut sender) = self.sender(dialer, request.uri().clone()).await? else {
                return Ok(Err(request));
            };
            let mut error = match sender.try_send_request(request).await {
                Ok(reply) => return Ok(Ok(reply)),
                Err(error) => error,
            };
            // A request that is handed back never left: the connection was just ending.
            match error.take_message() {
                Some(unsent) if std::mem::take(&mut may_retry) => request = unsent,
                _ => return Err(error.into_error().into()),
            }
        }
    }

    async fn sender(
        &self,
        dialer: &Dialer,
        server: Uri,
    ) -> Result<Option<SendRequest<Body>>, BoxError> {
        let mut state = self.state.lock().await;
        match &*state {
            ConnectionState::Open(sender) if !sender.is_closed() => {
                return Ok(Some(sender.clone()));
            }
            ConnectionState::Declined => return Ok(None),
            ConnectionState::Open(_) | ConnectionState::Closed => {}
        }
        let sender = open(dialer, server).await?;
        self.is_pinged.store(sender.is_some(), Ordering::Relaxed);
        *state = sender
            .clone()
            .map_or(ConnectionState::Declined, ConnectionState::Open);
        Ok(sender)
    }
}

async fn open(dialer: &Dialer, server: Uri) -> Result<Option<SendRequest<Body>>, BoxError> {
    let socket = dialer.offer_http2(server).await?;
    if !socket.connected().is_negotiated_h2() {
        return Ok(None);
    }
    let (sender, connection) = Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(STREAM_WINDOW * WATCHES_PER_CONNECTION as u32)
        .keep_alive_interval(PING_AFTER)
        .keep_alive_timeout(PING_DEADLINE)
        .keep_alive_while_idle(true)
        .handshake(socket)
        .await?;
    // Its failure reaches each of its streams.
    tokio::spawn(connection);
    Ok(Some(sender))
}
