//! The command `recommend`: references that a node, or a manuscript, may be missing.

use std::path::{Path, PathBuf};
use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;

use super::finished::Finished;
use super::similar::answers::{Answer, Asked, Destination};
use super::similar::nodes::find_nodes;
use super::similar::{Node, Queries, Searched, check_k};
use crate::budget::require;
use crate::error::{Error, Result};
use crate::link::{self, Citations, LinkInputs, Recommender};

/// What a manuscript is called in the results.
const MANUSCRIPT: &str = "manuscript";

/// What is known of a paper that the run does not have, besides its text.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Manuscript {
    /// The ids of the nodes that it cites already
    #[arg(long, value_name = "NODE", num_args = 1..)]
    pub references: Vec<String>,
    /// A file of more of them, one a line
    #[arg(long, value_name = "FILE")]
    pub references_from: Option<PathBuf>,
    /// Its year (the run's last)
    #[arg(long, value_name = "YEAR")]
    pub year: Option<i16>,
}

/// What to recommend to.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Recommend {
    /// Nodes of the run, or the text of a manuscript.
    #[command(flatten)]
    pub queries: Queries,
    /// How many nodes to list for each
    #[arg(short, value_name = "N", default_value_t = 10)]
    pub k: usize,
    /// The rest of a manuscript.
    #[command(flatten, next_help_heading = "Manuscript, whose text is --query")]
    pub manuscript: Manuscript,
}

/// A node to cite: one row of the result.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Recommendation {
    /// The id that was asked about, or `manuscript`.
    pub query: String,
    /// The node.
    #[serde(flatten)]
    pub node: Node,
    /// About the chance that it is the missing reference, if one is missing.
    pub score: f32,
}

/// A node and what it may cite.
#[derive(Clone, Debug, Serialize)]
pub struct Recommendations {
    /// The node that was asked about.
    pub query: Node,
    /// The best first.
    pub best: Vec<Recommendation>,
}

impl From<Answer> for Recommendations {
    fn from((query, nodes): Answer) -> Self {
        let row = |(node, score)| Recommendation { query: query.node.clone(), node, score };
        Self { best: nodes.into_iter().map(row).collect(), query }
    }
}

impl Recommend {
    /// Whether it asks about a manuscript, and not about nodes of the run.
    fn is_of_manuscript(&self) -> Result<bool> {
        let Manuscript { references, references_from, year } = &self.manuscript;
        let is_given =
            self.queries.query.is_some() || references_from.is_some() || !references.is_empty();
        match (self.queries.has_nodes(), is_given, year) {
            (true, false, None) | (false, true, _) => Ok(is_given),
            (true, ..) => Err(Error::invalid(
                "`query`, `references` and `year` describe a manuscript, and don't go with nodes of the run",
            )),
            (false, ..) => Err(Error::invalid(
                "one of node ids, `nodes-from`, `all` and a manuscript's `query` or `references` is required",
            )),
        }
    }
}

impl Finished {
    /// Gives `found` each query in turn with the nodes that it may cite.
    pub fn recommend(
        &self,
        request: &Recommend,
        mut found: impl FnMut(Recommendations) -> Result<()> + Send,
    ) -> Result<Searched> {
        self.recommend_into(request, Destination::Caller(&mut |answer| found(answer.into())))
    }

    /// Writes the recommendations as a table: `query`, `node` and `score`.
    pub fn write_recommendations(&self, request: &Recommend, output: &Path) -> Result<Searched> {
        self.recommend_into(request, Destination::File(output, "score"))
    }

    fn link_inputs(&self) -> Result<LinkInputs> {
        let run = &self.outcome;
        let no_edges =
            || Error::invalid("this run has no edges to learn from; try `djcane similar`");
        let both_ways = run.embeddings.graph.clone().ok_or_else(no_edges)?;
        // A folder of format 1 does not know which way its edges point.
        let arcs = run.citations.clone().unwrap_or_else(|| both_ways.clone());
        Ok(LinkInputs {
            nodes: run.ids.count(),
            citations: Citations { both_ways, arcs },
            years: run.years.clone(),
            content: run.embeddings.content.as_ref().map(|content| content.vectors.clone()),
            structure: None,
        })
    }

    fn read_manuscript(
        &self,
        request: &Recommend,
        searched: &mut Searched,
        working: usize,
    ) -> Result<link::Manuscript> {
        let Manuscript { references, references_from, year } = &request.manuscript;
        let mut references = find_nodes(
            &self.outcome,
            references,
            references_from.as_ref(),
            searched,
            &self.progress,
        )?;
        references.sort_unstable();
        references.dedup();
        let mut content = Vec::new();
        if let Some(text) = &request.queries.query {
            content = self.encode_query(text, working)?;
            if self.known_words(text)?.1.counts.columns.is_empty() {
                searched.warnings.push("the run knows no word of the `query`".into());
            }
        }
        searched.queries = 1;
        Ok(link::Manuscript { references, content, year: *year })
    }

    fn recommend_into(&self, request: &Recommend, destination: Destination) -> Result<Searched> {
        let Recommend { queries, k, .. } = request;
        self.require_vectors()?;
        check_k(*k)?;
        let is_of_manuscript = request.is_of_manuscript()?;
        if self.outcome.is_packed {
            return self.unpacked()?.recommend_into(request, destination);
        }
        self.work(|budget| {
            let working = budget.working();
            let inputs = self.link_inputs()?;
            self.verify(&(&self.outcome.ids, &inputs))?;
            let mut searched = Searched::default();
            let nodes = queries.find(&self.outcome, &mut searched, &self.progress)?;
            let manuscript =
                is_of_manuscript.then(|| self.read_manuscript(request, &mut searched, working));
            let manuscript = manuscript.transpose()?;

            let held = 4 * nodes.len() + destination.least_memory(self, *k);
            let least = held + Recommender::least_memory(&inputs, *k, nodes.len());
            require("recommending", least, working)?;
            let files = Vec::from_iter(
                queries.nodes_from.iter().chain(&request.manuscript.references_from).cloned(),
            );
            let (mut answers, taken) =
                destination.open(self, &files, nodes.len(), working - least)?;

            let started = Instant::now();
            self.progress
                .start("learn from citations", inputs.nodes.min(Recommender::HIDDEN) as u64);
            let recommender =
                Recommender::fit(&inputs, *k, nodes.len(), working - held - taken, &self.progress)?;
            self.progress.finish("learn from citations", started.elapsed().as_secs_f64());
            if !recommender.is_trained() {
                searched.warnings.push(
                    "there are too few citations to learn from, so the scores are no chances"
                        .into(),
                );
            }

            let started = Instant::now();
            self.progress.start("recommend", nodes.len() as u64);
            match manuscript {
                Some(manuscript) => {
                    answers.add(Asked::Text(MANUSCRIPT), &recommender.recommend_to(manuscript)?)?
                }
                None => recommender.recommend(
                    &nodes,
                    &self.resources.temporary_folder(),
                    |node, best| answers.add(Asked::Node(node), &best),
                )?,
            }
            answers.finish()?;
            self.progress.finish("recommend", started.elapsed().as_secs_f64());
            Ok(searched)
        })
    }
}
