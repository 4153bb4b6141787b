//! Asks the API server whether the controller's account has the rights that it needs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Context;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::needs::{Circumstances, Needs, Protected};
use super::survey::Survey;
use super::{Diagnoses, Diagnosis, Severity};
use crate::accessor::{GroupVersion, collection, group_of};
use crate::api::{Api, ApiError};
use crate::cli::cluster::{CONCURRENCY, Session};
use crate::cli::finding::{Finding, shell_word};
use crate::controller::ApiUser;
use crate::engine::Delivery;
use crate::fingerprint::SourceKind;
use crate::index::{Resource, Watch};
use crate::text::truncate;
use crate::watch::{Query, discover, discover_plural, discover_source, find_served};

pub(super) async fn check(
    survey: &Survey<'_>,
    home: Option<&str>,
    service_account: Option<&str>,
) -> Diagnoses {
    let session = survey.session;
    session.installation.check_unrivalled()?;
    let heartbeat = session.installation.heartbeat.as_ref();
    let home = home.context("the controller's namespace is not known; give --controller-namespace and --service-account")?;
    let named = service_account.map(|name| ApiUser {
        username: format!("system:serviceaccount:{home}:{name}"),
        groups: vec![
            "system:authenticated".into(),
            "system:serviceaccounts".into(),
            format!("system:serviceaccounts:{home}"),
        ],
    });
    let user = named.or_else(|| heartbeat?.account.clone());
    let user =
        user.context("the controller has not published its account; give --service-account")?;

    if session.installation.home().is_none() {
        session.note("the rights are checked against the default settings, with Argo Rollouts and the CSI driver on".into());
    }
    let evicting = survey
        .managed()
        .filter(|it| Delivery::choose(it, None) == Delivery::Evict);
    let watches = served_watches(session).await?;
    let circumstances = Circumstances {
        home,
        lease: heartbeat.and_then(|it| it.lease.as_ref()),
        owners: &owner_resources(&session.api, &watches).await?,
        watches: &watches,
        evictions: evicting.map(|it| &*it.id.namespace).collect(),
    };
    let needs = Needs::of(
        session.settings(),
        &session.fingerprinter.kinds,
        &circumstances,
    );

    let user = &user;
    let ask = async |((protected, verb), namespaces): ((Protected, &'static str), _)| {
        let lacking = lacking_in(&session.api, user, &protected, verb, namespaces).await?;
        Ok::<_, ApiError>((protected, lacking, verb))
    };
    let answers = stream::iter(needs.0)
        .map(ask)
        .buffered(CONCURRENCY)
        .try_collect::<Vec<_>>();
    let mut lacks = BTreeMap::<_, Vec<&str>>::new();
    for (protected, namespaces, verb) in answers.await.context("cannot ask for another's rights")? {
        if !namespaces.is_empty() {
            lacks.entry((protected, namespaces)).or_default().push(verb);
        }
    }
    let diagnose = |((protected, namespaces), verbs): ((_, Vec<String>), Vec<_>)| {
        let lack = MissingRight {
            user: &user.username,
            protected,
            namespaces,
            verbs,
        };
        let finding = Finding::new("missing-right", lack.message());
        Diagnosis::new(
            Severity::Fault,
            finding.fixed_by(lack.grant(home, &session.connection.flags())),
        )
    };
    Ok(lacks.into_iter().map(diagnose).collect())
}

/// Discovery also supplies the plurals, and the scope of a custom source.
async fn served_watches(session: &Session) -> Result<Vec<Watch>, ApiError> {
    let api = &session.api;
    let mut watches = Watch::all(session.settings(), &session.fingerprinter.kinds);
    let mut resources: Vec<Resource> = watches.iter().map(|it| it.resource.clone()).collect();
    resources.sort();
    resources.dedup();
    let ask = async |resource: Resource| {
        let is_served = match &resource {
            Resource::Workload(kind) | Resource::Pods(kind) => discover(api, kind).await?,
            Resource::CustomSource(kind, scope) => {
                discover_source(api, kind).await? && kind.may_be(*scope)
            }
            Resource::Source(SourceKind::SecretProviderClass) | Resource::Rotations => {
                let class = SourceKind::SecretProviderClass.name();
                discover_plural(api, Query::api_version(&resource), class)
                    .await?
                    .is_some()
            }
            _ => true,
        };
        Ok::<_, ApiError>(is_served.then_some(resource))
    };
    let served = try_join_all(resources.into_iter().map(ask)).await?;
    watches.retain(|watch| served.iter().flatten().any(|it| *it == watch.resource));
    Ok(watches)
}

async fn owner_resources(api: &Api, watches: &[Watch]) -> Result<Vec<(String, String)>, ApiError> {
    let entries = watches.iter().filter_map(|watch| match &watch.resource {
        Resource::Pods(kind) => kind.entry.as_ref(),
        _ => None,
    });
    let owners: BTreeSet<&String> = entries.flat_map(|entry| &entry.owner_kinds).collect();
    let mut resources = Vec::new();
    for owner in owners {
        let (kind, group) = owner.split_once('.').unwrap_or((owner, ""));
        let served = find_served(api, &GroupVersion::new(group, ""), kind).await?;
        resources.extend(served.map(|it| (group_of(&it.api_version).to_owned(), it.plural)));
    }
    Ok(resources)
}

/// Those of `namespaces` in which the right is missing.
async fn lacking_in(
    api: &Api,
    user: &ApiUser,
    protected: &Protected,
    verb: &str,
    namespaces: BTreeSet<String>,
) -> Result<Vec<String>, ApiError> {
    let is_allowed = async |namespace: &str| {
        let (resource, subresource) = protected
            .resource
            .split_once('/')
            .unwrap_or((&protected.resource, ""));
        let review = json!({"spec": {
            "user": user.username,
            "groups": user.groups,
            "resourceAttributes": {
                "namespace": namespace, "verb": verb, "group": protected.group,
                "resource": resource, "subresource": subresource, "name": protected.name,
            },
        }});
        let reviews = collection("authorization.k8s.io/v1", "subjectaccessreviews", None);
        let review: Value = api.create(&reviews, &review).await?;
        Ok::<_, ApiError>(review["status"]["allowed"] == true)
    };
    // A right in all namespaces spares a question for each.
    if namespaces.len() > 1 && is_allowed("").await? {
        return Ok(Vec::new());
    }
    let mut lacking = Vec::new();
    for namespace in namespaces {
        if !is_allowed(&namespace).await? {
            // The empty one sorts first, and the right there includes the others.
            let is_everywhere = namespace.is_empty();
            lacking.push(namespace);
            if is_everywhere {
                break;
            }
        }
    }
    Ok(lacking)
}

struct MissingRight<'a> {
    user: &'a str,
    protected: Protected,
    namespaces: Vec<String>,
    verbs: Vec<&'a str>,
}

