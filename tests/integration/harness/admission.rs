//! Admission control that refuses new Jobs in one namespace.

use serde_json::{Value, json};

use super::{JOB, Namespace, eventually, job};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// In force until it is dropped. Refusals hold the text `no-new-jobs`.
pub struct Refusal {
    ns: Namespace,
    path: String,
}

impl Drop for Refusal {
    fn drop(&mut self) {
        self.ns.api().delete(&self.path);
    }
}

impl Namespace {
    #[track_caller]
    pub fn refuse_new_jobs(&self) -> Refusal {
        let name = format!("no-new-jobs.{}.example.com", self.name());
        let create = |plural: &str, mut object: Value| {
            object["metadata"] = json!({"name": name});
            let collection = format!("{ADMISSION}/{plural}");
            self.api().post(&collection, &object).ok();
            format!("{collection}/{name}")
        };
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": self.name()}});
        let rules = json!([{
            "apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"],
            "operations": ["CREATE"],
        }]);

        let path = if self.cluster().minor_version() >= 30 {
            let policy = json!({"spec": {
                "matchConstraints": {"namespaceSelector": here, "resourceRules": rules},
                "validations": [{"expression": "false"}],
            }});
            create("validatingadmissionpolicies", policy);
            let binding = json!({"spec": {"policyName": name, "validationActions": ["Deny"]}});
            create("validatingadmissionpolicybindings", binding)
        } else {
            // Before there were policies: a webhook whose Service does not exist refuses everything.
            let webhook = json!({
                "name": name, "namespaceSelector": here, "rules": rules,
                "clientConfig": {"service": {"namespace": self.name(), "name": "absent"}},
                "sideEffects": "None", "admissionReviewVersions": ["v1"],
            });
            create(
                "validatingwebhookconfigurations",
                json!({"webhooks": [webhook]}),
            )
        };

        let dry_run = format!("{}?dryRun=All", JOB.collection(self.name()));
        eventually("the refusal to be in force", || {
            !self.api().post(&dry_run, &job("probe").json).is_ok()
        });
        let ns = self.clone();
        Refusal { ns, path }
    }
}
