//! kube's client over our own connections: a pool of HTTP/1 ones, and shared HTTP/2 ones.

use std::sync::Arc;

use futures::future::{BoxFuture, FutureExt, TryFutureExt};
use http::header::DATE;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use jiff::Timestamp;
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use super::credentials::Credentials;
use super::dial::{Connector, Dialer};
use super::shared_connection::SharedConnection;
use crate::clock;

/// A connection keeps the largest buffer that it ever needed, which after a list would be half a
/// MiB. This is also the most that a reply's headers may take.
const BUFFER_BYTES: usize = 32 * 1024;
/// As many as there are writes in flight. Slow handshakes make the pool open more than it needs.
const IDLE_CONNECTIONS: usize = 24;

struct Transport {
    dialer: Dialer,
    pool: Client<Connector, Body>,
}

/// A request goes over the [`SharedConnection`] among its extensions, if it has one.
pub fn client(config: kube::Config) -> Result<kube::Client, String> {
    let Credentials { header, tls } = Credentials::of(&config)?;
    let dialer = Dialer::new(&config, tls)?;
    let pool = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_max_idle_per_host(IDLE_CONNECTIONS)
        .http1_max_buf_size(BUFFER_BYTES)
        .build(dialer.http1());
    let transport = Arc::new(Transport { dialer, pool });
    let send = move |request| transport.send(request);
    let impersonation = config.extra_headers_layer();
    let impersonation = impersonation.or(Err("a name to act as holds a control character"))?;
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(header)
        .layer(impersonation)
        .service_fn(send);
    Ok(kube::Client::new(service, config.default_namespace))
}

type PendingReply = BoxFuture<'static, Result<Response<Incoming>, BoxError>>;

impl Transport {
    fn send(self: &Arc<Self>, mut request: Request<Body>) -> PendingReply {
        let sent = Timestamp::now();
        let read_clock = move |reply: &Response<Incoming>| {
            if let Some(date) = reply.headers().get(DATE) {
                clock::learn(date, sent);
            }
        };
        match request.extensions_mut().remove() {
            None => {
                let reply = self.pool.request(request).err_into();
                reply.inspect_ok(read_clock).boxed()
            }
            Some(connection) => {
                let reply = self.clone().share(connection, request);
                reply.inspect_ok(read_clock).boxed()
            }
        }
    }

    async fn share(
        self: Arc<Self>,
        connection: Arc<SharedConnection>,
        request: Request<Body>,
    ) -> Result<Response<Incoming>, BoxError> {
        match connection.send(&self.dialer, request).await? {
            Ok(reply) => Ok(reply),
            Err(request) => Ok(self.pool.request(request).await?),
        }
    }
}
