//! How often each topic has each word, or each other sparse feature.

use std::ops::Range;

use foldhash::HashMap;

use crate::data::features::{Features, FeaturesReader};
use crate::data::strings::Strings;
use crate::error::Result;
use crate::math::vector::add_rows;
use crate::parallel::{map_in_order, pieces};
use crate::progress::Progress;
use crate::similar::{Best, Match};

/// The most words, and the most counts. The commonest words are kept.
const MOST_WORDS: usize = 40_000;
const MOST_COUNTS: usize = 600_000;
/// A feature that more of the nodes have is dense, and its presence says nothing.
const DENSE_SHARE: f32 = 0.9;
/// A topic's counts start as so many words of the whole collection, and a little of each.
const PRIOR_WORDS: f32 = 500.0;
const PRIOR_COUNT: f32 = 0.05;
/// Words are not independent, so the evidence of a text grows as the root of its length from here.
const INDEPENDENT_WORDS: f32 = 8.0;
/// The distinctive words that are found for a topic.
const DISTINCTIVE: usize = 40;

/// Reads which of the kept words a node has.
pub struct Words {
    reader: FeaturesReader,
    /// The column of each word, and the word of each column.
    columns: Vec<u32>,
    numbers: HashMap<u32, u32>,
    /// The nodes that are best read together.
    pub step: usize,
}

impl Words {
    fn most(features: &Features, topics: usize) -> usize {
        features.profile.columns.min(MOST_WORDS).min(MOST_COUNTS / topics)
    }

    /// The memory of it, its counts and its model, for at most so many `topics`.
    pub fn bytes(features: &Features, topics: usize) -> usize {
        let words = features.profile.columns.min(MOST_WORDS);
        features.profile.index_bytes() + 48 * words + 12 * MOST_COUNTS.min(words * topics)
    }

    pub fn open(features: &Features, topics: usize) -> Result<Self> {
        let profile = features.profile;
        let frequencies = features.frequencies.open()?;
        let commonest = Best::new(Self::most(features, topics), Vec::new());
        let sparse = 2.0..=DENSE_SHARE * profile.filled_rows as f32;
        for columns in pieces(0..profile.columns, 1 << 14) {
            let counts =
                frequencies.values::<u32>(columns.clone())?.into_iter().map(|count| count as f32);
            let counts = Vec::from_iter(
                counts.map(|count| if sparse.contains(&count) { count } else { 0.0 }),
            );
            commonest.offer(&Vec::from_iter(columns.start as u32..columns.end as u32), &counts);
        }
        let columns = Vec::from_iter(commonest.into_matches().iter().map(|word| word.node));
        let numbers = columns.iter().copied().zip(0..).collect();
        Ok(Self { reader: features.open()?, columns, numbers, step: profile.batch_rows.max(1) })
    }

    /// The words of each of the ascending `nodes`.
    pub fn of(&self, nodes: impl Iterator<Item = u32>) -> Result<Vec<Vec<u32>>> {
        let rows = self.reader.select(nodes)?;
        let words = |at| {
            let (columns, values) = rows.row(at);
            let present = columns.iter().zip(values).filter(|cell| *cell.1 > 0.0);
            present.filter_map(|(column, _)| self.numbers.get(column).copied()).collect()
        };
        Ok((0..rows.rows()).map(words).collect())
    }

    /// Counts the words of the ascending `nodes`, which are in `topic_of` so many `topics`.
    pub fn count(
        &self,
        nodes: &[u32],
        topic_of: &[u16],
        topics: usize,
        progress: &Progress,
    ) -> Result<WordCounts> {
        let mut counts = WordCounts { counts: vec![0; self.columns.len() * topics], topics };
        let read = |tile: Range<usize>| Ok((tile.start, self.of(nodes[tile].iter().copied())?));
        map_in_order(0..nodes.len(), self.step, read, |(first, rows)| {
            rows.iter()
                .zip(&topic_of[first..])
                .for_each(|(words, &topic)| counts.add(words, topic, 1));
            progress.check()
        })?;
        Ok(counts)
    }

