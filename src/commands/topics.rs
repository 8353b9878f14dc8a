//! The command `topics`: named clusters of the nodes, without labels.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::{ArrayRef, Int32Array, RecordBatch};
use arrow_schema::{DataType, Field, Schema};
use schemars::JsonSchema;
use serde::Serialize;

use super::finished::Finished;
use super::similar::Node;
use super::similar::nodes::NodeLookup;
use crate::budget::require;
use crate::error::{Error, Result};
use crate::export::TableWriter;
use crate::export::node_table::{id_column, node_field};
use crate::outcome::Model;
use crate::topics::{Cluster, Clustering, MOST_TOPICS, TopicSearch};

const BATCH_ROWS: usize = 4096;

/// The topics of a run.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Topics {
    /// The nodes of all topics.
    pub nodes: usize,
    /// The first year that a `trend` counts as recent.
    pub recent_from: Option<i32>,
    /// The largest first. One for the nodes without edges or content comes last.
    pub topics: Vec<Topic>,
}

/// A cluster of nodes.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Topic {
    /// Its number, from 0.
    pub topic: usize,
    /// Its first words, or else its most central node.
    pub name: String,
    /// The number of its nodes.
    pub size: usize,
    /// The words that are common in it and rare outside, the most distinctive first.
    pub words: Vec<String>,
    /// Nodes that have many neighbours in it and many of its words, the most central first.
    pub central_nodes: Vec<Node>,
    /// Each year of the run, with the number of its nodes from that year.
    pub years: Vec<(i32, usize)>,
    /// Its share of the recent nodes, over its share of the earlier ones.
    pub trend: Option<f64>,
}

/// The columns `node` and `topic`.
pub fn schema() -> Schema {
    Schema::new(vec![node_field(), Field::new("topic", DataType::Int32, false)])
}

fn show(topic: usize, cluster: Cluster, lookup: &NodeLookup) -> Result<Topic> {
    let name =
        cluster.name(|node| lookup.describe(node).map(|node| node.title.unwrap_or(node.node)))?;
    let Cluster { size, words, central, years, trend, .. } = cluster;
    let central_nodes =
        central.into_iter().map(|node| lookup.describe(node)).collect::<Result<_>>()?;
    Ok(Topic { topic, name, size, words, central_nodes, years, trend })
}

impl Finished {
    fn write_topics(&self, clustering: &Clustering, mut writer: TableWriter) -> Result<()> {
        let schema = Arc::new(schema());
        let ids = self.outcome.ids.open()?;
        for (nodes, topics) in
            clustering.nodes.chunks(BATCH_ROWS).zip(clustering.topic_of.chunks(BATCH_ROWS))
        {
            let topics = Int32Array::from_iter_values(topics.iter().map(|&topic| topic.into()));
            let columns: [ArrayRef; 2] = [Arc::new(id_column(&ids, nodes)?), Arc::new(topics)];
            writer.write(
                &RecordBatch::try_new(schema.clone(), columns.into()).map_err(Error::failed)?,
            )?;
            self.progress.check()?;
        }
        writer.finish()
    }

    /// Clusters every node into `k` topics, or as many as suit them. `output` gets a table of
    /// `node` and `topic`. No label has a part in it.
    pub fn topics(&self, k: Option<usize>, output: Option<&Path>) -> Result<Topics> {
        self.require_vectors()?;
        let run = &self.outcome;
        let most = MOST_TOPICS.min(run.ids.count());
        if k.is_some_and(|k| k == 0 || k > most) {
            return Err(Error::invalid(format!("`k` must be from 1 to {most}")));
        }
        if run.is_packed {
            return self.unpacked()?.topics(k, output);
        }
        self.work(|budget| {
            let labels = run.model.as_ref().map(Model::label_files);
            self.verify(&(
                &run.ids,
                &run.titles,
                &run.embeddings,
                &run.vocabulary,
                &run.years,
                labels,
            ))?;
            let search = TopicSearch {
                embeddings: &run.embeddings,
                vocabulary: run.vocabulary.as_ref(),
                years: run.years.as_ref(),
                count: k,
                is_sampled: false,
            };
            let after =
                6 * run.ids.count() + TableWriter::MEMORY + NodeLookup::bytes(run, 5 * most);
            require("finding topics", search.memory().max(after), budget.working())?;
            let writer = output.map(|output| {
                self.check_output(output, &[])?;
                TableWriter::create(output, Arc::new(schema()))
            });
            let writer = writer.transpose()?;

            let started = Instant::now();
            self.progress.start("topics", search.work() as u64);
            let clustering = search.run(&self.progress)?;
            writer.map_or(Ok(()), |writer| self.write_topics(&clustering, writer))?;
            self.progress.finish("topics", started.elapsed().as_secs_f64());

            let lookup = NodeLookup::open(run)?;
            let topics = clustering
                .clusters
                .into_iter()
                .enumerate()
                .map(|(topic, cluster)| show(topic, cluster, &lookup));
            Ok(Topics {
                nodes: run.ids.count(),
                recent_from: clustering.recent_from,
                topics: topics.collect::<Result<_>>()?,
            })
        })
    }
}
