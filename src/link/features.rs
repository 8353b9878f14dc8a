//! The features of a pair of nodes: a query and a candidate. None changes when the vectors are
//! rotated, so a scorer that learned from one embedding can judge another.

use bytemuck::{Pod, Zeroable};

use super::paths::{Counts, KINDS, Paths, kind, likeness};
use super::query::Query;
use super::reader::{Direction, LinkInputs, Links, spaced};
use crate::error::Result;
use crate::math::vector::{add_scaled, dot, set_length};

/// The neighbours whose content stands for that of all of a candidate's, and of a query's.
pub const CONTENT_SAMPLE: [usize; 2] = [8, 32];
/// The neighbours of a candidate, in each direction, that are looked up among the query's paths.
const PATH_SAMPLE: usize = 24;

/// Counts are logarithms. A pair `[f32; 2]` is for the query and the candidate, unless it is by
/// direction: for references and for citers.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct PairFeatures {
    /// The paths of each kind, as a share of the most that any unlinked node has.
    paths: Counts,
    /// Those greatest counts, for some kinds.
    greatest_paths: [f32; 4],
    /// By direction, of the query and then of the candidate.
    degrees: [[f32; 2]; 2],
    /// The logarithm of one plus Adamic-Adar's sum, which ranks as that does.
    pub adamic_adar: f32,
    resource_allocation: f32,
    jaccard: f32,
    /// By direction: how much the candidate's neighbours are like the query.
    neighbour_likeness: [f32; 2],
    /// By direction: the share of them that paths reach.
    neighbours_reached: [f32; 2],
    /// The chance that a random walk takes four edges to the candidate.
    walk_of_four: f32,
    age: f32,
    is_same_year: f32,
    /// The shares of the candidate's citers that are older than the query, and about as old.
    citer_years: [f32; 2],
    pub content_cosine: f32,
    /// The cosine of each one's content with the mean content around the other.
    content_to_surroundings: [f32; 2],
    surroundings_cosine: f32,
    pub dot_product: f32,
    pub structure_cosine: f32,
    structure_lengths: [f32; 2],
}

impl PairFeatures {
    pub const WIDTH: usize = size_of::<Self>() / 4;

    /// A score that needs no training, for a graph with too few edges to learn from.
    pub fn untrained_score(&self) -> f32 {
        self.structure_cosine + self.content_cosine + self.adamic_adar + 0.01 * self.degrees[1][1]
    }
}

/// The memory of describing pairs on one thread: the paths, and the links of three nodes.
pub fn thread_bytes(inputs: &LinkInputs) -> usize {
    Paths::BYTES + 3 * 2 * 4 * inputs.citations.both_ways.shape.max_degree
}

/// The nodes in both ascending lists.
fn shared<'a>(a: &'a [u32], b: &'a [u32]) -> impl Iterator<Item = u32> + 'a {
    let (short, mut long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    short.iter().copied().filter(move |&node| {
        long = &long[long.partition_point(|&other| other < node)..];
        long.first() == Some(&node)
    })
}

/// The logarithm to base 2, within 0.09: the bits of a float are nearly that. It vectorises.
#[inline(always)]
fn rough_log(value: f32) -> f32 {
    value.to_bits() as i32 as f32 / (1 << 23) as f32 - 127.0
}

fn log_degrees(links: &Links) -> [f32; 2] {
    Direction::BOTH.map(|direction| rough_log(1.0 + links.count(direction) as f32))
}

/// The mean direction of a node's `content` and that of at most `most` of its neighbours.
fn surroundings(query: &Query, content: &[f32], links: &Links, most: usize) -> Result<Vec<f32>> {
    let mut sum = content.to_vec();
    for neighbour in spaced(&links.all, most).filter(|_| !content.is_empty()) {
        add_scaled(&mut sum, 1.0, &query.reader.content(neighbour)?);
    }
    set_length(&mut sum, 1.0);
    Ok(sum)
}

/// Describes the pairs of one query.
pub struct Describer<'a> {
    query: &'a Query<'a>,
    pub paths: &'a Paths,
    structure: Vec<f32>,
    surroundings: Vec<f32>,
}

impl<'a> Describer<'a> {
    pub fn new(query: &'a Query<'a>, paths: &'a mut Paths) -> Result<Self> {
        paths.count(query)?;
        let structure = query.reader.structure(query.node)?;
        let surroundings = surroundings(query, &query.content, &query.links, CONTENT_SAMPLE[1])?;
        Ok(Self { query, paths, structure, surroundings })
    }

