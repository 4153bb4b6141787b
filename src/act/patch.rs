//! Builds the one patch that writes the record and the restart together. Pure.
//!
//! Custom resources take no strategic merge patch, so no kind gets one. A merge patch does for
//! everything but variables, which live in a list and need a JSON patch.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::api::Patch;
use crate::engine::{Action, Marker, Write};
use crate::fingerprint::{
    Container, MARKER_ANNOTATION, Marks, RECORD_ANNOTATION, Revision, SourceId, Workload,
    variable_name,
};

/// The patch for a write in place, conditional on the workload's resourceVersion.
pub fn for_write(write: &Write, paused_at_annotation: &str) -> Patch {
    let workload = &write.workload;
    let (marker, paused) = match &write.action {
        Action::Restart { marker, pause } => (marker.as_ref(), pause.map(Some)),
        Action::Resume => (None, Some(None)),
        _ => (None, None),
    };
    let mut annotations = Map::from_iter([(RECORD_ANNOTATION.into(), json!(write.record))]);
    annotations.extend(paused.map(|since| (paused_at_annotation.into(), json!(since))));
    let version = workload.version.to_string();

    let edit = match &write.action {
        Action::Undo { failed, fallback } => Some(for_undo(workload, failed, fallback)),
        _ => marker.map(|marker| for_marker(workload, marker)),
    };
    match edit {
        Some(Patch::Json(Value::Array(edits))) => {
            let mut operations = vec![operation(
                "replace",
                "/metadata/resourceVersion",
                json!(version),
            )];
            if !workload.has_annotations {
                operations.push(operation("add", "/metadata/annotations", json!({})));
            }
            for (name, value) in annotations {
                let name = pointer_segment(&name);
                operations.push(operation(
                    "add",
                    &format!("/metadata/annotations/{name}"),
                    value,
                ));
            }
            operations.extend(
                paused.map(|since| operation("add", "/spec/paused", json!(since.is_some()))),
            );
            operations.extend(edits);
            Patch::Json(operations.into())
        }
        edit => {
            let mut patch = match edit {
                Some(Patch::Merge(edit)) => edit,
                _ => json!({}),
            };
            if let Some(request) = patch["metadata"]["annotations"].as_object_mut() {
                annotations.append(request);
            }
            patch["metadata"] = json!({"resourceVersion": version, "annotations": annotations});
            if let Some(since) = paused {
                patch["spec"]["paused"] = json!(since.is_some());
            }
            Patch::Merge(patch)
        }
    }
}

/// Sets a marker on a copy of the workload.
pub fn mark(object: &mut Value, workload: &Workload, marker: &Marker) -> Result<(), String> {
    match for_marker(workload, marker) {
        Patch::Merge(edit) => json_patch::merge(object, &edit),
        Patch::Json(edits) => {
            let edits: json_patch::Patch =
                serde_json::from_value(edits).map_err(|error| error.to_string())?;
            json_patch::patch(object, &edits).map_err(|error| error.to_string())?;
        }
    }
    Ok(())
}

