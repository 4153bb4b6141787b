//! A consistent list, page by page and object by object.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use kube::client::Body;

use super::{Query, Splitter};
use crate::api::{Api, ApiError, Position, Positioned, escape};

/// Bounds the API server's memory. Ours does not depend on it.
const PAGE_SIZE: usize = 500;

/// A reply that is being cut into objects.
pub(super) struct ReplyBody {
    body: Body,
    splitter: Splitter,
}

impl ReplyBody {
    pub(super) fn new(body: Body, splitter: Splitter) -> Self {
        Self { body, splitter }
    }

    /// `None` at the end of the reply. Cancelling it loses nothing.
    pub(super) async fn next(
        &mut self,
        longest_silence: Duration,
    ) -> Result<Option<Bytes>, ApiError> {
        loop {
            if let Some(object) = self.splitter.next_object().map_err(ApiError::transport)? {
                return Ok(Some(object));
            }
            let frame = tokio::time::timeout(longest_silence, self.body.frame()).await;
            match frame.map_err(|_| ApiError::TimedOut)? {
                Some(frame) => {
                    let chunk = frame.map_err(ApiError::transport)?.into_data();
                    self.splitter.push(&chunk.unwrap_or_default());
                }
                None => return Ok(None),
            }
        }
    }
}

pub struct List {
    api: Api,
    query: Query,
    page: Option<ReplyBody>,
    /// From the last page that was read to its end.
    position: Option<Position>,
}

impl List {
    pub fn new(api: &Api, query: Query) -> Self {
        Self {
            api: api.clone(),
            query,
            page: None,
            position: None,
        }
    }

    /// The next object's JSON; `None` once the list is complete.
    pub async fn next(&mut self) -> Result<Option<Bytes>, ApiError> {
        loop {
            let Some(page) = &mut self.page else {
                let parameters = match &self.position {
                    None => format!("limit={PAGE_SIZE}"),
                    Some(position) if position.next_page.is_empty() => return Ok(None),
                    Some(position) => {
                        format!("limit={PAGE_SIZE}&continue={}", escape(&position.next_page))
                    }
                };
                let body = self.api.stream(&self.query.path(&parameters)).await?;
                self.page = Some(ReplyBody::new(body, Splitter::items()));
                continue;
            };
            if let Some(object) = page.next(self.api.deadline()).await? {
                return Ok(Some(object));
            }
            // A page that was cut short fails here, so it is never taken for a whole one.
            let envelope = serde_json::from_slice::<Positioned>(page.splitter.envelope());
            self.position = Some(
                envelope
                    .map_err(|error| ApiError::unreadable(&error))?
                    .metadata,
            );
            self.page = None;
        }
    }

    /// The resourceVersion of the complete list.
    pub fn version(&self) -> &str {
        self.position
            .as_ref()
            .map_or("", |position| &position.resource_version)
    }
}
