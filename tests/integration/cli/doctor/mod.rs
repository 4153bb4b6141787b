//! `reroll doctor`.

mod findings;
mod rights;

use super::*;

/// The answer of `doctor -o json`, whose exit code has been compared with its findings.
struct Examination(Value);

impl Examination {
    /// Of the controller in `home`, and the workloads of `ns`.
    #[track_caller]
    fn of(ns: &Namespace, home: &Namespace, args: &[&str]) -> Self {
        let mut doctor = reroll_command();
        doctor.args([
            "doctor",
            "-o",
            "json",
            "-n",
            ns.name(),
            "--controller-namespace",
            home.name(),
        ]);
        let output = doctor
            .arg("--kubeconfig")
            .arg(ns.cluster().kubeconfig())
            .args(args)
            .run();
        let answer =
            Self(serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")));
        let has_fault = column(&answer.0["checks"], &["result"]).contains(&"fault".into());
        assert_eq!(output.code, Some(has_fault.into()), "{output:?}");
        answer
    }

    #[track_caller]
    fn findings(&self, check: &str) -> &Value {
        let mut checks = self.0["checks"].as_array().unwrap().iter();
        &checks.find(|it| it["name"] == check).unwrap()["findings"]
    }

    /// Each finding of a check as `severity code name`.
    #[track_caller]
    fn found(&self, check: &str) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let row = |it: &Value| {
            [&it["severity"], &it["code"], &it["object"]["name"]]
                .map(text)
                .join(" ")
                .trim()
                .to_owned()
        };
        self.findings(check)
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect()
    }

    /// Pastes each fix of a check into a shell.
    #[track_caller]
    fn apply_fixes(&self, cluster: &Cluster, check: &str) {
        for fix in column(self.findings(check), &["fix"])
            .iter()
            .filter(|it| *it != "null")
        {
            shell(cluster, fix).run().ok();
        }
    }
}

const NOTHING: [&str; 0] = [];
