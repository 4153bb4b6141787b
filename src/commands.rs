//! The commands that the controller's texts suggest. Each names its namespace, so that it works
//! wherever it is pasted. The API server allows nothing in these names that a shell would read.

use crate::fingerprint::{FailingPod, TellingLog, WorkloadId};

pub(crate) fn release(workload: &WorkloadId) -> String {
    format!("reroll release {workload} -n {}", workload.namespace)
}

pub(crate) fn delete_pod(pod: &str, namespace: &str) -> String {
    format!("kubectl delete pod {pod} -n {namespace}")
}

pub(crate) fn explain(workload: &WorkloadId) -> String {
    format!("reroll explain {workload} -n {}", workload.namespace)
}

/// The log of the run that went wrong or, if there has been none, the pod's Events.
pub(crate) fn inspect(pod: &FailingPod, namespace: &str) -> String {
    let name = &pod.name;
    match (&pod.container, pod.log) {
        (Some(container), TellingLog::Present) => {
            format!("kubectl logs {name} -c {container} -n {namespace}")
        }
        (Some(container), TellingLog::Previous) => {
            format!("kubectl logs {name} -c {container} --previous -n {namespace}")
        }
        _ => format!("kubectl describe pod {name} -n {namespace}"),
    }
}
