//! The command `similar`: the nearest nodes to some nodes, or the best matches of a text.

pub(crate) mod answers;
pub(crate) mod nodes;

use std::path::Path;
use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;

use self::answers::{Answer, Asked, Destination};
pub use self::nodes::{Node, Queries, Searched};
use super::finished::Finished;
use crate::budget::{MIB, require};
use crate::content::{Embedded, Sentences};
use crate::error::{Error, Result};
use crate::import::words;
use crate::math::vector::set_length;
use crate::similar::{By, Finder, QueryWords, Search, Space, search_words};

/// The share of the true nearest nodes that an index should find. It is set from a sample, so it
/// has a margin over the 0.95 that is promised.
const RECALL: f64 = 0.965;
/// The most bytes of vectors that stay in memory between searches.
const MOST_CACHED: usize = 256 * MIB;

/// A node near another: one row of the result.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Near {
    /// The id or the text that was asked about.
    pub query: String,
    /// The node.
    #[serde(flatten)]
    pub node: Node,
    /// The cosine of the two vectors; for a text, the BM25 score, or its blend with an encoder's cosine.
    pub similarity: f32,
}

/// A node and its nearest.
#[derive(Clone, Debug, Serialize)]
pub struct Similar {
    /// The node that was asked about.
    pub query: Node,
    /// The nearest first; none if its vector is zero.
    pub nearest: Vec<Near>,
}

impl From<Answer> for Similar {
    fn from((query, nodes): Answer) -> Self {
        let near = |(node, similarity)| Near { query: query.node.clone(), node, similarity };
        Self { nearest: nodes.into_iter().map(near).collect(), query }
    }
}

/// The vectors of a small run, which a program keeps in memory from one search to the next.
#[derive(Default)]
pub(crate) struct VectorCache(Option<(By, Space)>);

impl VectorCache {
    /// Takes the vectors of `run` if they are others than it has, and fit in `room`.
    fn update(&mut self, run: &Finished, by: By, room: usize) -> Result<Option<&Space>> {
        if self.0.as_ref().is_none_or(|(kept, _)| *kept != by) {
            self.0 = None;
            let mut space = run.space(by)?;
            if space.bytes() <= room {
                space.load()?;
                self.0 = Some((by, space));
            }
        }
        Ok(self.0.as_ref().map(|(_, space)| space))
    }
}

pub(super) fn check_k(k: usize) -> Result<()> {
    if k == 0 { Err(Error::invalid("`k` must be at least 1")) } else { Ok(()) }
}

impl Finished {
    /// Gives `found` each of `queries` in turn with its nearest nodes.
    pub fn similar(
        &self,
        queries: &Queries,
        search: Search,
        mut found: impl FnMut(Similar) -> Result<()> + Send,
    ) -> Result<Searched> {
        self.search(queries, search, None, Destination::Caller(&mut |answer| found(answer.into())))
    }

    /// [`Self::similar`] for one of many calls. `cache` must serve this run alone.
    pub(crate) fn similar_with(
        &self,
        cache: &mut VectorCache,
        queries: &Queries,
        search: Search,
        mut found: impl FnMut(Similar) -> Result<()> + Send,
    ) -> Result<Searched> {
        self.search(
            queries,
            search,
            Some(cache),
            Destination::Caller(&mut |answer| found(answer.into())),
        )
    }

    fn space(&self, by: By) -> Result<Space> {
        let embeddings = &self.outcome.embeddings;
        let matrices = by.matrices(embeddings)?;
        self.verify(&matrices)?;
        Space::open(&matrices, embeddings.nodes)
    }

    /// Writes the nearest nodes of `queries` as a table: `query`, `node` and `similarity`.
    pub fn write_similar(
        &self,
        queries: &Queries,
        search: Search,
        output: &Path,
    ) -> Result<Searched> {
        self.search(queries, search, None, Destination::File(output, "similarity"))
    }

    /// The run's content, and the words of `text` in it.
    pub(super) fn known_words(&self, text: &str) -> Result<(&Embedded, QueryWords)> {
        let run = &self.outcome;
        let content = run.embeddings.content.as_ref().zip(run.vocabulary.as_ref());
        let no_text = || Error::invalid("`query` needs a run that was given `text`");
        let (content, vocabulary) = content.ok_or_else(no_text)?;
        self.verify(vocabulary)?;
        // Words begin with a space, and so sort before all other features.
        if vocabulary.len == 0 || !vocabulary.open()?.get(0)?.starts_with(' ') {
            return Err(no_text());
        }
        let mut all = Vec::new();
        words::visit(text, &mut String::new(), |word| {
            all.push(word.to_owned());
            Ok(())
        })?;
        Ok((content, QueryWords::find(&all, vocabulary)?))
    }

