//! `reroll doctor`: checks an installation, and says what to do about each finding. It stores nothing.

mod admission;
mod annotations;
mod controller;
mod kinds;
mod needs;
mod pinning;
mod reloaders;
mod render;
mod rights;
mod survey;

use serde::Serialize;
use serde_json::json;

use super::args::DoctorArgs;
use super::cluster::{Connection, Session};
use super::finding::Finding;
use super::output;
use super::state::ObjectRef;
use survey::Survey;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Ok,
    /// The check could not be made.
    Skipped,
    /// It may be meant.
    Warning,
    /// A change can be lost, or a restart can go wrong.
    Fault,
}

#[derive(Serialize)]
struct Diagnosis {
    severity: Severity,
    #[serde(flatten)]
    finding: Finding,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<ObjectRef>,
}

impl Diagnosis {
    fn new(severity: Severity, finding: Finding) -> Self {
        Self {
            severity,
            finding,
            object: None,
        }
    }

    fn about(self, object: impl Into<ObjectRef>) -> Self {
        Self {
            object: Some(object.into()),
            ..self
        }
    }
}

/// What one check has found. The error says why it could not be made.
type Diagnoses = anyhow::Result<Vec<Diagnosis>>;

#[derive(Serialize)]
struct Checkup {
    name: &'static str,
    result: Severity,
    findings: Vec<Diagnosis>,
}

impl Checkup {
    fn new(name: &'static str, outcome: Diagnoses) -> Self {
        let skipped = |error| {
            vec![Diagnosis::new(
                Severity::Skipped,
                Finding::new("not-checked", format!("{error:#}")),
            )]
        };
        let mut findings = outcome.unwrap_or_else(skipped);
        findings.sort_by(|a, b| (b.severity, &a.object).cmp(&(a.severity, &b.object)));
        let result = findings.first().map_or(Severity::Ok, |it| it.severity);
        Self {
            name,
            result,
            findings,
        }
    }
}

/// Returns whether it has found a fault.
pub(super) async fn run(connection: Connection, args: &DoctorArgs) -> anyhow::Result<bool> {
    let named_home = args.controller.controller_namespace.as_deref();
    let session = &Session::open(connection, named_home, None).await?;
    let home = session.installation.home().or(named_home);
    let only = session
        .connection
        .namespace
        .as_deref()
        .filter(|_| !args.all_namespaces);
    let survey = &Survey::take(session, only).await;

    let (controller, rights, kinds, reloaders, annotations, admission, pinning) = futures::join!(
        controller::check(session, home),
        rights::check(survey, home, args.service_account.as_deref()),
        kinds::check(survey),
        reloaders::check(survey),
        annotations::check(survey),
        admission::check(survey),
        pinning::check(session),
    );
    let checks = [
        Checkup::new("controller", controller),
        Checkup::new("rights", rights),
        Checkup::new("kinds", kinds),
        Checkup::new("reloaders", reloaders),
        Checkup::new("annotations", annotations),
        Checkup::new("admission", admission),
        Checkup::new("pinning", pinning),
    ];

    let heartbeat = session.installation.heartbeat.as_ref();
    let version = heartbeat.map(|it| it.version.as_str());
    match args.output {
        None => drop(output::print(render::page(home, version, &checks).text())?),
        Some(format) => {
            let controller = json!({"namespace": home, "version": version});
            output::print_data(
                format,
                &json!({"controller": controller, "checks": checks, "notes": session.notes()}),
            )?;
        }
    }
    Ok(checks.iter().any(|it| it.result == Severity::Fault))
}
