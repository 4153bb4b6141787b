//! Other programs that restart the same workloads: Reloader, Wave, or a second reroll.

use serde_json::Value;

use super::survey::Survey;
use super::{Diagnoses, Diagnosis, Severity};
use crate::accessor::json::{items, text};
use crate::cli::cluster::{ControllerLife, list};
use crate::cli::finding::{Finding, shell_word};
use crate::fingerprint::WorkloadId;

pub(super) async fn check(survey: &Survey<'_>) -> Diagnoses {
    let (session, mut found) = (survey.session, Vec::new());
    for other in survey
        .others
        .iter()
        .filter(|it| it.overlaps(&session.installation))
    {
        if other.confirmed_liveness(&session.api).await == ControllerLife::Alive {
            let home = other.home().unwrap_or_default();
            let message = format!(
                "the reroll in namespace {home} watches some of the same namespaces, and only one of the two looks after each workload"
            );
            let fix = "uninstall one, or give them different --namespaces".into();
            found.push(Diagnosis::new(
                Severity::Fault,
                Finding::new("other-installation", message).fixed_by(fix),
            ));
        }
    }

    let kind = &session.kinds.deployment;
    let add = |json: &[u8]| {
        let deployment: Value = serde_json::from_slice(json).unwrap_or_default();
        let [namespace, name] = ["namespace", "name"].map(|it| text(&deployment["metadata"][it]));
        let Some((program, _)) = running_reloader(&deployment)
            .filter(|(_, scope)| scope.is_none_or(|it| survey.is_watched(it)))
        else {
            return;
        };
        let id = WorkloadId::new(kind.clone(), namespace, name);
        let message = format!(
            "it runs {program}, which reads the same annotations: a workload may restart twice, and passes no gate of reroll's"
        );
        let fix = format!(
            "kubectl scale {} --replicas=0 {}",
            shell_word(&id.to_string()),
            session.flags_for(namespace)
        );
        found.push(
            Diagnosis::new(
                Severity::Fault,
                Finding::new("other-reloader", message).fixed_by(fix),
            )
            .about(&id),
        );
    };
    if let Err(error) = list(&session.api, &kind.collection(None), None, add).await {
        let message = format!("cannot look for Reloader and Wave in all namespaces: {error}");
        found.push(Diagnosis::new(
            Severity::Skipped,
            Finding::new("not-checked", message),
        ));
    }
    Ok(found)
}

/// The program's name, and the one namespace that it keeps to, if it does.
fn running_reloader(deployment: &Value) -> Option<(&'static str, Option<&str>)> {
    let containers = items(&deployment["spec"]["template"]["spec"]["containers"]);
    let (program, container) = containers
        .iter()
        .find_map(|it| Some((program_in(text(&it["image"]))?, it)))?;
    let scope = items(&container["env"])
        .iter()
        .find(|it| it["name"] == "KUBERNETES_NAMESPACE");
    let scope = scope.and_then(|it| match it.get("valueFrom") {
        Some(_) => deployment["metadata"]["namespace"].as_str(),
        None => it["value"].as_str().filter(|it| !it.is_empty()),
    });
    (deployment["spec"]["replicas"] != 0).then_some((program, scope))
}

/// Goes by the end of the repository's name, which a mirror keeps.
fn program_in(image: &str) -> Option<&'static str> {
    let mut path = image.split('@').next()?.rsplit('/');
    match (path.next()?.split(':').next()?, path.next()) {
        ("reloader", _) => Some("Reloader"),
        ("wave", Some("wave-k8s" | "pusher")) => Some("Wave"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_known_in_any_registry_and_a_sidecar_of_a_like_name_is_not() {
        for (image, program) in [
            ("ghcr.io/stakater/reloader:v1.4.21", Some("Reloader")),
            ("mirror:5000/reloader@sha256:00", Some("Reloader")),
            ("quay.io/wave-k8s/wave:v0.10.0", Some("Wave")),
            (
                "quay.io/prometheus-operator/prometheus-config-reloader:v0.80.0",
                None,
            ),
            ("example.com/reloader/reroll:0.1.0", None),
            ("example.com/audio/wave", None),
            ("", None),
        ] {
            assert_eq!(program_in(image), program, "{image}");
        }
    }
}
