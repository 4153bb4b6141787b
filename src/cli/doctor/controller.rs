//! Whether a controller is there, and restarts anything.

use anyhow::bail;

use super::{Diagnoses, Diagnosis, Severity};
use crate::cli::cluster::{ControllerLife, Provenance, Session};
use crate::cli::explain::findings::of_controller;
use crate::cli::finding::Finding;

pub(super) async fn check(session: &Session, home: Option<&str>) -> Diagnoses {
    let installation = &session.installation;
    if let Provenance::Unreadable(why) = &installation.provenance {
        bail!("{why}. The other checks assume the default settings");
    }
    let life = installation.confirmed_liveness(&session.api).await;
    if let Some(why) = life.absence() {
        let fix = match home {
            Some(home) if life != ControllerLife::Uninstalled => {
                format!("kubectl describe pods {}", session.flags_for(home))
            }
            _ => "install reroll, or check that it is ready and not in --dry-run".into(),
        };
        let finding = Finding::new("no-controller", format!("no controller is alive: {why}"));
        return Ok(vec![Diagnosis::new(Severity::Fault, finding.fixed_by(fix))]);
    }
    let modes = of_controller(session, None).into_iter();
    let mut found: Vec<_> = modes
        .map(|it| Diagnosis::new(Severity::Warning, it))
        .collect();
    if life == ControllerLife::Unknown {
        let message =
            "its release publishes no heartbeat, so there is no telling whether it is alive";
        found.push(Diagnosis::new(
            Severity::Skipped,
            Finding::new("not-checked", message.into()),
        ));
    }
    Ok(found)
}
