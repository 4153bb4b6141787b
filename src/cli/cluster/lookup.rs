//! Lists and reads workloads and sources.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail};
use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::{CONCURRENCY, Inventory, Reading, Session, place};
use crate::accessor::{CustomSourceKind, Kind, Origin, Scope, collection};
use crate::api::{Api, ApiError, escape};
use crate::cli::args::SelectionArgs;
use crate::cli::names::{AnyKind, Target};
use crate::fingerprint::{Name, SourceId, SourceKind, Workload, WorkloadId, object_name};
use crate::index::Resource;
use crate::settings::Selector;
use crate::text::suggestion;
use crate::watch::{List, Query, discover};

/// An object that the user named.
pub enum Found {
    Workload(Box<Workload>, Value),
    Source(SourceId),
}

pub fn query(collection: &str, selector: Option<&Selector>) -> Query {
    let query = Query::new(collection.into());
    selector.into_iter().fold(query, |query, selector| {
        query.labelled(&selector.to_string())
    })
}

/// Hands each item of a collection to `each`, and keeps none.
pub async fn list(
    api: &Api,
    collection: &str,
    selector: Option<&Selector>,
    mut each: impl FnMut(&[u8]),
) -> Result<(), ApiError> {
    let mut list = List::new(api, query(collection, selector));
    while let Some(json) = list.next().await? {
        each(&json);
    }
    Ok(())
}

impl Session {
    /// The workloads of these kinds, opted in or not, sorted by namespace, kind and name.
    pub async fn workloads(
        &self,
        kinds: &[Kind],
        scope: Option<&str>,
        selector: Option<&Selector>,
    ) -> anyhow::Result<Vec<Workload>> {
        let lists = join_all(kinds.iter().map(|kind| async move {
            let mut workloads = Vec::new();
            let path = self.collection(kind, scope).await?;
            list(&self.api, &path, selector, |json| {
                workloads.extend(self.decode(kind, json))
            })
            .await?;
            Ok(workloads)
        }));
        let mut workloads = self.tolerate(kinds, scope, lists.await)?.concat();
        workloads.sort_by(|a, b| (&a.id.namespace, &a.id).cmp(&(&b.id.namespace, &b.id)));
        let borrowers = workloads
            .iter_mut()
            .filter(|workload| !workload.has_template());
        let loans = stream::iter(borrowers).map(|workload| self.complete_template(workload));
        loans
            .buffer_unordered(CONCURRENCY)
            .try_collect::<()>()
            .await?;
        Ok(workloads)
    }

    /// Keeps the lists that succeeded. Only if the user may see none of them is that an error.
    pub fn tolerate<T>(
        &self,
        kinds: &[Kind],
        scope: Option<&str>,
        lists: Vec<Result<T, ApiError>>,
    ) -> anyhow::Result<Vec<T>> {
        let (mut listed, mut forbidden) = (Vec::new(), Vec::new());
        for (kind, list) in kinds.iter().zip(lists) {
            // The server refuses a kind before it looks whether there is one.
            let is_a_guess = kinds.len() > 1
                && kind.origin != Origin::BuiltIn
                && (kind.origin == Origin::Detected || self.installation.home().is_none());
            match list {
                Ok(list) => listed.push(list),
                Err(error) if error.is_not_found() || (error.is_forbidden() && is_a_guess) => {}
                Err(error) if error.is_forbidden() => forbidden.push(kind.resource()),
                Err(error) => {
                    return Err(error).context(format!("cannot list {}", kind.resource()));
                }
            }
        }
        self.lacks_workloads
            .update(|lacks| lacks || !forbidden.is_empty());
        let refusal = format!("you may not list {} {}", forbidden.join(", "), place(scope));
        match (forbidden.is_empty(), listed.is_empty()) {
            (true, _) => {}
            (false, true) => bail!(refusal),
            (false, false) => self.note(format!("{refusal}; they are left out")),
        }
        Ok(listed)
    }

    pub fn decode(&self, kind: &Kind, json: &[u8]) -> Option<Workload> {
        let decoded = self.fingerprinter.workload(kind, json);
        decoded
            .map_err(|error| self.note(format!("a {} is left out: {error}", kind.name)))
            .ok()
    }

