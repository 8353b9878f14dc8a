//! The features in one cell of a wide table: a number, a vector, a list of words or a map.

use std::collections::BTreeMap;

use super::head::Head;
use super::mapping::number;
use super::{Cell, printed};
use crate::error::Result;
use crate::input::job::Job;
use crate::input::text::excerpt;

/// Passes on the features that `node` has in the column `name`. Returns a vector's length.
#[inline]
pub fn features(
    job: &mut Job,
    head: &Head,
    (node, name): (&str, &str),
    is_wide: bool,
    cell: Cell,
) -> Result<Option<usize>> {
    let item = |job: &mut Job, at: usize, value: f32| match is_wide {
        true => job.feature(node, &format!("{name}.{at}"), value),
        false => job.nth_feature(node, at as u64, value),
    };
    let text = match cell {
        Cell::Number(value) => return job.feature(node, name, value).map(|()| None),
        Cell::Numbers(values) => {
            values.iter().enumerate().try_for_each(|(at, &value)| item(job, at, value))?;
            return Ok(Some(values.len()).filter(|&length| length > 0));
        }
        Cell::Words(words) => {
            return words.iter().try_for_each(|word| job.property(node, word)).map(|()| None);
        }
        Cell::Named(names, values) => {
            return names
                .iter()
                .zip(values)
                .try_for_each(|(name, &value)| job.feature(node, name, value))
                .map(|()| None);
        }
        Cell::Text("0") => return Ok(None),
        Cell::Text("") if !is_wide => return Ok(None),
        Cell::Text(text) | Cell::Json(text) => text,
    };
    if !text.starts_with(['[', '{'])
        && let Ok(value) = number(job, head, "", cell)
    {
        return job.feature(node, name, value).map(|()| None);
    }
    if text.starts_with('{')
        && let Ok(map) = serde_json::from_str::<BTreeMap<String, f32>>(text)
    {
        return map
            .iter()
            .try_for_each(|(name, &value)| job.feature(node, name, value))
            .map(|()| None);
    }
    let is_map = text.starts_with('{') && text.contains(':');
    let Some(items) =
        printed::list(text).or_else(|| printed::bare_vector(text)).filter(|_| !is_map)
    else {
        let (name, text) = (excerpt(name), excerpt(text));
        return Err(job.fault(format!("feature {name} is {text}, not a number")));
    };
    if text.contains(['"', '\'']) {
        return items.iter().try_for_each(|word| job.property(node, word)).map(|()| None);
    }
    for (at, value) in items.iter().enumerate() {
        let value = job.number("feature value", value)?;
        item(job, at, value)?;
    }
    Ok(Some(items.len()).filter(|&length| length > 0))
}
