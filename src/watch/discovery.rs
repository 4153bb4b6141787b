//! Finds out whether the cluster serves a kind, in which version, and under which plural.

use serde_json::Value;

use crate::accessor::json::{items, text};
use crate::accessor::{CustomSourceKind, GroupVersion, Kind, Served, api_root};
use crate::api::{Api, ApiError};

/// Whether `kind` is served. If so, its version and plural are known afterwards.
pub async fn discover(api: &Api, kind: &Kind) -> Result<bool, ApiError> {
    let served = find_served(api, &kind.version, &kind.name).await?;
    let Some(served) = served.filter(|it| it.is_namespaced) else {
        return Ok(false);
    };
    kind.version.learn(&served);
    kind.plural.get_or_init(|| served.plural);
    Ok(true)
}

/// As [`discover`]. Its scope is known afterwards too.
pub(crate) async fn discover_source(api: &Api, kind: &CustomSourceKind) -> Result<bool, ApiError> {
    let served = find_served(api, &kind.version, &kind.entry.kind).await?;
    Ok(served.inspect(|it| kind.learn(it)).is_some())
}

/// `None` unless the cluster serves this kind in namespaces.
pub(crate) async fn discover_plural(
    api: &Api,
    api_version: &str,
    kind: &str,
) -> Result<Option<String>, ApiError> {
    let served = served_in(api, api_version, kind).await?;
    Ok(served.filter(|it| it.is_namespaced).map(|it| it.plural))
}

/// A group's preferred version need not have all of its kinds, so the others are tried next.
pub(crate) async fn find_served(
    api: &Api,
    version: &GroupVersion,
    kind: &str,
) -> Result<Option<Served>, ApiError> {
    if let Some(wanted) = &version.wanted {
        return served_in(api, wanted, kind).await;
    }
    let group = read(api, &format!("/apis/{}", version.group)).await?;
    let preferred = group.get("preferredVersion");
    let others = items(&group["versions"]).iter();
    for offered in preferred
        .into_iter()
        .chain(others.filter(|it| Some(*it) != preferred))
    {
        if let Some(served) = served_in(api, text(&offered["groupVersion"]), kind).await? {
            return Ok(Some(served));
        }
    }
    Ok(None)
}

async fn served_in(api: &Api, api_version: &str, kind: &str) -> Result<Option<Served>, ApiError> {
    let list = read(api, &api_root(api_version)).await?;
    let is_it = |it: &&Value| it["kind"] == kind && !text(&it["name"]).contains('/');
    let found = items(&list["resources"]).iter().find(is_it);
    Ok(found.map(|resource| Served {
        api_version: api_version.into(),
        plural: text(&resource["name"]).into(),
        is_namespaced: resource["namespaced"] == true,
    }))
}

/// Null for what is not served.
async fn read(api: &Api, path: &str) -> Result<Value, ApiError> {
    match api.get(path).await {
        Err(error) if error.is_not_found() => Ok(Value::Null),
        read => read,
    }
}
