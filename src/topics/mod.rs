//! Clusters the nodes by structure and content together, and names each cluster.
//!
//! A sample is [projected](projection) and [clustered](cluster). Every other node starts in the
//! cluster nearest to its vectors, and all are then [refined](refine) by words and neighbours.

mod cluster;
mod describe;
mod projection;
mod refine;
mod words;

use std::cmp::Reverse;

use ndarray::Array2;

use self::describe::Timeline;
use self::projection::Projection;
pub use self::projection::Sample;
use self::words::{WordCounts, Words};
use crate::budget::MIB;
use crate::classify::Embeddings;
use crate::data::strings::Strings;
use crate::error::Result;
use crate::import::CellTable;
use crate::math::dense::row;
use crate::math::vector::{arg_max, dot};
use crate::parallel::map_in_order;
use crate::progress::Progress;
use crate::similar::{Best, kmeans, sample};

pub const MOST_TOPICS: usize = 1000;
const SAMPLED_NODES: usize = 4000;
/// The sample grows to have so many nodes for each topic that is asked for.
const SAMPLED_PER_TOPIC: usize = 30;
const DISTINCTIVE_WORDS: usize = 10;
const WORDS_IN_NAME: usize = 3;

/// What to find topics in.
#[derive(Clone, Copy)]
pub struct TopicSearch<'a> {
    pub embeddings: &'a Embeddings,
    /// The names of the features.
    pub vocabulary: Option<&'a Strings>,
    pub years: Option<&'a CellTable>,
    /// The number of topics, if it is given.
    pub count: Option<usize>,
    /// Whether to stop at the sample, whose cost does not grow with the graph.
    pub is_sampled: bool,
}

/// One cluster of nodes.
pub struct Cluster {
    pub size: usize,
    /// Whether these are the nodes that have no edge and no content.
    pub is_blank: bool,
    /// The most distinctive first.
    pub words: Vec<String>,
    /// The most central first.
    pub central: Vec<u32>,
    /// Each year of any node, with the cluster's nodes from it.
    pub years: Vec<(i32, usize)>,
    /// Its share of the recent nodes, over its share of the earlier ones.
    pub trend: Option<f64>,
}

impl Cluster {
    /// Its first words; without any, its central node as `show` has it.
    pub fn name(&self, show: impl FnOnce(u32) -> Result<String>) -> Result<String> {
        Ok(match (&self.words[..], self.central.first()) {
            ([], Some(&node)) if !self.is_blank => format!("around {}", show(node)?),
            ([], _) => "no edges or content".into(),
            (words, _) => words[..words.len().min(WORDS_IN_NAME)].join(", "),
        })
    }
}

/// The topics, the largest first.
pub struct Clustering {
    pub clusters: Vec<Cluster>,
    /// The nodes that were clustered, ascending, and the topic of each.
    pub nodes: Vec<u32>,
    pub topic_of: Vec<u16>,
    /// The first of the years that count as recent.
    pub recent_from: Option<i32>,
    pub sample: Sample,
}

fn sizes(topic_of: &[u16], topics: usize) -> Vec<usize> {
    let mut sizes = vec![0; topics];
    topic_of.iter().for_each(|&topic| sizes[topic as usize] += 1);
    sizes
}

/// The first topics, from the vectors alone.
struct Start {
    nodes: Vec<u32>,
    topic_of: Vec<u16>,
    sample: Sample,
    centroids: Array2<f32>,
    /// The topic of the nodes without a vector, after all others, if the sample has such nodes.
    blank: Option<usize>,
}

impl Start {
    fn topics(&self) -> usize {
        self.centroids.nrows() + usize::from(self.blank.is_some())
    }

    fn place(&self, node: u32) -> usize {
        self.nodes.binary_search(&node).expect("the sample is among the nodes")
    }

    /// For each topic, the sampled nodes that are nearest to its centroid.
    fn typical_nodes(&self) -> Vec<Best> {
        let lists = describe::lists(self.topics());
        for (at, &node) in self.sample.nodes.iter().enumerate() {
            let topic = self.topic_of[self.place(node)] as usize;
            if Some(topic) != self.blank {
                lists[topic].offer(
                    &[node],
                    &[dot(row(&self.sample.rows, at), row(&self.centroids, topic))],
                );
            }
        }
        lists
    }
}

