//! The command line. Without a subcommand it runs the controller; the subcommands put what they
//! read through the controller's own pure stages and gates, and have no rules of their own.

mod args;
mod cleanup;
mod cluster;
mod doctor;
mod explain;
mod finding;
mod history;
mod input;
mod managers;
mod manifest;
mod names;
mod output;
mod pinning;
mod plan;
mod request;
mod serve;
mod state;
mod status;

use std::process::ExitCode;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};

use args::{GLOBAL_FLAGS, Invocation, Program, REQUEST_FLAGS, SelectionArgs};
use cluster::{Connection, Session};

use crate::api::Overrides;

/// For bad usage, and under `plan --exit-code` for any error.
const TROUBLE: u8 = 2;

pub fn main() -> ExitCode {
    let program = Program::detect();
    let mut command = program.command();
    let matches = command.get_matches_mut();
    let action = match action(&mut command, &matches) {
        Ok(None) if program == Program::Plugin => {
            return output::print(&command.render_help().ansi().to_string())
                .map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS);
        }
        Ok(action) => action,
        Err(error) => error.exit(),
    };
    // It is a quarter of a MiB, which the controller would hold for good.
    drop(command);
    let failure = match &action {
        Some(Invocation::Plan(args)) if args.exit_code => TROUBLE.into(),
        _ => ExitCode::FAILURE,
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let outcome = runtime
        .map_err(anyhow::Error::from)
        .and_then(|runtime| match action {
            Some(action) => runtime.block_on(run(action, connection(program, &matches))),
            None => runtime
                .block_on(serve::run(matches))
                .map(|()| ExitCode::SUCCESS),
        });
    outcome.unwrap_or_else(|error| {
        output::error(&format!("{error:#}"));
        failure
    })
}

/// The subcommand, if any. A flag that would be passed over in silence is refused.
fn action(command: &mut Command, matches: &ArgMatches) -> Result<Option<Invocation>, clap::Error> {
    let is_given = |id: &&str| matches.value_source(id) == Some(ValueSource::CommandLine);
    let mut given = matches.ids().map(clap::Id::as_str).filter(is_given);
    let is_global = |id: &&str| GLOBAL_FLAGS.contains(id) || REQUEST_FLAGS.contains(id);
    let problem = match matches.subcommand_name() {
        Some(name) => given.find(|id| !is_global(id)).map(|id| {
            format!(
                "--{} sets up the controller, and does not go with `{name}`",
                id.replace('_', "-")
            )
        }),
        None => given.find_map(|id| match id {
            "namespace" => Some(
                "-n goes with a command, such as `status`; the controller takes --namespaces"
                    .into(),
            ),
            _ => REQUEST_FLAGS
                .contains(&id)
                .then(|| format!("--{id} goes with a command, such as `status`")),
        }),
    };
    match problem {
        Some(problem) => Err(command.error(ErrorKind::ArgumentConflict, problem)),
        None => matches
            .subcommand()
            .map(|_| Invocation::from_arg_matches(matches))
            .transpose(),
    }
}

fn connection(program: Program, matches: &ArgMatches) -> Connection {
    let flag = |name| {
        matches
            .get_one::<String>(name)
            .filter(|value| !value.is_empty())
            .cloned()
    };
    let groups = matches.get_many::<String>("as-group");
    let deadline = matches.get_one::<Duration>("request-timeout").copied();
    Connection {
        program,
        kubeconfig: flag("kubeconfig").map(Into::into),
        context: flag("context"),
        namespace: flag("namespace"),
        overrides: Overrides {
            user: flag("as"),
            uid: flag("as-uid"),
            groups: groups.into_iter().flatten().cloned().collect(),
            deadline: deadline.filter(|deadline| !deadline.is_zero()),
        },
    }
}

async fn run(action: Invocation, connection: Connection) -> anyhow::Result<ExitCode> {
    let open = async |connection, selection: &SelectionArgs| {
        Session::open(
            connection,
            selection.controller.controller_namespace.as_deref(),
            None,
        )
        .await
    };
    match action {
        Invocation::Status(args) => {
            status::run(&open(connection, &args.selection).await?, &args).await?
        }
        Invocation::Explain(args) => {
            explain::run(&open(connection, &args.selection).await?, &args).await?
        }
        Invocation::History(args) => {
            history::run(&open(connection, &args.selection).await?, &args).await?
        }
        Invocation::Plan(args) => {
            if plan::run(connection, &args).await? && args.exit_code {
                return Ok(ExitCode::FAILURE);
            }
        }
        Invocation::Wait {
            timeout,
            breadth,
            request,
        } => request::wait(connection, timeout, &breadth, &request).await?,
        Invocation::Release {
            timeout,
            dry_run,
            yes,
            request,
        } => {
            let session = open(connection, &request.selection).await?;
            match dry_run {
                true => request::rehearse_release(&session, &request).await?,
                false => request::release(&session, timeout, yes, &request).await?,
            }
        }
        Invocation::Doctor(args) => {
            if doctor::run(connection, &args).await? {
                return Ok(ExitCode::FAILURE);
            }
        }
        Invocation::Cleanup(args) => cleanup::run(connection, &args).await?,
        Invocation::Completion { shell } => {
            let program = connection.program;
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut program.command(),
                program.file_name(),
                &mut script,
            );
            output::print_raw(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
