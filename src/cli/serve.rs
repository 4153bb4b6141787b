//! `reroll` without a subcommand: runs the controller.

use clap::{Arg, ArgAction, ArgMatches};

use crate::settings::{self, Environment, Loaded};

const CHECK: &str = "check-settings";

/// It is no setting, so that no file or variable can make a controller exit at its start.
pub(super) fn check_flag() -> Arg {
    Arg::new(CHECK)
        .long(CHECK)
        .action(ArgAction::SetTrue)
        .help("Read the settings and exit, with 1 if they are refused; needs no cluster")
}

pub async fn run(matches: ArgMatches) -> anyhow::Result<()> {
    let environment: Environment = std::env::vars_os()
        .map(|(name, value)| {
            (
                name.to_string_lossy().into(),
                value.to_string_lossy().into(),
            )
        })
        .collect();
    let Loaded { settings, warnings } = settings::load(&matches, &environment)?;
    let only_checks = matches.get_flag(CHECK);
    drop((matches, environment));
    crate::report::logging::init(&settings);
    for warning in warnings {
        tracing::warn!("{warning}");
    }
    if only_checks {
        tracing::info!("the settings are valid");
        return Ok(());
    }
    crate::controller::run(settings).await
}
