//! What one cell holds: a single value, or features as a number, a vector, a list of words or a map.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::input::emit::emitter::Emitter;
use crate::input::files::text::excerpt;
use crate::input::formats::head::Head;
use crate::input::formats::row::Cell;
use crate::input::values::printed;
use crate::input::values::words::plain_number;

/// Puts the cells' numbers into `values`, and says whether each cell is plainly one.
#[inline]
pub fn plain_numbers<'c>(mut cells: impl Iterator<Item = Cell<'c>>, values: &mut Vec<f32>) -> bool {
    values.clear();
    cells.all(|cell| {
        let number = match cell {
            Cell::Number(number) => Some(number),
            Cell::Text(text) => plain_number(text),
            _ => None,
        };
        number.map(|number| values.push(number)).is_some()
    })
}

/// Puts the cell's list of numbers into `values`, and says whether it is plainly one.
#[inline]
pub fn plain_vector(cell: Cell, values: &mut Vec<f32>) -> bool {
    if let Cell::Numbers(numbers) = cell {
        numbers.clone_into(values);
        return true;
    }
    let items = cell.text().strip_prefix('[').and_then(|list| list.strip_suffix(']'));
    items.is_some_and(|items| {
        plain_numbers(items.split(',').map(|item| Cell::Text(item.trim_ascii())), values)
    })
}

/// Passes on the features that `node` has in the column `name`. Returns a vector's length.
#[inline]
pub fn features_in(
    out: &mut Emitter,
    head: &Head,
    (node, name): (&str, &str),
    is_wide: bool,
    cell: Cell,
) -> Result<Option<usize>> {
    let item = |out: &mut Emitter, at: usize, value: f32| match is_wide {
        true => out.feature(node, &format!("{name}.{at}"), value),
        false => out.nth_feature(node, at as u64, value),
    };
    let text = match cell {
        Cell::Number(value) => return out.feature(node, name, value).map(|()| None),
        Cell::Numbers(values) => {
            values.iter().enumerate().try_for_each(|(at, &value)| item(out, at, value))?;
            return Ok(Some(values.len()).filter(|&length| length > 0));
        }
        Cell::Words(words) => {
            return words.iter().try_for_each(|word| out.property(node, word)).map(|()| None);
        }
        Cell::Named(names, values) => {
            return names
                .iter()
                .zip(values)
                .try_for_each(|(name, &value)| out.named_feature(node, name, value))
                .map(|()| None);
        }
        Cell::Sparse(places, values) => {
            for (place, &value) in places.iter().zip(values) {
                let at =
                    place.parse().map_err(|_| out.fault("a sparse vector's index is no number"))?;
                item(out, at, value)?;
            }
            return Ok(None);
        }
        Cell::Text("0") => return Ok(None),
        Cell::Text(text) | Cell::Json(text) => text,
    };
    if !text.starts_with(['[', '{'])
        && let Ok(value) = number_in(out, head, "", cell)
    {
        return out.feature(node, name, value).map(|()| None);
    }
    if text.starts_with('{')
        && let Ok(map) = serde_json::from_str::<BTreeMap<String, f32>>(text)
    {
        return map
            .iter()
            .try_for_each(|(name, &value)| out.named_feature(node, name, value))
            .map(|()| None);
    }
    let is_map = text.starts_with('{') && text.contains(':');
    let Some(items) =
        printed::list(text).or_else(|| printed::bare_vector(text)).filter(|_| !is_map)
    else {
        let (name, text) = (excerpt(name), excerpt(text));
        return Err(out.fault(format!("feature {name} is {text}, not a number")));
    };
    if text.contains(['"', '\'']) {
        return items.iter().try_for_each(|word| out.property(node, word)).map(|()| None);
    }
    for (at, value) in items.iter().enumerate() {
        let value = out.number("feature value", value)?;
        item(out, at, value)?;
    }
    Ok(Some(items.len()).filter(|&length| length > 0))
}

/// The text of a cell that must not be a list.
#[inline]
pub fn single<'c>(out: &Emitter, cell: Cell<'c>) -> Result<&'c str> {
    match cell {
        Cell::Text(text) => Ok(text),
        _ => {
            Err(out.fault("expected one value, not a list or an object; a table has a row a line"))
        }
    }
}

/// The number in a cell, which holds a `what`.
#[inline]
pub fn number_in(out: &Emitter, head: &Head, what: &str, cell: Cell) -> Result<f32> {
    match cell {
        Cell::Number(number) => Ok(number),
        other => {
            let text = single(out, other)?;
            out.number(what, text)
                .or_else(|error| printed::localised(text, head.decimal_commas).ok_or(error))
        }
    }
}
