//! Lists objects without their data, so that no Secret's is sent to us.

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Api, ApiError, Position, escape};

const PAGE_SIZE: usize = 500;

/// Hands the `metadata` of each object that `selector` picks to `each`, and keeps none.
pub(in crate::cli) async fn list_metadata(
    api: &Api,
    collection: &str,
    selector: &str,
    mut each: impl FnMut(&Value),
) -> Result<(), ApiError> {
    #[derive(Deserialize)]
    struct MetadataPage {
        metadata: Position,
        items: Option<Vec<Value>>,
    }
    let mut next_page = String::new();
    loop {
        let (selector, position) = (escape(selector), escape(&next_page));
        let path =
            format!("{collection}?limit={PAGE_SIZE}&labelSelector={selector}&continue={position}");
        let page: MetadataPage = api.list_metadata(&path).await?;
        page.items
            .iter()
            .flatten()
            .for_each(|it| each(&it["metadata"]));
        next_page = page.metadata.next_page;
        if next_page.is_empty() {
            return Ok(());
        }
    }
}
