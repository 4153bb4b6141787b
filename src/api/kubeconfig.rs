//! Reads the kubeconfig by kubectl's rules.
//!
//! kube's own loader fails on a missing file in `KUBECONFIG`, and on a `NO_PROXY` that it cannot
//! parse, and it has no way to leave those variables unread.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::proxy;

/// The files to merge: those of `KUBECONFIG`, else `~/.kube/config`.
pub(super) fn usual_paths() -> Vec<PathBuf> {
    let variable = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let paths = std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty());
    let paths: Vec<_> = paths.collect();
    if !paths.is_empty() {
        return paths;
    }
    // A container's user may be unable even to look into the folder that `HOME` names.
    let default = std::env::home_dir().map(|home| home.join(".kube/config"));
    default.into_iter().filter(|path| path.exists()).collect()
}

/// `None` if the files are all missing or hold nothing.
pub(super) fn merge(paths: &[PathBuf]) -> Result<Option<Kubeconfig>, String> {
    let mut merged = Kubeconfig::default();
    for path in paths {
        let mut file = match Kubeconfig::read_from(path) {
            Err(KubeconfigError::ReadConfig(error, _)) if error.kind() == ErrorKind::NotFound => {
                continue;
            }
            file => file.map_err(|error| describe(&error, path))?,
        };
        // kubectl writes this into a file that has no current context.
        file.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(file).map_err(|error| describe(&error, path))?;
    }
    let is_blank = merged.current_context.is_none()
        && merged.contexts.is_empty()
        && merged.clusters.is_empty();
    Ok((!is_blank).then_some(merged))
}

pub(super) fn read(path: &Path) -> Result<Kubeconfig, String> {
    Kubeconfig::read_from(path).map_err(|error| describe(&error, path))
}

/// A YAML error is reduced to its place: it quotes the file, which holds credentials.
fn describe(error: &KubeconfigError, path: &Path) -> String {
    let path = path.display();
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => format!(
                "{path} is not valid at line {}, column {}",
                at.line(),
                at.column()
            ),
            None => format!("{path} is not valid"),
        },
        KubeconfigError::ReadConfig(error, _) => format!("cannot read {path}: {error}"),
        error => format!("{path}: {error}"),
    }
}

/// What `context`, or else the current context, says.
pub(super) fn select(file: Kubeconfig, context: Option<&str>) -> Result<kube::Config, String> {
    let name = context.or(file.current_context.as_deref());
    let name = name.ok_or("it has no current context; pass --context")?;
    let context = file.contexts.into_iter().find(|it| it.name == name);
    let context = context.and_then(|it| it.context);
    let context = context.ok_or_else(|| format!("it has no context {name:?}"))?;
    let mut clusters = file.clusters.into_iter();
    let cluster = clusters.find(|it| it.name == context.cluster);
    let cluster = cluster.and_then(|it| it.cluster);
    let cluster = cluster.ok_or_else(|| format!("it has no cluster {:?}", context.cluster))?;
    let mut users = file.auth_infos.into_iter();
    let user = users.find(|it| Some(&it.name) == context.user.as_ref());
    let mut user = user.and_then(|it| it.auth_info).unwrap_or_default();

    let roots = roots(&cluster)?;
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        let info = (&cluster).try_into();
        exec.cluster = Some(info.map_err(|error: KubeconfigError| error.to_string())?);
    }
    let mut config = kube::Config::new(server(&cluster, &user)?);
    config.proxy_url = proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url)?;
    if let Some(namespace) = context.namespace.filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    config.root_cert = roots;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name.filter(|name| !name.is_empty());
    config.auth_info = user;
    Ok(config)
}

fn server(cluster: &Cluster, user: &AuthInfo) -> Result<Uri, String> {
    let text = cluster.server.as_deref().unwrap_or_default();
    let speaks_tls = cluster.certificate_authority.is_some()
        || cluster.certificate_authority_data.is_some()
        || cluster.insecure_skip_tls_verify == Some(true)
        || user.client_certificate.is_some()
        || user.client_certificate_data.is_some();
    let implied = if speaks_tls { "https" } else { "http" };
    let (scheme, rest) = text.split_once("://").unwrap_or((implied, text));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    // Whatever stands before an `@` is a credential, which is neither sent nor shown.
    let host = authority.rsplit('@').next().unwrap_or_default();
    let url = format!("{scheme}://{host}/{path}").parse();
    url.map_err(|error| format!("its cluster's server is not a URL: {error}"))
}

fn roots(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, String> {
    let data = cluster.certificate_authority_data.as_deref();
    let file = cluster.certificate_authority.as_deref();
    let Some(pem) = load("certificate-authority", data, file)? else {
        return Ok(None);
    };
    let roots = CertificateDer::pem_slice_iter(&pem).map(|root| root.map(|der| der.to_vec()));
    let roots = roots.collect::<Result<_, _>>();
    Ok(Some(roots.or(Err("its certificate-authority is not PEM"))?))
}

/// The content of `field`, which a kubeconfig gives as base64 or as a file. The file is not named
/// in an error, because a key may have been pasted in the place of its path.
pub(super) fn load(
    field: &str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<u8>>, String> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        let data: String = data.split_ascii_whitespace().collect();
        let bytes = BASE64_STANDARD.decode(data).map(Some);
        return bytes.map_err(|_| format!("its {field}-data is not base64"));
    }
    let bytes = file.filter(|file| !file.is_empty()).map(std::fs::read);
    bytes
        .transpose()
        .map_err(|error| format!("cannot read the file that its {field} names: {error}"))
}
