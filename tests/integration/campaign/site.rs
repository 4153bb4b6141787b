//! Where a round is played: its two namespaces, and the controller that is installed there.

use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::time::sleep;

use super::objects::{self, SECRET_PREFIX};
use super::options::Options;
use super::replica::Replica;
use super::server::{Server, unless};

const POLL: Duration = Duration::from_millis(200);
const RESPAWN: Duration = Duration::from_secs(1);

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1/namespaces";

pub struct Site {
    pub server: Server,
    pub options: Arc<Options>,
    pub namespace: String,
    /// The controller's own namespace, and the name of its user.
    pub home: String,
    pub replicas: Vec<Replica>,
}

impl Site {
    /// `settings` are variables, because a controller ignores one that it does not know.
    pub fn new(
        server: Server,
        options: Arc<Options>,
        number: usize,
        replica_count: usize,
        settings: &[(&str, String)],
    ) -> Self {
        let (namespace, home) = (format!("round-{number}"), format!("round-{number}-home"));
        let mut replicas = Vec::new();
        for letter in ["a", "b"].iter().take(replica_count) {
            let mut command = Command::new(&options.controller);
            command.args(&options.arguments).env_clear().envs([
                ("KUBERNETES_NAMESPACE", namespace.as_str()),
                ("POD_NAMESPACE", &home),
                ("REROLL_METRICS_ADDR", "0"),
                ("REROLL_LOG_LEVEL", "debug"),
                ("REROLL_ENABLE_HA", &(replica_count > 1).to_string()),
                ("REROLL_LEADER_ELECTION_LEASE_DURATION", "10s"),
                ("REROLL_LEADER_ELECTION_RENEW_DEADLINE", "8s"),
                ("REROLL_LEADER_ELECTION_RETRY_PERIOD", "2s"),
            ]);
            command.envs(settings.iter().cloned());
            let name = format!("{namespace}-{letter}");
            replicas.push(Replica::new(name, command, &server, &home, &options.logs));
        }
        Self {
            server,
            options,
            namespace,
            home,
            replicas,
        }
    }

    pub async fn create_namespaces(&self) {
        for namespace in [&self.namespace, &self.home] {
            let _up = self.server.keep_up().await;
            let (role, binding) = (objects::role(None), objects::role_binding(&self.home));
            let named = json!({"metadata": {"name": namespace}});
            for (collection, object) in [
                ("/api/v1/namespaces".to_owned(), named),
                (format!("{RBAC}/{namespace}/roles"), role),
                (format!("{RBAC}/{namespace}/rolebindings"), binding),
            ] {
                let created = self.server.create(&collection, &object).await;
                created.expect("a namespace with rights");
            }
        }
    }

    pub async fn tend_replicas(&self) {
        loop {
            self.replicas.iter().for_each(Replica::tend);
            sleep(RESPAWN).await;
        }
    }

    /// False if patience has run out first.
    pub async fn until(&self, condition: impl Fn() -> bool) -> bool {
        for _ in 0..=self.options.patience.div_duration_f32(POLL) as u64 {
            if condition() {
                return true;
            }
            // Time without an API server is not held against the controller.
            drop(self.server.keep_up().await);
            sleep(POLL).await;
        }
        false
    }

    /// Stops the controller, and adds what its logs must not hold to `violations`. The logs are kept
    /// only if there are any.
    pub fn close(&self, place: &str, violations: &mut Vec<String>) {
        for replica in &self.replicas {
            replica.stop();
            let log = std::fs::read_to_string(&replica.log).expect("the controller's log");
            for forbidden in ["panicked", SECRET_PREFIX] {
                if log.contains(forbidden) {
                    let log = replica.log.display();
                    violations.push(format!("{place}: `{forbidden}` is in {log}\n"));
                }
            }
        }
        for replica in self.replicas.iter().filter(|_| violations.is_empty()) {
            std::fs::remove_file(&replica.log).expect("our own file");
        }
    }

    /// The replica that holds the Lease, or the only one.
    pub async fn leader(&self) -> &Replica {
        if let [only] = self.replicas.as_slice() {
            return only;
        }
        let _up = self.server.keep_up().await;
        let leases = "/apis/coordination.k8s.io/v1/namespaces";
        let lease = format!("{leases}/{}/leases/reroll-leader", self.home);
        let lease = unless(404, self.server.get(&lease).await).unwrap_or_default();
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let mut replicas = self.replicas.iter();
        let leader = replicas.find(|replica| holder.starts_with(&replica.name));
        leader.unwrap_or(&self.replicas[0])
    }

    /// Waits until another replica than `former` leads and has had a moment to act.
    pub async fn succession(&self, former: &Replica) {
        // Bounded, because another fault may be keeping the successor down too.
        let deadline = Instant::now() + Duration::from_secs(30);
        while self.leader().await.name == former.name && Instant::now() < deadline {
            sleep(POLL).await;
        }
        sleep(POLL).await;
    }

    pub async fn set_role(&self, role: &Value) {
        let _up = self.server.keep_up().await;
        let path = format!("{RBAC}/{}/roles/controller", self.namespace);
        self.server.patch(&path, role).await.expect("our role");
    }
}
