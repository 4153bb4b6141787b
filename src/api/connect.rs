//! Finds the cluster the way kubectl does, or from inside a pod.

use std::path::Path;
use std::time::Duration;

use kube::config::AuthInfo;

use super::{Api, kubeconfig, transport};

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

/// What kubectl's flags change in the way that requests are made.
#[derive(Clone, Default)]
pub(crate) struct Overrides {
    /// Whom to act as.
    pub user: Option<String>,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub deadline: Option<Duration>,
}

impl Overrides {
    fn impersonate(&self, user: &mut AuthInfo) -> Result<(), ConnectError> {
        let groups = (!self.groups.is_empty()).then(|| self.groups.clone());
        let needs_user = groups.is_some() || self.uid.is_some();
        user.impersonate = self.user.clone().or(user.impersonate.take());
        user.impersonate_uid = self.uid.clone().or(user.impersonate_uid.take());
        user.impersonate_groups = groups.or(user.impersonate_groups.take());
        if needs_user && user.impersonate.is_none() {
            let why = "--as-group or --as-uid needs --as";
            return Err(ConnectError::Client(why.into()));
        }
        Ok(())
    }
}

impl Api {
    /// Uses `kubeconfig`, else `KUBECONFIG`, else `~/.kube/config`, else the pod's service account.
    /// Sends no request.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Self, ConnectError> {
        Self::connect_with(kubeconfig, context, &Overrides::default())
    }

    pub(crate) fn connect_with(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        overrides: &Overrides,
    ) -> Result<Self, ConnectError> {
        let mut config = find(kubeconfig, context)?;
        overrides.impersonate(&mut config.auth_info)?;
        let agent = concat!("reroll/", env!("CARGO_PKG_VERSION"));
        let agent = http::HeaderValue::from_static(agent);
        config.headers.push((http::header::USER_AGENT, agent));

        let authority = config.cluster_url.authority();
        let server = authority.map_or("", |authority| authority.as_str()).into();
        let client = transport::client(config).map_err(ConnectError::Client)?;
        let mut api = Self::over(client, server);
        api.deadline = overrides.deadline.unwrap_or(api.deadline);
        Ok(api)
    }
}

/// Only the absence of a kubeconfig leads to the pod's account. A broken one was meant for some
/// cluster, and that may not be this one.
fn find(named: Option<&Path>, context: Option<&str>) -> Result<kube::Config, ConnectError> {
    let paths = kubeconfig::usual_paths();
    let file = match named {
        Some(path) => kubeconfig::read(path).map(Some),
        None => kubeconfig::merge(&paths),
    };
    if let Some(file) = file.map_err(ConnectError::Kubeconfig)? {
        return kubeconfig::select(file, context).map_err(ConnectError::Kubeconfig);
    }
    let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    let why = match names.is_empty() {
        true => "there is no ~/.kube/config".to_owned(),
        false => format!("missing or empty: {}", names.join(", ")),
    };
    if context.is_some() {
        return Err(ConnectError::Kubeconfig(why));
    }
    let config = kube::Config::incluster().map_err(|_| ConnectError::NoCluster(why.clone()))?;
    if !paths.is_empty() {
        tracing::warn!("using the pod's account, because the kubeconfig is {why}");
    }
    Ok(config)
}
