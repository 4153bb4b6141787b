//! Finds the cluster the way kubectl does, or from inside a pod.

use std::path::Path;

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::{Api, transport};

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(String),
    #[error(
        "no cluster to connect to: this is not a pod, and the kubeconfig cannot be used ({0}); \
         pass --kubeconfig or set KUBECONFIG"
    )]
    NoCluster(String),
    #[error("cannot set up the connection to the cluster: {0}")]
    Client(String),
}

impl Api {
    /// Uses `kubeconfig`, else `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
    /// Sends no request.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Self, ConnectError> {
        let file = kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let mut config = match file {
            Ok(file) => {
                let options = KubeConfigOptions {
                    context: context.map(str::to_owned),
                    ..KubeConfigOptions::default()
                };
                kube::Config::from_custom_kubeconfig(file, &options)
                    .await
                    .map_err(|error| ConnectError::Kubeconfig(describe(&error)))?
            }
            Err(error) if kubeconfig.is_some() || context.is_some() => {
                return Err(ConnectError::Kubeconfig(describe(&error)));
            }
            Err(error) => {
                kube::Config::incluster().map_err(|_| ConnectError::NoCluster(describe(&error)))?
            }
        };
        config.default_retry = false;
        let agent = concat!("reroll/", env!("CARGO_PKG_VERSION"));
        let agent = http::HeaderValue::from_static(agent);
        config.headers.push((http::header::USER_AGENT, agent));

        let authority = config.cluster_url.authority();
        let server = authority.map_or("", |authority| authority.as_str());
        // Whatever stands before an `@` is a credential.
        let server = server.rsplit('@').next().unwrap_or_default().into();
        let client =
            transport::client(config).map_err(|error| ConnectError::Client(error.to_string()))?;
        Ok(Self {
            client,
            typed: Default::default(),
            server,
            observer: None,
        })
    }
}

/// Keeps the first line only: a YAML error goes on to quote the file, which holds credentials.
fn describe(error: &KubeconfigError) -> String {
    let text = error.to_string();
    text.lines().next().unwrap_or_default().to_owned()
}
