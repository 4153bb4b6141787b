//! A release on the test cluster. No pod runs there, so the test starts what the pod would.

use super::{Objects, items, kubeconfig_of, text, with_values};
use crate::harness::*;

pub struct Release {
    pub home: Namespace,
    pub objects: Objects,
}

impl Release {
    #[track_caller]
    pub fn install(home: &Namespace, values: &str) -> Self {
        // Cluster-wide objects are named after the release, so it is as unique as its namespace.
        let release = [home.name(), "--namespace", home.name()];
        let helm = || home.cluster().helm();
        // A hook's pod would never run.
        let install = ["upgrade", "--install", "--no-hooks"];
        with_values(helm().args(install).args(release), values).ok();
        let manifest = helm().args(["get", "manifest"]).args(release).run().ok();
        let release = Self {
            home: home.clone(),
            objects: Objects::parse(&manifest),
        };
        release.await_rights();
        release
    }

    /// What Helm says of values that must not install.
    #[track_caller]
    pub fn refusal(home: &Namespace, values: &str) -> String {
        let mut helm = home.cluster().helm();
        let output = with_values(
            helm.args(["install", "--dry-run=server", "refused"]),
            values,
        );
        assert_ne!(output.code, Some(0), "{output:?}");
        output.stderr
    }

    /// A client with the rights of the controller's account.
    pub fn client(&self) -> Client {
        Client::new(&kubeconfig_of(
            &self.home.object(SERVICE_ACCOUNT, self.account()),
        ))
    }

    /// What the API server would say to a kubectl command of the controller's account.
    pub fn attempt(&self, ns: &Namespace, args: &[&str], input: &str) -> Output {
        let user = format!("--as={}", self.user());
        let mut kubectl = ns.cluster().kubectl();
        kubectl.args(["-n", ns.name(), &user, "--dry-run=server"]);
        kubectl.args(args).run_with_input(input)
    }

    fn user(&self) -> String {
        let (home, account) = (self.home.name(), self.account());
        format!("system:serviceaccount:{home}:{account}")
    }

    pub fn account(&self) -> &str {
        text(&self.objects.pod()["spec"]["serviceAccountName"])
    }

    /// The authorizer learns of a role a moment after it is made.
    fn await_rights(&self) {
        let roles = ["Role", "ClusterRole"].map(|it| self.objects.all(it));
        let is_controllers = |it: &&Value| text(&it["metadata"]["name"]).ends_with("-role");
        for role in roles.concat().into_iter().filter(is_controllers) {
            let rule = items(&role["rules"]).last().unwrap();
            let resource = text(&rule["resources"][0]);
            let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let request = json!({
                "namespace": role["metadata"]["namespace"], "verb": rule["verbs"][0],
                "group": rule["apiGroups"][0], "resource": resource, "subresource": subresource,
                "name": rule["resourceNames"][0],
            });
            eventually("the chart's rights to be in force", || {
                self.allows(&request)
            });
        }
    }

    fn allows(&self, request: &Value) -> bool {
        let review = json!({"spec": {"user": self.user(), "resourceAttributes": request}});
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.home.api().post(path, &review).ok()["status"]["allowed"] == true
    }

    /// `resource` is written `secrets`, `jobs.batch` or `pods/eviction`.
    pub fn may(&self, verb: &str, resource: &str, ns: &Namespace) -> bool {
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
        self.allows(&json!({
            "namespace": ns.name(), "verb": verb,
            "group": group, "resource": resource, "subresource": subresource,
        }))
    }

    /// Starts the controller with the pod's account, arguments, variables and config file.
    #[track_caller]
    pub fn start(&self) -> Controller {
        self.launch().start()
    }

    pub fn launch(&self) -> Launch {
        let container = self.objects.container();
        let mut launch = Launch::installed(&self.home, self.account());
        for arg in items(&container["args"]).iter().map(text) {
            launch = match arg.strip_prefix("--config=") {
                Some(path) => launch.config(&self.mounted_file(path)),
                None => launch.arg(arg),
            };
        }
        for variable in items(&container["env"]) {
            launch = launch.env(text(&variable["name"]), self.value_of(variable).as_str());
        }
        launch
    }

    fn mounted_file(&self, path: &str) -> String {
        let (folder, file) = path.rsplit_once('/').unwrap();
        let mounts = items(&self.objects.container()["volumeMounts"]);
        let mount = mounts.iter().find(|it| it["mountPath"] == folder).unwrap();
        let volumes = items(&self.objects.pod()["spec"]["volumes"]);
        let volume = volumes.iter().find(|it| it["name"] == mount["name"]);
        let name = text(&volume.unwrap()["configMap"]["name"]);
        text(&self.home.object(CONFIG_MAP, name).get()["data"][file]).to_owned()
    }

    pub(super) fn value_of(&self, variable: &Value) -> String {
        let from = &variable["valueFrom"];
        if let Some(name) = from["secretKeyRef"]["name"].as_str() {
            let key = &from["secretKeyRef"]["key"];
            let template = format!("go-template={{{{index .data {key} | base64decode}}}}");
            return self.home.kubectl(&["get", "secret", name, "-o", &template]);
        }
        match from["fieldRef"]["fieldPath"].as_str() {
            Some("metadata.namespace") => self.home.name().to_owned(),
            Some(_) => "the-pod".to_owned(),
            None => text(&variable["value"]).to_owned(),
        }
    }
}
