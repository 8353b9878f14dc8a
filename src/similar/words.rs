//! Finds nodes by the words of their text, with Okapi BM25, and by an encoder's vectors besides.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::best::{Best, Match};
use super::space::Space;
use crate::data::features::Features;
use crate::data::strings::Strings;
use crate::error::Result;
use crate::math::dense::flat;
use crate::math::sparse::SparseRows;
use crate::math::vector::dot;
use crate::progress::Progress;

/// How slowly the repeats of a word stop counting, and how much a long text is marked down. These
/// are Lucene's values.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// The words of a text.
pub struct QueryWords {
    /// One row with the count of each that the run knows.
    pub counts: SparseRows,
    /// How many others there are.
    unknown: usize,
}

impl QueryWords {
    /// Looks up `words`, which are named as in the `vocabulary`.
    pub fn find(words: &[String], vocabulary: &Strings) -> Result<Self> {
        let vocabulary = vocabulary.open()?;
        let mut known = BTreeMap::new();
        let mut unknown = 0;
        for word in words {
            match vocabulary.find(word)? {
                Some(column) => *known.entry(column as u32).or_insert(0.0) += 1.0,
                None => unknown += 1,
            }
        }
        let mut counts = SparseRows::default();
        known.into_iter().for_each(|(column, count)| counts.push(column, count));
        counts.end_row();
        Ok(Self { counts, unknown })
    }
}

/// The `k` nodes whose text best matches the `query`, by one scan of `features`. A text's length is
/// its number of distinct words.
///
/// With the query's `meaning`, a vector of unit length in some space, the score is the cosine plus
/// BM25 as a share of what a text of average length gets for having every word once.
pub fn search_words(
    features: &Features,
    query: &QueryWords,
    meaning: Option<(&Space, &[f32])>,
    k: usize,
    progress: &Progress,
) -> Result<Vec<Match>> {
    let profile = features.profile;
    let words = &query.counts.columns;
    let frequencies = features.frequencies.open()?;
    let idf = |rows: u32| ((profile.filled_rows as f32 + 1.0) / (rows as f32 + 0.5)).ln();
    let idfs = words.iter().map(|&word| frequencies.item(word as usize).map(idf));
    let idfs = idfs.collect::<Result<Vec<_>>>()?;
    let whole_match = (idfs.iter().sum::<f32>() + query.unknown as f32 * idf(0)) / (1.0 + K1);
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
        let range = first..profile.rows.min(first + profile.batch_rows);
        let nodes = Vec::from_iter(range.start as u32..range.end as u32);
        let rows = reader.rows(range.clone())?;
        let mut scores = Vec::from_iter((0..nodes.len()).map(|at| score(rows.row(at))));
        if let Some((space, vector)) = meaning {
            let vectors = space.rows(range)?.into_owned();
            for (score, row) in scores.iter_mut().zip(flat(&vectors).chunks(vector.len())) {
                *score = *score / whole_match.max(f32::MIN_POSITIVE) + dot(row, vector);
            }
        }
        best.offer(&nodes, &scores);
        progress.check()
    })?;
    Ok(best.into_matches())
}
