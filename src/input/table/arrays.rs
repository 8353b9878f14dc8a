//! Arrow's many types of column, as a few kinds of cell.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef, Float32Array, StringArray, StructArray};
use arrow_buffer::OffsetBuffer;
use arrow_cast::cast;
use arrow_schema::ArrowError;
use arrow_schema::{DataType, Field};
use arrow_select::concat::concat;

use super::Cell;

type Result<T> = std::result::Result<T, ArrowError>;

/// What a column is needed as.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    Text,
    /// Text, or a list of texts.
    Words,
    /// Numbers where the type allows; a list stays a list.
    Number,
}

/// Some rows of a column, in the form in which they are needed.
pub enum Column {
    Text(StringArray),
    Numbers(Float32Array),
    List {
        offsets: OffsetBuffer<i64>,
        items: Box<Column>,
    },
    /// Lists of names and lists of values. Where the names are missing, the values are a vector.
    Named(Box<[Column; 2]>),
}

impl Column {
    pub fn new(array: &ArrayRef, need: Need) -> Result<Self> {
        use DataType::{
            Dictionary, FixedSizeList, LargeList, LargeListView, List, ListView, Map, Struct,
        };
        match array.data_type() {
            Dictionary(_, values) => Self::new(&cast(array, values)?, need),
            List(item)
            | LargeList(item)
            | FixedSizeList(item, _)
            | ListView(item)
            | LargeListView(item)
                if need != Need::Text =>
            {
                let field = Field::new_list_field(item.data_type().clone(), true);
                let lists = cast(array, &LargeList(Arc::new(field)))?;
                let lists = lists.as_list::<i64>();
                Self::list(lists.iter(), lists.values(), need)
            }
            Map(..) if need == Need::Number => {
                let maps = array.as_map();
                let side = |side: usize, need| {
                    let lists = maps
                        .iter()
                        .map(|entries| entries.map(|entries| entries.column(side).clone()));
                    Self::list(lists, maps.entries().column(side), need)
                };
                Ok(Self::Named(Box::new([side(0, Need::Text)?, side(1, Need::Number)?])))
            }
            Struct(_) if need == Need::Number => Self::spark_vector(array.as_struct()),
            _ => Self::flat(array, need),
        }
    }

    /// A vector of Spark's MLlib, which has no indices if it is dense.
    fn spark_vector(vectors: &StructArray) -> Result<Self> {
        let part = |name, need| match vectors.column_by_name(name) {
            Some(lists) => Self::new(lists, need),
            None => Err(unusable(vectors.data_type())),
        };
        Ok(Self::Named(Box::new([part("indices", Need::Words)?, part("values", Need::Number)?])))
    }

    /// A slice of lists still holds `all` the batch's items, and a null list may hold some.
    fn list(
        lists: impl Iterator<Item = Option<ArrayRef>>,
        all: &ArrayRef,
        need: Need,
    ) -> Result<Self> {
        let lists: Vec<_> = lists.map(|list| list.unwrap_or_else(|| all.slice(0, 0))).collect();
        let items = concat(&lists.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.len()));
        Ok(Self::List { offsets, items: Box::new(Self::flat(&items, need)?) })
    }

    fn flat(array: &ArrayRef, need: Need) -> Result<Self> {
        let kind = array.data_type();
        if kind.is_nested() {
            return Err(unusable(kind));
        }
        if need == Need::Number && (kind.is_numeric() || *kind == DataType::Boolean) {
            let numbers = cast(array, &DataType::Float32)?;
            let numbers = numbers.as_primitive::<Float32Type>();
            // A null in a list must not pass for whatever its slot holds.
            return Ok(Self::Numbers(match numbers.null_count() {
                0 => numbers.clone(),
                _ => Float32Array::new(
                    numbers.iter().map(|number| number.unwrap_or(f32::NAN)).collect(),
                    numbers.nulls().cloned(),
                ),
            }));
        }
        Ok(Self::Text(match kind {
            // pandas turns integers into floats when one is missing, and that one into NaN.
            _ if kind.is_floating() => {
                let floats = cast(array, &DataType::Float64)?;
                let floats = floats.as_primitive::<Float64Type>().iter();
                floats
                    .map(|float| {
                        float.filter(|float| !float.is_nan()).map(|float| float.to_string())
                    })
                    .collect()
            }
            DataType::FixedSizeBinary(16) => {
                array.as_fixed_size_binary().iter().map(|bytes| bytes.map(uuid)).collect()
            }
            DataType::Timestamp(unit, Some(_)) => {
                return Self::flat(&cast(array, &DataType::Timestamp(*unit, None))?, need);
            }
            _ => cast(array, &DataType::Utf8)?.as_string().clone(),
        }))
    }

    /// All the items of its lists of texts.
    pub fn words(&self) -> Vec<&str> {
        match self {
            Self::List { items, .. } if let Self::Text(texts) = &**items => {
                texts.iter().map(Option::unwrap_or_default).collect()
            }
            Self::Named(lists) => lists[0].words(),
            _ => Vec::new(),
        }
    }

    /// The cell in `row`, given the column's [words](Self::words).
    #[inline]
    pub fn cell<'a>(&'a self, row: usize, words: &'a [&'a str]) -> Cell<'a> {
        match self {
            Self::Text(texts) if texts.is_null(row) => Cell::Text(""),
            Self::Text(texts) => Cell::Text(texts.value(row)),
            Self::Numbers(numbers) if numbers.is_null(row) => Cell::Text(""),
            Self::Numbers(numbers) => Cell::Number(numbers.value(row)),
            Self::List { offsets, items } => {
                let range = offsets[row] as usize..offsets[row + 1] as usize;
                match &**items {
                    Self::Numbers(numbers) => Cell::Numbers(&numbers.values()[range]),
                    _ => Cell::Words(words.get(range).unwrap_or_default()),
                }
            }
            Self::Named(lists) => match (lists[0].cell(row, words), lists[1].cell(row, &[])) {
                (Cell::Words([]), values @ Cell::Numbers(_)) => values,
                (Cell::Words(names), Cell::Numbers(values)) => Cell::Named(names, values),
                _ => Cell::Text("a map of other things than numbers"),
            },
        }
    }
}

fn unusable(kind: &DataType) -> ArrowError {
    ArrowError::CastError(format!("a column of type {kind} can't be used here"))
}

fn uuid(bytes: &[u8]) -> String {
    let digits = |range: std::ops::Range<usize>| {
        bytes[range].iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    };
    [0..4, 4..6, 6..8, 8..10, 10..16].map(digits).join("-")
}
