//! A synthetic graph in the layout of ogbn-papers100M, where a node is its row.

use std::io::{self, Write};
use std::ops::Range;

use flate2::Compression;
use flate2::write::GzEncoder;
use half::f16;
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::Synthetic;
use super::graph_file::{GraphFile, each_node};
use super::model::Model;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::storage::fresh::Fresh;
use crate::storage::npy;

pub fn files(graph: &Synthetic) -> Vec<GraphFile> {
    let graph_file = |name, write| GraphFile { name, passes: 1, write };
    let passes = 3 + usize::from(graph.features > 0);
    let mut files = vec![GraphFile { name: "raw/data.npz", passes, write: write_graph }];
    if graph.labelled > 0.0 {
        files.extend([
            graph_file("raw/node-label.npz", write_labels),
            graph_file("split/time/train.csv.gz", |model, file, progress| {
                write_split(0..2018, model, file, progress)
            }),
            graph_file("split/time/valid.csv.gz", |model, file, progress| {
                write_split(2018..2021, model, file, progress)
            }),
            graph_file("split/time/test.csv.gz", |model, file, progress| {
                write_split(2021..usize::MAX, model, file, progress)
            }),
        ]);
    }
    files
}

/// The error of the [`Fresh`] file under a zip or gzip writer.
fn cause(error: impl Into<io::Error>) -> Error {
    error.into().downcast().unwrap_or_else(Error::failed)
}

/// A NumPy archive being written. Random numbers do not compress, so it is not deflated.
struct Archive<'a>(ZipWriter<StreamWriter<&'a mut Fresh>>);

impl Archive<'_> {
    fn begin_array(&mut self, name: &str, kind: &str, shape: &[usize]) -> Result<()> {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .last_modified_time(DateTime::DEFAULT)
            .large_file(true);
        self.0.start_file(format!("{name}.npy"), options).map_err(cause)?;
        self.put(&npy::header(kind, shape))
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.write_all(bytes).map_err(cause)
    }

    fn finish(self) -> Result<()> {
        self.0.finish().map(drop).map_err(cause)
    }
}

fn write_graph(model: &Model, file: &mut Fresh, progress: &Progress) -> Result<()> {
    let Synthetic { nodes, edges, features, .. } = *model.graph;
    let mut archive = Archive(ZipWriter::new_stream(file));
    archive.begin_array("edge_index", "<u4", &[2, edges])?;
    for is_source in [true, false] {
        let push = |model: &Model, node, bytes: &mut Vec<u8>| {
            let ends = model.references(node).map(|cited| if is_source { node } else { cited });
            bytes.extend(ends.flat_map(|end| (model.row(end) as u32).to_le_bytes()));
        };
        each_node((model, progress), model.mean_outdegree(), push, |bytes| archive.put(bytes))?;
    }
    for (name, count) in [("num_nodes_list", nodes), ("num_edges_list", edges)] {
        archive.begin_array(name, "<i8", &[1])?;
        archive.put(&(count as i64).to_le_bytes())?;
    }
    archive.begin_array("node_year", "<i2", &[nodes, 1])?;
    let push = |model: &Model, row, bytes: &mut Vec<u8>| {
        bytes.extend((model.year(model.node_at(row)) as i16).to_le_bytes());
    };
    each_node((model, progress), 1, push, |bytes| archive.put(bytes))?;
    if features > 0 {
        archive.begin_array("node_feat", "<f2", &[nodes, features])?;
        let push = |model: &Model, row, bytes: &mut Vec<u8>| {
            let values = model.dense_features(model.node_at(row));
            bytes.extend(values.flat_map(|value| f16::from_f32(value).to_le_bytes()));
        };
        each_node((model, progress), features / 8, push, |bytes| archive.put(bytes))?;
    }
    archive.finish()
}

fn write_labels(model: &Model, file: &mut Fresh, progress: &Progress) -> Result<()> {
    let mut archive = Archive(ZipWriter::new_stream(file));
    archive.begin_array("node_label", "<f4", &[model.graph.nodes, 1])?;
    let push = |model: &Model, row, bytes: &mut Vec<u8>| {
        let node = model.node_at(row);
        let label = if model.is_labelled(node) { model.topic(node) as f32 } else { f32::NAN };
        bytes.extend(label.to_le_bytes());
    };
    each_node((model, progress), 1, push, |bytes| archive.put(bytes))?;
    archive.finish()
}

/// Lists the labelled nodes of these `years`.
fn write_split(
    years: Range<usize>,
    model: &Model,
    file: &mut Fresh,
    progress: &Progress,
) -> Result<()> {
    let mut packed = GzEncoder::new(file, Compression::fast());
    let push = |model: &Model, row, text: &mut Vec<u8>| {
        let node = model.node_at(row);
        if years.contains(&model.year(node)) && model.is_labelled(node) {
            text.extend(format!("{row}\n").bytes());
        }
    };
    each_node((model, progress), 1, push, |text| packed.write_all(text).map_err(cause))?;
    packed.finish().map(drop).map_err(cause)
}
