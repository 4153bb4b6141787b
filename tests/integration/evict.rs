//! The strategies that leave the template alone: `evict` and `notify`.

use crate::harness::*;
use crate::proxy::{Fault, Match, Verb};

/// Three ready pods of a workload under `evict`.
struct Eviction {
    config: Object,
    workload: Object,
    old_pods: Vec<Value>,
    reroll: Controller,
}

impl Eviction {
    fn of(manifest: Manifest) -> Self {
        let ns = Namespace::new();
        let (config, workload) = ns.app(manifest.replicas(3).annotate(STRATEGY, "evict"));
        workload.roll_out_long_ago();
        Self {
            reroll: ns.reroll().proxied().adopting([&workload]),
            old_pods: pod_uids(&workload),
            config,
            workload,
        }
    }

    fn replaced(&self) -> usize {
        let present = pod_uids(&self.workload);
        let gone = self.old_pods.iter().filter(|uid| !present.contains(uid));
        gone.count()
    }

    /// Asserts that `count` pods have gone, and that no more go while the last new one is unready.
    #[track_caller]
    fn assert_replaced(&self, count: usize) {
        self.workload.await_some("an eviction", || {
            (self.replaced() >= count && self.workload.pods().len() == 3).then_some(())
        });
        self.workload.settle();
        self.workload.ns.barrier();
        assert_eq!(self.replaced(), count);
    }

    /// Starts pods as they come until reroll is done, and gives the number that it evicted.
    #[track_caller]
    fn finish(&self) -> usize {
        self.workload.await_some("the last eviction", || {
            self.workload.start_pods();
            let record = self.workload.record();
            let done = record["last"]["outcome"] == "succeeded" && record["wait"].is_null();
            (done && self.replaced() == 3).then_some(())
        });
        self.evictions(201)
    }

    fn evictions(&self, status: u16) -> usize {
        let mut requests = self.reroll.requests();
        requests.retain(|it| it.is("create", "pods/eviction") && it.status == status);
        requests.len()
    }
}

fn pod_uids(workload: &Object) -> Vec<Value> {
    let pods = workload.pods().into_iter();
    pods.map(|mut pod| pod["metadata"]["uid"].take()).collect()
}

fn on_delete_set() -> Manifest {
    stateful_set("db").spec(json!({"updateStrategy": {"type": "OnDelete"}}))
}

#[test]
fn evict_replaces_pods_one_at_a_time_and_leaves_the_template_alone() {
    for manifest in [deployment("web"), on_delete_set()] {
        let eviction = Eviction::of(manifest);
        let (workload, ns) = (&eviction.workload, &eviction.workload.ns);
        let bystander = ns.create(deployment("bystander"));
        bystander.roll_out();
        let (template, bystanders_pods) = (workload.template(), pod_uids(&bystander));

        eviction.config.set("mode", "b");
        for count in 1..=3 {
            eviction.assert_replaced(count);
            assert_eq!(workload.record()["last"]["outcome"], "rolling");
            workload.start_pods();
        }

        assert_eq!(eviction.finish(), 3);
        workload.await_event("RolloutSucceeded");
        assert_eq!(workload.template(), template);
        assert_eq!(pod_uids(&bystander), bystanders_pods);
        let mut pod_reads = eviction.reroll.requests();
        pod_reads.retain(|it| it.resource == "pods" && !it.uri.contains("labelSelector=app"));
        assert_eq!(pod_reads, []);
    }
}

#[test]
fn evict_goes_on_past_a_terminating_pod_once_it_is_replaced() {
    let eviction = Eviction::of(deployment("web"));
    for pod in eviction.workload.pods() {
        let name = pod["metadata"]["name"].as_str().unwrap();
        let pod = eviction.workload.ns.object(POD, name);
        pod.patch(json!({"metadata": {"finalizers": ["example.com/stuck"]}}));
    }

    eviction.config.set("mode", "b");

    eviction.assert_replaced(1);
    assert_eq!(eviction.finish(), 3);
}

#[test]
fn evict_waits_for_a_disruption_budget() {
    let eviction = Eviction::of(on_delete_set());
    let spec = json!({"minAvailable": 3, "selector": {"matchLabels": {"app": "db"}}});
    let budget = eviction
        .workload
        .ns
        .create(manifest(BUDGET, "db").spec(spec));
    budget.await_that("the count", |it| it["status"]["currentHealthy"] == 3);

    eviction.config.set("mode", "b");
    eventually("a refused eviction", || eviction.evictions(429) > 0);
    eviction.assert_replaced(0);
    assert!(eviction.workload.events_of("ReloadFail").is_empty());

    budget.patch(json!({"spec": {"minAvailable": 2}}));
    assert_eq!(eviction.finish(), 3);
}

#[test]
fn a_half_done_eviction_goes_on_after_a_crash_with_the_old_pods_only() {
    let mut eviction = Eviction::of(on_delete_set());
    eviction.config.set("mode", "b");
    eviction.assert_replaced(1);

    eviction.reroll.restart();

    eviction.assert_replaced(1);
    assert_eq!(eviction.finish(), 3);
}

