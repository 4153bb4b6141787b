//! `reroll cleanup`: removes what a controller has left behind. It changes no pod template.

mod guard;
mod own_objects;
mod snapshots;
mod workloads;

use anyhow::bail;
use serde::Serialize;
use serde_json::json;

use super::args::CleanupArgs;
use super::cluster::{Connection, Installation, Session, place};
use super::output::{self, BAD, FAINT, GOOD, Line, PENDING, STRONG, Table};
use super::state::ObjectRef;
use crate::api::Api;
use crate::fingerprint::{SourceId, SourceKind};

/// What is done about one object.
#[derive(Serialize)]
struct Chore {
    #[serde(flatten)]
    object: ObjectRef,
    action: Treatment,
    detail: String,
}

impl Chore {
    fn failed_search(kind: SourceKind, namespace: &str, detail: String) -> Self {
        Self {
            object: ObjectRef::from(&SourceId::new(kind, namespace, "*")),
            action: Treatment::Fail,
            detail,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Treatment {
    Clean,
    Resume,
    Delete,
    /// It is still needed.
    Keep,
    /// It should have gone, and has not.
    Fail,
}

pub(super) async fn run(connection: Connection, args: &CleanupArgs) -> anyhow::Result<()> {
    let named_home = args.controller.controller_namespace.as_deref();
    let session = &Session::open(connection, named_home, None).await?;
    let scope = session.scope(args.all_namespaces);
    let others = other_installations(session, args).await?;
    guard::check_heartbeats(session, &others, scope).await?;

    let is_ours = |namespace: &str| {
        let other = others
            .iter()
            .find(|it| scope.is_none() && it.covers(namespace));
        let other = other.and_then(Installation::home);
        other
            .inspect(|home| {
                session.note(format!(
                    "the namespaces that the installation in {home} watches are left alone"
                ))
            })
            .is_none()
    };
    let mut found = workloads::find(session, scope).await?;
    found.retain(|it| is_ours(&it.id.namespace));
    if !args.dry_run {
        guard::check_answers(session, &found).await?;
    }

    let mut chores = workloads::clean(session, &found, args.dry_run).await;
    chores.extend(snapshots::prune(session, scope, is_ours, args.dry_run).await);
    let has_failed = |chores: &[Chore]| chores.iter().any(|it| it.action == Treatment::Fail);
    match session.installation.home().or(named_home).filter(|_| scope.is_none()) {
        Some(_) if has_failed(&chores) || session.lacks_workloads() => {
            session.note("the key, the settings and the Lease stay, because the next run needs the settings".into());
        }
        Some(home) => chores.extend(own_objects::remove(session, home, args.dry_run).await),
        None if scope.is_none() => session.note(
            "no published settings were read, so custom kinds were not looked at and no key was deleted; --controller-namespace says where the key is".into(),
        ),
        None => session.note_assumptions(),
    }

    print(session, &chores, args)?;
    if has_failed(&chores) || session.lacks_workloads() {
        bail!("not everything was cleaned");
    }
    Ok(())
}

/// Empty for a user who may not look for them.
async fn other_installations(
    session: &Session,
    args: &CleanupArgs,
) -> anyhow::Result<Vec<Installation>> {
    let named_home = args.controller.controller_namespace.as_deref();
    let mut all = match Installation::all(&session.api, None).await {
        Err(error) if error.is_forbidden() => Vec::new(),
        all => all?,
    };
    let homes: Vec<&str> = all.iter().filter_map(Installation::home).collect();
    if args.all_namespaces && named_home.is_none() && homes.len() > 1 {
        bail!(
            "there are installations in {}; choose one with --controller-namespace",
            homes.join(", ")
        );
    }
    all.retain(|it| it.home() != session.installation.home());
    Ok(all)
}

/// Deletes the object at `path` if it is still the one with this UID.
async fn delete(
    api: &Api,
    object: ObjectRef,
    path: &str,
    uid: &str,
    detail: &str,
    is_dry_run: bool,
) -> Chore {
    let deleted = match is_dry_run {
        true => Ok(()),
        false => {
            api.delete(path, &json!({"preconditions": {"uid": uid}}))
                .await
        }
    };
    let (action, detail) = match deleted {
        Err(error) if !error.is_not_found() => (Treatment::Fail, error.to_string()),
        _ => (Treatment::Delete, detail.into()),
    };
    Chore {
        object,
        action,
        detail,
    }
}

fn print(session: &Session, chores: &[Chore], args: &CleanupArgs) -> anyhow::Result<()> {
    if let Some(format) = args.output {
        let answer = json!({"items": chores, "dryRun": args.dry_run, "notes": session.notes()});
        return output::print_data(format, &answer);
    }
    let row = |chore: &Chore| {
        let (style, word) = match chore.action {
            Treatment::Clean => (GOOD, "clean"),
            Treatment::Resume => (PENDING, "resume"),
            Treatment::Delete => (GOOD, "delete"),
            Treatment::Keep => (FAINT, "keep"),
            Treatment::Fail => (BAD, "fail"),
        };
        let ObjectRef { namespace, .. } = &chore.object;
        vec![
            Line::styled(style, word),
            namespace.as_str().into(),
            chore.object.short().into(),
            chore.detail.as_str().into(),
        ]
    };
    let mut page = output::page();
    if chores.is_empty() {
        let place = place(session.scope(args.all_namespaces));
        page.wrapped(
            "",
            "",
            &format!("There is nothing to clean {place}.").into(),
        );
    } else {
        let header = ["ACTION", "NAMESPACE", "NAME", "DETAIL"].map(|it| Line::styled(STRONG, it));
        let rows: Vec<_> = [header.to_vec()]
            .into_iter()
            .chain(chores.iter().map(row))
            .collect();
        Table::default().add_rows(&mut page, &rows);
        if args.dry_run {
            page.gap();
            page.wrapped(
                "",
                "",
                &Line::styled(STRONG, "This was a dry run: nothing has changed."),
            );
        }
    }
    output::print(page.text())?;
    Ok(())
}