    /// The most distinctive words of a topic first: common in it, and rare outside. `sizes` are
    /// those of all topics.
    pub fn distinctive(counts: &WordCounts, sizes: &[usize], topic: usize) -> Vec<u32> {
        let others = sizes.iter().sum::<usize>() - sizes[topic];
        let score = |(word, counts): (u32, &[u32])| {
            let inside = counts[topic] as f32 / sizes[topic] as f32;
            let outside =
                (1 + counts.iter().sum::<u32>() - counts[topic]) as f32 / (2 + others) as f32;
            // This marks down the words that are common everywhere, in any language.
            let rarity = (1.0 - outside).powi(10);
            Match { node: word, score: inside * (inside / outside).ln().max(0.0).powi(2) * rarity }
        };
        let scored = (0..).zip(counts.counts.chunks(counts.topics)).map(score);
        let mut best = Vec::from_iter(scored.filter(|word| word.score > 0.0));
        best.sort_unstable();
        best.iter().take(DISTINCTIVE).map(|word| word.node).collect()
    }

    /// The names of the first `count` of `words`. Other features count only if none is of a text.
    pub fn names(&self, words: &[u32], count: usize, vocabulary: &Strings) -> Result<Vec<String>> {
        let vocabulary = vocabulary.open()?;
        let names = words.iter().map(|&word| vocabulary.get(self.columns[word as usize] as usize));
        let mut names = names.collect::<Result<Vec<_>>>()?;
        if names.iter().any(|name| name.starts_with(' ')) {
            names.retain(|name| name.starts_with(' '));
        }
        let mut chosen: Vec<String> = Vec::new();
        for name in names.iter().map(|name| name.trim_start()) {
            // "galaxy" and "galaxies" would say one thing twice.
            let stem = |word: &str| word.trim_end_matches(['s', 'e', 'i', 'y']).to_owned();
            if chosen.iter().all(|other| stem(other) != stem(name)) {
                chosen.push(name.into());
            }
        }
        chosen.truncate(count);
        Ok(chosen)
    }
}

/// For each word, the nodes of each topic that have it.
pub struct WordCounts {
    counts: Vec<u32>,
    topics: usize,
}

impl WordCounts {
    pub fn add(&mut self, words: &[u32], topic: u16, change: i32) {
        for &word in words {
            let count = &mut self.counts[word as usize * self.topics + topic as usize];
            *count = count.wrapping_add_signed(change);
        }
    }
}

/// Multinomial naive Bayes.
pub struct NaiveBayes {
    /// The counts with their priors, and the logarithm of each one's share of its topic.
    counts: Vec<f32>,
    log_chances: Vec<f32>,
    topics: usize,
}

impl NaiveBayes {
    pub fn new(WordCounts { counts, topics }: &WordCounts) -> Self {
        let all = counts.iter().map(|&count| f64::from(count)).sum::<f64>().max(1.0) as f32;
        let with_prior = |row: &'_ [u32]| {
            let prior = PRIOR_COUNT + PRIOR_WORDS * row.iter().sum::<u32>() as f32 / all;
            Vec::from_iter(row.iter().map(|&count| count as f32 + prior))
        };
        let counts = Vec::from_iter(counts.chunks(*topics).flat_map(with_prior));
        let mut totals = vec![0.0; *topics];
        counts
            .iter()
            .zip((0..*topics).cycle())
            .for_each(|(&count, topic)| totals[topic] += f64::from(count));
        let shares =
            counts.iter().zip(totals.iter().cycle()).map(|(count, &total)| count / total as f32);
        Self { log_chances: shares.map(f32::ln).collect(), counts, topics: *topics }
    }

    /// Sets `scores` to each topic's log-likelihood of a node's `words`. The node was counted in
    /// its `own` topic, and is taken out again: it would always vouch for staying.
    pub fn score(&self, words: &[u32], own: usize, scores: &mut [f32]) {
        let weight = (INDEPENDENT_WORDS / words.len() as f32).sqrt().min(1.0);
        scores.fill(0.0);
        add_rows(scores, &self.log_chances, words, &vec![weight; words.len()]);
        // A product of so few shares stays far from the smallest float.
        for words in words.chunks(16) {
            let left = |&word: &u32| 1.0 - self.counts[word as usize * self.topics + own].recip();
            scores[own] += weight * words.iter().map(left).product::<f32>().ln();
        }
    }
}
