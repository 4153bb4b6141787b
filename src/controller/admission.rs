//! Watches which resources mutating admission covers, so that only writes to those need a dry run.
//!
//! Whatever is not known counts as covered.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::runtime::watcher::Event;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

use crate::accessor::{Kind, collection};
use crate::api::{Api, ApiError};
use crate::fingerprint::{Name, object_name};
use crate::watch::{Query, Watcher};

pub(crate) const GROUP: &str = "admissionregistration.k8s.io";
/// The versions in which a cluster may serve MutatingAdmissionPolicies.
pub(crate) const POLICY_VERSIONS: &[&str] = &["v1", "v1beta1", "v1alpha1"];
/// Each resource, with the versions in which a cluster may serve it.
const RESOURCES: [(&str, &[&str]); 2] = [
    ("mutatingwebhookconfigurations", &["v1"]),
    ("mutatingadmissionpolicies", POLICY_VERSIONS),
];
/// How often to look again for a right that is missing, or an API that is not served.
const RECHECK: Duration = Duration::from_mins(10);
/// How long the first writes wait for the first lists.
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
enum Coverage {
    #[default]
    Starting,
    Unknown,
    /// The rules of each object, by its name.
    Known(BTreeMap<Name, Vec<AdmissionRule>>),
}

#[derive(Clone, Default)]
pub struct MutatingAdmission([watch::Sender<Coverage>; RESOURCES.len()]);

impl MutatingAdmission {
    /// Keeps the coverage up to date, and never returns.
    pub async fn watch(self, api: Api) {
        let resources = RESOURCES.into_iter().zip(&self.0);
        let each = resources.map(|((plural, versions), it)| follow(&api, plural, versions, it));
        futures::future::join_all(each).await;
    }

    pub async fn may_change(&self, kind: &Kind) -> bool {
        for coverage in &self.0 {
            let mut coverage = coverage.subscribe();
            let started = coverage.wait_for(|it| !matches!(it, Coverage::Starting));
            drop(tokio::time::timeout(PATIENCE, started).await);
            match &*coverage.borrow() {
                Coverage::Known(all) if !all.values().flatten().any(|it| it.covers(kind)) => {}
                _ => return true,
            }
        }
        false
    }
}

async fn follow(api: &Api, plural: &str, versions: &[&str], coverage: &watch::Sender<Coverage>) {
    loop {
        let mut is_served = !may_watch(api, plural).await;
        if is_served {
            tracing::info!(
                resource = plural,
                "may not watch this, so each record is first written as a dry run"
            );
        }
        for version in versions {
            if !is_served {
                let path = collection(&format!("{GROUP}/{version}"), plural, None);
                is_served = !until_refused(api, path, coverage).await.is_not_found();
            }
        }
        coverage.send_replace(match is_served {
            true => Coverage::Unknown,
            false => Coverage::Known(BTreeMap::new()),
        });
        tokio::time::sleep(RECHECK).await;
    }
}

/// Asking spares an installation without cluster-wide rights a refusal in the audit log.
async fn may_watch(api: &Api, plural: &str) -> bool {
    let attributes = json!({"verb": "watch", "group": GROUP, "resource": plural});
    let review = json!({"spec": {"resourceAttributes": attributes}});
    let reviews = collection("authorization.k8s.io/v1", "selfsubjectaccessreviews", None);
    let review = api
        .create::<SelfSubjectAccessReview>(&reviews, &review)
        .await;
    review.map_or(true, |it| it.status.is_none_or(|status| status.allowed))
}

async fn until_refused(api: &Api, path: String, coverage: &watch::Sender<Coverage>) -> ApiError {
    let (mut watcher, mut all) = (Watcher::new(api, Query::new(path)), BTreeMap::new());
    let name = |json: &Bytes| object_name(json).unwrap_or_default().1;
    loop {
        let is_complete = match watcher.next().await {
            Ok(Some(Event::Init)) => {
                all.clear();
                continue;
            }
            Ok(Some(Event::InitApply(json))) => {
                all.insert(name(&json), rules_of(&json));
                continue;
            }
            Ok(Some(Event::Apply(json))) => {
                all.insert(name(&json), rules_of(&json));
                true
            }
            Ok(Some(Event::Delete(json))) => {
                all.remove(&name(&json));
                true
            }
            Ok(Some(Event::InitDone) | None) => true,
            Err(error) if error.is_forbidden() || error.is_not_found() => return error,
            Err(_) => false,
        };
        coverage.send_replace(match is_complete {
            true => Coverage::Known(all.clone()),
            false => Coverage::Unknown,
        });
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AdmissionRule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
}

impl AdmissionRule {
    fn everything() -> Self {
        let all = || vec!["*".to_owned()];
        Self {
            operations: all(),
            api_groups: all(),
            resources: all(),
        }
    }

    fn covers(&self, kind: &Kind) -> bool {
        let has = |list: &[String], wanted: &str| {
            let mut names = list.iter().map(|it| it.strip_suffix("/*").unwrap_or(it));
            names.any(|name| name == wanted || name == "*")
        };
        has(&self.operations, "UPDATE")
            && has(&self.api_groups, kind.group())
            && has(&self.resources, kind.resource())
    }
}

/// The rules of a webhook configuration or a policy. Its selectors and conditions are not read.
fn rules_of(json: &[u8]) -> Vec<AdmissionRule> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Mutator {
        webhooks: Vec<RuleList>,
        spec: PolicySpec,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct PolicySpec {
        match_constraints: RuleList,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct RuleList {
        #[serde(alias = "resourceRules")]
        rules: Vec<AdmissionRule>,
    }
    let Ok(Mutator { webhooks, spec }) = serde_json::from_slice(json) else {
        return vec![AdmissionRule::everything()];
    };
    let lists = webhooks.into_iter().chain([spec.match_constraints]);
    lists.flat_map(|list| list.rules).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::Shop;

    #[test]
    fn a_rule_covers_a_kind_if_it_names_its_updates() {
        let deployment = Shop::default().fingerprinter.kinds.deployment.clone();
        for (operation, group, resource, expected) in [
            ("UPDATE", "apps", "deployments", true),
            ("*", "*", "*", true),
            ("UPDATE", "apps", "*/*", true),
            ("CREATE", "apps", "deployments", false),
            ("UPDATE", "", "*", false),
            ("UPDATE", "apps", "deployments/scale", false),
            ("UPDATE", "apps", "statefulsets", false),
        ] {
            let rules =
                json!([{"operations": [operation], "apiGroups": [group], "resources": [resource]}]);
            for object in [
                json!({"webhooks": [{}, {"rules": rules}]}),
                json!({"spec": {"matchConstraints": {"resourceRules": rules}}}),
            ] {
                let rules = rules_of(object.to_string().as_bytes());
                let covers = rules.iter().any(|rule| rule.covers(&deployment));
                assert_eq!(covers, expected, "{object}");
            }
        }
        assert!(rules_of(br#"{"webhooks": 1}"#)[0].covers(&deployment));
    }
}
