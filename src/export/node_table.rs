//! A table of nodes with their predicted labels, their vectors or both.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, FixedSizeListArray, Float32Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use ndarray::{Array2, Axis};

use super::TableWriter;
use crate::budget::{MIB, require};
use crate::data::ids::{Ids, IdsReader};
use crate::data::parts::Parts;
use crate::data::predictions::{Candidate, Predictions, Rankings};
use crate::error::{Error, Result};
use crate::parallel::map_few_in_order;
use crate::progress::Progress;

/// About the size of a batch of rows.
const BATCH_BYTES: usize = MIB / 2;
/// The copies of a batch that exist while it is read, made and written.
const BATCH_COPIES: usize = 4;

fn component() -> Arc<Field> {
    Arc::new(Field::new_list_field(DataType::Float32, false))
}

pub fn node_field() -> Field {
    Field::new("node", DataType::Utf8, false)
}

/// The columns `node`, then `label` and `probability`, then a `vector` of that `width`.
pub fn schema(has_labels: bool, width: Option<usize>) -> Schema {
    let mut fields = vec![node_field()];
    if has_labels {
        fields.push(Field::new("label", DataType::Utf8, false));
        fields.push(Field::new("probability", DataType::Float32, false));
    }
    let vector = |width| Field::new_fixed_size_list("vector", component(), width as i32, false);
    fields.extend(width.map(vector));
    Schema::new(fields)
}

pub fn vector_column(rows: Array2<f32>) -> ArrayRef {
    let width = rows.ncols() as i32;
    let values = Float32Array::from(rows.into_raw_vec_and_offset().0);
    Arc::new(FixedSizeListArray::new(component(), width, Arc::new(values), None))
}

/// The ids of ascending `nodes`. Those that lie close together share one read.
pub fn id_column(ids: &IdsReader, nodes: &[u32]) -> Result<StringArray> {
    let mut column = StringBuilder::new();
    for near in nodes.chunk_by(|a, b| b - a <= 16) {
        let mut wanted = near.iter().peekable();
        let mut node = near[0];
        ids.visit(near[0] as usize..near[near.len() - 1] as usize + 1, |id| {
            if wanted.next_if_eq(&&node).is_some() {
                column.append_value(id);
            }
            node += 1;
        })?;
    }
    Ok(column.finish())
}

/// Which classes of a node get a row.
#[derive(Clone, Copy)]
pub struct LabelColumns<'a> {
    predictions: &'a Predictions,
    names: &'a [String],
    top: Option<usize>,
}

impl<'a> LabelColumns<'a> {
    /// The predicted classes, or else the `top` likeliest.
    pub fn new(
        predictions: &'a Predictions,
        names: &'a [String],
        top: Option<usize>,
    ) -> Result<Self> {
        Self::check_top(predictions, names.len(), top)?;
        Ok(Self { predictions, names, top })
    }

    /// Refuses a `top` of more of the `classes` than a node keeps.
    pub fn check_top(predictions: &Predictions, classes: usize, top: Option<usize>) -> Result<()> {
        let kept = predictions.kept();
        if top.is_some_and(|top| top == 0 || top.min(classes) > kept) {
            return Err(Error::invalid(format!(
                "`top` must be from 1 to {kept}: a run keeps that many classes for each node"
            )));
        }
        Ok(())
    }

    fn most_rows(&self) -> usize {
        let kept = self.predictions.kept();
        self.top.unwrap_or(self.predictions.threshold.map_or(1, |_| kept)).min(kept)
    }

    /// For each row the position of its node in `rankings`; and `label` and `probability`.
    pub fn of(&self, rankings: &Rankings) -> (Vec<usize>, [ArrayRef; 2]) {
        let mut positions = Vec::new();
        let mut labels = StringBuilder::new();
        let mut probabilities = Vec::new();
        for position in 0..rankings.nodes() {
            let count = self.top.unwrap_or_else(|| rankings.chosen(position).count());
            for Candidate { class, probability } in rankings.candidates(position).take(count) {
                positions.push(position);
                labels.append_value(&self.names[class as usize]);
                probabilities.push(probability);
            }
        }
        (positions, [Arc::new(labels.finish()), Arc::new(Float32Array::from(probabilities))])
    }
}

