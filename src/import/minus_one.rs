//! Decides whether a label of -1 is a class, or marks an unlabelled node as in scikit-learn.

use std::collections::BTreeSet;

use super::numbering::visit_texts;
use super::runs::ParsedRuns;
use crate::engine::stage::TaskContext;
use crate::error::{Error, Result};
use crate::input::Inputs;

const MARK: &str = "-1";

/// The label that stands for none, if the other labels show that there is one.
pub fn unlabelled(
    parsed: &ParsedRuns,
    inputs: &Inputs,
    ctx: &TaskContext,
) -> Result<Option<&'static str>> {
    let mut has_mark = false;
    let mut has_negatives = false;
    let mut others = BTreeSet::new();
    visit_texts(parsed.runs.iter().map(|run| &run.keys), ctx, |label| match label {
        _ if label == MARK.as_bytes() => has_mark = true,
        [b'-', b'0'..=b'9', ..] => has_negatives = true,
        _ if others.len() < 3 => _ = others.insert(label.to_owned()),
        _ => {}
    })?;
    if !has_mark || has_negatives || inputs.keep_label.iter().any(|label| label == MARK) {
        return Ok(None);
    }
    match Vec::from_iter(others.iter().map(Vec::as_slice))[..] {
        [b"1" | b"+1"] => Ok(None),
        [b"0", b"1"] => Err(Error::Input {
            place: parsed.readings[0].file.clone(),
            message: "the labels are -1, 0 and 1: give `keep-label` -1 if that is a class, or \
                      `missing-label` -1 if it marks unlabelled nodes"
                .into(),
        }),
        _ => Ok(Some(MARK)),
    }
}
