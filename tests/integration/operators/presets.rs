//! Each preset, on its example in the docs, with the pods and owners that its operator would make.
//! The CRDs take any field, unless `scripts/test-neighbours.sh real_crds` supplies the real ones.

use super::*;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/operators.md");

const CLUSTER: Kind = Kind::new("postgresql.cnpg.io/v1", "Cluster", "clusters");
const ELASTICSEARCH: Kind = Kind::new(
    "elasticsearch.k8s.elastic.co/v1",
    "Elasticsearch",
    "elasticsearches",
);
const SERVICE: Kind = Kind::new("serving.knative.dev/v1", "Service", "services");
const CLONE_SET: Kind = Kind::new("apps.kruise.io/v1alpha1", "CloneSet", "clonesets");
const LWS: Kind = Kind::new(
    "leaderworkerset.x-k8s.io/v1",
    "LeaderWorkerSet",
    "leaderworkersets",
);
pub const PROMETHEUS: Kind = Kind::new("monitoring.coreos.com/v1", "Prometheus", "prometheuses");
pub const RABBIT: Kind = Kind::new(
    "rabbitmq.com/v1beta1",
    "RabbitmqCluster",
    "rabbitmqclusters",
);
const KAFKA: Kind = Kind::new("kafka.strimzi.io/v1", "Kafka", "kafkas");
const NODE_POOL: Kind = Kind::new("kafka.strimzi.io/v1", "KafkaNodePool", "kafkanodepools");
const POD_SET: Kind = Kind::new("core.strimzi.io/v1", "StrimziPodSet", "strimzipodsets");

pub fn example(kind: Kind) -> Manifest {
    let page = std::fs::read_to_string(DOCS).unwrap();
    let blocks = page
        .split("```yaml\n")
        .skip(1)
        .map(|it| it.split("```").next().unwrap());
    let mut objects = blocks.map(|it| serde_saphyr::from_str::<Value>(it).unwrap());
    let json = objects.find(|it| it["kind"] == kind.name).unwrap();
    Manifest { kind, json }
}

/// The example of one preset, and the Secret that it uses.
struct Trial {
    ns: Namespace,
    tls: Object,
    main: Object,
    launch: Launch,
}

impl Trial {
    fn new(ns: &Namespace, preset: &str, kinds: &[Kind]) -> Self {
        let is_missing = |kind: &&Kind| !ns.api().get(&kind.collection(ns.name())).is_ok();
        kinds
            .iter()
            .filter(is_missing)
            .for_each(|it| ns.cluster().install_crd(*it));
        let ns = Namespace::on(ns.cluster());
        let launch = ns.reroll().arg(format!("--operators={preset}"));
        Self {
            launch: kinds
                .iter()
                .fold(launch, |it, kind| it.with_rights_on(*kind)),
            tls: ns.create(secret("app-tls").data("cert", "a")),
            main: ns.create(example(kinds[0])),
            ns,
        }
    }

    /// Gives its one pod, which is ready.
    fn stateful_set(&self, name: &str, labels: &Value, owner: &Object) -> Object {
        let template = json!({"template": {"metadata": {"labels": labels}}});
        let set = stateful_set(name).env_from(&self.tls).spec(template);
        self.ns.create(owned_by(set, owner)).roll_out();
        self.ns.object(POD, &format!("{name}-0"))
    }

    fn pod(&self, name: &str, labels: &Value, owner: &Object) -> Object {
        let pod = pod(name, &[&self.tls]).with(json!({"metadata": {"labels": labels}}));
        let pod = self.ns.create(owned_by(pod, owner));
        self.ns.start_all_pods();
        pod
    }

    /// Edits the Secret, and waits for the request at this place of the resource.
    fn assert_asked_at(&self, map: &str, key: &str) -> Controller {
        let reroll = self.launch.clone().adopting([&self.main]);
        self.tls.set("cert", "b");
        self.main.await_that("the request", |it| {
            it.pointer(map).is_some_and(|it| it[key].is_string())
        });
        assert_eq!(self.main.settle()["last"]["outcome"], "rolling");
        reroll
    }

