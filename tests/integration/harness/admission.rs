//! Admission control that refuses some writes in one namespace.

use serde_json::{Value, json};

use super::{JOB, Namespace, Object, eventually, job};

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// In force until it is dropped.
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
    /// Refusals hold the text `no-new-jobs`.
    #[track_caller]
    pub fn refuse_new_jobs(&self) -> Refusal {
        let rule = json!({
            "apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"],
            "operations": ["CREATE"],
        });
        let refusal = self.refuse("no-new-jobs", rule, "false");
        let dry_run = format!("{}?dryRun=All", JOB.collection(self.name()));
        eventually("the refusal to be in force", || {
            !self.api().post(&dry_run, &job("probe").json).is_ok()
        });
        refusal
    }

    /// Before 1.30, it refuses all that `rule` matches, whatever is `allowed`.
    fn refuse(&self, name: &str, rule: Value, allowed: &str) -> Refusal {
        let name = format!("{name}.{}.example.com", self.name());
        let create = |plural: &str, mut object: Value| {
            object["metadata"] = json!({"name": name});
            let collection = format!("{ADMISSION}/{plural}");
            self.api().post(&collection, &object).ok();
            format!("{collection}/{name}")
        };
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": self.name()}});
        let rules = [rule];

        let path = if self.cluster().minor_version() >= 30 {
            let policy = json!({"spec": {
                "matchConstraints": {"namespaceSelector": here, "resourceRules": rules},
                "validations": [{"expression": allowed}],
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
        let ns = self.clone();
        Refusal { ns, path }
    }
}

impl Object {
    /// Refuses changes to the pod templates of the Deployments in its namespace, as `frozen`.
    #[track_caller]
    pub fn freeze_template(&self) -> Refusal {
        let rule = json!({
            "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"],
            "operations": ["UPDATE"],
        });
        let unchanged = "object.spec.template == oldObject.spec.template";
        let refusal = self.ns.refuse("frozen", rule, unchanged);
        let dry_run = format!("{}?dryRun=All", self.path());
        let probe = json!({"spec": {"template": {"metadata": {"labels": {"probe": "x"}}}}});
        eventually("the refusal to be in force", || {
            !self.ns.api().patch(&dry_run, &probe).is_ok()
        });
        refusal
    }
}
