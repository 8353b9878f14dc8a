//! Who cites whom and writes what, as pure functions of a paper's number, so that nothing is kept.
//!
//! Papers are numbered from the oldest. A paper's field is its number modulo the topics, and its
//! community, which lies inside one field, is its number modulo the communities.

use foldhash::{HashSet, HashSetExt};

use super::Synthetic;
use crate::math::random::{Permutation, Random};
use crate::parallel::part;

/// The words in a paper, repeats included.
pub const WORDS: usize = 13;

const COMMUNITY_SIZE: usize = 50;
/// The share of papers whose topic is not their field's, which structure alone can't classify.
const STRAYS: f64 = 0.18;
/// The share of references that are copied from a cited paper, and so close a triangle.
const COPIED: f64 = 0.25;

/// What a random stream decides.
#[derive(Clone, Copy)]
enum Draw {
    Ids,
    Labelled,
    Degree,
    Reference,
    Topic,
    Words,
    Vocabulary,
    Dense,
}

pub struct Model<'a> {
    pub graph: &'a Synthetic,
    communities: usize,
    /// The first papers, which cite all older ones since there are so few.
    founders: usize,
    ids: Permutation,
    labelling: Permutation,
    /// Modulo the nodes, these factors turn a paper into its row of a matrix, and back.
    row_factors: [usize; 2],
}

fn pairs(count: usize) -> usize {
    count * count.saturating_sub(1) / 2
}

/// The number whose product with `factor` is one, by Euclid's algorithm.
fn inverse(factor: usize, modulus: usize) -> Option<usize> {
    let mut remainders = [modulus as i64, factor as i64];
    let mut multiples = [0, 1];
    while remainders[1] != 0 {
        let quotient = remainders[0] / remainders[1];
        for pair in [&mut remainders, &mut multiples] {
            *pair = [pair[1], pair[0] - quotient * pair[1]];
        }
    }
    (remainders[0] == 1).then(|| multiples[0].rem_euclid(modulus as i64) as usize)
}

/// A number below `count`. The density falls as the inverse root, as under preferential attachment.
fn skewed(random: &mut Random, count: usize) -> usize {
    (random.unit().powi(2) * count as f64) as usize
}

/// Spells a word of the vocabulary, in three syllables or more.
pub fn push_word(text: &mut Vec<u8>, word: usize) {
    const ONSETS: &[u8; 14] = b"bdfghklmnprstv";
    const SYLLABLES: usize = 5 * ONSETS.len();
    const SHORT_WORDS: usize = SYLLABLES.pow(3);
    // A factor prime to the modulus scatters neighbouring words and merges none.
    let mut rest = (word + 1) * 104_729 % SHORT_WORDS + word / SHORT_WORDS * SHORT_WORDS;
    for _ in 0..(rest.max(1).ilog(SYLLABLES) + 1).max(3) {
        text.extend([ONSETS[rest % SYLLABLES / 5], b"aeiou"[rest % 5]]);
        rest /= SYLLABLES;
    }
}

impl<'a> Model<'a> {
    pub fn new(graph: &'a Synthetic) -> Self {
        let &Synthetic { nodes, edges, classes, seed, .. } = graph;
        let enough = |&founders: &usize| pairs(founders) + (nodes - founders) * founders >= edges;
        Self {
            graph,
            communities: classes * (nodes / classes / COMMUNITY_SIZE).max(1),
            founders: (0..nodes).find(enough).unwrap_or(nodes),
            ids: Permutation::new(nodes, &[seed, Draw::Ids as u64]),
            labelling: Permutation::new(nodes, &[seed, Draw::Labelled as u64]),
            row_factors: (nodes * 5 / 8..)
                .find_map(|factor| Some([factor, inverse(factor, nodes)?]))
                .expect("one more than the nodes has an inverse"),
        }
    }

    fn random(&self, draw: Draw, first: usize, second: usize) -> Random {
        Random::new(&[self.graph.seed, draw as u64, first as u64, second as u64])
    }

    /// The number in a paper's id, which tells nothing about it.
    pub fn id(&self, node: usize) -> usize {
        self.ids.at(node)
    }

    /// A paper's row in a matrix. Neighbouring papers get distant rows.
    pub fn row(&self, node: usize) -> usize {
        node * self.row_factors[0] % self.graph.nodes
    }

