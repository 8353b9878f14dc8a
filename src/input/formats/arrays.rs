//! Arrow's many types of column, as a few kinds of cell.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Float32Array, StringArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{ArrowError, DataType, Field};
use arrow_select::concat::concat;
use serde_json::Value;

use super::row::{Cell, Need};
use super::scalars::{to_numbers, to_texts, unusable};

type Result<T> = std::result::Result<T, ArrowError>;

/// Some rows of a column, in the form in which they are needed.
pub enum Column {
    Text(StringArray),
    Json(StringArray),
    Numbers(Float32Array),
    List {
        offsets: OffsetBuffer<i64>,
        items: Box<Column>,
    },
    /// Lists of names, and lists of their values.
    Named(Box<[Column; 2]>),
    /// Lists of places, and lists of their values. Where the places are missing, the vector is dense.
    Sparse(Box<[Column; 2]>),
}

/// The items of some lists, end to end, and where each list begins.
type Lists = (ArrayRef, OffsetBuffer<i64>);

/// The lists or maps of a column, if it holds such.
fn lists(array: &ArrayRef) -> Option<Result<Lists>> {
    // A slice of lists still holds `all` the batch's items, and a null list may hold some.
    fn joined(lists: impl Iterator<Item = Option<ArrayRef>>, all: &dyn Array) -> Result<Lists> {
        let lists: Vec<_> = lists.map(|list| list.unwrap_or_else(|| all.slice(0, 0))).collect();
        let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.len()));
        let items = Vec::from_iter(lists.iter().map(AsRef::as_ref));
        Ok((if items.is_empty() { all.slice(0, 0) } else { concat(&items)? }, offsets))
    }
    macro_rules! joined {
        ($lists:expr) => {
            joined($lists.iter(), $lists.values())
        };
    }
    Some(match array.data_type() {
        DataType::List(_) => joined!(array.as_list::<i32>()),
        DataType::LargeList(_) => joined!(array.as_list::<i64>()),
        DataType::FixedSizeList(..) => joined!(array.as_fixed_size_list()),
        DataType::ListView(_) => joined!(array.as_list_view::<i32>()),
        DataType::LargeListView(_) => joined!(array.as_list_view::<i64>()),
        DataType::Map(..) => {
            let maps = array.as_map();
            joined(
                maps.iter().map(|entries| entries.map(|entries| Arc::new(entries) as _)),
                maps.entries(),
            )
        }
        _ => return None,
    })
}

/// The values themselves, if the column holds their numbers in a dictionary.
fn decoded(array: &ArrayRef) -> Result<ArrayRef> {
    match array.as_any_dictionary_opt() {
        Some(codes) => arrow_select::take::take(codes.values(), codes.keys(), None),
        None => Ok(array.clone()),
    }
}

/// Each value as JSON.
fn to_json(array: &ArrayRef, declared: &Field) -> Result<Vec<String>> {
    let array = &decoded(array)?;
    let values: Vec<String> = if let Some(fields) = array.as_struct_opt() {
        let columns = fields
            .columns()
            .iter()
            .map(|column| to_json(column, declared))
            .collect::<Result<Vec<_>>>()?;
        let names = Vec::from_iter(fields.column_names().into_iter().map(Value::from));
        let object = |row: usize| {
            let fields = names.iter().zip(&columns).filter(|(_, column)| column[row] != "null");
            format!(
                "{{{}}}",
                Vec::from_iter(fields.map(|(name, column)| format!("{name}:{}", column[row])))
                    .join(",")
            )
        };
        (0..array.len()).map(object).collect()
    } else if let Some((items, offsets)) = lists(array).transpose()? {
        let (items, [open, close]) = match (array.data_type(), items.as_struct_opt()) {
            (DataType::Map(..), Some(entries)) => {
                let [keys, values] = [0, 1].map(|side| to_json(entries.column(side), declared));
                (
                    keys?
                        .iter()
                        .zip(values?)
                        .map(|(key, value)| format!("{key}:{value}"))
                        .collect(),
                    ['{', '}'],
                )
            }
            _ => (to_json(&items, declared)?, ['[', ']']),
        };
        let list = |ends: &[i64]| {
            format!("{open}{}{close}", items[ends[0] as usize..ends[1] as usize].join(","))
        };
        offsets.windows(2).map(list).collect()
    } else {
        let is_bare = array.data_type().is_integer();
        let value = |text: Option<&str>| {
            text.filter(|_| is_bare).map_or_else(|| Value::from(text).to_string(), String::from)
        };
        to_texts(array, declared)?.iter().map(value).collect()
    };
    Ok(values
        .into_iter()
        .enumerate()
        .map(|(row, value)| if array.is_null(row) { "null".into() } else { value })
        .collect())
}

