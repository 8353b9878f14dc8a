//! Lines of a node and then its neighbours, or, as in gat2vec, its attributes or labels.

use std::hash::BuildHasher;

use crate::error::Result;
use crate::input::emit::emitter::Emitter;
use crate::input::files::text::{is_comment, is_remark};
use crate::input::record::Table;

type Fields<'a, 'f> = &'a mut dyn Iterator<Item = &'f str>;

/// Visits the first field of each line, with the others.
fn for_each_list(
    out: &mut Emitter,
    mut visit: impl FnMut(&mut Emitter, &str, Fields) -> Result<()>,
) -> Result<()> {
    let (mut has_begun, mut delimiter) = (false, None);
    out.for_each_line(|out, line| {
        if is_remark(line) || (is_comment(line) && !has_begun) {
            return Ok(());
        }
        has_begun = true;
        // The first line with two fields shows what separates them, besides white space.
        if delimiter.is_none() && line.contains([' ', '\t', ',', ';']) {
            let is_alone = |&mark: &char| {
                line.contains(mark)
                    && !line.split(mark).any(|cell| cell.trim_ascii().contains([' ', '\t']))
            };
            delimiter = [',', ';'].into_iter().find(is_alone).or(Some(' '));
        }
        let in_labels = (out.table == Table::Labels).then_some(',');
        let separates =
            |letter| matches!(letter, ' ' | '\t') || [delimiter, in_labels].contains(&Some(letter));
        let mut fields = line.split(separates).filter(|field| !field.is_empty());
        fields.next().map_or(Ok(()), |node| visit(out, node, &mut fields))
    })
}

/// gat2vec numbers the attributes after the nodes, and gives them lines of their own.
#[derive(Clone, Copy)]
struct Bipartite {
    first_attribute: u64,
    /// Whether the attributes' lines only repeat what the nodes' lines say.
    is_mirrored: bool,
}

impl Bipartite {
    /// Finds out whether the file is such a graph.
    fn of(out: &mut Emitter) -> Result<Option<Self>> {
        let (mut last_node, mut first_attribute) = (0, u64::MAX);
        // The same pairs have the same least hash, however often each is listed.
        let (mut least_hashes, mut starts_low) = ([u64::MAX; 2], None);
        for_each_list(out, |_, head, fields| {
            for field in fields {
                let (head, field) = head.parse().ok().zip(field.parse().ok()).unwrap_or((0u64, 0));
                let (low, high) = (head.min(field), head.max(field));
                (last_node, first_attribute) = (last_node.max(low), first_attribute.min(high));
                let least = &mut least_hashes[usize::from(head == low)];
                *least = foldhash::quality::FixedState::default().hash_one((low, high)).min(*least);
                starts_low.get_or_insert(head == low);
            }
            Ok(())
        })?;
        let is_mirrored = least_hashes[0] == least_hashes[1];
        let is_bipartite = starts_low == Some(true) && last_node < first_attribute;
        Ok(is_bipartite.then_some(Self { first_attribute, is_mirrored }))
    }
}

pub fn read(out: &mut Emitter) -> Result<()> {
    let bipartite = match out.table {
        Table::Edges | Table::Labels => None,
        Table::Features => Bipartite::of(out)?,
        _ => return Err(out.unsuited("an adjacency list")),
    };
    out.reading.how = "adjacency list".into();
    for_each_list(out, |out, head, mut fields| {
        let is_attribute =
            |graph: &Bipartite| head.parse().is_ok_and(|id: u64| id >= graph.first_attribute);
        let Some(Bipartite { first_attribute, is_mirrored }) = bipartite.filter(is_attribute)
        else {
            return out
                .row(head, |out| (&mut fields).try_for_each(|field| out.property(head, field)));
        };
        out.notice(&format!("ids from {first_attribute} are attributes, not nodes"));
        fields.filter(|_| !is_mirrored).try_for_each(|node| out.property(node, head))
    })
}
