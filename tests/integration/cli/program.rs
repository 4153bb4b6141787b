//! How the program behaves as a program: help, the plugin, colour, pipes and exit codes.

use std::io::Write;

use super::*;

const COMMANDS: [&str; 8] = [
    "status",
    "explain",
    "plan",
    "wait",
    "release",
    "doctor",
    "cleanup",
    "completion",
];

#[test]
fn as_a_kubectl_plugin_it_has_every_command_and_never_runs_the_controller() {
    let ns = Namespace::new();
    let _reroll = start(ns.reroll());
    ns.create(deployment("web").auto());
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(
        env!("CARGO_BIN_EXE_reroll"),
        folder.path().join("kubectl-reroll"),
    )
    .unwrap();
    let plugin = |args: &[&str]| {
        ns.cluster()
            .kubectl()
            .env("PATH", folder.path())
            .arg("reroll")
            .args(args)
            .run()
    };

    let help = plugin(&[]).ok();
    assert_says(&help, &["Usage: kubectl reroll", "kubectl plugin"]);
    assert!(!help.contains("--debounce"));
    assert_eq!(plugin(&["--dry-run"]).code, Some(2));
    for command in COMMANDS {
        let help = plugin(&[command, "--help"]).ok();
        assert_says(
            help.split_once("Examples:").unwrap().1,
            &[&format!("kubectl reroll {command}")],
        );
    }
    assert_says(
        &plugin(&["-n", ns.name(), "status"]).ok(),
        &["deployment/web"],
    );
    assert_says(
        &plugin(&["status", "--namespace", ns.name()]).ok(),
        &["deployment/web"],
    );
}

#[test]
fn colour_is_for_those_who_ask_and_a_closed_pipe_is_no_error() {
    let ns = Namespace::new();
    let _reroll = start(ns.reroll());
    ns.create(deployment("web").auto());
    let status = |variables: &[(&str, &str)]| {
        ns.cli_command()
            .arg("status")
            .envs(variables.iter().copied())
            .run()
            .ok()
    };
    assert!(status(&[("CLICOLOR_FORCE", "1")]).contains('\x1b'));
    assert!(!status(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).contains('\x1b'));

    for args in [
        &["status", "--watch"][..],
        &["explain", "deploy/web"],
        &["completion", "bash"],
    ] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        drop(reader);
        // A process that another test is starting holds the reader for a moment.
        eventually("the pipe to break", || writer.write(b"x").is_err());
        let output = ns
            .cli_command()
            .args(args)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = reroll_command().args(["completion", "bash"]).run().ok();
    let complete = "COMP_WORDS=(reroll plan --exit); COMP_CWORD=2; _reroll reroll --exit plan; echo $COMPREPLY";
    assert_eq!(
        Command::new("bash")
            .run_with_input(&format!("{script}\n{complete}"))
            .ok()
            .trim(),
        "--exit-code"
    );
}

#[test]
fn a_mistake_ends_with_one_message_and_the_documented_code() {
    let run = |args: &[&str], input: &str| reroll_command().args(args).run_with_input(input);
    let broken =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata:\n  password: hunter2!\n";
    let output = run(&["plan", "-f", "-", "--exit-code"], broken);
    assert!(!output.stderr.contains("hunter2"));
    assert_fails(
        output,
        2,
        &["standard input, line 5, at data.password", "not base64"],
    );
    assert_fails(run(&["plan", "-f", "-"], broken), 1, &["line 5"]);
    assert_fails(
        run(&["plan", "-f", "-", "--exit-code"], "# nothing\n"),
        2,
        &["no objects"],
    );
    assert_fails(run(&["status"], ""), 1, &["no cluster to connect to"]);
    assert_fails(run(&["stauts"], ""), 2, &["status"]);
    assert_fails(
        run(&["--dry-run=true", "release", "deploy/web"], ""),
        2,
        &["--dry-run sets up the controller"],
    );
    assert_fails(run(&["-n", "shop"], ""), 2, &["--namespaces"]);
    assert_fails(
        run(&["--debounce=soon"], ""),
        1,
        &["debounce", "the flag --debounce", "\"soon\""],
    );
    assert_says(&run(&["--version"], "").ok(), &[env!("CARGO_PKG_VERSION")]);
}
