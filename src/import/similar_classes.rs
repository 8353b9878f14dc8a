//! Tells of classes that are probably one class, typed in two ways.

use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

use super::numbering::visit_texts;
use super::runs::ParsedRuns;
use crate::engine::stage::TaskContext;
use crate::error::Result;

/// Only so many of the first names are compared, and none that is longer than this.
const MOST_NAMES: usize = 5000;
const LONGEST_NAME: usize = 128;

/// Notes the first two labels that differ only in case, in width or by a final full stop.
pub fn note(parsed: &ParsedRuns, ctx: &TaskContext) -> Result<()> {
    let mut spellings = BTreeMap::new();
    let mut pair = None;
    visit_texts(parsed.runs.iter().map(|run| &run.keys), ctx, |label| {
        if pair.is_some() || spellings.len() == MOST_NAMES || label.len() > LONGEST_NAME {
            return;
        }
        let label = String::from_utf8_lossy(label);
        let folded: String = label.trim_end_matches('.').nfkc().collect();
        let first = spellings.entry(folded.to_lowercase()).or_insert_with(|| label.to_string());
        pair = (*first != label).then(|| format!("{first:?} and {label:?}"));
    })?;
    if let Some(pair) = pair {
        let file = &parsed.readings[0].file;
        ctx.progress.note(format!("{file}: the labels {pair} look alike, but are two classes"));
    }
    Ok(())
}
