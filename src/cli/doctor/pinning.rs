//! Whether the controller and the pinning policy agree. Either one is of no use alone.

use anyhow::Context;

use super::{Diagnoses, Diagnosis, Severity};
use crate::cli::cluster::Session;
use crate::cli::finding::Finding;
use crate::cli::pinning::policies_in_force;
use crate::settings::Pinning;

pub(super) async fn check(session: &Session) -> Diagnoses {
    let home = session
        .installation
        .home()
        .context("the controller's settings are not known")?;
    let pinning = session.settings().pinning;
    let policies = policies_in_force(&session.api)
        .await
        .context("cannot list MutatingAdmissionPolicies")?;
    // The chart names a policy after the release's namespace.
    let own = policies
        .iter()
        .flatten()
        .find(|name| name.ends_with(&format!(".{home}")));
    let finding = match (pinning, own) {
        (Pinning::None, None) => None,
        (Pinning::None, Some(name)) => {
            let message = format!(
                "the policy {name} points pods at snapshots, but pinning is off in the controller, so those of a new revision wait for ever"
            );
            Some(
                Finding::new("policy-without-pinning", message).fixed_by(
                    "set pinning only through the chart's config.pinning, and upgrade the release"
                        .into(),
                ),
            )
        }
        (_, Some(_)) => None,
        (_, None) => {
            let message = "pinning is on, but its MutatingAdmissionPolicy or that one's binding is missing, so pods read live sources and no restart can be undone";
            Some(Finding::new("pinning-without-policy", message.into()).fixed_by(match policies {
                Some(_) => format!("upgrade the release with config.pinning={pinning}, which installs both"),
                None => "the cluster serves no such policies: use Kubernetes 1.36, or switch them on in 1.34 or 1.35".into(),
            }))
        }
    };
    Ok(finding
        .into_iter()
        .map(|it| Diagnosis::new(Severity::Fault, it))
        .collect())
}