impl MissingRight<'_> {
    /// As kubectl takes it: `jobs.batch`, `pods/eviction`.
    fn resource(&self) -> String {
        match &self.protected {
            Protected {
                group, resource, ..
            } if group.is_empty() => resource.clone(),
            Protected {
                group, resource, ..
            } => format!("{resource}.{group}"),
        }
    }

    fn message(&self) -> String {
        let place = match self.namespaces.as_slice() {
            [all] if all.is_empty() => "cluster-wide".into(),
            [one] => format!("in namespace {one}"),
            several => format!("in the namespaces {}", truncate(&several.join(", "), 200)),
        };
        let what = format!("{} {}", self.resource(), self.protected.name);
        format!(
            "{} may not {} {} {place}",
            self.user,
            self.verbs.join(", "),
            what.trim_end()
        )
    }

    /// A line that grants exactly this.
    fn grant(&self, home: &str, flags: &str) -> String {
        let (resource, verbs) = (self.resource(), self.verbs.join(","));
        let role = format!("reroll-{home}-{verbs}-{resource}-{}", self.protected.name)
            .replace([',', '/'], "-");
        let (role, user) = (
            shell_word(role.trim_end_matches('-')),
            shell_word(self.user),
        );
        let mut rule = format!("--verb={verbs} --resource={}", shell_word(&resource));
        if !self.protected.name.is_empty() {
            rule += &format!(" --resource-name={}", shell_word(&self.protected.name));
        }
        let create = |kind: &str, place: &str| {
            format!(
                "kubectl create {kind} {role} {rule}{place}{flags} && kubectl create {kind}binding {role} --{kind}={role} --user={user}{place}{flags}"
            )
        };
        let namespaces: Vec<_> = self.namespaces.iter().map(|it| shell_word(it)).collect();
        match namespaces.as_slice() {
            _ if self.namespaces.iter().any(String::is_empty) => create("clusterrole", ""),
            [one] => create("role", &format!(" -n {one}")),
            several => format!(
                "for ns in {}; do {}; done",
                several.join(" "),
                create("role", " -n \"$ns\"")
            ),
        }
    }
}