    /// The content vector that a node with this `text` would have.
    pub(super) fn encode_query(&self, text: &str, working: usize) -> Result<Vec<f32>> {
        let (content, words) = self.known_words(text)?;
        let model = content.sentences.as_ref().map(Sentences::model_files);
        self.verify(&(&content.weighting, &content.encoder, model))?;
        require("encoding the text", content.encoder_bytes(), working)?;
        content.encode(text, &words.counts)
    }

    fn search(
        &self,
        queries: &Queries,
        search: Search,
        cache: Option<&mut VectorCache>,
        destination: Destination,
    ) -> Result<Searched> {
        self.require_vectors()?;
        check_k(search.k)?;
        let reads_vectors = queries.query.is_none() || self.outcome.method.encoder.is_some();
        if self.outcome.is_packed && reads_vectors {
            return self.unpacked()?.search(queries, search, cache, destination);
        }
        self.work(|budget| {
            self.verify(&self.outcome.ids)?;
            match (&queries.query, queries.has_nodes()) {
                (Some(text), false) => {
                    self.search_text(text, search, destination, budget.working())
                }
                (None, true) => {
                    self.search_nodes(queries, search, cache, destination, budget.working())
                }
                _ => Err(Error::invalid(
                    "one of node ids, `nodes-from`, `all` and `query` is required",
                )),
            }
        })
    }

    fn search_text(
        &self,
        text: &str,
        search: Search,
        destination: Destination,
        working: usize,
    ) -> Result<Searched> {
        if search.by == By::Structure || search.unlinked {
            return Err(Error::invalid(
                "a `query` has no edges, so it is searched by its text alone",
            ));
        }
        let (Embedded { features, .. }, words) = self.known_words(text)?;
        self.verify(features)?;
        let held = destination.least_memory(self, search.k) + features.profile.index_bytes();
        require("the search", held + MIB, working)?;
        // Without an encoder, the few leading components of the words would only add noise.
        let mut meaning = None;
        if self.outcome.method.encoder.is_some() {
            let mut vector = self.encode_query(text, working)?;
            set_length(&mut vector, 1.0);
            meaning = Some((self.space(By::Content)?, vector));
        }
        let meaning = meaning.as_ref().map(|(space, vector)| (space, &vector[..]));
        let (mut answers, _) = destination.open(self, &[], 1, 0)?;
        let matches = search_words(features, &words, meaning, search.k, &self.progress)?;
        answers.add(Asked::Text(text), &matches)?;
        answers.finish().map(|()| Searched { queries: 1, ..Searched::default() })
    }

    fn search_nodes(
        &self,
        queries: &Queries,
        search: Search,
        cache: Option<&mut VectorCache>,
        destination: Destination,
        working: usize,
    ) -> Result<Searched> {
        let started = Instant::now();
        let linked = self.outcome.embeddings.graph.as_ref().filter(|_| search.unlinked);
        self.verify(&linked)?;
        let cached =
            cache.map(|cache| cache.update(self, search.by, (working / 4).min(MOST_CACHED)));
        let (space, working) = match cached.transpose()?.flatten() {
            Some(space) => (space, working - space.bytes()),
            None => (&self.space(search.by)?, working),
        };
        let mut searched = Searched::default();
        let nodes = queries.find(&self.outcome, &mut searched, &self.progress)?;

        let k = search.k.min(space.nodes);
        let index_memory =
            if search.exact { 0 } else { Finder::index_memory(nodes.len(), space.nodes) };
        let held = 4 * nodes.len() + destination.least_memory(self, k);
        let least = held + Finder::least_memory(space.width(), k, linked) + index_memory;
        require("the search", least, working)?;
        let (mut answers, taken) =
            destination.open(self, queries.nodes_from.as_slice(), nodes.len(), working - least)?;
        let mut finder = Finder::new(space, k, linked, working - held - taken, &self.progress)?;
        if index_memory > 0 {
            self.progress.start("index", space.nodes as u64);
            searched.recall =
                Some(finder.build_index(&nodes, RECALL, &self.resources.temporary_folder())?);
            self.progress.finish("index", started.elapsed().as_secs_f64());
        }

        let started = Instant::now();
        self.progress.start("similar", nodes.len() as u64);
        finder.batches(&nodes, |batch, matches| {
            batch.iter().zip(matches).try_for_each(|(&node, matches)| {
                answers.add(Asked::Node(node), &matches)?;
                self.progress.advance(1)
            })
        })?;
        answers.finish()?;
        self.progress.finish("similar", started.elapsed().as_secs_f64());
        Ok(searched)
    }
}
