//! The check before an upgrade. No pod runs on the test cluster, so the tests run what its pod would.

use super::release::Release;
use super::rendering::render;
use super::{items, text, with_values};
use crate::harness::*;

const SCOPE: &str = "watchGlobally: false";

/// Runs the Job's container, and ends the Job as that ended.
fn run_check(release: &Release, job: &Object) -> Output {
    let pod = eventually_some("the check's pod", || {
        job.find().and_then(|_| job.pods().pop())
    });
    let container = &pod["spec"]["containers"][0];
    let (volume, mount) = (&pod["spec"]["volumes"][0], &container["volumeMounts"][0]);
    let file = &volume["downwardAPI"]["items"][0];
    let annotation = text(&file["fieldRef"]["fieldPath"]).split('\'').nth(1);
    let folder = release.home.cluster().dir().join(job.uid());
    std::fs::create_dir(&folder).unwrap();
    let content = text(&pod["metadata"]["annotations"][annotation.unwrap()]);
    std::fs::write(folder.join(text(&file["path"])), content).unwrap();

    let mut reroll = reroll_command();
    for arg in items(&container["args"]).iter().map(text) {
        reroll.arg(arg.replace(text(&mount["mountPath"]), folder.to_str().unwrap()));
    }
    for variable in items(&container["env"]) {
        reroll.env(text(&variable["name"]), release.value_of(variable));
    }
    let output = reroll.run();
    let phase = if output.code == Some(0) {
        "Succeeded"
    } else {
        "Failed"
    };
    let pod = release.home.object(POD, text(&pod["metadata"]["name"]));
    pod.patch_status(json!({"phase": phase}));
    output
}

/// What Helm says, and what the check said.
fn upgrade(release: &Release, values: &str) -> (Output, Output) {
    let name = release.home.name();
    let mut helm = release.home.cluster().helm();
    helm.args(["upgrade", "--timeout=2m", "--namespace", name, name]);
    let job = release.home.object(JOB, &format!("{name}-reroll-check"));
    std::thread::scope(|scope| {
        let helm = scope.spawn(|| with_values(&mut helm, values));
        let check = run_check(release, &job);
        (helm.join().unwrap(), check)
    })
}

fn install() -> Release {
    let home = Namespace::new();
    home.label("pod-security.kubernetes.io/enforce", "restricted");
    Release::install(&home, &format!("reloader: {{{SCOPE}}}"))
}

/// All that the running controller depends on.
fn installed(release: &Release) -> String {
    let parts = "jsonpath={range .items[*]}{.spec}{.data}{.rules}{end}";
    let kinds = "deployments,configmaps,secrets,roles";
    let args = ["get", kinds, "--selector=heritage=Helm", "-o", parts];
    release.home.kubectl(&args)
}

#[test]
fn a_setting_that_the_controller_refuses_changes_nothing() {
    for (config, named) in [
        ("window: Mon-Fry 22:00-05:00", "window"),
        // This one travels in a Secret.
        ("alertWebhookUrl: 'ftp://hush'", "alertWebhookUrl"),
    ] {
        let release = install();
        let before = installed(&release);
        let values =
            format!("{{reloader: {{{SCOPE}, ignoreSecrets: true}}, config: {{{config}}}}}");

        let (helm, check) = upgrade(&release, &values);

        assert!(helm.stderr.contains("pre-upgrade hooks failed"), "{helm:?}");
        assert_eq!(check.code, Some(1));
        assert!(check.stderr.contains(named), "{check:?}");
        assert!(!check.stderr.contains("hush"), "{check:?}");
        assert_eq!(installed(&release), before);
    }
}

#[test]
fn a_valid_setting_is_installed_and_the_check_leaves_nothing() {
    let release = install();
    let config = "window: Mon-Fri 22:00-05:00, alertWebhookUrl: 'http://127.0.0.1:1/'";

    let (helm, check) = upgrade(
        &release,
        &format!("{{reloader: {{{SCOPE}}}, config: {{{config}}}}}"),
    );

    check.ok();
    helm.ok();
    assert!(installed(&release).contains("Mon-Fri"));
    let name = format!("{}-reroll-check", release.home.name());
    for kind in [JOB, SECRET] {
        assert_eq!(release.home.object(kind, &name).find(), None);
    }
}

#[test]
fn a_template_has_the_check_on_request_and_its_pod_passes_for_no_controller() {
    assert!(render("{}").all("Job").is_empty());
    let objects = render(
        "{settingsCheck: {enabled: true}, reloader: {deployment: {labels: {app: prod-reroll, release: prod}}}}",
    );
    let pod = &objects.one("Job")["spec"]["template"];
    let selector = &objects.one("Deployment")["spec"]["selector"]["matchLabels"];
    assert_ne!(pod["metadata"]["labels"]["app"], selector["app"]);
    // Argo CD runs it before the first sync has made the controller's account.
    assert_eq!(pod["spec"]["serviceAccountName"], "default");
}