#[test]
fn a_change_during_an_eviction_replaces_the_pods_made_before_it_too() {
    let eviction = Eviction::of(deployment("web"));
    eviction.config.set("mode", "b");
    eviction.assert_replaced(1);
    let before = pod_uids(&eviction.workload);

    eviction.config.set("mode", "c");
    eviction.workload.settle();
    eviction.finish();

    let after = pod_uids(&eviction.workload);
    assert!(before.iter().all(|uid| !after.contains(uid)));
}

#[test]
fn evict_without_its_right_is_reported_and_goes_on_once_it_has_it() {
    let mut eviction = Eviction::of(deployment("web"));
    eviction.reroll.revoke("create", "pods/eviction");

    eviction.config.set("mode", "b");

    eviction.workload.await_event_saying("ReloadFail", "evict");
    eviction.reroll.restore_rights();
    assert_eq!(eviction.finish(), 3);
}

/// A custom workload `db` under `evict`, whose selector is `app=db`. The test plays its operator.
struct Database {
    config: Object,
    db: Object,
}

impl Database {
    /// Each test needs an API group of its own.
    fn new(api_version: &'static str) -> Self {
        let (ns, kind) = (Namespace::new(), Kind::new(api_version, "Base", "bases"));
        ns.cluster().install_crd(kind);
        let db = workload(kind, "db").annotate(STRATEGY, "evict");
        let config = ns.create(config_map("app"));
        let db = ns.create(db.auto().env_from(&config));
        Self { config, db }
    }

    fn launch(&self) -> Launch {
        let custom = json!({"customWorkloads": [{
            "group": self.db.kind.group(), "version": "v1", "kind": "Base", "podTemplate": "/spec/template",
        }]});
        let launch = self.db.ns.reroll().with_rights_on(self.db.kind);
        launch.config(&custom.to_string())
    }

    /// An object of a kind for which no controller runs.
    fn shard(&self, name: &str, owner: Value) -> Object {
        let kind = Kind::new(self.db.kind.api_version, "Shard", "shardset");
        self.db.ns.cluster().install_crd(kind);
        self.db.ns.create(manifest(kind, name).with(owner))
    }

    /// A pod that the selector matches. It is not ready, so `evict` would take it first, by name.
    fn pod(&self, name: &str, owner: Value) -> Object {
        let pod = manifest(POD, name).with(self.db.template());
        self.db.ns.create(pod.with(owner))
    }

