use serde_json::json;

use super::*;

const CONFIG: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata:\n  a: \"1\"\n  file: |\n    x\n    y\n";
const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\n";

fn objects(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    decode("in.yaml", bytes.as_ref(), &mut Allowance::default()).unwrap()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    decode("in.yaml", bytes.as_ref(), &mut Allowance::default())
        .unwrap_err()
        .to_string()
}

#[test]
fn a_manifest_reads_the_same_however_it_was_saved() {
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}, "data": {"a": "1", "file": "x\ny\n"}});
    let untyped = json!({"metadata": object["metadata"], "data": object["data"]});
    let windows = format!("\u{feff}{}", CONFIG.replace('\n', "\r\n"));
    for text in [
        CONFIG.to_owned(),
        windows.clone(),
        format!("---\n# Source: empty.yaml\n---\n{{}}\n--- # next\n{CONFIG}...\n---\n"),
        CONFIG.replace("  a: \"1\"", "  <<: &base {a: \"1\", file: overridden}"),
        CONFIG.replace("  a: \"1\"", "  a: \"0\"\n  a: !!str 1"),
        format!("{object:#}").replace("  ", "\t"),
        json!({"apiVersion": "v1", "kind": "List", "items": [object]}).to_string(),
        json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [untyped]}).to_string(),
    ] {
        assert_eq!(objects(&text), std::slice::from_ref(&object), "{text}");
    }
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(objects(utf16), objects(CONFIG));
    assert_eq!(objects(format!("{object}\n{object}")).len(), 2);
}

#[test]
fn scalars_are_read_as_kubectl_reads_them() {
    let text = format!(
        "{CONFIG}  8080: 2026-01-01\n  ip: 10.0.0.1\n  time: 12:30\n  word: nan\n  big: Infinity\nmode: 0644\n"
    );
    let [object] = objects(text).try_into().unwrap();
    assert_eq!(object["data"]["8080"], "2026-01-01");
    assert_eq!(object["mode"], 0o644);
    let [secret] = objects(format!("{SECRET}data:\n  a: |\n    aGVs\n    bG8=\n"))
        .try_into()
        .unwrap();
    assert_eq!(secret["data"]["a"], "aGVsbG8=");
}

#[test]
fn a_fault_names_the_file_line_and_key_but_not_the_value() {
    for (entry, expected) in [
        ("data:\n  pw: hunter2!", "data.pw: the value is not base64"),
        (
            "stringData:\n  pw: 2222",
            "stringData.pw: the value is a number",
        ),
        (
            "stringData:\n  pw: no",
            "stringData.pw: the value is a boolean",
        ),
        (
            "stringData:\n  pw: {hunter2: x}",
            "stringData.pw: the value is a map",
        ),
        ("stringData:\n  pw: *hunter2", "stringData.pw: bad YAML"),
        ("stringData:\n  pw: @hunter2", "stringData.pw: bad YAML"),
        ("stringData:\n  pw: hunter2: x", "stringData.pw: bad YAML"),
        (
            "stringData:\n  pw: \"hunter2\\q\"",
            "stringData.pw: bad YAML",
        ),
        ("stringData:\n  pw: {hunter2: @}", "stringData.pw: bad YAML"),
        (
            "stringData:\n  pw: !!int hunter2",
            "stringData.pw: a key or value",
        ),
        (
            "stringData:\n  pw: {{ hunter2 }}",
            "stringData.pw: a key or value",
        ),
    ] {
        let message = error(format!("{CONFIG}---\n---\n{SECRET}{entry}\n---\n{CONFIG}"));
        assert!(
            message.starts_with(&format!("in.yaml, line 15, at {expected}")),
            "{entry}: {message}"
        );
        assert!(
            !message.contains("hunter2") && !message.contains("2222") && !message.contains('@'),
            "{message}"
        );
    }
    let list = "{\"apiVersion\": \"v1\", \"kind\": \"SecretList\", \"items\": [\n{\"metadata\": {\"name\": \"a\"},\n\"data\": {\"k\": 1}}]}";
    assert!(error(format!("{{}}\n\n{list}")).starts_with("in.yaml, line 5, at items.0.data.k:"));
    assert!(error(CONFIG.replace("app", "App")).contains("line 3, at metadata.name"));
    assert!(error("replicas: 3").contains("not a Kubernetes object"));
    assert!(error(b"a: b\nc: \xe9\n").contains("line 2: the text is not UTF-8"));
}

