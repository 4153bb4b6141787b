//! The commands that the controller's texts suggest. Each names its namespace, so that it works
//! wherever it is pasted. The API server allows nothing in these names that a shell would read.

use crate::fingerprint::WorkloadId;

pub(crate) fn release(workload: &WorkloadId) -> String {
    format!("reroll release {workload} -n {}", workload.namespace)
}

pub(crate) fn delete_pod(pod: &str, namespace: &str) -> String {
    format!("kubectl delete pod {pod} -n {namespace}")
}
