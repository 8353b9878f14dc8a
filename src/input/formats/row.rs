//! A row of a table, however it was stored.

/// What a table's reader finds next.
pub enum Row<'a> {
    /// A text for every column.
    Texts(&'a [&'a str]),
    /// A value for every column.
    Cells(&'a [Cell<'a>]),
    /// The header again, as in files that were joined end to end.
    Header,
    /// A node that is listed among the edges.
    Node(&'a str),
}

/// What a column is needed as.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Nothing,
    Text,
    /// Text, or a list of texts.
    Words,
    /// Numbers where the type allows; a list stays a list.
    Number,
    /// Text, with whatever nests spelled as JSON.
    Json,
}

/// One value of a row. A null is empty text.
#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Text(&'a str),
    /// A list or an object, as JSON spells it.
    Json(&'a str),
    Number(f32),
    Numbers(&'a [f32]),
    Words(&'a [&'a str]),
    /// A map from names to numbers.
    Named(&'a [&'a str], &'a [f32]),
    /// The places in a vector that are not zero, and their values.
    Sparse(&'a [&'a str], &'a [f32]),
}

impl<'a> Cell<'a> {
    /// The text of a single value, or of JSON.
    #[inline]
    pub fn text(self) -> &'a str {
        if let Self::Text(text) | Self::Json(text) = self { text } else { "" }
    }
}