#[test]
fn a_slip_in_the_kind_or_the_name_does_not_pass_for_another_object() {
    for (right, slip, expected) in [
        (
            "ConfigMap",
            "Configmap",
            "line 2, at kind: there is no such kind; did you mean ConfigMap?",
        ),
        ("ConfigMap", "' ConfigMap '", "did you mean ConfigMap?"),
        (
            "ConfigMap",
            "ＣｏｎｆｉｇＭａｐ",
            "at kind: a kind has only ASCII",
        ),
        (
            "v1\nkind: ConfigMap",
            "apps/v1\nkind: Statefulset",
            "did you mean StatefulSet?",
        ),
        ("app", "''", "the name is missing"),
    ] {
        let message = error(CONFIG.replace(right, slip));
        assert!(message.contains(expected), "{message}");
    }
    for other in [
        "v1\nkind: Service",
        "v1\nkind: ConfigMapList",
        "apps/v1\nkind: ReplicaSet",
        "acme.io/v1\nkind: Secrets",
    ] {
        assert_eq!(objects(format!("apiVersion: {other}")).len(), 1);
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    assert!(error("[".repeat(100_000)).contains("deeper than the limit"));
    assert!(error("{\"a\":".repeat(100_000)).contains("deeper than the limit"));
    let level = |n: usize| {
        format!(
            "a{}: &a{} [{}]\n",
            n + 1,
            n + 1,
            format!("*a{n},").repeat(10)
        )
    };
    let laughs: String = (0..12).map(level).collect();
    assert!(error(format!("a0: &a0 x\n{laughs}")).contains("aliases expand"));
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a,".repeat(1000));
    assert!(error(wide).contains("aliases expand"));

    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_BYTES as u64 + 1).unwrap();
    let message = read(&[file.path().into()], false).unwrap_err().to_string();
    assert!(message.contains("64 MiB"), "{message}");
}

#[test]
fn many_small_values_or_objects_are_refused() {
    let numbers = format!("{{\"a\": [{}0]}}", "0,".repeat(allowance::MAX_VALUES));
    assert!(error(numbers).contains("limit of 2000000 keys and values"));
    let object = r#"{"apiVersion": "v1", "kind": "Service"}"#;
    assert_eq!(objects(object.repeat(50_000)).len(), 50_000);
    assert!(error(object.repeat(50_001)).contains("limit of 50000 objects"));
    assert!(error("---\n".repeat(100_001)).contains("line 100001: the input holds more"));
    let list = json!({"apiVersion": "v1", "kind": "ServiceList", "items": vec![json!({}); 60_000]});
    assert!(error(list.to_string()).contains("limit of 50000 objects"));
    let long_type = json!({"apiVersion": "v".repeat(1000), "kind": "ServiceList", "items": [{}]});
    assert!(error(long_type.to_string()).contains("not a Kubernetes object"));
    let large = format!("{CONFIG}  large: {}", "x".repeat(1 << 20));
    assert!(error(large).contains("at data: the values are larger than the API server's limit"));
}

#[test]
fn the_limits_hold_for_all_files_together_and_count_what_aliases_expand_to() {
    let json = r#"{"apiVersion": "v1", "kind": "Service", "a": ["\",:{[,,,,,,,,,,,,", 1]}"#;
    let yaml = "apiVersion: v1\nkind: Service\na: [&a [0123456789], *a, *a, *a]";
    let most = usize::MAX;
    for (text, values, objects, expanded_bytes, expected) in [
        (json, 15, most, most, "keys and values"),
        (yaml, 29, most, most, "keys and values"),
        (json, most, 1, most, "objects"),
        (yaml, most, most, 100, "aliases expand"),
    ] {
        let mut allowance = Allowance {
            bytes: most,
            expanded_bytes,
            values,
            objects,
        };
        decode("first", text.as_bytes(), &mut allowance).unwrap();
        let second = decode("second", text.as_bytes(), &mut allowance);
        assert!(second.unwrap_err().to_string().contains(expected), "{text}");
    }
}

#[test]
fn folders_are_read_in_kubectls_order_and_below_only_when_asked() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("b")).unwrap();
    std::os::unix::fs::symlink(folder.path(), folder.path().join("b/loop")).unwrap();
    for name in ["c.yml", "a.yaml", "b/d.json", "README.md"] {
        std::fs::write(
            folder.path().join(name),
            CONFIG.replace("app", &name.replace('/', "-")),
        )
        .unwrap();
    }
    let names = |recursive| -> Vec<String> {
        let manifests = read(&[folder.path().into()], recursive).unwrap();
        manifests
            .iter()
            .map(|manifest| manifest["metadata"]["name"].as_str().unwrap().into())
            .collect()
    };
    assert_eq!(names(false), ["a.yaml", "c.yml"]);
    assert_eq!(names(true), ["a.yaml", "b-d.json", "c.yml"]);
}