/// Some nodes, ascending, and the row that each has in the predictions and the vectors.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    pub nodes: &'a [u32],
    pub rows: &'a [u32],
}

/// A row for each node, or for each of its labels.
pub struct NodeTable<'a> {
    pub ids: &'a Ids,
    /// The nodes to list; all of them if this is absent.
    pub selection: Option<Selection<'a>>,
    pub labels: Option<LabelColumns<'a>>,
    pub vectors: Option<Parts>,
    /// The memory that the caller holds meanwhile.
    pub held_bytes: usize,
}

impl NodeTable<'_> {
    pub fn schema(&self) -> Arc<Schema> {
        Arc::new(schema(self.labels.is_some(), self.vectors.as_ref().map(Parts::width)))
    }

    /// The most bytes of one node's rows.
    fn node_bytes(&self) -> usize {
        let id = 8 + self.ids.bytes().div_ceil(self.ids.count().max(1));
        let row = id + 4 * self.vectors.as_ref().map_or(0, Parts::width);
        self.labels.map_or(row, |labels| {
            let longest = labels.names.iter().map(String::len).max().unwrap_or(0);
            labels.most_rows() * (row + longest + 16) + 4 * labels.predictions.matrix.width
        })
    }

    /// Gives the rows to `take`, a batch at a time and in order.
    pub fn stream(
        &self,
        working: usize,
        progress: &Progress,
        take: impl FnMut(RecordBatch) -> Result<()> + Send,
    ) -> Result<()> {
        let step = (BATCH_BYTES / self.node_bytes()).max(1);
        let batch_bytes = BATCH_COPIES * step * self.node_bytes();
        let fixed = self.held_bytes + TableWriter::MEMORY;
        require("writing the table", fixed + batch_bytes, working)?;
        let schema = self.schema();
        let ids = self.ids.open()?;
        let rankings = self.labels.map(|labels| labels.predictions.open()).transpose()?;
        let vectors = self.vectors.as_ref().map(Parts::open).transpose()?;
        let batch = |places: Range<usize>| {
            progress.advance(places.len() as u64)?;
            let all = Vec::from_iter(places.start as u32..places.end as u32);
            let (nodes, rows) = match self.selection {
                Some(Selection { nodes, rows }) => (&nodes[places.clone()], &rows[places]),
                None => (&all[..], &all[..]),
            };
            let (positions, labels) = match self.labels.zip(rankings.as_ref()) {
                Some((labels, rankings)) => {
                    let (positions, columns) = labels.of(&rankings.select(rows)?);
                    (positions, columns.to_vec())
                }
                None => ((0..nodes.len()).collect(), Vec::new()),
            };
            let ids = id_column(&ids, nodes)?;
            let ids = StringArray::from_iter_values(positions.iter().map(|&at| ids.value(at)));
            let mut columns = [vec![Arc::new(ids) as ArrayRef], labels].concat();
            if let Some(vectors) = &vectors {
                columns.push(vector_column(vectors.select(rows)?.select(Axis(0), &positions)));
            }
            RecordBatch::try_new(schema.clone(), columns).map_err(Error::failed)
        };
        let count = self.selection.map_or(self.ids.count(), |selection| selection.nodes.len());
        map_few_in_order(0..count, step, (working - fixed) / batch_bytes, batch, take)
    }

    /// Writes it to `output`, in the format that the name asks for.
    pub fn write(&self, output: &Path, working: usize, progress: &Progress) -> Result<()> {
        let mut writer = TableWriter::create(output, self.schema())?;
        self.stream(working, progress, |batch| writer.write(&batch))?;
        writer.finish()
    }
}
