//! Small graphs for unit tests.

use std::collections::BTreeMap;

use super::csr::{Graph, Shape};
use super::features::{Features, FeaturesWriter, Profile};
use super::labels::{LabelledBuilder, Labels};
use crate::engine::testing::TestDriver;
use crate::math::sparse::SparseRows;

impl TestDriver {
    /// A graph of these arcs, weighted if any weight is not one.
    pub fn directed(&mut self, nodes: usize, arcs: &[(u32, u32, f32)]) -> Graph {
        let mut rows = vec![BTreeMap::new(); nodes];
        for &(source, target, weight) in arcs {
            rows[source as usize].insert(target, weight);
        }
        let (mut offsets, mut targets, mut totals) = (vec![0u64], Vec::new(), Vec::new());
        for row in &rows {
            targets.extend(row.keys().copied());
            totals.extend(row.values().scan(0.0, |total, &weight| {
                *total += f64::from(weight);
                Some(*total)
            }));
            offsets.push(targets.len() as u64);
        }
        let weighted = arcs.iter().any(|arc| arc.2 != 1.0);
        let max_degree = rows.iter().map(BTreeMap::len).max().unwrap_or(0);
        Graph {
            shape: Shape { nodes, arcs: targets.len(), max_degree, weighted },
            offsets: self.file(|file| file.put(&offsets)),
            targets: self.file(|file| file.put(&targets)),
            totals: self.file(|file| file.put(if weighted { &totals } else { &totals[..0] })),
        }
    }

    pub fn undirected(&mut self, nodes: usize, edges: &[(u32, u32, f32)]) -> Graph {
        let arcs = edges.iter().flat_map(|&(a, b, weight)| [(a, b, weight), (b, a, weight)]);
        self.directed(nodes, &arcs.collect::<Vec<_>>())
    }

    pub fn features(&mut self, rows: &SparseRows, columns: usize) -> Features {
        let (mut profile, mut counts) =
            (Profile::empty(rows.rows(), columns, rows.values.len()), vec![]);
        let batches = self.file(|file| {
            let mut writer = FeaturesWriter::new(file, profile.into())?;
            for index in 0..rows.rows() {
                let (columns, values) = rows.row(index);
                for (&column, &value) in columns.iter().zip(values) {
                    writer.push(index as u32, column, value)?;
                }
            }
            (profile, counts) = writer.finish(rows.rows())?;
            Ok(())
        });
        Features { profile, batches, frequencies: self.file(|file| file.put(&counts)), dense: None }
    }

    /// The labels of ascending nodes.
    pub fn labels(&mut self, nodes: impl IntoIterator<Item = (u32, Vec<u32>)>) -> Labels {
        let mut builder = LabelledBuilder::default();
        nodes.into_iter().for_each(|(node, classes)| builder.push(node, &classes));
        let labelled = builder.finish(|class| Ok(format!("{class:03}"))).unwrap();
        Labels {
            file: self.file(|file| file.value(&labelled)),
            count: labelled.nodes.len(),
            classes: labelled.names.len(),
            sets: labelled.sets.len(),
            multi_label: labelled.sets.iter().any(|set| set.len() > 1),
        }
    }
}