    fn run_through_stateful_set(&self, labels: &Value, map: &str, key: &str) {
        let pod = self.stateful_set("below", labels, &self.main);
        let _reroll = self.assert_asked_at(map, key);
        pod.delete();
        self.await_success();
    }

    fn await_success(&self) {
        self.main.await_some("the success", || {
            self.ns.start_all_pods();
            (self.main.record()["last"]["outcome"] == "succeeded").then_some(())
        });
    }

    fn report(&self, mut status: Value) {
        status["observedGeneration"] = self.main.get()["metadata"]["generation"].take();
        self.main.patch_status(status);
    }
}

fn cloudnativepg(ns: &Namespace) {
    let it = Trial::new(ns, "cloudnativepg", &[CLUSTER]);
    // A pooler shares the cluster's label.
    it.pod(
        "pooler",
        &json!({"cnpg.io/cluster": "main", "cnpg.io/podRole": "pooler"}),
        &it.main,
    );
    let labels = json!({"cnpg.io/cluster": "main", "cnpg.io/podRole": "instance"});
    let old = it.pod("main-1", &labels, &it.main);
    let _reroll = it.assert_asked_at("/metadata/annotations", RESTARTED_AT);
    old.delete();
    it.pod("main-1", &labels, &it.main);
    it.await_success();
}

fn eck(ns: &Namespace) {
    let it = Trial::new(ns, "eck", &[ELASTICSEARCH]);
    let looping =
        example(ELASTICSEARCH).annotate("eck.k8s.alpha.elastic.co/propagate-annotations", "*");
    let looping = it
        .ns
        .create(looping.with(json!({"metadata": {"name": "looping"}})));
    let labels = json!({"elasticsearch.k8s.elastic.co/cluster-name": "main", "common.k8s.elastic.co/type": "elasticsearch"});
    it.run_through_stateful_set(
        &labels,
        "/metadata/annotations",
        "eck.k8s.elastic.co/restart-trigger",
    );
    looping.await_event_saying("InvalidAnnotation", "would copy reroll/state to the pods");
    assert!(looping.record().is_null());
}

fn knative(ns: &Namespace) {
    let it = Trial::new(ns, "knative", &[SERVICE]);
    let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    it.report(ready.clone());
    let _reroll = it.assert_asked_at("/spec/template/metadata/annotations", MARKER);
    it.report(ready);
    it.main.await_outcome("succeeded");
}

fn kruise(ns: &Namespace) {
    let it = Trial::new(ns, "kruise", &[CLONE_SET]);
    let counts = |ready: u32| json!({"replicas": 2, "readyReplicas": 2, "availableReplicas": 2, "updatedReplicas": 2, "expectedUpdatedReplicas": 2, "updatedReadyReplicas": ready});
    it.report(counts(2));
    let _reroll = it.assert_asked_at("/spec/template/spec/containers/0/env/0", "value");
    it.report(counts(1));
    assert_eq!(it.main.settle()["last"]["outcome"], "rolling");
    it.report(counts(2));
    it.main.await_outcome("succeeded");

    // Kruise may apply this deploy to the running pods, so it delivers nothing.
    it.main.annotate(HOLD, "true");
    it.main.settle();
    it.tls.set("cert", "c");
    it.main.await_waiting("hold");
    it.main.edit(|it| {
        it.annotate_template("checksum", "c")
            .annotate(HOLD, "false")
    });
    it.main.assert_restarts(2);

    let mut partitioned = counts(0);
    partitioned["expectedUpdatedReplicas"] = Value::Null;
    it.report(partitioned);
    it.main.await_outcome("owner");
}

