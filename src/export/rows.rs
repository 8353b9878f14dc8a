//! The formats that have a record for each node.

use std::ops::Range;

use super::cells::{csv_cell, flattened, push_numbers, unbroken, vectors_header, word};
use super::{Exportable, Put};
use crate::budget::{MIB, require};
use crate::data::predictions::{Candidate, Predictions};
use crate::error::Result;
use crate::math::dense::row;
use crate::parallel::map_few_in_order;
use crate::progress::Progress;

/// A number as text, as a float, and in the copies made on the way.
const NUMBER_BYTES: usize = 32;
const TITLE_BYTES: usize = 256;
const TILE_BYTES: usize = MIB / 2;

pub struct NodeRecords<'a> {
    pub run: &'a Exportable,
    pub working: usize,
    pub progress: &'a Progress,
}

impl NodeRecords<'_> {
    /// Writes `header`, then what `spell` makes of each run of nodes and their ids. It may hold
    /// `node_bytes` for each node.
    fn stream(
        &self,
        header: &[u8],
        node_bytes: usize,
        put: Put,
        spell: impl Fn(Range<usize>, &[String], &mut Vec<u8>) -> Result<()> + Sync,
    ) -> Result<()> {
        let ids = self.run.ids.open()?;
        let nodes = self.run.ids.count();
        let node_bytes = node_bytes + 64 + 4 * self.run.ids.bytes().div_ceil(nodes.max(1));
        let step = (TILE_BYTES / node_bytes).max(1);
        // As many tiles wait to be written as are being made.
        let tile_pair = 2 * step * node_bytes;
        require("the export", MIB + tile_pair, self.working)?;
        let tile = |nodes: Range<usize>| {
            self.progress.advance(nodes.len() as u64)?;
            let mut own_ids = Vec::with_capacity(nodes.len());
            let mut text = Vec::new();
            ids.visit(nodes.clone(), |id| own_ids.push(id.to_owned()))?;
            spell(nodes, &own_ids, &mut text).map(|()| text)
        };
        put(header)?;
        map_few_in_order(0..nodes, step, (self.working - MIB) / tile_pair, tile, |text| put(&text))
    }

    /// Writes `header`, then what `spell` makes of each id and its vector.
    fn vectors(
        &self,
        header: &[u8],
        put: Put,
        spell: impl Fn(&str, &[f32], &mut Vec<u8>) -> Result<()> + Sync,
    ) -> Result<()> {
        let reader = self.run.vectors.open()?;
        self.stream(header, NUMBER_BYTES * reader.width(), put, |nodes, ids, text| {
            let rows = reader.select(&Vec::from_iter(nodes.start as u32..nodes.end as u32))?;
            ids.iter().enumerate().try_for_each(|(at, id)| spell(id, row(&rows, at), text))
        })
    }

    pub fn word2vec(&self, binary: bool, put: Put) -> Result<()> {
        let header = format!("{} {}\n", self.run.ids.count(), self.run.vectors.width());
        self.vectors(header.as_bytes(), put, |id, vector, text| {
            text.extend(word(id)?.bytes().chain(*b" "));
            if binary {
                text.extend_from_slice(bytemuck::cast_slice(vector));
                text.push(b'\n');
            } else {
                push_numbers(text, vector, b' ');
            }
            Ok(())
        })
    }

    pub fn npy(&self, put: Put) -> Result<()> {
        let shape = (self.run.ids.count(), self.run.vectors.width());
        let fields = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape:?}, }}");
        // Version 1.0, then 118 bytes of fields, so that the values begin at an aligned 128.
        let header = [b"\x93NUMPY\x01\x00\x76\x00", format!("{fields:117}\n").as_bytes()].concat();
        self.vectors(&header, put, |_, vector, text| {
            text.extend_from_slice(bytemuck::cast_slice(vector));
            Ok(())
        })
    }

    pub fn id_lines(&self, put: Put) -> Result<()> {
        self.stream(b"", 0, put, |_, ids, text| {
            ids.iter()
                .try_for_each(|id| unbroken(id).map(|id| text.extend(id.bytes().chain(*b"\n"))))
        })
    }

    pub fn csv(&self, put: Put) -> Result<()> {
        self.vectors(
            vectors_header(self.run.vectors.width()).as_bytes(),
            put,
            |id, vector, text| {
                text.extend(csv_cell(id).bytes().chain(*b","));
                push_numbers(text, vector, b',');
                Ok(())
            },
        )
    }

    pub fn tsv(&self, put: Put) -> Result<()> {
        self.vectors(b"", put, |_, vector, text| {
            push_numbers(text, vector, b'\t');
            Ok(())
        })
    }

    /// What a node's predicted labels take.
    fn label_bytes(&self) -> usize {
        let Some(predictions) = &self.run.predictions else { return 0 };
        let longest = self.run.class_names.iter().map(String::len).max().unwrap_or(0);
        (136 + 2 * longest) * predictions.kept()
    }

    /// The Projector's table of ids, titles and predicted labels.
    pub fn metadata(&self, put: Put) -> Result<()> {
        let Exportable { titles, predictions, .. } = self.run;
        let header = match (titles, predictions) {
            // The Projector takes the first line of a single column for data.
            (None, None) => "",
            (Some(_), None) => "node\ttitle\n",
            (None, Some(_)) => "node\tlabel\n",
            (Some(_), Some(_)) => "node\ttitle\tlabel\n",
        };
        let reader = predictions.as_ref().map(Predictions::open).transpose()?;
        let name = |candidate: Candidate| &*self.run.class_names[candidate.class as usize];
        let node_bytes = 3 * TITLE_BYTES + self.label_bytes();
        self.stream(header.as_bytes(), node_bytes, put, |nodes, ids, text| {
            let mut columns = Vec::new();
            if let Some(titles) = titles {
                columns.push(titles.range(nodes.clone())?);
            }
            if let Some(reader) = &reader {
                let rankings = reader.rows(nodes)?;
                let joined = |at| Vec::from_iter(rankings.chosen(at).map(name)).join(", ");
                columns.push((0..ids.len()).map(joined).collect());
            }
            for (at, id) in ids.iter().enumerate() {
                text.extend(unbroken(id)?.bytes());
                for column in &columns {
                    text.push(b'\t');
                    text.extend(flattened(&column[at]).bytes());
                }
                text.push(b'\n');
            }
            Ok(())
        })
    }
}