    /// The path that lists a kind, after asking discovery for a custom kind's plural.
    pub async fn collection(&self, kind: &Kind, scope: Option<&str>) -> Result<String, ApiError> {
        if kind.plural.get().is_none() || !kind.version.is_known() {
            discover(&self.api, kind).await?;
        }
        Ok(kind.collection(scope))
    }

    pub async fn read_workload(&self, id: &WorkloadId) -> anyhow::Result<Reading> {
        let read = async {
            self.collection(&id.kind, None).await?;
            self.api.get(&id.path()).await
        };
        reading(read.await).with_context(|| format!("cannot read {id}"))
    }

    pub async fn read_source(&self, id: &SourceId) -> anyhow::Result<Reading> {
        let Some(collection) = self.collection_of(id) else {
            return Ok(Reading::Missing);
        };
        let path = format!("{collection}/{}", escape(id.kind_and_name().1));
        let reading =
            reading(self.api.get(&path).await).with_context(|| format!("cannot read {id}"))?;
        if reading == Reading::Forbidden {
            self.note(format!(
                "you may not read {} {}",
                collection.rsplit('/').next().unwrap_or_default(),
                place(Some(&*id.namespace).filter(|it| !it.is_empty()))
            ));
        }
        Ok(reading)
    }

    /// Adds to each inventory those of `ids` that the first lacks.
    pub async fn stock(
        &self,
        inventories: &mut [&mut Inventory],
        ids: impl IntoIterator<Item = SourceId>,
    ) -> anyhow::Result<()> {
        let is_new = |id: &SourceId| inventories.first().is_some_and(|first| !first.has(id));
        let ids: BTreeSet<SourceId> = ids.into_iter().filter(is_new).collect();
        let read = |id| async move { anyhow::Ok((self.read_source(&id).await?, id)) };
        let mut readings = stream::iter(ids).map(read).buffer_unordered(CONCURRENCY);
        while let Some((reading, id)) = readings.try_next().await? {
            for inventory in inventories.iter_mut() {
                inventory.add(self, &id, &reading)?;
            }
        }
        Ok(())
    }

    pub async fn source_ids(
        &self,
        kind: SourceKind,
        scope: Option<&str>,
        selector: Option<&Selector>,
    ) -> Result<Vec<SourceId>, ApiError> {
        let mut ids = Vec::new();
        let add = |json: &[u8]| {
            ids.extend(
                object_name(json).map(|(namespace, name)| SourceId::new(kind, namespace, name)),
            )
        };
        list(&self.api, &source_collection(kind, scope), selector, add).await?;
        Ok(ids)
    }

    /// `; did you mean …?` for a name that is not in `collection`, if the user may list it.
    pub async fn near_miss(&self, collection: &str, name: &str) -> String {
        let mut names = Vec::new();
        let listed = list(&self.api, collection, None, |json| {
            names.extend(object_name(json))
        })
        .await;
        listed.map_or(String::new(), |_| {
            suggestion(name, names.iter().map(|(_, name)| &**name))
        })
    }

    pub async fn source_near_miss(&self, id: &SourceId) -> String {
        match self.collection_of(id) {
            Some(collection) => self.near_miss(&collection, id.kind_and_name().1).await,
            None => String::new(),
        }
    }

    fn collection_of(&self, id: &SourceId) -> Option<String> {
        let resource = Resource::of_source(id, self.fingerprinter.kinds.custom_sources())?;
        Some(Query::collection(&resource, Some(&id.namespace)))
    }

    /// A cluster-scoped source is in no namespace.
    pub fn custom_id(&self, kind: &CustomSourceKind, namespace: Name, name: &str) -> SourceId {
        let namespace = Some(namespace).filter(|_| kind.may_be(Scope::Namespaced));
        SourceId::custom(&kind.singular, namespace.unwrap_or_default(), name)
    }

