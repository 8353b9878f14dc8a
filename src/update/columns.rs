//! Matches a batch's features and words to the run's, and refuses those that would give nonsense.

use serde::Serialize;

use crate::data::features::Features;
use crate::data::strings::Strings;
use crate::error::{Error, Result};

/// The column of a feature that the run lacks.
pub const UNKNOWN: u32 = u32::MAX;
/// With a lower chance than this, a column's absence from a batch is no accident.
const UNLIKELY: f64 = 1e-3;

/// Content with the names of its columns, which ascend. Words come first.
#[derive(Clone, Serialize)]
pub struct NamedFeatures {
    pub features: Features,
    pub names: Strings,
}

/// Whether a column's name is that of a word.
pub fn is_word(name: &str) -> bool {
    name.starts_with(' ')
}

/// What the refusals need to know of the columns of one table.
struct Columns<'a> {
    names: &'a Strings,
    words: usize,
    /// The rows with a value in each column.
    frequencies: Vec<u32>,
    filled_rows: usize,
}

impl NamedFeatures {
    /// How many of the columns are words.
    pub fn words(&self) -> Result<usize> {
        let names = self.names.open()?;
        let mut range = 0..self.names.len;
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            if is_word(&names.get(middle)?) { range.start = middle + 1 } else { range.end = middle }
        }
        Ok(range.start)
    }

    fn columns(&self) -> Result<Columns<'_>> {
        Ok(Columns {
            names: &self.names,
            words: self.words()?,
            frequencies: self.features.frequencies.values()?,
            filled_rows: self.features.profile.filled_rows.max(1),
        })
    }

    /// The column that `run` has for each of these, or [`UNKNOWN`].
    pub fn columns_in(&self, run: &Self) -> Result<Vec<u32>> {
        let own = self.names.open()?;
        let known = run.names.open()?;
        let mut next_own = own.scan()?;
        let mut next_known = known.scan()?;
        let mut name = Vec::new();
        let mut other = Vec::new();
        let mut column = 0;
        let mut is_live = next_known(&mut other)?;
        let mut map = Vec::with_capacity(self.names.len);
        while next_own(&mut name)? {
            while is_live && other < name {
                is_live = next_known(&mut other)?;
                column += 1;
            }
            map.push(if is_live && other == name { column } else { UNKNOWN });
        }
        check(&self.columns()?, &run.columns()?, &map)?;
        Ok(map)
    }
}

impl Columns<'_> {
    /// The share of the rows that have a value in `column`.
    fn share(&self, column: usize) -> f64 {
        f64::from(self.frequencies[column]) / self.filled_rows as f64
    }

    /// The columns that are no words.
    fn features(&self) -> std::ops::Range<usize> {
        self.words..self.names.len
    }

    /// The values that an average row has in them.
    fn row_values(&self) -> f64 {
        self.features().map(|column| self.share(column)).sum()
    }

    fn is_dense(&self) -> bool {
        4.0 * self.row_values() > self.features().len() as f64
    }

    /// Such as `3 features ("a", "b", "c")`.
    fn describe(&self) -> Result<String> {
        let (columns, what) = match self.features() {
            features if features.is_empty() => (0..self.words, "words"),
            features => (features, "features"),
        };
        let names = self.names.open()?;
        let quoted = |column| Ok(format!("{:?}", names.get(column)?.trim()));
        let mut shown = columns.clone().take(3).map(quoted).collect::<Result<Vec<_>>>()?;
        shown.extend((columns.len() > 3).then(|| "...".into()));
        Ok(format!("{} {what} ({})", columns.len(), shown.join(", ")))
    }
}

/// A dense column of the run that the batch lacks. A zero has no cell, so only a column that is
/// seldom zero can be missed.
fn missing_column(batch: &Columns, run: &Columns, map: &[u32]) -> Option<usize> {
    let rows = batch.features().map(|column| batch.frequencies[column]).max()?;
    let mut given = map.iter().filter(|&&column| column != UNKNOWN).peekable();
    let mut is_given = |column: usize| {
        while given.next_if(|&&other| (other as usize) < column).is_some() {}
        given.peek().is_some_and(|&&other| other as usize == column)
    };
    let is_expected = |column: usize| (1.0 - run.share(column)).powf(rows.into()) < UNLIKELY;
    let missing = Vec::from_iter(run.features().filter(|&at| !is_given(at) && is_expected(at)));
    let lost_values: f64 = missing.iter().map(|&column| run.share(column)).sum();
    // A few flags may well be unset in all new nodes; a tenth of a dense vector is not.
    let is_much = run.is_dense() && missing.len() >= 8 && 10.0 * lost_values > run.row_values();
    missing.into_iter().find(|&column| is_much || run.share(column) >= 0.9)
}

/// A numbered column past the width of the run's dense features.
fn surplus_column(batch: &Columns, run: &Columns, map: &[u32]) -> Result<Option<usize>> {
    if !run.is_dense() {
        return Ok(None);
    }
    let names = batch.names.open()?;
    for column in batch.features().filter(|&at| map[at] == UNKNOWN && batch.share(at) >= 0.25) {
        let name = names.get(column)?;
        let number = name.trim_start_matches(|letter: char| !letter.is_ascii_digit()).parse();
        if number.is_ok_and(|number: usize| number >= run.features().len()) {
            return Ok(Some(column));
        }
    }
    Ok(None)
}

fn check(batch: &Columns, run: &Columns, map: &[u32]) -> Result<()> {
    let cells = |columns: std::ops::Range<usize>, only_known: bool| -> usize {
        let counted = columns.filter(|&column| !only_known || map[column] != UNKNOWN);
        counted.map(|column| batch.frequencies[column] as usize).sum()
    };
    let is_alien =
        |columns: std::ops::Range<usize>| 20 * cells(columns.clone(), true) < cells(columns, false);
    let name = |columns: &Columns, column| columns.names.open()?.get(column);
    let fault = if let Some(column) = missing_column(batch, run, map) {
        format!("the new features lack the run's column {:?}", name(run, column)?)
    } else if let Some(column) = surplus_column(batch, run, map)? {
        format!("the run lacks the new features' column {:?}", name(batch, column)?)
    } else if is_alien(0..map.len()) || (!run.features().is_empty() && is_alien(batch.features())) {
        "hardly any of the new content is known to the run".into()
    } else {
        return Ok(());
    };
    let given = batch.describe()?;
    Err(Error::invalid(format!("{fault}: {given} were given, and the run has {}", run.describe()?)))
}