impl TopicSearch<'_> {
    fn sampled_nodes(&self) -> usize {
        SAMPLED_NODES.max(SAMPLED_PER_TOPIC * self.count.unwrap_or(0)).min(self.embeddings.nodes)
    }

    /// The memory that it takes.
    pub fn memory(&self) -> usize {
        let Embeddings { nodes, graph, content, .. } = self.embeddings;
        let topics = self.count.unwrap_or(cluster::FIRST_COUNT + 1);
        let words = content.as_ref().map_or(0, |content| Words::bytes(&content.features, topics));
        let graph_bytes = graph.as_ref().map_or(0, |graph| graph.shape.resident(refine::BLOCK));
        // A node has its number and its topic, and its topic of the round before.
        let refining = if self.is_sampled { 0 } else { 8 * nodes + graph_bytes };
        2 * MIB + Projection::bytes(self.embeddings, self.sampled_nodes()).max(words + refining)
    }

    /// The work that [`Self::run`] reports at most.
    pub fn work(&self) -> usize {
        (1 + refine::ROUNDS) * self.embeddings.nodes
    }

    fn start(&self, progress: &Progress) -> Result<Start> {
        let mut nodes = sample(self.embeddings.nodes, self.sampled_nodes(), 0);
        let (projection, sample) = Projection::fit(self.embeddings, &nodes, progress)?;
        let has_blank = sample.nodes.len() < nodes.len() && self.count != Some(1);
        let count = self.count.map(|count| count - usize::from(has_blank));
        let centroids = match sample.nodes.len() {
            0 => Array2::zeros((1, sample.rows.ncols())),
            _ => cluster::centroids(&sample.rows, self.embeddings.nodes, count, progress)?,
        };
        let blank = has_blank.then_some(centroids.nrows());
        let mut topic_of = vec![blank.unwrap_or(0) as u16; nodes.len()];
        if !self.is_sampled {
            nodes = (0..self.embeddings.nodes as u32).collect();
            topic_of = Vec::with_capacity(nodes.len());
            let choose = |cosines: &[f32]| match blank {
                Some(blank) if cosines.iter().all(|&cosine| cosine == 0.0) => blank as u16,
                _ => arg_max(cosines) as u16,
            };
            let assign = |tile| {
                Ok(kmeans::map_cosines(projection.apply(tile)?.view(), centroids.view(), choose))
            };
            map_in_order(0..nodes.len(), projection.step(), assign, |topics| {
                topic_of.extend(&topics);
                progress.advance(topics.len() as u64)
            })?;
        }
        let mut start = Start { nodes, topic_of, sample, centroids, blank };
        for (at, topic) in
            kmeans::assign(start.sample.rows.view(), start.centroids.view()).into_iter().enumerate()
        {
            let place = start.place(start.sample.nodes[at]);
            start.topic_of[place] = topic;
        }
        Ok(start)
    }

    /// Finds the topics. The result depends neither on the threads nor on the memory.
    pub fn run(&self, progress: &Progress) -> Result<Clustering> {
        let mut start = self.start(progress)?;
        let topics = start.topics();
        let content = self.embeddings.content.as_ref();
        let words = content.map(|content| Words::open(&content.features, topics)).transpose()?;
        let counts = words
            .as_ref()
            .map(|words| words.count(&start.nodes, &start.topic_of, topics, progress));
        let mut counts = counts.transpose()?;
        if !self.is_sampled {
            let graph = self.embeddings.graph.as_ref();
            refine::refine(
                &mut start.topic_of,
                topics,
                start.blank,
                graph,
                words.as_ref().zip(counts.as_mut()),
                progress,
            )?;
        }
        self.describe(start, words.zip(counts), progress)
    }

    fn describe(
        &self,
        start: Start,
        words: Option<(Words, WordCounts)>,
        progress: &Progress,
    ) -> Result<Clustering> {
        let topics = start.topics();
        let typical = start.typical_nodes();
        let Start { nodes, mut topic_of, sample, blank, .. } = start;
        let linked = match self.embeddings.graph.as_ref().filter(|_| !self.is_sampled) {
            Some(graph) => describe::best_linked(graph, &topic_of, topics, progress)?,
            None => describe::lists(topics),
        };
        let timeline = self.years.map(|years| Timeline::count(years, &nodes, &topic_of, topics));
        let timeline = timeline.transpose()?.unwrap_or_default();
        let sizes = sizes(&topic_of, topics);

        let mut clusters = Vec::new();
        for (topic, (linked, typical)) in linked.into_iter().zip(typical).enumerate() {
            let distinctive = words
                .as_ref()
                .map(|(words, counts)| (words, Words::distinctive(counts, &sizes, topic)));
            let distinctive = distinctive.as_ref().map(|(words, found)| (*words, &found[..]));
            let names = distinctive.zip(self.vocabulary).map(|((words, found), vocabulary)| {
                words.names(found, DISTINCTIVE_WORDS, vocabulary)
            });
            let cluster = Cluster {
                size: sizes[topic],
                is_blank: blank == Some(topic),
                words: names.transpose()?.unwrap_or_default(),
                central: describe::central_nodes(linked, typical, distinctive)?,
                years: timeline.of(topic),
                trend: timeline.trend(topic),
            };
            clusters.extend((cluster.size > 0).then_some((topic, cluster)));
        }
        clusters.sort_by_key(|(_, cluster)| (cluster.is_blank, Reverse(cluster.size)));
        let mut ranks = vec![0; topics];
        clusters.iter().zip(0..).for_each(|((topic, _), rank)| ranks[*topic] = rank);
        topic_of.iter_mut().for_each(|topic| *topic = ranks[*topic as usize]);
        let clusters = clusters.into_iter().map(|(_, cluster)| cluster).collect();
        Ok(Clustering { clusters, nodes, topic_of, recent_from: timeline.recent_from(), sample })
    }
}
