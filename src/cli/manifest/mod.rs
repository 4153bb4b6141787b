//! Reads what `-f` names into objects, as `kubectl apply` would see them.
//!
//! No message from here quotes a value: any of them may be a Secret's.

mod allowance;
mod check;
mod locate;
mod parse;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use serde_json::Value;

pub use allowance::Allowance;
use allowance::MAX_BYTES;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// A fault in one file's text.
#[derive(Debug, PartialEq)]
struct Fault {
    place: locate::Place,
    problem: String,
}

impl Fault {
    fn at(line: usize, problem: String) -> Self {
        let place = locate::Place::line(line);
        Self { place, problem }
    }
}

/// Reads files, folders and `-`, in the order in which kubectl would apply them. Each object has
/// an `apiVersion` and a `kind`, and a ConfigMap's or Secret's values are well formed.
pub fn read(paths: &[PathBuf], recursive: bool) -> anyhow::Result<Vec<Value>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        list_folder(path, recursive, &mut files)
            .with_context(|| format!("cannot read the folder {}", path.display()))?;
        if files.len() == before {
            let hint = if recursive {
                ""
            } else {
                "; -R reads subfolders too"
            };
            bail!(
                "{} holds no .yaml, .yml or .json file{hint}",
                path.display()
            );
        }
    }

    let mut manifests = Vec::new();
    let mut allowance = Allowance::default();
    for path in files {
        let (name, bytes) = read_file(&path, allowance.bytes)?;
        allowance.bytes -= bytes.len();
        manifests.extend(decode(&name, &bytes, &mut allowance)?);
    }
    Ok(manifests)
}

/// Like kubectl, follows no link to a folder, so that a loop of links ends.
fn list_folder(folder: &Path, recursive: bool, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    let mut entries = folder.read_dir()?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if recursive && entry.file_type()?.is_dir() {
            list_folder(&path, recursive, files)?;
        } else if EXTENSIONS.iter().any(|known| extension == *known) && !path.is_dir() {
            files.push(path);
        }
    }
    Ok(())
}

fn read_file(path: &Path, allowance: usize) -> anyhow::Result<(String, Vec<u8>)> {
    let limit = allowance as u64 + 1;
    let mut bytes = Vec::new();
    let (name, read) = if path == Path::new("-") {
        let read = std::io::stdin().take(limit).read_to_end(&mut bytes);
        ("standard input".to_owned(), read)
    } else {
        let read = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
        (path.display().to_string(), read)
    };
    if read.with_context(|| format!("cannot read {name}"))? > allowance {
        bail!(
            "{name}: the input is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        );
    }
    Ok((name, bytes))
}

/// Reads one file's content.
pub fn decode(file: &str, bytes: &[u8], allowance: &mut Allowance) -> anyhow::Result<Vec<Value>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let line = text
            .split('\u{fffd}')
            .next()
            .unwrap_or_default()
            .split('\n')
            .count();
        bail!("{file}, line {line}: the text is not UTF-8; save the file as UTF-8");
    }
    let failed = |Fault { place, problem }| anyhow::anyhow!("{file}, {place}: {problem}");
    let mut objects = Vec::new();
    for document in parse::documents(&text, allowance).map_err(failed)? {
        check::collect(document.value, &mut objects).map_err(|(path, problem)| {
            let place = locate::find(&text, document.line, &path);
            failed(Fault { place, problem })
        })?;
        if objects.len() > allowance.objects {
            return Err(failed(Fault::at(
                document.line,
                allowance::too_many_objects(),
            )));
        }
    }
    allowance.objects -= objects.len();
    Ok(objects)
}
