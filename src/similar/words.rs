//! Finds nodes by the words of their text, with Okapi BM25.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::best::{Best, Match};
use crate::data::features::Features;
use crate::data::strings::Strings;
use crate::error::Result;
use crate::math::sparse::SparseRows;
use crate::progress::Progress;

/// How slowly the repeats of a word stop counting, and how much a long text is marked down. These
/// are Lucene's values.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// One row with the count of each word of `text` that the `vocabulary` has.
pub fn count_words(text: &str, vocabulary: &Strings) -> Result<SparseRows> {
    let vocabulary = vocabulary.open()?;
    let mut counts = BTreeMap::new();
    for word in text.to_lowercase().split(|letter: char| !letter.is_alphanumeric()) {
        if let Some(column) = vocabulary.find(&format!(" {word}"))? {
            *counts.entry(column as u32).or_insert(0.0) += 1.0;
        }
    }
    let mut row = SparseRows::default();
    counts.into_iter().for_each(|(column, count)| row.push(column, count));
    row.end_row();
    Ok(row)
}

/// The `k` nodes whose text best matches the ascending columns `words`, by one scan of `features`.
/// A text's length is its number of distinct words.
pub fn search_words(
    features: &Features,
    words: &[u32],
    k: usize,
    progress: &Progress,
) -> Result<Vec<Match>> {
    let profile = features.profile;
    let frequencies = features.frequencies.open()?;
    let idf = |&word: &u32| -> Result<f32> {
        let frequency = frequencies.item::<u32>(word as usize)? as f32;
        Ok(((profile.filled_rows as f32 - frequency + 0.5) / (frequency + 0.5)).ln_1p())
    };
    let idfs = words.iter().map(idf).collect::<Result<Vec<_>>>()?;
    let mean_length = profile.cells as f32 / profile.filled_rows.max(1) as f32;
    // Nearly all cells are told from the query's words by one look at this table.
    let mut may_match = vec![false; 1 << 16];
    words.iter().for_each(|&word| may_match[word as u16 as usize] = true);
    let score = |(columns, counts): (&[u32], &[f32])| {
        let damping = K1 * (1.0 - B + B * columns.len() as f32 / mean_length);
        let cells = columns.iter().zip(counts).filter(|cell| may_match[*cell.0 as u16 as usize]);
        let term = |(column, count): (&u32, &f32)| {
            Some(idfs[words.binary_search(column).ok()?] * count / (count + damping))
        };
        cells.filter_map(term).sum::<f32>()
    };

    let reader = features.open()?;
    let best = Best::new(k.min(profile.rows), Vec::new());
    (0..profile.rows).into_par_iter().step_by(profile.batch_rows.max(1)).try_for_each(|first| {
        let nodes =
            Vec::from_iter(first as u32..profile.rows.min(first + profile.batch_rows) as u32);
        let rows = reader.select(nodes.iter().copied())?;
        best.offer(&nodes, &Vec::from_iter((0..nodes.len()).map(|at| score(rows.row(at)))));
        progress.check()
    })?;
    Ok(best.into_matches())
}