fn leaderworkerset(ns: &Namespace) {
    let mut it = Trial::new(ns, "leaderworkerset", &[LWS]);
    it.launch = it.launch.allowed("get", "", "pods");
    let labels = json!({"leaderworkerset.sigs.k8s.io/name": "main"});
    let leader = it.stateful_set("leaders", &labels, &it.main);
    it.stateful_set("workers", &labels, &leader);
    let _reroll = it.assert_asked_at(
        "/spec/leaderWorkerTemplate/workerTemplate/metadata/annotations",
        "reroll/restarted-at",
    );
    assert_eq!(it.main.record()["last"]["requested"]["pods"], 2);
    // The garbage collector takes the workers with their leader.
    let old = leader.uid();
    leader.delete();
    leader.await_that("its replacement", |it| it["metadata"]["uid"] != old);
    it.stateful_set("new-workers", &labels, &leader);
    it.await_success();
}

fn prometheus(ns: &Namespace) {
    let it = Trial::new(ns, "prometheus", &[PROMETHEUS]);
    let labels = json!({"app.kubernetes.io/name": "prometheus", "app.kubernetes.io/instance": "main", "app.kubernetes.io/managed-by": "prometheus-operator"});
    it.run_through_stateful_set(
        &labels,
        "/spec/podMetadata/annotations",
        "reroll/restarted-at",
    );
}

fn rabbitmq(ns: &Namespace) {
    let it = Trial::new(ns, "rabbitmq", &[RABBIT]);
    let labels = json!({"app.kubernetes.io/name": "main", "app.kubernetes.io/component": "rabbitmq", "app.kubernetes.io/part-of": "rabbitmq"});
    let map = "/spec/override/statefulSet/spec/template/metadata/annotations";
    it.run_through_stateful_set(&labels, map, "reroll/restarted-at");
}

fn strimzi(ns: &Namespace) {
    const REQUEST: &str = "strimzi.io/manual-rolling-update";
    let it = Trial::new(ns, "strimzi", &[KAFKA, NODE_POOL, POD_SET]);
    let pool =
        json!({"replicas": 1, "roles": ["broker", "controller"], "storage": {"type": "ephemeral"}});
    let pool = it.ns.create(
        manifest(NODE_POOL, "pool")
            .label("strimzi.io/cluster", "main")
            .spec(pool),
    );
    let set = manifest(POD_SET, "main-pool").spec(json!({"selector": {}, "pods": []}));
    let set = it.ns.create(owned(set, &pool, false));
    let generated = it.ns.create(owned(config_map("main-pool-0"), &pool, false));
    let labels = json!({"strimzi.io/kind": "Kafka", "strimzi.io/cluster": "main", "strimzi.io/component-type": "kafka"});
    let broker =
        pod("main-pool-0", &[&it.tls, &generated]).with(json!({"metadata": {"labels": labels}}));
    let old = it.ns.create(owned_by(broker, &set));
    let _reroll = it
        .launch
        .clone()
        .allowed("patch", "", "pods")
        .adopting([&it.main]);
    generated.set("server.config", "b");
    assert!(it.main.settle()["last"].is_null());

    it.tls.set("cert", "b");

    old.await_that("the request", |it| {
        it["metadata"]["annotations"][REQUEST] == "true"
    });
    old.delete();
    let new = it.pod("main-pool-0", &labels, &set);
    it.main.await_outcome("succeeded");
    assert_eq!(new.annotation(REQUEST), None);
}

macro_rules! presets {
    ($($name:ident),+) => {
        mod on_open_crds {
            $(#[test] fn $name() { super::$name(&super::namespace()); })+
        }

        #[test]
        #[ignore = "needs the operators' CRDs"]
        fn real_crds_take_every_example_and_request() {
            let ns = Namespace::on(&Cluster::private());
            ns.install_crds_from("OPERATOR_CRDS");
            for kind in [CLUSTER, ELASTICSEARCH, SERVICE, CLONE_SET, LWS, PROMETHEUS, RABBIT, KAFKA] {
                ns.list(kind);
            }
            $($name(&ns);)+
        }
    };
}

presets!(
    cloudnativepg,
    eck,
    knative,
    kruise,
    leaderworkerset,
    prometheus,
    rabbitmq,
    strimzi
);
