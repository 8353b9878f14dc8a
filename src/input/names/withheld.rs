//! The columns that the labels were read from, which are no content in any file.

use super::usual::{self, List};

/// What may follow a column's name in another spelling of the same thing, as in `label_id`.
#[rustfmt::skip]
const SUFFIXES: List = &[
    "", "s", "es", "id", "ids", "idx", "index", "code", "num", "number", "int", "enc", "encoded",
    "name", "names", "displayname", "str", "text", "true", "onehot",
];

/// The names that stand for the labels.
#[derive(Clone, Debug, Default)]
pub struct Withheld {
    /// The name of the labels' column.
    pub name: Option<String>,
    /// That name without case, punctuation or suffix.
    stem: String,
    /// The labels' column, if the content is the same table.
    pub position: Option<usize>,
    /// The columns that are named after the classes.
    pub classes: Vec<String>,
}

impl Withheld {
    /// For labels from the column `name`.
    pub fn named(name: &str) -> Self {
        let plain = usual::plain(name);
        // Only a word of its own is a suffix: `grid` is no id of `gr`.
        let last_word =
            name.rfind(|letter: char| !letter.is_lowercase()).map(|at| usual::plain(&name[at..]));
        let stem = last_word
            .filter(|word| SUFFIXES.contains(&word.as_str()))
            .and_then(|word| plain.strip_suffix(&word));
        let stem = stem.filter(|stem| !stem.is_empty()).unwrap_or(&plain).to_owned();
        Self { name: Some(name.to_owned()), stem, ..Self::default() }
    }

    /// For labels from that column of the same table, if they are.
    pub fn at(position: Option<usize>) -> Self {
        Self { position, ..Self::default() }
    }

    /// What follows the stem in `name`.
    #[inline]
    fn after_stem(&self, name: &str) -> Option<String> {
        let initial = self.stem.chars().next()?;
        let may_match = name.chars().find(|letter| letter.is_alphanumeric())?.to_lowercase().next()
            == Some(initial);
        may_match.then(|| usual::plain(name))?.strip_prefix(&self.stem).map(String::from)
    }

    /// Whether the column holds the labels, by its name alone.
    #[inline]
    pub fn has(&self, name: &str) -> bool {
        self.after_stem(name).is_some_and(|rest| SUFFIXES.contains(&rest.as_str()))
            || self.name.as_deref() == Some(name)
            || self.classes.iter().any(|class| class == name)
    }

    /// Whether it is named as one-hot columns of the labels would be: `topic_ml`, or `y0`.
    #[inline]
    pub fn may_be_one_hot(&self, name: &str) -> bool {
        let Some(rest) = self.after_stem(name) else { return false };
        let mut letters = name.char_indices().filter(|(_, letter)| letter.is_alphanumeric());
        let last = letters.nth(self.stem.chars().count() - 1);
        let next = last.and_then(|(at, _)| name[at..].chars().nth(1));
        !rest.is_empty() && next.is_some_and(|next| !next.is_alphabetic())
    }
}