fn for_marker(workload: &Workload, marker: &Marker) -> Patch {
    /// Reloader's shape, in its order.
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct LastReloadedFrom<'a> {
        r#type: String,
        name: &'a str,
        namespace: &'a str,
        hash: &'a str,
        container_refs: Vec<&'a str>,
        observed_at: i64,
    }

    let template = &workload.id.kind.pod_template;
    match marker {
        Marker::Field { pointer, time } => Patch::Merge(nest(pointer, json!(time))),
        Marker::Entry { map, key, value } => Patch::Merge(nest(map, json!({key: value}))),
        Marker::Annotation { source, hash, at } => {
            let (kind, name) = source.kind_and_name();
            let value = LastReloadedFrom {
                r#type: kind.to_ascii_uppercase(),
                name,
                namespace: &source.namespace,
                hash,
                container_refs: target(workload, source)
                    .iter()
                    .map(|(_, container)| &*container.name)
                    .collect(),
                observed_at: at.as_second(),
            };
            let value = serde_json::to_string(&value).unwrap_or_default();
            Patch::Merge(nest(
                template,
                json!({"metadata": {"annotations": {MARKER_ANNOTATION: value}}}),
            ))
        }
        Marker::Variable {
            source,
            hash,
            in_use,
        } => {
            let name = variable_name(source);
            let in_use: Vec<String> = in_use.iter().map(variable_name).collect();
            let env = |container: usize| format!("{template}/spec/containers/{container}/env");
            let mut edits = Vec::new();
            if let Some((index, container)) = target(workload, source) {
                let variable = json!({"name": name, "value": hash});
                edits.push(
                    match container
                        .variables
                        .iter()
                        .find(|(_, existing)| **existing == *name)
                    {
                        Some((position, _)) => {
                            operation("replace", &format!("{}/{position}", env(index)), variable)
                        }
                        None if container.has_env => {
                            operation("add", &format!("{}/-", env(index)), variable)
                        }
                        None => operation("add", &env(index), json!([variable])),
                    },
                );
            }
            // From the back, so that no removal moves the next.
            for (index, container) in workload.template.containers.iter().enumerate() {
                let is_left_over = |existing: &str| {
                    existing != name && !in_use.iter().any(|used| used == existing)
                };
                for (position, _) in container
                    .variables
                    .iter()
                    .rev()
                    .filter(|(_, existing)| is_left_over(existing))
                {
                    edits.push(
                        json!({"op": "remove", "path": format!("{}/{position}", env(index))}),
                    );
                }
            }
            Patch::Json(edits.into())
        }
    }
}

/// Touches nothing but markers, so it needs no more rights than a restart.
fn for_undo(workload: &Workload, failed: &Revision, fallback: &Revision) -> Patch {
    let template = &workload.id.kind.pod_template;
    let remove = |path: String| json!({"op": "remove", "path": path});
    let mut edits = Vec::new();
    let values = failed
        .marks
        .annotations
        .iter()
        .zip(&fallback.marks.annotations);
    for (key, values) in Marks::ANNOTATIONS.into_iter().zip(values) {
        let path = format!("{template}/metadata/annotations/{}", pointer_segment(key));
        match values {
            (_, Some(earlier)) => edits.push(operation("add", &path, json!(earlier))),
            (Some(_), None) => edits.push(remove(path)),
            (None, None) => {}
        }
    }
    for (index, container) in workload.template.containers.iter().enumerate() {
        let env = format!("{template}/spec/containers/{index}/env");
        let present = container.variables.iter().rev();
        edits.extend(present.map(|(position, _)| remove(format!("{env}/{position}"))));
        let mut earlier = fallback
            .marks
            .variables
            .iter()
            .filter(|it| it.0 == index)
            .peekable();
        if earlier.peek().is_some() && !container.has_env {
            edits.push(operation("add", &env, json!([])));
        }
        edits.extend(
            earlier.map(|(_, position, it)| {
                operation("add", &format!("{env}/{position}"), it.clone())
            }),
        );
    }
    Patch::Json(edits.into())
}

fn pointer_segment(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}

/// The container that uses the source, else the first.
fn target<'a>(workload: &'a Workload, source: &SourceId) -> Option<(usize, &'a Container)> {
    let index = workload
        .template
        .reference(source)
        .map_or(0, |reference| reference.container);
    Some((index, workload.template.containers.get(index)?))
}

fn operation(op: &str, path: &str, value: Value) -> Value {
    Value::from_iter([("op", op.into()), ("path", path.into()), ("value", value)])
}

/// The merge patch that puts `value` at a JSON pointer.
fn nest(pointer: &str, value: Value) -> Value {
    let fields = pointer.rsplit('/').filter(|field| !field.is_empty());
    fields.fold(value, |inner, field| {
        Value::from_iter([(field.replace("~1", "/").replace("~0", "~"), inner)])
    })
}