    pub fn features(&self, candidate: u32) -> Result<PairFeatures> {
        let links = self.query.links_of(candidate)?;
        let counts = self.paths.to(candidate).copied().unwrap_or([0.0; KINDS]);
        let greatest = &self.paths.greatest;
        let years = self.query.years_since(candidate);
        let shown = [
            kind::WALK_OF_TWO,
            kind::REFERENCE_OF_CITER,
            kind::CITED_BY_COUPLED,
            kind::CITED_BY_LIKE_CONTENT,
        ];
        let mut features = PairFeatures {
            paths: std::array::from_fn(|kind| rough_log(0.02 + counts[kind] / greatest[kind])),
            greatest_paths: shown.map(|kind| rough_log(0.01 + greatest[kind])),
            degrees: [&self.query.links, &links].map(log_degrees),
            age: years
                .map_or(0.0, |years| rough_log(1.0 + years.abs() as f32).copysign(years as f32)),
            is_same_year: f32::from(years == Some(0)),
            ..PairFeatures::default()
        };
        self.add_overlap(&mut features, &links)?;
        self.add_neighbours(&mut features, &links);
        self.add_vectors(&mut features, candidate, &links)?;
        Ok(features)
    }

    /// The classic measures of shared neighbours. Unlike the paths, they are exact.
    fn add_overlap(&self, features: &mut PairFeatures, links: &Links) -> Result<()> {
        let mut common = 0.0;
        let mut adamic_adar = 0.0;
        let mut resources = 0.0;
        for node in shared(&self.query.links.all, &links.all) {
            let degree = self.query.reader.graph.neighbours(node)?.len().max(2) as f32;
            common += 1.0;
            adamic_adar += degree.ln().recip();
            resources += degree.recip();
        }
        let union = (self.query.links.all.len() + links.all.len()) as f32 - common;
        features.adamic_adar = adamic_adar.ln_1p();
        features.resource_allocation = rough_log(1.0 + 10.0 * resources);
        features.jaccard = (common / union.max(1.0)).sqrt();
        Ok(())
    }

    /// What the paths and the years say of the candidate's own neighbours.
    fn add_neighbours(&self, features: &mut PairFeatures, links: &Links) {
        let mut walks = 0.0;
        for (side, direction) in Direction::BOTH.into_iter().enumerate() {
            let mut seen = 0.0f32;
            let mut reached = 0.0;
            let mut total = [0.0; KINDS];
            let mut years = [0.0; 2];
            links.visit(direction, PATH_SAMPLE, |node| {
                seen += 1.0;
                if let Some(counts) = self.paths.to(node) {
                    reached += 1.0;
                    add_scaled(&mut total, 1.0, counts);
                }
                if let Some(since) = self.query.years_since(node) {
                    years[0] += f32::from(since > 0);
                    years[1] += f32::from(since.abs() <= 1);
                }
            });
            let share = seen.max(1.0).recip();
            features.neighbour_likeness[side] = rough_log(0.02 + likeness(&total) * share);
            features.neighbours_reached[side] = reached * share;
            walks += total[kind::WALK_OF_THREE] * share;
            if direction == Direction::Citers {
                features.citer_years = years.map(|count| count * share);
            }
        }
        features.walk_of_four = rough_log(0.003 + walks / self.paths.greatest[kind::WALK_OF_THREE]);
    }

    fn add_vectors(
        &self,
        features: &mut PairFeatures,
        candidate: u32,
        links: &Links,
    ) -> Result<()> {
        if self.query.reader.content.is_some() {
            let content = self.query.reader.content(candidate)?;
            let around = surroundings(self.query, &content, links, CONTENT_SAMPLE[0])?;
            features.content_cosine = dot(&self.query.content, &content);
            features.content_to_surroundings =
                [dot(&self.query.content, &around), dot(&content, &self.surroundings)];
            features.surroundings_cosine = dot(&self.surroundings, &around);
        }
        if self.query.reader.structure.is_some() {
            let structure = self.query.reader.structure(candidate)?;
            let lengths = [&self.structure, &structure].map(|vector| dot(vector, vector).sqrt());
            features.dot_product = dot(&self.structure, &structure);
            features.structure_cosine = features.dot_product / (lengths[0] * lengths[1]).max(1e-30);
            features.structure_lengths = lengths;
        }
        Ok(())
    }
}