impl Column {
    /// `declared` is the column's field as its writer knew it.
    pub fn new(array: &ArrayRef, declared: &Field, need: Need) -> Result<Self> {
        let array = &decoded(array)?;
        let list = |items: &ArrayRef, offsets: &OffsetBuffer<i64>, need| -> Result<Self> {
            Ok(Self::List {
                offsets: offsets.clone(),
                items: Self::flat(&decoded(items)?, declared, need)?.into(),
            })
        };
        let is_map = matches!(array.data_type(), DataType::Map(..));
        match (need, lists(array).transpose()?, array.as_struct_opt()) {
            (Need::Number, Some((entries, offsets)), _) if is_map => {
                let side = |side, need| list(entries.as_struct().column(side), &offsets, need);
                Ok(Self::Named(Box::new([side(0, Need::Text)?, side(1, Need::Number)?])))
            }
            (Need::Number | Need::Words, Some((items, offsets)), _)
                if !items.data_type().is_nested() =>
            {
                list(&items, &offsets, need)
            }
            // A vector of Spark's MLlib.
            (Need::Number, _, Some(vectors)) => {
                let part = |name, need| {
                    Self::new(
                        vectors.column_by_name(name).ok_or_else(|| unusable(array.data_type()))?,
                        declared,
                        need,
                    )
                };
                Ok(Self::Sparse(Box::new([
                    part("indices", Need::Words)?,
                    part("values", Need::Number)?,
                ])))
            }
            (Need::Json | Need::Words, ..) if array.data_type().is_nested() => Ok(Self::Json(
                to_json(array, declared)?
                    .into_iter()
                    .map(|json| (json != "null").then_some(json))
                    .collect(),
            )),
            _ => Self::flat(array, declared, need),
        }
    }

    fn flat(array: &ArrayRef, declared: &Field, need: Need) -> Result<Self> {
        match (need == Need::Number).then(|| to_numbers(array)).flatten() {
            Some(numbers) => Ok(Self::Numbers(numbers)),
            None if need == Need::Number && array.data_type().is_numeric() => {
                let decimals = to_texts(array, declared)?;
                let numbers: Float32Array =
                    decimals.iter().map(|decimal| decimal?.parse().ok()).collect();
                Self::flat(&(Arc::new(numbers) as _), declared, need)
            }
            None => to_texts(array, declared).map(Self::Text),
        }
    }

    /// All the items of its lists of texts.
    pub fn words(&self) -> Vec<&str> {
        match self {
            Self::List { items, .. } if let Self::Text(texts) = &**items => {
                texts.iter().map(Option::unwrap_or_default).collect()
            }
            Self::Named(lists) | Self::Sparse(lists) => lists[0].words(),
            _ => Vec::new(),
        }
    }

    /// The cell in `row`, given the column's [words](Self::words).
    #[inline]
    pub fn cell<'a>(&'a self, row: usize, words: &'a [&'a str]) -> Cell<'a> {
        match self {
            Self::Text(texts) | Self::Json(texts) if texts.is_null(row) => Cell::Text(""),
            Self::Text(texts) => Cell::Text(texts.value(row)),
            Self::Json(texts) => Cell::Json(texts.value(row)),
            Self::Numbers(numbers) if numbers.is_null(row) => Cell::Text(""),
            Self::Numbers(numbers) => Cell::Number(numbers.value(row)),
            Self::List { offsets, items } => {
                let range = offsets[row] as usize..offsets[row + 1] as usize;
                match &**items {
                    Self::Numbers(numbers) => Cell::Numbers(&numbers.values()[range]),
                    _ => Cell::Words(words.get(range).unwrap_or_default()),
                }
            }
            Self::Named(lists) | Self::Sparse(lists) => {
                match (self, lists[0].cell(row, words), lists[1].cell(row, &[])) {
                    (_, Cell::Words([]), values @ Cell::Numbers([_, ..])) => values,
                    (Self::Named(_), Cell::Words(names), Cell::Numbers(values)) => {
                        Cell::Named(names, values)
                    }
                    (_, Cell::Words(places), Cell::Numbers(values)) => Cell::Sparse(places, values),
                    _ => Cell::Text("a map of other things than numbers"),
                }
            }
        }
    }
}