    /// The objects behind the user's words, in their order. A named workload must exist; a named
    /// source is not looked at, since a missing one can be explained and waited for.
    pub async fn find(
        &self,
        targets: &[Target],
        selection: &SelectionArgs,
    ) -> anyhow::Result<Vec<Found>> {
        let (scope, selector) = (
            self.scope(selection.all_namespaces),
            selection.selector.as_ref(),
        );
        if targets.iter().any(|target| target.name.is_some())
            && (scope.is_none() || selector.is_some())
        {
            bail!("an object's name cannot be combined with -A or -l");
        }
        let (mut kinds, mut lookups) = (Vec::new(), Vec::new());
        for target in targets {
            match target {
                Target {
                    kind: AnyKind::Workload(kind),
                    name: None,
                } => kinds.push(kind.clone()),
                other => lookups.push(self.find_target(other, scope, selector)),
            }
        }
        let mut found: Vec<Found> = try_join_all(lookups).await?.into_iter().flatten().collect();
        let lists = join_all(kinds.iter().map(|kind| async move {
            let mut objects = Vec::new();
            let add = |json: &[u8]| {
                objects.extend(serde_json::from_slice::<Value>(json).map(|object| (kind, object)))
            };
            list(
                &self.api,
                &self.collection(kind, scope).await?,
                selector,
                add,
            )
            .await?;
            Ok(objects)
        }));
        for (kind, object) in self
            .tolerate(&kinds, scope, lists.await)?
            .into_iter()
            .flatten()
        {
            found.extend(self.found(kind, object).await?);
        }
        Ok(found)
    }

    async fn find_target(
        &self,
        target: &Target,
        scope: Option<&str>,
        selector: Option<&Selector>,
    ) -> anyhow::Result<Vec<Found>> {
        let namespace = self.namespace.clone();
        match (&target.kind, target.name.as_deref()) {
            (AnyKind::Source(kind), Some(name)) => {
                Ok(vec![Found::Source(SourceId::new(*kind, namespace, name))])
            }
            (AnyKind::Source(kind), None) => {
                let ids = self.source_ids(*kind, scope, selector).await;
                let ids =
                    ids.with_context(|| format!("cannot list {} {}", kind.plural(), place(scope)))?;
                Ok(ids.into_iter().map(Found::Source).collect())
            }
            (AnyKind::CustomSource(word), name) => {
                let kind = self.fingerprinter.kinds.find_custom_source(word);
                let (kind, name) = kind
                    .zip(name)
                    .with_context(|| format!("name one, as in {word}/NAME"))?;
                Ok(vec![Found::Source(self.custom_id(kind, namespace, name))])
            }
            (AnyKind::Workload(kind), name) => {
                let id = WorkloadId::new(kind.clone(), namespace, name.unwrap_or_default());
                match self.read_workload(&id).await? {
                    Reading::Object(object) => {
                        Ok(self.found(kind, object).await?.into_iter().collect())
                    }
                    Reading::Forbidden => Err(anyhow!("you may not read {id} {}", place(scope))),
                    Reading::Missing => {
                        let hint = self.near_miss(&kind.collection(scope), &id.name).await;
                        Err(anyhow!("there is no {id} {}{hint}", place(scope)))
                    }
                }
            }
        }
    }

    async fn found(&self, kind: &Kind, object: Value) -> anyhow::Result<Option<Found>> {
        let Some(mut workload) = self.decode(kind, object.to_string().as_bytes()) else {
            return Ok(None);
        };
        self.complete_template(&mut workload).await?;
        Ok(Some(Found::Workload(Box::new(workload), object)))
    }

    /// Every workload that could use a source of this namespace, which is empty for a cluster-scoped one.
    pub async fn neighbours(&self, namespace: &str) -> anyhow::Result<Vec<Workload>> {
        let kinds = self.fingerprinter.kinds.enabled();
        if self.settings().allow_cross_namespace || namespace.is_empty() {
            match self.workloads(kinds, None, None).await {
                Ok(workloads) => return Ok(workloads),
                Err(error) => {
                    self.note(format!("users in other namespaces are left out: {error:#}"))
                }
            }
        }
        let namespace = if namespace.is_empty() {
            &self.namespace
        } else {
            namespace
        };
        self.workloads(kinds, Some(namespace), None).await
    }
}

fn source_collection(kind: SourceKind, scope: Option<&str>) -> String {
    collection(
        Query::api_version(&Resource::Source(kind)),
        kind.plural(),
        scope,
    )
}

fn reading(reply: Result<Value, ApiError>) -> Result<Reading, ApiError> {
    match reply {
        Ok(object) => Ok(Reading::Object(object)),
        Err(error) if error.is_not_found() => Ok(Reading::Missing),
        Err(error) if error.is_forbidden() => Ok(Reading::Forbidden),
        Err(error) => Err(error),
    }
}
