//! The property that `plan` names exactly the workloads that the controller then restarts.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const KEYS: [&str; 3] = ["a", "b", "c"];
const SOURCES: usize = 4;
const WORKLOADS: usize = 12;
const ROUNDS: usize = 3;

fn blank_source(index: usize) -> Manifest {
    [config_map, secret][index % 2](&format!("source-{index}"))
}

/// Key `a` is always there, so that it can be required.
fn random_source(random: &mut Rng, index: usize) -> Manifest {
    let mut source = blank_source(index);
    for key in KEYS {
        let value = if random.u8(..4) == 0 { "new" } else { "old" };
        source = match random.u8(..6) {
            0 if key != "a" => source,
            1 if source.kind == SECRET => source.with(json!({"stringData": {key: value}})),
            _ => source.data(key, value),
        };
    }
    match random.u8(..8) {
        0 => source.annotate("reloader.stakater.com/ignore", "true"),
        1 => source.annotate("reroll/ignore-keys", "b"),
        2..5 => source.annotate("reloader.stakater.com/match", "true"),
        _ => source,
    }
}

/// The last source does not exist at first, so references to it are optional.
fn random_workload(random: &mut Rng, index: usize) -> Manifest {
    let name = format!("workload-{index}");
    let mut workload = match random.u8(..8) {
        0 => job(&name),
        1 => cron_job(&name),
        2 => stateful_set(&name).replicas(0),
        _ => deployment(&name).replicas(0),
    };
    for index in 0..SOURCES {
        let source = blank_source(index);
        let volume = if source.kind == SECRET {
            json!({"secret": {"secretName": source.name()}})
        } else {
            json!({"configMap": {"name": source.name()}})
        };
        workload = match random.u8(..10) {
            0..4 if index == SOURCES - 1 => workload.env_from_optional(&source),
            0 => workload.env_from(&source),
            1 => workload.env_key(&source, "a"),
            2 => workload.mount(&source),
            3 => workload.volume(volume, json!({"subPath": random.choice(KEYS)})),
            _ => workload,
        };
    }
    let opt_ins = [
        (AUTO, "true"),
        (AUTO, "true"),
        ("secret.reloader.stakater.com/auto", "true"),
        ("reloader.stakater.com/search", "true"),
        ("configmap.reloader.stakater.com/reload", "source-0"),
        ("secret.reloader.stakater.com/reload", "source-.*"),
        ("wave.pusher.com/update-on-config-change", "true"),
    ];
    let refinements = [
        ("reroll/keys", "all"),
        ("reroll/ignore-keys", "a"),
        ("reroll/hold", "true"),
        ("reroll/strategy", "env-vars"),
        (
            "configmaps.exclude.reloader.stakater.com/reload",
            "source-2",
        ),
        ("example.com/other", ""),
    ];
    let chosen = [random.choice(opt_ins), random.choice(refinements)];
    chosen
        .into_iter()
        .flatten()
        .fold(workload, |workload, (key, value)| {
            workload.annotate(key, value)
        })
}

/// Whether the flap guard steps in depends on how many restarts one slow apply turns into.
fn fate(wait: &Value) -> &str {
    wait.as_str()
        .filter(|reason| *reason != "flapping")
        .unwrap_or("restarted")
}

fn plan_predicts_the_controller(seed: u64, flags: &[&str]) {
    let (ns, mut random) = (Namespace::new(), Rng::with_seed(seed));
    apply(
        &ns,
        &(0..SOURCES - 1)
            .map(|index| random_source(&mut random, index))
            .collect::<Vec<_>>(),
    );
    let workloads: Vec<Object> = (0..WORKLOADS)
        .map(|index| ns.create(random_workload(&mut random, index)))
        .collect();
    let _reroll = start(ns.reroll().args(flags));
    workloads
        .iter()
        .for_each(|workload| drop(workload.settle()));

    let mut predictions = 0;
    for round in 0..ROUNDS {
        let input: Vec<Manifest> = (0..SOURCES)
            .map(|index| random_source(&mut random, index))
            .collect();
        let answer = plan(&ns, &input, &["-o", "json"]).json();
        let outcome = |item: &Value| {
            format!(
                "{} {}",
                item["name"].as_str().unwrap(),
                fate(&item["holds"][0]["reason"])
            )
        };
        let predicted: BTreeSet<String> = answer["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(outcome)
            .collect();

        let before: Vec<usize> = workloads.iter().map(Object::restarts).collect();
        apply(&ns, &input);
        let mut observed = BTreeSet::new();
        for (workload, before) in workloads.iter().zip(before) {
            let reason = &workload.settle()["wait"]["reason"];
            if reason.is_string() {
                workload.release();
            }
            if workload.restarts() > before {
                observed.insert(format!("{} {}", workload.name, fate(reason)));
            }
        }
        assert_eq!(
            predicted,
            observed,
            "seed {seed}, round {round}:\n{}\n{answer:#}",
            documents(&input)
        );
        predictions += predicted.len();
    }
    assert!(
        (1..ROUNDS * WORKLOADS).contains(&predictions),
        "seed {seed} tests only one answer"
    );
}

#[test]
fn plan_predicts_the_controller_under_the_default_settings() {
    for seed in [1, 2] {
        plan_predicts_the_controller(seed, &[]);
    }
}

#[test]
fn plan_predicts_the_controller_under_its_published_settings() {
    plan_predicts_the_controller(3, &["--reload-on-create", "--keys=all"]);
    plan_predicts_the_controller(4, &["--auto-reload-all", "--resources-to-ignore=secrets"]);
}
