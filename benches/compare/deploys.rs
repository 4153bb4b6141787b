//! How much reroll's writes delay a deploy that has nothing to do with it.
//!
//! Each write to a Deployment makes work for the Deployment controller, which by default may make
//! 20 requests a second for the whole cluster.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use crate::audit::Audit;
use crate::figures::{Figure, Figures, quantile};
use crate::fleet::{Fleet, Rate};
use crate::objects::Kind;
use crate::observer::Observer;
use crate::progress;
use crate::run::Stage;
use crate::subject::{Process, Subject};

/// The canary's new pod never becomes ready, so the timeout makes it fail.
const ARGUMENTS: [&str; 2] = ["--halt-on-failure", "--rollout-timeout=10s"];
/// Between two deploys, so that they do not use up the rate themselves.
const BREATHER: Duration = Duration::from_secs(1);
const UNDISTURBED_DEPLOYS: usize = 3;
/// A halt has been recorded once reroll has made no request for this long.
const QUIET: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(900);

/// Installs reroll on a fleet at rest, then makes it halt. Each phase lasts at most `limit`.
pub async fn measure(
    stage: &Stage,
    fleet: &Fleet<'_>,
    subject: &Subject,
    limit: Duration,
) -> Result<Figures> {
    fleet.set_rate(Rate::Default).await?;
    let mut alone = Vec::new();
    for _ in 0..UNDISTURBED_DEPLOYS {
        sleep(BREATHER).await;
        alone.push(fleet.deploy_bystander(limit).await?.as_secs_f64());
    }
    let alone = quantile(&alone, 0.5);

    progress("deploying while it adopts");
    let kubeconfig = stage.cluster.join("kubeconfig");
    let mut process = subject.spawn(&kubeconfig, &stage.logs, &ARGUMENTS)?;
    let is_adopted = async || fleet.is_adopted().await;
    let at_install = slowest_deploy(fleet, &mut process, limit, is_adopted).await?;
    finish_adoption(fleet, &mut process).await?;

    progress("deploying while it halts");
    let in_halt = halt(stage, fleet, &mut process, limit).await?;
    let delay = |slowest: Duration| (slowest.as_secs_f64() - alone).max(0.0);
    Ok(Figures::from([
        (Figure::DeployAlone, alone),
        (Figure::DeployDelayAtInstall, delay(at_install)),
        (Figure::DeployDelayInHalt, delay(in_halt)),
    ]))
}

/// Works off what the limit cut short, so that it does not count towards the halt.
async fn finish_adoption(fleet: &Fleet<'_>, process: &mut Process) -> Result<()> {
    if fleet.is_adopted().await? && fleet.is_at_rest().await? {
        return Ok(());
    }
    fleet.set_rate(Rate::Unlimited).await?;
    let began = Instant::now();
    while !fleet.is_adopted().await? {
        ensure!(began.elapsed() < PATIENCE, "it did not adopt them all");
        process.ensure_running()?;
        sleep(BREATHER).await;
    }
    fleet.bring_to_rest().await?;
    fleet.set_rate(Rate::Default).await
}

async fn halt(
    stage: &Stage,
    fleet: &Fleet<'_>,
    process: &mut Process,
    limit: Duration,
) -> Result<Duration> {
    let observer = Observer::start(&stage.client).await?;
    let mut audit = Audit::follow(&stage.cluster.join("audit.log"))?;
    let edited = stage.edit(&fleet.users[0].source(Kind::ConfigMap)).await?;
    let (mut requests, mut last_active) = (0, edited);
    let is_halted = async || {
        let so_far = audit.tally()?.requests;
        if so_far > requests {
            (requests, last_active) = (so_far, Instant::now());
        }
        Ok(last_active.elapsed() > QUIET && fleet.has_failure().await?)
    };
    let slowest = slowest_deploy(fleet, process, limit, is_halted).await?;

    observer.restarts()?;
    let users = fleet.users.iter();
    let restarted = users.filter(|user| observer.has_restarted(user, edited));
    let restarted = restarted.count();
    ensure!(restarted == 1, "it restarted {restarted}, not one canary");
    Ok(slowest)
}

/// Deploys again and again. The last deploy begins after `is_over`, so it meets any backlog.
async fn slowest_deploy(
    fleet: &Fleet<'_>,
    process: &mut Process,
    limit: Duration,
    mut is_over: impl AsyncFnMut() -> Result<bool>,
) -> Result<Duration> {
    let (began, mut slowest) = (Instant::now(), Duration::ZERO);
    loop {
        sleep(BREATHER).await;
        process.ensure_running()?;
        let is_last = is_over().await?;
        let time_left = limit.saturating_sub(began.elapsed());
        slowest = slowest.max(fleet.deploy_bystander(time_left).await?);
        if began.elapsed() >= limit {
            progress("cut short by --deploy-seconds: the delay may be longer than shown");
            return Ok(slowest);
        }
        if is_last {
            return Ok(slowest);
        }
    }
}
