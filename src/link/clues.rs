//! What is known about a pair of nodes. No clue changes when the vectors are rotated, so a scorer
//! that learned from one embedding can judge another.

use std::borrow::Cow;

use bytemuck::{Pod, Zeroable};

use crate::data::csr::Neighbours;
use crate::data::matrix::MatrixReader;
use crate::error::Result;
use crate::math::vector::{add_scaled, dot, set_length};

/// The neighbours that stand for all of a node's, so that a hub costs no more than other nodes.
pub const SAMPLE: usize = 8;
/// Paths through a node of a greater degree say little, and reading its neighbours takes long.
const HUB: f32 = 512.0;

/// The clues of one pair. Counts are logarithms, and each `[f32; 2]` is ascending.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Clues {
    pub dot_product: f32,
    pub structure_cosine: f32,
    pub structure_lengths: [f32; 2],
    pub content_cosine: f32,
    /// The cosine of each end's content with the mean content around the other.
    pub content_to_surroundings: [f32; 2],
    pub surroundings_cosine: f32,
    pub degrees: [f32; 2],
    /// The logarithm of one plus Adamic-Adar's sum, which ranks as that does.
    pub adamic_adar: f32,
    pub resource_allocation: f32,
    pub jaccard: f32,
    /// Paths of three edges, each divided by the root of its inner nodes' degrees.
    pub three_steps: f32,
}

impl Clues {
    pub const WIDTH: usize = size_of::<Self>() / 4;
}

/// Where clues come from.
pub struct Witness<'a> {
    pub neighbours: &'a Neighbours,
    pub degrees: &'a [u32],
    pub structure: Option<&'a MatrixReader>,
    pub content: Option<&'a MatrixReader>,
}

/// What is known about one end of a pair.
pub struct End<'a> {
    neighbours: Cow<'a, [u32]>,
    structure: Vec<f32>,
    /// Of unit length; empty if the run has no content.
    content: Vec<f32>,
    /// The mean direction of its content and its neighbours'.
    surroundings: Vec<f32>,
}

fn sample(nodes: &[u32]) -> impl ExactSizeIterator<Item = u32> {
    nodes.iter().copied().step_by(nodes.len().div_ceil(SAMPLE).max(1))
}

/// The nodes in both ascending lists.
fn shared<'a>(a: &'a [u32], b: &'a [u32]) -> impl Iterator<Item = u32> + 'a {
    let (short, mut long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    short.iter().copied().filter(move |&node| {
        long = &long[long.partition_point(|&other| other < node)..];
        long.first() == Some(&node)
    })
}

fn ascending(a: f32, b: f32) -> [f32; 2] {
    [a.min(b), a.max(b)]
}

/// The row of `node`; empty if the run has no such vectors.
fn vector(vectors: Option<&MatrixReader>, node: u32) -> Result<Vec<f32>> {
    let Some(vectors) = vectors else { return Ok(Vec::new()) };
    Ok(vectors.rows(node as usize..node as usize + 1)?.into_raw_vec_and_offset().0)
}

impl Witness<'_> {
    fn degree(&self, node: u32) -> f32 {
        self.degrees[node as usize] as f32
    }

    fn unit_content(&self, node: u32) -> Result<Vec<f32>> {
        let mut content = vector(self.content, node)?;
        set_length(&mut content, 1.0);
        Ok(content)
    }

    pub fn end(&self, node: u32) -> Result<End<'_>> {
        let neighbours = self.neighbours.of(node)?;
        let (structure, content) = (vector(self.structure, node)?, self.unit_content(node)?);
        let mut surroundings = vec![0.0; content.len()];
        if self.content.is_some() {
            add_scaled(&mut surroundings, 1.0, &content);
            for other in sample(&neighbours) {
                add_scaled(&mut surroundings, 1.0, &self.unit_content(other)?);
            }
            set_length(&mut surroundings, 1.0);
        }
        Ok(End { neighbours, structure, content, surroundings })
    }

    /// Estimated from a sample of `near`'s neighbours.
    fn three_steps(&self, near: &End, far: &End) -> Result<f32> {
        let (seconds, mut total) = (sample(&near.neighbours), 0.0);
        let scale = near.neighbours.len() as f32 / seconds.len().max(1) as f32;
        for second in seconds.filter(|&second| self.degree(second) <= HUB) {
            let thirds = self.neighbours.of(second)?;
            let weight = |third| (self.degree(second) * self.degree(third)).sqrt().recip();
            total += shared(&thirds, &far.neighbours).map(weight).sum::<f32>();
        }
        Ok(scale * total)
    }

    pub fn clues(&self, a: &End, b: &End) -> Result<Clues> {
        let (a, b) = if a.neighbours.len() <= b.neighbours.len() { (a, b) } else { (b, a) };
        let (mut common, mut adamic_adar, mut resources) = (0.0, 0.0, 0.0);
        for degree in shared(&a.neighbours, &b.neighbours).map(|node| self.degree(node)) {
            common += 1.0;
            adamic_adar += degree.ln().recip();
            resources += degree.recip();
        }
        let degrees = [a, b].map(|end| end.neighbours.len() as f32);
        let lengths = [a, b].map(|end| dot(&end.structure, &end.structure).sqrt());
        let dot_product = dot(&a.structure, &b.structure);
        Ok(Clues {
            dot_product,
            structure_cosine: dot_product / (lengths[0] * lengths[1]).max(1e-30),
            structure_lengths: ascending(lengths[0], lengths[1]),
            content_cosine: dot(&a.content, &b.content),
            content_to_surroundings: ascending(
                dot(&a.content, &b.surroundings),
                dot(&a.surroundings, &b.content),
            ),
            surroundings_cosine: dot(&a.surroundings, &b.surroundings),
            degrees: degrees.map(f32::ln_1p),
            adamic_adar: adamic_adar.ln_1p(),
            resource_allocation: (10.0 * resources).ln_1p(),
            jaccard: (common / (degrees[0] + degrees[1] - common).max(1.0)).sqrt(),
            three_steps: (10.0 * self.three_steps(a, b)?).ln_1p(),
        })
    }
}
