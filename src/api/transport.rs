//! kube's client with two settings that its own builder does not offer.

use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder};

/// A connection keeps the largest buffer that it ever needed, which after a list would be half a
/// MiB. This is also the most that a reply's headers may take.
const BUFFER_BYTES: usize = 64 * 1024;

pub fn client(config: kube::Config) -> kube::Result<kube::Client> {
    // Only kube's builder knows the kinds of proxy and their credentials.
    if config.proxy_url.is_some() {
        return config.try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_connect_timeout(config.connect_timeout);
    // Or the end of a request may wait for the acknowledgement of what went before.
    tcp.set_nodelay(true);
    let connections = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(BUFFER_BYTES)
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(connections);
    Ok(kube::Client::new(service, config.default_namespace))
}
