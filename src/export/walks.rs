//! Walks spelled with the user's ids, also when the ids do not fit in memory.

use std::ops::Range;

use super::Put;
use super::cells::word;
use crate::budget::{MIB, require};
use crate::data::ids::Ids;
use crate::error::Result;
use crate::parallel::{map_few_in_order, pieces};
use crate::progress::Progress;
use crate::structure::walk::corpus::{Corpus, CorpusReader, GROUP_TOKENS};

/// The ids of some nodes.
struct IdLookup {
    /// The nodes, ascending; every node if this is absent.
    nodes: Option<Vec<u32>>,
    text: String,
    ends: Vec<usize>,
}

impl IdLookup {
    /// Reads the ids of `nodes`, or of all that `corpus` may visit.
    fn read(
        ids: &Ids,
        corpus: &Corpus,
        nodes: Option<Vec<u32>>,
        progress: &Progress,
    ) -> Result<Self> {
        let count = nodes.as_ref().map_or(ids.count(), Vec::len);
        let mut text = String::with_capacity(if nodes.is_none() { ids.bytes() } else { 0 });
        let reader = ids.open()?;
        let mut ends = Vec::with_capacity(count + 1);
        ends.push(0);
        for run in pieces(0..corpus.nodes, 4096) {
            progress.check()?;
            let mut node = run.start as u32;
            reader.visit(run, |id| {
                if nodes.as_ref().is_none_or(|nodes| nodes.get(ends.len() - 1) == Some(&node)) {
                    text.push_str(id);
                    ends.push(text.len());
                }
                node += 1;
            })?;
        }
        ends.windows(2).try_for_each(|ends| word(&text[ends[0]..ends[1]]).map(drop))?;
        Ok(Self { nodes, text, ends })
    }

    fn id(&self, node: u32) -> &[u8] {
        let among = |nodes: &Vec<u32>| nodes.partition_point(|&other| other < node);
        let at = self.nodes.as_ref().map_or(node as usize, among);
        &self.text.as_bytes()[self.ends[at]..self.ends[at + 1]]
    }
}

/// The distinct nodes in some row groups, ascending.
fn visited(reader: &CorpusReader, groups: Range<usize>) -> Result<Vec<u32>> {
    let mut nodes = Vec::with_capacity(groups.len() * GROUP_TOKENS);
    for index in groups {
        nodes.extend(reader.group(index)?.tokens);
    }
    nodes.sort_unstable();
    nodes.dedup();
    Ok(nodes)
}

/// Writes one walk a line. If the ids are too many to hold, each batch of walks scans them for
/// those that it needs.
pub fn write(
    corpus: &Corpus,
    ids: &Ids,
    working: usize,
    progress: &Progress,
    put: Put,
) -> Result<()> {
    let id_bytes = ids.bytes().div_ceil(ids.count().max(1));
    let group_tokens = GROUP_TOKENS.min(corpus.tokens()).max(1);
    // A group as text, once being made and once waiting; and its share of a batch's ids.
    let lines = group_tokens * (2 * id_bytes + 10);
    let spelled = group_tokens * (2 * id_bytes + 12);
    let fixed = MIB + corpus.index_bytes();
    let all_ids = ids.bytes() + 8 * ids.count();
    require("exporting walks", fixed + lines + spelled.min(all_ids), working)?;
    let at_once = ((working - fixed) / 4 / lines).max(1);
    let room = working - fixed - at_once * lines;
    let reader = corpus.open()?;
    let holds_all = all_ids <= room;
    for batch in
        pieces(0..corpus.groups(), if holds_all { corpus.groups() } else { room / spelled })
    {
        let nodes = (!holds_all).then(|| visited(&reader, batch.clone())).transpose()?;
        let lookup = IdLookup::read(ids, corpus, nodes, progress)?;
        let spell = |groups: Range<usize>| {
            progress.advance(1)?;
            let mut text = Vec::with_capacity(group_tokens * (id_bytes + 1));
            for walk in reader.group(groups.start)?.walks() {
                for (place, &node) in walk.iter().enumerate() {
                    text.extend_from_slice(lookup.id(node));
                    text.push(if place + 1 < walk.len() { b' ' } else { b'\n' });
                }
            }
            Ok(text)
        };
        map_few_in_order(batch, 1, at_once, spell, |text| put(&text))?;
    }
    Ok(())
}
