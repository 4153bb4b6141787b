//! Which proxy leads to the API server, by kubectl's rules.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

const UNUSABLE: &str = "the proxy is not a URL that begins with http, https or socks5";

/// The kubeconfig's `proxy-url`, else what the environment names for `server`.
pub(super) fn choose(named: Option<&str>, server: &Uri) -> Result<Option<Uri>, &'static str> {
    let url = match named.filter(|url| !url.is_empty()) {
        Some(url) => Some(url.to_owned()),
        None if is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) => None,
        None if server.scheme_str() == Some("https") => variable("HTTPS_PROXY"),
        None => variable("HTTP_PROXY"),
    };
    url.map(|url| url.parse().or(Err(UNUSABLE))).transpose()
}

/// Takes a proxy's URL apart into its address and its credentials.
pub(super) fn parse(url: &Uri) -> Result<Intercept, &'static str> {
    // The matcher is hyper's only parser of these, and it is asked about a destination.
    let anywhere = Uri::from_static("https://anywhere");
    let matcher = Matcher::builder().all(url.to_string()).build();
    let is_spoken = |it: &Intercept| !matches!(it.uri().scheme_str(), Some("socks4" | "socks4a"));
    matcher
        .intercept(&anywhere)
        .filter(is_spoken)
        .ok_or(UNUSABLE)
}

fn variable(name: &str) -> Option<String> {
    let read = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    read(name).or_else(|| read(&name.to_lowercase()))
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    if host == "localhost" || address.is_ok_and(|it| it.to_canonical().is_loopback()) {
        return true;
    }
    // hyper follows curl, which knows neither ports nor `*.`, and whose `*` leaves out addresses.
    let is_https = server.scheme_str() == Some("https");
    let port = server.port_u16().unwrap_or(if is_https { 443 } else { 80 });
    let port = format!(":{port}");
    let entries = no_proxy.split(',').map(|entry| match entry.trim() {
        "*" => "*,0.0.0.0/0,::/0",
        entry => {
            let entry = entry.strip_suffix(&port).unwrap_or(entry);
            entry.trim_start_matches('*').trim_matches(['[', ']'])
        }
    });
    let entries = entries.collect::<Vec<_>>().join(",");
    let matcher = Matcher::builder().all("http://proxy").no(entries).build();
    matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, expected) in [
            ("https://localhost:6443", "", true),
            ("https://127.0.0.2", "", true),
            ("https://[::1]:6443", "", true),
            ("https://api.example", "", false),
            ("https://api.example", "other,", false),
            ("https://api.example", " other, ,api.example,", true),
            ("https://api.example", "example", true),
            ("https://api.example", ".example", true),
            ("https://api.example", "*.example", true),
            ("https://api.example", "pi.example", false),
            ("https://api.example", "api.example:443", true),
            ("https://api.example", "api.example:6443", false),
            ("https://api.example", "*", true),
            ("https://10.1.2.3", "*", true),
            ("https://10.1.2.3", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://10.1.2.3", "10.1.2.4,not a host", false),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
        ] {
            let is_exempt = is_exempt(&server.parse().unwrap(), no_proxy);
            assert_eq!(is_exempt, expected, "{server} with {no_proxy:?}");
        }
    }
}