    /// The paper in a [row](Self::row).
    pub fn node_at(&self, row: usize) -> usize {
        row * self.row_factors[1] % self.graph.nodes
    }

    pub fn mean_outdegree(&self) -> usize {
        self.graph.edges.div_ceil(self.graph.nodes)
    }

    pub fn is_labelled(&self, node: usize) -> bool {
        (self.labelling.at(node) as f64) < self.graph.labelled * self.graph.nodes as f64
    }

    pub fn year(&self, node: usize) -> usize {
        1996 + 30 * node / self.graph.nodes
    }

    pub fn topic(&self, node: usize) -> usize {
        let mut random = self.random(Draw::Topic, node, 0);
        let classes = self.graph.classes;
        if random.unit() < STRAYS { skewed(&mut random, classes) } else { node % classes }
    }

    /// How many papers `node` cites. The edges are dealt evenly to pairs of papers, and at random
    /// within a pair, so the total is exact.
    fn outdegree(&self, node: usize) -> usize {
        let Some(place) = node.checked_sub(self.founders) else { return node };
        let edges = self.graph.edges - pairs(self.founders);
        let others = self.graph.nodes - self.founders;
        let even_share = |place| part(edges, others, place).len();
        if place ^ 1 >= others {
            return even_share(place);
        }
        let older = node - place % 2;
        let both = even_share(place) + even_share(place ^ 1);
        let least = both.saturating_sub(older).max(usize::from(both > 1)).min(both / 2);
        let first = least + self.random(Draw::Degree, older, 0).below(both - 2 * least + 1);
        if node == older { first } else { both - first }
    }

    /// The older paper that `node` means to cite in a place of its list.
    fn reference(&self, node: usize, place: usize) -> usize {
        let mut random = self.random(Draw::Reference, node, place);
        if place > 0 && random.unit() < COPIED {
            let cited = self.reference(node, random.below(place));
            if let count @ 1.. = self.outdegree(cited) {
                return self.reference(cited, random.below(count));
            }
        }
        let strides = [self.communities, self.graph.classes, 1];
        let narrowest = [0.55, 0.85].partition_point({
            let chance = random.unit();
            move |&limit| limit < chance
        });
        let stride = strides[narrowest..].iter().find(|&&stride| stride <= node).unwrap_or(&1);
        node % stride + stride * skewed(&mut random, node / stride)
    }

    /// The distinct older papers that `node` cites.
    pub fn references(&self, node: usize) -> impl Iterator<Item = usize> {
        let count = self.outdegree(node);
        let mut cited = HashSet::with_capacity(count);
        // Where the usual choices are used up, any older paper does.
        let usual = (0..4 * count).map(move |place| self.reference(node, place));
        usual.chain((0..node).rev()).filter(move |&other| cited.insert(other)).take(count)
    }

    /// A paper's dense features: noise, with a little of its topic's vector and its community's. The
    /// likeliest wrong topic scores about `sqrt(2 ln topics)` deviations, and the true one is put
    /// about as far out, so that the features alone tell about half of the topics.
    pub fn dense_features(&self, node: usize) -> impl Iterator<Item = f32> {
        let Synthetic { features, classes, .. } = *self.graph;
        let signal = (2.0 * (classes as f32).ln() / features as f32).sqrt() * 0.8;
        let mut topic = self.random(Draw::Dense, 0, self.topic(node));
        let mut community = self.random(Draw::Dense, 1, node % self.communities);
        let mut noise = self.random(Draw::Dense, 2, node);
        (0..features)
            .map(move |_| noise.within(1.0) + topic.within(signal) + community.within(signal))
    }

    /// A paper's words: each is of its topic, its community or the language at large, all of which
    /// follow Zipf's law from a different place in the vocabulary.
    pub fn words(&self, node: usize) -> [usize; WORDS] {
        let mut random = self.random(Draw::Words, node, 0);
        let size = self.graph.features;
        let start = |kind, group| self.random(Draw::Vocabulary, kind, group).below(size);
        let starts = [start(0, self.topic(node)), start(1, node % self.communities)];
        let log_size = (size as f64 + 1.0).ln();
        std::array::from_fn(|_| {
            let start = match random.below(10) {
                0..3 => starts[0],
                3 => starts[1],
                _ => 0,
            };
            (start + (random.unit() * log_size).exp() as usize - 1) % size
        })
    }
}
