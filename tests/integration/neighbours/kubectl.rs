use super::{Tool, assert_coexists, differs, yaml};
use crate::harness::*;

struct Kubectl {
    ns: Namespace,
    flags: &'static [&'static str],
    manifests: String,
    drifts: usize,
}

impl Tool for Kubectl {
    fn commit(&mut self, manifests: &[Manifest]) {
        self.manifests = yaml(manifests);
        self.sync();
    }

    fn sync(&mut self) {
        let mut kubectl = self.ns.cluster().kubectl();
        kubectl
            .args(["apply", "-n", self.ns.name(), "-f-"])
            .args(self.flags);
        kubectl.run_with_input(&self.manifests).ok();
    }

    fn drifts_reported(&mut self) -> usize {
        self.drifts += usize::from(differs(&self.ns, self.flags, &self.manifests));
        self.drifts
    }
}

fn coexists_with(flags: &'static [&'static str]) {
    for strategy in ["annotations", "env-vars"] {
        let ns = Namespace::new();
        let mut kubectl = Kubectl {
            ns: ns.clone(),
            flags,
            manifests: String::new(),
            drifts: 0,
        };
        assert_coexists(&ns, &mut kubectl, strategy);
    }
}

#[test]
fn a_client_side_apply_and_reroll_leave_each_other_alone() {
    coexists_with(&[]);
}

#[test]
fn a_server_side_apply_and_reroll_leave_each_other_alone() {
    coexists_with(&["--server-side"]);
}
