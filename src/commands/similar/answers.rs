//! Where the answers of `similar` and `recommend` go: to the caller, or into a table.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, Float32Builder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::nodes::{Node, NodeLookup};
use crate::budget::MIB;
use crate::commands::Finished;
use crate::data::ids::IdsReader;
use crate::error::{Error, Result};
use crate::export::TableWriter;
use crate::export::node_table::{id_column, node_field};
use crate::outcome::Model;
use crate::similar::Match;

const BATCH_ROWS: usize = 4096;

/// What was asked about.
#[derive(Clone, Copy)]
pub enum Asked<'a> {
    Node(u32),
    Text(&'a str),
}

/// A query and the nodes that answer it, the best first, with their scores.
pub type Answer = (Node, Vec<(Node, f32)>);

/// Where answers should go.
pub enum Destination<'a> {
    Caller(&'a mut (dyn FnMut(Answer) -> Result<()> + Send)),
    /// A table, and the name of its column of scores.
    File(&'a Path, &'static str),
}

/// The columns `query`, `node` and a score of that name.
pub fn schema(score: &str) -> Schema {
    let query = Field::new("query", DataType::Utf8, false);
    Schema::new(vec![query, node_field(), Field::new(score, DataType::Float32, false)])
}

/// The rows of a table on their way to its file.
pub struct AnswerTable<'a> {
    writer: TableWriter,
    schema: SchemaRef,
    ids: IdsReader<'a>,
    /// Every id, if they are few bytes and many are needed.
    loaded_ids: Option<StringArray>,
    queries: StringBuilder,
    nodes: StringBuilder,
    scores: Float32Builder,
}

impl AnswerTable<'_> {
    fn add(&mut self, asked: Asked, matches: &[Match]) -> Result<()> {
        let id = |node: u32| match &self.loaded_ids {
            Some(ids) => Ok(ids.value(node as usize).into()),
            None => self.ids.get(node).map(Cow::from),
        };
        let query = match asked {
            Asked::Node(node) => id(node)?,
            Asked::Text(text) => text.into(),
        };
        for found in matches {
            self.queries.append_value(&query);
            self.nodes.append_value(id(found.node)?);
            self.scores.append_value(found.score);
        }
        if self.scores.len() >= BATCH_ROWS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let columns: [ArrayRef; 3] = [
            Arc::new(self.queries.finish()),
            Arc::new(self.nodes.finish()),
            Arc::new(self.scores.finish()),
        ];
        self.writer.write(
            &RecordBatch::try_new(self.schema.clone(), columns.into()).map_err(Error::failed)?,
        )
    }
}

/// An open [`Destination`].
pub enum Answers<'a> {
    Caller(NodeLookup<'a>, &'a mut (dyn FnMut(Answer) -> Result<()> + Send)),
    File(Box<AnswerTable<'a>>),
}

impl<'a> Destination<'a> {
    /// The least memory of taking answers of `k` nodes.
    pub fn least_memory(&self, run: &Finished, k: usize) -> usize {
        match self {
            Self::Caller(_) => NodeLookup::bytes(&run.outcome, k),
            Self::File(..) => TableWriter::MEMORY + MIB + 256 * k.min(run.outcome.ids.count()),
        }
    }

    /// Opens it for so many `queries`, which were read from `inputs`. It may take some of the
    /// `spare` memory, and says how much.
    pub fn open<'run>(
        self,
        run: &'run Finished,
        inputs: &[PathBuf],
        queries: usize,
        spare: usize,
    ) -> Result<(Answers<'run>, usize)>
    where
        'a: 'run,
    {
        let outcome = &run.outcome;
        let (path, score) = match self {
            Self::File(path, score) => (path, score),
            Self::Caller(found) => {
                run.verify(&(&outcome.titles, outcome.model.as_ref().map(Model::label_files)))?;
                return Ok((Answers::Caller(NodeLookup::open(outcome)?, found), 0));
            }
        };
        run.check_output(path, inputs)?;
        let schema = Arc::new(schema(score));
        let writer = TableWriter::create(path, schema.clone())?;
        let ids = outcome.ids.open()?;
        let count = outcome.ids.count();
        let id_bytes = outcome.ids.bytes() + 4 * count;
        // While they are read, they take five times as much.
        let loads = queries >= count / 100 && id_bytes <= (spare / 6).min(i32::MAX as usize);
        let loaded_ids =
            loads.then(|| id_column(&ids, &Vec::from_iter(0..count as u32))).transpose()?;
        let table = AnswerTable {
            writer,
            schema,
            ids,
            loaded_ids,
            queries: StringBuilder::new(),
            nodes: StringBuilder::new(),
            scores: Float32Builder::new(),
        };
        Ok((Answers::File(Box::new(table)), if loads { id_bytes } else { 0 }))
    }
}

impl Answers<'_> {
    pub fn add(&mut self, asked: Asked, matches: &[Match]) -> Result<()> {
        match self {
            Self::File(table) => table.add(asked, matches),
            Self::Caller(lookup, found) => {
                let query = match asked {
                    Asked::Node(node) => lookup.describe(node)?,
                    Asked::Text(text) => Node { node: text.into(), ..Node::default() },
                };
                let nodes =
                    matches.iter().map(|found| Ok((lookup.describe(found.node)?, found.score)));
                found((query, nodes.collect::<Result<_>>()?))
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        match self {
            Self::File(mut table) => table.flush().and_then(|()| table.writer.finish()),
            Self::Caller(..) => Ok(()),
        }
    }
}