    /// Waits for `old` to be evicted, and puts a ready pod in its place.
    #[track_caller]
    fn replace(&self, old: &Object, owner: &Object) {
        self.db.await_some("the eviction of its pod", || {
            old.find().is_none().then_some(())
        });
        let new = self.pod("replacement", controlled_by(owner));
        new.patch_status(json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    }
}

fn controlled_by(owner: &Object) -> Value {
    json!({"metadata": {"ownerReferences": [{
        "apiVersion": owner.kind.api_version, "kind": owner.kind.name,
        "name": owner.name, "uid": owner.uid(), "controller": true,
    }]}})
}

#[test]
fn evict_spares_a_jobs_pod_even_if_the_workload_owns_the_job() {
    let base = Database::new("backed-up.example.com/v1");
    let (db, ns) = (&base.db, &base.db.ns);
    let labels = json!({"template": {"metadata": {"labels": {"app": "db"}}}});
    let jobs = [
        job("db-backup"),
        job("db-migration").with(controlled_by(db)),
    ];
    let jobs = jobs.map(|job| ns.create(job.spec(labels.clone())));
    eventually("the Jobs' pods", || db.pods().len() == 2);
    let jobs_pods = jobs.each_ref().map(pod_uids);
    let own = base.pod("db-0", controlled_by(db));
    let _reroll = base.launch().adopting([db]);

    base.config.set("mode", "b");

    base.replace(&own, db);
    db.await_some("the end of the eviction", || {
        assert_eq!(jobs.each_ref().map(pod_uids), jobs_pods);
        (db.record()["last"]["outcome"] == "succeeded").then_some(())
    });
    assert_eq!(jobs.each_ref().map(pod_uids), jobs_pods);
}

#[test]
fn evict_follows_owners_by_uid_whatever_their_names() {
    let base = Database::new("sharded.example.com/v1");
    let db = &base.db;
    let region = base.shard("north", controlled_by(db));
    let shard = base.shard("first", controlled_by(&region));
    let own = base.pod("the-only-own", controlled_by(&shard));
    let namesake = base.shard("db-cache", json!({}));
    let circle = base.shard("db-circle", json!({}));
    circle.patch(controlled_by(&circle));
    let strangers = [
        base.pod("a", controlled_by(&namesake)),
        base.pod("b", controlled_by(&namesake)),
        base.pod("c", controlled_by(&circle)),
    ];
    let reroll = base.launch().with_rights_on(shard.kind).adopting([db]);

    base.config.set("mode", "b");

    base.replace(&own, &shard);
    db.await_event("RolloutSucceeded");
    assert!(strangers.iter().all(|pod| pod.find().is_some()));
    let mut reads = reroll.requests();
    reads.retain(|it| it.is("get", "shardset") && it.uri.ends_with("/first"));
    assert_eq!(reads.len(), 1);
}

#[test]
fn evict_names_the_right_that_it_lacks_to_read_a_custom_kinds_owners() {
    let base = Database::new("unreadable.example.com/v1");
    let db = &base.db;
    let shard = base.shard("db-first", controlled_by(db));
    let own = base.pod("db-first-0", controlled_by(&shard));
    let mut reroll = base.launch().with_rights_on(shard.kind).adopting([db]);
    reroll.revoke("get", "shardset");

    base.config.set("mode", "b");

    let right = "`get` on shardset.unreadable.example.com";
    assert!(db.await_event_saying("ReloadFail", right).warning);
    assert!(own.find().is_some());
    reroll.restore_rights();
    base.replace(&own, &shard);
    db.await_event("RolloutSucceeded");
}

#[test]
fn evict_spares_a_replica_set_that_only_looks_like_the_deployments() {
    let eviction = Eviction::of(deployment("web"));
    let (web, ns) = (&eviction.workload, &eviction.workload.ns);
    let mut template = web.template();
    template["metadata"]["labels"]["track"] = json!("other");
    let selector = json!({"matchLabels": template["metadata"]["labels"]});
    // Without a controller of its own, the Deployment would adopt it.
    let set = manifest(REPLICA_SET, "web-other").with(controlled_by(&eviction.config));
    ns.create(set.spec(json!({"selector": selector, "template": template})));
    let stranger = eventually_some("its pod", || {
        let mut pods = pod_uids(web).into_iter();
        pods.find(|uid| !eviction.old_pods.contains(uid))
    });

    eviction.config.set("mode", "b");

    assert_eq!(eviction.finish(), 3);
    assert!(pod_uids(web).contains(&stranger));
}

#[test]
fn evict_goes_by_name_where_it_may_not_read_a_deployments_replica_sets() {
    let mut eviction = Eviction::of(deployment("web"));
    eviction.reroll.revoke("get", "replicasets");

    eviction.config.set("mode", "b");

    assert_eq!(eviction.finish(), 3);
    assert!(eviction.workload.events_of("ReloadFail").is_empty());
}

#[test]
fn notify_reports_each_change_once_and_restarts_nothing() {
    let ns = Namespace::new();
    let (config, web) = ns.app(deployment("web").annotate(STRATEGY, "notify"));
    let mut reroll = ns.reroll().adopting([&web]);

    config.set("mode", "b");
    assert!(web.await_event_saying("Stale", "mode").warning);
    web.await_waiting("notify");
    reroll.restart();
    reroll.await_metric("reroll_stale_workloads", &["notify"], 1.0);
    web.settle();
    config.set("colour", "red");
    web.await_event_saying("Stale", "colour");

    web.assert_restarts(0);
    assert_eq!(web.events_of("Stale").len(), 2);

    web.edit(|web| web.image("app:2"));
    web.await_record("the wait to end", |record| record["wait"].is_null());
    web.assert_restarts(0);
}

#[test]
fn a_replacement_that_stops_being_ready_unseen_does_not_count_as_available() {
    let mut it = Eviction::of(deployment("web").spec(json!({"minReadySeconds": 15})));
    let lists = |it: &Eviction| {
        let requests = it.reroll.requests();
        requests.iter().filter(|it| it.is("list", "pods")).count()
    };
    it.config.set("mode", "b");
    it.assert_replaced(1);
    it.reroll.kill();
    let (_lag, before) = (it.reroll.proxy().lag("pods"), lists(&it));
    it.workload.start_pods();
    it.reroll.restart();
    eventually("a list of the pods", || lists(&it) > before);

    let pods = it.workload.pods();
    let is_new = |pod: &&Value| !it.old_pods.contains(&pod["metadata"]["uid"]);
    let name = &pods.iter().find(is_new).unwrap()["metadata"]["name"];
    let unready = json!({"conditions": [{"type": "Ready", "status": "False"}]});
    let replacement = it.workload.ns.object(POD, name.as_str().unwrap());
    replacement.patch_status(unready);

    eventually("the end of minReadySeconds", || {
        lists(&it) > before + 1 || it.replaced() > 1
    });
    it.assert_replaced(1);
}

/// A restore of etcd can bring an evicted pod back too.
#[test]
fn a_pod_that_counted_as_evicted_is_evicted_again_if_a_new_list_shows_it_running() {
    let it = Eviction::of(deployment("web"));
    let evictions = Match::verb(Verb::Create).on("pods").once();
    let gone = it.reroll.proxy().inject(evictions, Fault::Refuse(404));
    it.config.set("mode", "b");
    gone.await_strike();
    assert_eq!(it.replaced(), 0);

    it.reroll.proxy().expire("pods");

    assert_eq!(it.finish(), 3);
}
