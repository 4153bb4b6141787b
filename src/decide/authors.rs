//! Who made a change, for the controller and the command line alike.

use std::cell::LazyCell;
use std::sync::Arc;

use crate::accessor::Kinds;
use crate::fingerprint::managers::{DATA_POINTERS, last_author};
use crate::fingerprint::{Author, Content, ManagedFields, Name, SourceId, SourceKind};

/// Gives a function from some keys of a source to their author. No keys stands for all. Nothing is
/// parsed before the first question, and a run of equal questions shares one answer.
pub(crate) fn authors<'a>(
    id: &'a SourceId,
    content: Option<&'a Content>,
    fields: Option<&'a ManagedFields>,
    kinds: &'a Kinds,
) -> impl FnMut(&[Name]) -> Option<Arc<Author>> + 'a {
    let fields = LazyCell::new(move || fields.map(ManagedFields::parse).unwrap_or_default());
    let find = move |keys: &[Name]| {
        let content = content?;
        let mut present = keys.to_vec();
        present.retain(|key| content.get(key).is_some());
        // Whoever owns the other keys did not remove these.
        if present.is_empty() && !keys.is_empty() {
            return None;
        }
        match id.kind {
            SourceKind::Custom => {
                let kind = kinds.find_custom_source(id.kind_and_name().0)?;
                last_author(&fields, &kind.entry.content, &present)
            }
            _ => last_author(&fields, &DATA_POINTERS, &present),
        }
    };
    let mut last: Option<(Vec<Name>, Option<Arc<Author>>)> = None;
    move |keys| {
        last.take_if(|(asked, _)| asked != keys);
        let answer = || (keys.to_vec(), find(keys).map(Arc::new));
        last.get_or_insert_with(answer).1.clone()
    }
}
