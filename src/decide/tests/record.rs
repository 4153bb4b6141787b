use jiff::Timestamp;
use serde_json::{Value, json};

use super::baseline::assess;
use crate::decide::record::{Body, LastRestart, Notes, Outcome, Reason, Record, RecordError};
use crate::decide::{Baseline, Change, ChangeKind, Triggers};
use crate::fingerprint::{Digest, Workload};
use crate::fixtures::{AUTO, NAMED, Shop, configmap, env_from};

/// A version 1 record with every field. Releases have written such records: it must never be edited.
const VERSION_1: &str = include_str!("record-v1.json");

fn store(baseline: &Baseline, notes: Notes) -> String {
    Record::new(
        1,
        Digest::default(),
        "uid".into(),
        Body::new(baseline, notes, "shop"),
    )
    .to_text()
}

/// Adopts, and returns the record.
fn adopt(workload: &Workload, shop: &Shop) -> String {
    let mut baseline = Baseline::default();
    assess(&mut baseline, workload, shop, Triggers::default());
    store(&baseline, Notes::default())
}

/// What a controller that starts now makes of the record.
fn catch_up(record: &str, workload: &Workload, shop: &Shop) -> String {
    let mut baseline = Record::parse(record).unwrap().baseline(&"shop".into());
    assess(&mut baseline, workload, shop, Triggers::default())
}

#[test]
fn version_1_is_read_whole_and_its_digests_still_match() {
    let record = Record::parse(VERSION_1).unwrap();
    let as_json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    assert_eq!(as_json(&record.to_text()), as_json(VERSION_1));
    assert_eq!(
        record.body.notes.wait.as_ref().unwrap().reason,
        Reason::MinInterval
    );
    assert_eq!(
        record.body.notes.last.as_ref().unwrap().outcome,
        Outcome::Failed
    );

    let mut shop = Shop::default();
    assert_eq!(record.key, shop.fingerprinter.key.id());
    let workload = shop.deployment(&json!({AUTO: "true", NAMED: "big"}), &env_from(false));
    for name in ["app", "big"] {
        shop.put(name, &json!({"data": {"a": "1"}}));
    }
    assert_eq!(catch_up(VERSION_1, &workload, &shop), "");
    for name in ["app", "big"] {
        shop.put(name, &json!({"data": {"a": "2"}}));
    }
    assert_eq!(
        catch_up(VERSION_1, &workload, &shop),
        "configmap/app changed (key a); configmap/big changed"
    );
}

#[test]
fn a_newer_format_is_told_from_rubbish() {
    assert_eq!(
        Record::parse(r#"{"v":2,"anything":[]}"#),
        Err(RecordError::Newer(2))
    );
    for rubbish in [
        "",
        "null",
        "[1]",
        r#"{"v":0}"#,
        r#"{"v":1}"#,
        &"[".repeat(100_000),
    ] {
        assert_eq!(
            Record::parse(rubbish),
            Err(RecordError::Unreadable),
            "{rubbish:.20}"
        );
    }
}

#[test]
fn a_record_of_any_size_stays_small_and_notices_any_one_edit() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut shop = Shop::default();
        let (count, keys) = (1 << rng.u8(0..9), 1 << rng.u8(0..7));
        let padding = "x".repeat(rng.usize(0..240));
        let name = |number: usize| format!("c{number}{padding}");
        let data = |value: &str| json!({"data": (0..keys).map(|key| (format!("k{key}"), json!(value))).collect::<Value>()});
        for number in 0..count {
            shop.put(&name(number), &data("1"));
        }
        let workload = shop.deployment(&json!({NAMED: "c.*"}), &json!({}));
        let record = adopt(&workload, &shop);
        assert!(record.len() < 2600, "seed {seed}: {}", record.len());

        let mut younger = data("1");
        younger["metadata"] = json!({"creationTimestamp": "2026-01-01T00:00:00Z"});
        shop.put(&name(count), &younger);
        assert_eq!(catch_up(&record, &workload, &shop), "", "seed {seed}");

        let edited = name(rng.usize(0..count));
        shop.put(&edited, &data("2"));
        let found = catch_up(&record, &workload, &shop);
        assert!(
            found.starts_with(&format!("configmap/{edited} changed")),
            "seed {seed}: {found}"
        );
    }
}

#[test]
fn the_causes_of_a_restart_take_bounded_room() {
    let change = |number: usize| Change {
        source: configmap(&format!("{number:x>250}")),
        kind: ChangeKind::Changed,
        keys: (0..100).map(|key| format!("{key:k>250}").into()).collect(),
        content: Digest::default(),
        author: None,
    };
    let changes: Vec<Change> = (0..100).map(change).collect();
    let last = LastRestart::new(Timestamp::UNIX_EPOCH, &changes, "shop");
    assert_eq!(last.causes(&"shop".into())[0].source, changes[0].source);
    let notes = Notes {
        last: Some(last.into()),
        ..Notes::default()
    };
    assert!(store(&Baseline::default(), notes).len() < 1200);
}

#[test]
fn authors_are_stored_as_far_as_there_is_room_and_never_cut_the_causes() {
    let author = r#"{"manager":"helm","at":"2026-03-01T10:00:00Z"}"#;
    let change = |number: usize| Change {
        author: serde_json::from_str(author).unwrap(),
        ..Change::of_unknown_keys(configmap(&number.to_string()))
    };
    let changes: Vec<Change> = (0..10).map(change).collect();
    let text = serde_json::to_string(&LastRestart::new(Timestamp::UNIX_EPOCH, &changes, "shop"));
    let last: LastRestart = serde_json::from_str(&text.unwrap()).unwrap();
    let causes = last.causes(&"shop".into());
    assert!(causes == changes && !last.causes.is_incomplete());
    assert_eq!(causes[0].author, changes[0].author);
    assert_eq!(causes[9].author, None);
}
