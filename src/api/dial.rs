//! Opens a connection to the API server: TCP, then a proxy's tunnel if there is one, then TLS.

use std::io::ErrorKind;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::Uri;
use hyper_rustls::{
    DefaultServerNameResolver, FixedServerNameResolver, HttpsConnector, MaybeHttpsStream,
    ResolveServerName,
};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt, service_fn};

use super::error::root_cause;
use super::proxy;

const SOCKS_PORT: u16 = 1080;

/// One type for every route, so that the program holds one copy of the HTTP client. It is
/// encrypted here only if it leads to an `https` proxy.
pub(super) type Socket = MaybeHttpsStream<TokioIo<TcpStream>>;
type Route = BoxCloneSyncService<Uri, Socket, BoxError>;
pub(super) type Connector = HttpsConnector<Route>;

pub(super) struct Dialer {
    route: Route,
    tls: Arc<ClientConfig>,
    server_name: Arc<dyn ResolveServerName + Send + Sync>,
}

impl Dialer {
    pub fn new(config: &kube::Config, tls: ClientConfig) -> Result<Self, String> {
        let tls = Arc::new(tls);
        let server_name: Arc<dyn ResolveServerName + Send + Sync> = match &config.tls_server_name {
            Some(name) => {
                let name = name.clone().try_into();
                let name = name.or(Err("tls-server-name is not a host's name"))?;
                Arc::new(FixedServerNameResolver::new(name))
            }
            None => Arc::new(DefaultServerNameResolver::default()),
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_connect_timeout(config.connect_timeout);
        // Or the end of a request may wait for the acknowledgement of what went before.
        tcp.set_nodelay(true);

        let route = match &config.proxy_url {
            None => Route::new(tcp.map_response(Socket::Http).map_err(BoxError::from)),
            Some(url) => {
                let proxy = proxy::parse(url)?;
                // As in kubectl, an `https` proxy is held to the cluster's own TLS settings.
                let to_proxy = HttpsConnector::new(tcp, tls.clone(), false, server_name.clone());
                Route::new(service_fn(move |server| {
                    through(proxy.clone(), to_proxy.clone(), server)
                }))
            }
        };
        Ok(Self {
            route,
            tls,
            server_name,
        })
    }

    pub fn http1(&self) -> Connector {
        self.connector(self.tls.clone())
    }

    /// Leaves the choice of HTTP/2 or HTTP/1 to the server.
    pub fn offer_http2(
        &self,
        server: Uri,
    ) -> BoxFuture<'static, Result<MaybeHttpsStream<Socket>, BoxError>> {
        let mut tls = ClientConfig::clone(&self.tls);
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Box::pin(self.connector(Arc::new(tls)).oneshot(server))
    }

    fn connector(&self, tls: Arc<ClientConfig>) -> Connector {
        HttpsConnector::new(self.route.clone(), tls, false, self.server_name.clone())
    }
}

async fn through(
    proxy: Intercept,
    to_proxy: HttpsConnector<HttpConnector>,
    server: Uri,
) -> Result<Socket, BoxError> {
    let socket = tunnel(&proxy, to_proxy, server).await;
    let blame = |error: BoxError| format!("proxy {}: {}", proxy.uri(), root_cause(&*error)).into();
    socket.map_err(blame)
}

async fn tunnel(
    proxy: &Intercept,
    to_proxy: HttpsConnector<HttpConnector>,
    server: Uri,
) -> Result<Socket, BoxError> {
    let url = proxy.uri().clone();
    if matches!(url.scheme_str(), Some("http" | "https")) {
        let mut tunnel = Tunnel::new(url, to_proxy);
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        return Ok(tunnel.oneshot(server).await?);
    }
    // It is given an open socket, because its error would hide why one cannot be opened.
    let (host, port) = (url.host().unwrap_or_default(), url.port_u16());
    let address = format!("http://{host}:{}", port.unwrap_or(SOCKS_PORT)).parse()?;
    let mut socket = Some(to_proxy.oneshot(address).await?);
    let opened =
        service_fn(move |_| std::future::ready(socket.take().ok_or(ErrorKind::NotConnected)));
    let mut socks = SocksV5::new(url, opened);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.into(), password.into());
    }
    Ok(socks.oneshot(server).await?)
}
