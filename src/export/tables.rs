//! The public Parquet tables: nodes, embeddings and predictions.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{StringArray, UInt32Array};
use arrow_schema::{DataType, Field, Schema};
use serde::Serialize;

use super::node_table::{self, LabelColumns, id_column, node_field};
use crate::budget::{self, MIB};
use crate::data::ids::Ids;
use crate::data::labels::{Labelled, Labels};
use crate::data::parts::Parts;
use crate::data::predictions::Predictions;
use crate::engine::publish::{EMBEDDINGS, NODES, PREDICTIONS};
use crate::engine::stage::{Cost, Files, Limits, Retention, Stage, Task, TaskContext};
use crate::error::Result;
use crate::storage::file::FileRef;
use crate::storage::parquet::{self as table, Column};

/// What the footer holds in memory for each row group.
const GROUP_RECORD: usize = 3 << 10;
/// The copies of a row group that exist while it is read, encoded and queued.
const GROUP_COPIES: usize = 6;

pub fn nodes_schema() -> Schema {
    Schema::new(vec![Field::new("index", DataType::UInt32, false), node_field()])
}

pub fn embeddings_schema(width: usize) -> Schema {
    node_table::schema(false, Some(width))
}

pub fn predictions_schema() -> Schema {
    let given = Arc::new(Field::new("given_label", DataType::Utf8, true));
    Schema::new([node_table::schema(true, None).fields(), &[given][..]].concat())
}

/// The training label of `node`, or its several labels between commas.
fn given_label(train: &Labelled, node: u32) -> Option<String> {
    let names = train.classes_of(node)?.iter().map(|&class| train.names[class as usize].as_str());
    Some(Vec::from_iter(names).join(","))
}

/// What a table says of each node besides its id.
#[derive(Serialize)]
pub enum Columns {
    Index,
    Vector(Parts),
    Label { predictions: Predictions, train: Labels },
}

/// The stage that writes one table.
#[derive(Serialize)]
pub struct OutputTable {
    pub ids: Ids,
    pub columns: Columns,
}

impl OutputTable {
    pub fn name(&self) -> &'static str {
        match self.columns {
            Columns::Index => NODES,
            Columns::Vector(_) => EMBEDDINGS,
            Columns::Label { .. } => PREDICTIONS,
        }
    }

    /// The bytes of one node, in memory and in the file.
    fn node_bytes(&self) -> (usize, usize) {
        let id = 4 + self.ids.bytes().div_ceil(self.ids.count().max(1));
        match &self.columns {
            Columns::Index => (id + 4, id + 4),
            Columns::Vector(parts) => {
                let value_bits = if parts.is_rounded() { 17 } else { 32 };
                (id + 4 * parts.width(), id + value_bits * parts.width() / 8 + 8)
            }
            Columns::Label { predictions, train } => {
                let rows = if train.multi_label { train.classes.min(8) } else { 1 };
                (rows * (id + 80) + 8 * predictions.kept(), rows * (id + 12))
            }
        }
    }

    /// Groups grow with the table, so that neither one group nor the footer takes much memory.
    fn group_nodes(&self) -> usize {
        let nodes = self.ids.count();
        let bytes = self.node_bytes().0;
        (nodes * bytes * GROUP_RECORD / GROUP_COPIES).isqrt().max(MIB).div_ceil(bytes)
    }

    fn group_memory(&self) -> usize {
        GROUP_COPIES * self.group_nodes().min(self.ids.count()) * self.node_bytes().0
    }

    fn fixed_memory(&self) -> usize {
        let labels =
            if let Columns::Label { train, .. } = &self.columns { train.bytes() } else { 0 };
        MIB + labels + GROUP_RECORD * self.ids.count().div_ceil(self.group_nodes())
    }

    fn write<'a>(
        &self,
        schema: Schema,
        ctx: &TaskContext,
        columns: impl Fn(StringArray, &[u32]) -> Result<Vec<Column<'a>>> + Sync,
    ) -> Result<()> {
        let ids = self.ids.open()?;
        let at_once = ctx.memory.saturating_sub(self.fixed_memory()) / self.group_memory();
        let group = |nodes: Range<usize>| {
            ctx.progress.advance(nodes.len() as u64)?;
            let nodes = Vec::from_iter(nodes.start as u32..nodes.end as u32);
            columns(id_column(&ids, &nodes)?, &nodes)
        };
        let groups = table::Groups { rows: self.ids.count(), step: self.group_nodes(), at_once };
        ctx.write(self.name(), |file| table::write(file, schema, groups, group))
    }
}

impl Stage for OutputTable {
    type Plan = ();
    type Output = FileRef;
    const NAME: &'static str = "output-table";
    const VERSION: u32 = 3;

    fn plan(&self, limits: Limits) -> Result<()> {
        budget::require(&format!("writing {}", self.name()), self.cost(&()).memory, limits.memory)
    }

    fn cost(&self, (): &()) -> Cost {
        let nodes = self.ids.count();
        let bytes = self.node_bytes().0;
        Cost {
            memory: self.fixed_memory() + self.group_memory(),
            elastic: (GROUP_COPIES * nodes * bytes)
                .min(2 * rayon::current_num_threads() * self.group_memory()),
            spill: 0,
            seconds: nodes as f64 * (5e-8 + 1e-9 * bytes as f64),
        }
    }

    fn tasks(&self, (): &()) -> Vec<Task> {
        let nodes = self.ids.count();
        vec![Task::new(nodes).writes(
            self.name(),
            Retention::Kept,
            nodes * self.node_bytes().1 + self.fixed_memory(),
        )]
    }

    fn run(&self, (): &(), _: usize, ctx: &TaskContext) -> Result<()> {
        match &self.columns {
            Columns::Index => self.write(nodes_schema(), ctx, |ids, nodes| {
                let indices = UInt32Array::from(nodes.to_vec());
                Ok(vec![Column::Array(Arc::new(indices)), Column::Array(Arc::new(ids))])
            }),
            Columns::Vector(parts) => {
                let reader = parts.open()?;
                let vectors = |nodes: Range<usize>| {
                    let nodes = Vec::from_iter(nodes.start as u32..nodes.end as u32);
                    Ok(reader.select(&nodes)?.into_raw_vec_and_offset().0)
                };
                self.write(embeddings_schema(parts.width()), ctx, |ids, _| {
                    Ok(vec![Column::Array(Arc::new(ids)), Column::Vectors(parts.width(), &vectors)])
                })
            }
            Columns::Label { predictions, train } => {
                let reader = predictions.open()?;
                let train = train.load()?;
                let labels = LabelColumns::new(predictions, &train.names, None)?;
                self.write(predictions_schema(), ctx, |ids, nodes| {
                    let (positions, [label, probability]) = labels.of(&reader.select(nodes)?);
                    let rows = positions.iter();
                    let ids = StringArray::from_iter_values(rows.clone().map(|&at| ids.value(at)));
                    let given: StringArray =
                        rows.map(|&at| given_label(&train, nodes[at])).collect();
                    Ok([Arc::new(ids), label, probability, Arc::new(given)]
                        .map(Column::Array)
                        .into())
                })
            }
        }
    }

    fn output(&self, (): &(), files: &Files) -> Result<FileRef> {
        Ok(files.get(self.name()))
    }
}
