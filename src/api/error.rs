//! How a request can fail, and whether a failed write may have been applied all the same.

use std::error::Error;

use serde::Deserialize;

use super::credentials::describe_login;

/// `EMFILE`, on Linux and macOS alike.
const OUT_OF_DESCRIPTORS: i32 = 24;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    #[error("the API server answered {code}: {message}")]
    Status {
        code: u16,
        reason: String,
        message: String,
    },
    #[error("cannot reach the API server: {0}")]
    Transport(String),
    #[error("the API server did not answer in time")]
    TimedOut,
    /// Holds a position only: a parser's own message may quote a Secret's value.
    #[error("the API server's reply cannot be read (at byte {0})")]
    Unreadable(usize),
}

impl ApiError {
    /// Reads a `Status` object. A proxy's error page yields the code alone.
    pub fn from_status(http_code: u16, body: &[u8]) -> Self {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct StatusBody {
            code: Option<u16>,
            reason: String,
            message: Option<String>,
        }
        let status: StatusBody = serde_json::from_slice(body).unwrap_or_default();
        Self::Status {
            code: status.code.unwrap_or(http_code),
            reason: status.reason,
            message: status.message.unwrap_or_else(|| "no reason given".into()),
        }
    }

    pub fn transport(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Transport(root_cause(&error))
    }

    pub fn unreadable(error: &serde_json::Error) -> Self {
        Self::Unreadable(error.column())
    }

    pub(super) fn from_kube(error: kube::Error) -> Self {
        match error {
            kube::Error::Service(error) => match error.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(other) => Self::transport(kube::Error::Service(other)),
            },
            kube::Error::SerdeError(error) => Self::unreadable(&error),
            kube::Error::FromUtf8(error) => Self::Unreadable(error.utf8_error().valid_up_to()),
            error => Self::transport(error),
        }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// A failed precondition, or a name that is taken.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Only a 4xx reply proves that a write had no effect.
    pub fn may_have_applied(&self) -> bool {
        !matches!(self.code(), Some(400..=499))
    }
}

/// The innermost cause, in words that quote no credential.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    if let Some(login) = causes(error).find_map(|cause| cause.downcast_ref()) {
        return describe_login(login);
    }
    let root = causes(error).last().unwrap_or(error);
    match root.downcast_ref().and_then(std::io::Error::raw_os_error) {
        Some(OUT_OF_DESCRIPTORS) => "out of file descriptors: each watch takes one unless the \
            server and all before it speak HTTP/2; raise `ulimit -n`, or name fewer --namespaces"
            .into(),
        _ => root.to_string(),
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
