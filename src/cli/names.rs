//! Reads kubectl's ways to name objects: `deploy/web sts/db`, `deployment web api`, `deploy,sts`.

use anyhow::bail;

use crate::accessor::{Kind, Kinds};
use crate::fingerprint::SourceKind;
use crate::text::{quoted, suggestion};

#[derive(Clone, Debug, PartialEq)]
pub enum AnyKind {
    Workload(Kind),
    Source(SourceKind),
    /// By its kind in lower case.
    CustomSource(String),
}

/// One object, or with no name all of a kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: AnyKind,
    pub name: Option<String>,
}

pub fn parse(words: &[String], kinds: &Kinds) -> anyhow::Result<Vec<Target>> {
    let Some((first, names)) = words.split_first() else {
        let all = |kind: &Kind| Target {
            kind: AnyKind::Workload(kind.clone()),
            name: None,
        };
        return Ok(kinds.enabled().iter().map(all).collect());
    };
    let mut targets = Vec::new();
    if words.iter().any(|word| word.contains('/')) {
        for word in words {
            let Some((kind, name)) = word.split_once('/') else {
                bail!("write {} as KIND/NAME, like the other names", quoted(word));
            };
            targets.push(Target {
                kind: find_kind(kind, kinds)?,
                name: Some(object_name(name)?),
            });
        }
        return Ok(targets);
    }
    for kind in first.split(',') {
        let kind = find_kind(kind, kinds)?;
        if names.is_empty() {
            targets.push(Target {
                kind: kind.clone(),
                name: None,
            });
        }
        for name in names {
            targets.push(Target {
                kind: kind.clone(),
                name: Some(object_name(name)?),
            });
        }
    }
    Ok(targets)
}

/// A name becomes one segment of a path, where `..` would mean something else.
fn object_name(name: &str) -> anyhow::Result<String> {
    let name = name.trim();
    if matches!(name, "" | "." | "..") || name.contains('/') {
        bail!(
            "{} is not an object's name; give the namespace with -n",
            quoted(name)
        );
    }
    Ok(name.to_owned())
}

fn find_kind(word: &str, kinds: &Kinds) -> anyhow::Result<AnyKind> {
    let word = word.trim().to_lowercase();
    if let Some(kind) = SourceKind::called(&word) {
        return Ok(AnyKind::Source(kind));
    }
    if let Some(kind) = kinds.find(&word) {
        return Ok(AnyKind::Workload(kind.clone()));
    }
    if let Some(kind) = kinds.find_custom_source(&word) {
        return Ok(AnyKind::CustomSource(kind.singular.clone()));
    }
    let workloads = kinds.enabled().iter().map(|kind| kind.singular.as_str());
    let known = workloads
        .chain(SourceKind::ALL.map(SourceKind::singular))
        .chain(["deploy"]);
    match suggestion(&word, known).as_str() {
        "" => bail!(
            "{} is not a kind that reroll knows; name an object as in deploy/web or configmap/app",
            quoted(&word)
        ),
        hint => bail!("{} is not a kind that reroll knows{hint}", quoted(&word)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> Result<Vec<Target>, String> {
        let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
        parse(&words, &Kinds::new(&Default::default())).map_err(|error| error.to_string())
    }

    #[test]
    fn kubectls_spellings_name_the_same_objects() {
        let expected = parsed("deployment/web deployment/api").unwrap();
        for line in [
            "deploy/web Deployments.apps/api",
            "deployment web api",
            "deployments.v1.apps web api",
        ] {
            assert_eq!(parsed(line).unwrap(), expected);
        }
        assert_eq!(parsed("cm,secrets app"), parsed("configmap/app Secret/app"));
        assert_eq!(parsed("sts").unwrap()[0].name, None);
    }

    #[test]
    fn a_bad_name_says_what_to_write() {
        for (line, hint) in [
            ("deploymnet/web", "did you mean deployment?"),
            ("web", "deploy/web"),
            ("deploy/web api", "KIND/NAME"),
            ("deploy/shop/web", "-n"),
            ("deploy/..", "not an object's name"),
        ] {
            assert!(parsed(line).unwrap_err().contains(hint), "{line}");
        }
    }
}
