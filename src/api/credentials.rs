//! Turns the kubeconfig's user into a header and a client certificate, and quotes neither.

use std::sync::Arc;

use kube::client::middleware::AuthLayer;
use kube::client::oidc_errors::{Error as OidcError, RefreshError};
use kube::client::{AuthError, ConfigExt, RustlsTlsError};
use kube::config::AuthInfo;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use secrecy::ExposeSecret;

use super::error::root_cause;
use super::kubeconfig::load;

const NOT_PEM: &str = "the client certificate or its key is not valid PEM";

pub(super) struct Credentials {
    pub header: Option<AuthLayer>,
    pub tls: ClientConfig,
}

impl Credentials {
    pub fn of(config: &kube::Config) -> Result<Self, String> {
        let mut config = config.clone();
        trim_token(&mut config.auth_info)?;
        let header = config.auth_layer().map_err(describe)?;

        // kube would run a plugin again to ask it for a certificate. That is of use only if it gave
        // no token.
        let user = std::mem::take(&mut config.auth_info);
        if header.is_none() {
            config.auth_info.exec.clone_from(&user.exec);
        }
        let mut tls = config.rustls_client_config().map_err(describe)?;
        if !tls.client_auth_cert_resolver.has_certs()
            && let Some(identity) = identity(&user, &tls)?
        {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        }
        Ok(Self { header, tls })
    }
}

/// kube sends a token as it finds it, and panics on one that cannot stand in a header.
fn trim_token(user: &mut AuthInfo) -> Result<(), &'static str> {
    let token = user.token.take();
    let token = token.map(|token| token.expose_secret().to_owned());
    // Any other file is left to kube, which reads it again every minute.
    let padded_file = || {
        let text = std::fs::read_to_string(user.token_file.as_ref()?).ok()?;
        (text.trim() != text).then_some(text)
    };
    if let Some(token) = token.filter(|token| !token.is_empty()).or_else(padded_file) {
        http::HeaderValue::from_str(token.trim()).or(Err("the token holds a control character"))?;
        user.token = Some(token.trim().into());
    }
    Ok(())
}

/// rustls's usual way parses the certificate to compare it with the key, and knows only X.509
/// version 3. The API server takes version 1 too, which `openssl x509 -req` long made by default.
fn identity(user: &AuthInfo, tls: &ClientConfig) -> Result<Option<CertifiedKey>, String> {
    let chain = user.client_certificate_data.as_deref();
    let chain = load(
        "client-certificate",
        chain,
        user.client_certificate.as_deref(),
    )?;
    let key = user.client_key_data.as_ref().map(|key| key.expose_secret());
    let (chain, key) = match (chain, load("client-key", key, user.client_key.as_deref())?) {
        (Some(chain), Some(key)) => (chain, key),
        (None, None) => return Ok(None),
        _ => return Err("client-certificate and client-key must be given together".into()),
    };
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&chain).collect();
    let chain = chain.ok().filter(|it| !it.is_empty()).ok_or(NOT_PEM)?;
    let key = PrivateKeyDer::from_pem_slice(&key).or(Err(NOT_PEM))?;
    let key = tls.crypto_provider().key_provider.load_private_key(key);
    let key = key.map_err(|error| format!("the client key cannot be used: {error}"))?;
    let identity = CertifiedKey::new(chain, key);
    match identity.keys_match() {
        Err(rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) => {
            Err("the client key does not belong to the client certificate".into())
        }
        _ => Ok(Some(identity)),
    }
}

fn describe(error: kube::Error) -> String {
    match error {
        kube::Error::Auth(error) => describe_login(&error),
        kube::Error::RustlsTls(RustlsTlsError::InvalidIdentityPem(_)) => NOT_PEM.into(),
        error => error.to_string(),
    }
}

/// kube's own messages quote what a plugin or a provider has answered.
pub(super) fn describe_login(error: &AuthError) -> String {
    match error {
        AuthError::AuthExecRun { cmd, out } => {
            format!("the credential plugin {cmd} failed ({})", out.status)
        }
        AuthError::AuthExecStart(error) => format!("cannot run the credential plugin: {error}"),
        AuthError::AuthExecParse(_)
        | AuthError::ParseTokenKey(_)
        | AuthError::MalformedTokenExpirationDate(_) => {
            "the credential plugin did not print a valid ExecCredential".into()
        }
        AuthError::ReadTokenFile(error, _) => format!("cannot read the token's file: {error}"),
        AuthError::Oidc(OidcError::IdToken(_)) => "the OIDC id-token is not a JWT".into(),
        AuthError::Oidc(OidcError::Refresh(error)) => {
            let why = match error {
                RefreshError::InvalidMetadata(_) | RefreshError::InvalidTokenResponse(_) => {
                    "the provider's reply cannot be read".into()
                }
                error => root_cause(error),
            };
            format!("the OIDC id-token has expired, and cannot be refreshed: {why}")
        }
        error => error.to_string(),
    }
}
