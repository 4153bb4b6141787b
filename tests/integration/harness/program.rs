//! Running a program to its end.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

/// The built binary, with an empty environment so that it cannot find the user's own cluster.
pub fn reroll_command() -> Command {
    isolated_command(env!("CARGO_BIN_EXE_reroll"))
}

pub(super) fn isolated_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", "/nonexistent");
    command
}

/// `command`, with a soft and hard limit on its file descriptors.
pub fn with_descriptors(limit: u32, command: &Command) -> Command {
    let mut shell = isolated_command("/bin/sh");
    let variables = command.get_envs();
    shell
        .args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#)])
        .arg(command.get_program())
        .args(command.get_args())
        .envs(variables.filter_map(|(name, value)| Some((name, value?))));
    shell
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// The standard output of a program that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }
}

pub trait Run {
    fn run_with_input(&mut self, input: &str) -> Output;

    fn run(&mut self) -> Output {
        self.run_with_input("")
    }
}

impl Run for Command {
    fn run_with_input(&mut self, input: &str) -> Output {
        self.stdin(Stdio::piped());
        self.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // A program may refuse its input and end before it has read all of it.
            scope.spawn(move || stdin.write_all(input.as_bytes()).ok());
            child.wait_with_output().unwrap()
        });
        Output {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}
