//! Chooses the columns of a table of edges.

use std::borrow::Cow;
use std::collections::HashSet;

use super::ids::named_id;
use super::shape::{Columns, NARROW, RowShape, Targets, flagged, no_column};
use crate::data::ids::spelling::is_doi;
use crate::error::{Error, Result};
use crate::input::formats::head::Head;
use crate::input::formats::header;
use crate::input::names::expected::Names;
use crate::input::names::usual::{self, is_index, is_property};
use crate::input::values::printed::{self, is_number, is_word, separated};
use crate::input::values::words::{has_digit, is_bit, is_missing, whole_number};

/// What may stand between references, the surest first.
const SEPARATORS: &[char] = &['|', ';', ',', ' '];
const ENDS: &str = "source and target (see `source-column`, `target-column` and `edge-format`)";

/// The column that lists each row's references, if the table has no edge a row.
pub fn references(head: &Head) -> Option<usize> {
    let names = head.database.map_or(usual::NEIGHBOURS, |database| database.references);
    head.find(names).filter(|_| usual::ends(&head.names).is_none())
}

/// Whether the column cites in words, as in `Orla V., Moss on walls, (2019)`, and not by the ids.
pub fn is_free_text(head: &Head, ids: usize, references: usize) -> bool {
    let has_words = |cell: &str| {
        let is_phrase = |item: &&str| item.split(' ').count() > 2;
        !cell.starts_with('[')
            && separated(cell, &SEPARATORS[..3]).iter().any(is_phrase)
            && cell.contains([',', '.'])
            && !is_doi(cell)
            && cell.split(' ').any(|word| !has_digit(word) && word.len() > 1)
    };
    head.values(references).any(has_words) && !head.values(ids).any(|id| id.contains(' '))
}

/// Whether the rows are named as the columns are, as Gephi, pandas and R write a matrix.
fn is_matrix(head: &Head) -> bool {
    // Rows and columns that pandas numbered may also be those of a short list of edges.
    let is_row = |(at, row): (usize, &Vec<String>)| {
        let is_numbered = is_number(&row[0]);
        row[0] == head.names[at]
            && row[1..].iter().all(|cell| is_number(cell))
            && (!is_numbered || row.get(at).is_some_and(|cell| is_bit(cell)))
    };
    head.names.len() > NARROW
        && (2..head.width).contains(&head.sample.len())
        && (1..).zip(&head.sample).all(is_row)
}

/// Refuses two columns that only their position speaks for, if they make no graph.
fn check_pair(head: &Head, [source, target]: [usize; 2], third: Option<usize>) -> Result<()> {
    let rows = head.sample.len();
    let pairs: HashSet<_> = head
        .sample
        .iter()
        .map(|row| (row.get(source), row.get(target)))
        .filter(|(a, b)| a != b)
        .collect();
    let is_numeric = head.sample.iter().flatten().all(|cell| is_number(cell));
    let is_square = head.width > 2 && (3..=head.width).contains(&rows) && is_numeric;
    if is_square
        && (2 * pairs.len() <= rows
            || head.values(source).all(is_bit) && head.values(target).all(is_bit))
    {
        return Err(Error::invalid(
            "this looks like a matrix; name its rows and columns, save it as .mtx or .npy, or give `target-column`",
        ));
    }
    let is_relation = third.is_some_and(|third| {
        let sources: HashSet<_> = head.values(source).collect();
        4 * head.distinct(target) <= rows
            && 2 * head.distinct(third) >= rows
            && head.values(target).all(|cell| is_word(cell) && !sources.contains(cell))
            && head.holds_only(source, is_number) == head.holds_only(third, is_number)
    });
    if is_relation || head.is_named(target, |name| name.len() > 1 && is_property(name)) {
        return Err(no_column(head, ENDS));
    }
    Ok(())
}

/// How the cells of `target` are written. It may hold lists if `is_list` or if the sample shows one.
fn targets(head: &Head, [source, target]: [usize; 2], is_list: bool, is_flagged: bool) -> Targets {
    let sources: HashSet<_> = head.values(source).collect();
    let plain = SEPARATORS
        .iter()
        .take_while(|&&mark| !sources.iter().any(|id| id.contains(mark) && !is_doi(id)))
        .count();
    let separators = &SEPARATORS[..plain];
    let lists_sources = |cell: &str| {
        let items = printed::list(cell)
            .unwrap_or_else(|| separated(cell, separators).into_iter().map(Cow::from).collect());
        items.iter().any(|item| item != cell && (sources.contains(&**item) || is_doi(item)))
    };
    let is_printed = head.holds_only(target, |cell| cell.starts_with('['))
        && !sources.iter().any(|id| id.starts_with('['));
    let is_list = is_list || is_printed || head.values(target).any(lists_sources);
    let is_float = |column| head.holds_only(column, |id| whole_number(id) != id);
    let has_codes = sources
        .iter()
        .copied()
        .chain(head.values(target).filter(|cell| !is_missing(cell)))
        .all(has_digit);
    Targets {
        separators: if is_list {
            Some(separators)
        } else {
            is_flagged.then_some(&separators[..plain.min(2)])
        },
        marks_missing: is_list || (has_codes && !head.quotes_text),
        has_fractions: is_float(target) && !is_float(source),
    }
}

pub fn choose(head: &Head, names: Names) -> Result<Columns> {
    let whole = |shape| Ok(Columns { node: Some(0), shape, notice: None });
    if head.names.is_empty() && head.width > 2 && head.holds_only(2, |cell| cell.starts_with('{')) {
        return whole(RowShape::EdgeWithData);
    }
    if is_matrix(head) {
        return whole(RowShape::Adjacency);
    }
    let inputs = names.inputs;
    let given_source = flagged(head, inputs.source_column.as_ref())?;
    let given_target = flagged(head, inputs.target_column.as_ref())?;
    let mut weight = flagged(head, inputs.weight_column.as_ref())?.or(head.find(usual::WEIGHTS));
    let ends = usual::ends(&head.names);
    let lists = references(head);
    // A flag may name the column that would otherwise be the other end.
    let usual_target = ends
        .map(|ends| ends.1)
        .or(head.find(usual::TARGETS).filter(|_| head.database.is_none()))
        .or(lists);
    let target = given_target.or(usual_target.filter(|&target| Some(target) != given_source));
    let id = || named_id(head, names).filter(|_| lists.is_some() || given_target.is_some());
    // In a table of papers, `source` is the journal.
    let usual_source = ends
        .map(|ends| ends.0)
        .or(id().filter(|_| target == lists))
        .or(head.find(usual::SOURCES))
        .or_else(id);
    let source = given_source.or(usual_source.filter(|&source| Some(source) != target));

    // The levels of an index, or one that has a name, come first.
    let levels = head
        .index
        .iter()
        .copied()
        .filter(|&level| head.index.len() > 1 || !head.is_named(level, is_index));
    let mut free: Vec<_> = levels.chain(head.data_columns()).collect();
    let is_narrow = head.names.is_empty()
        || free.len() <= NARROW + usize::from(weight.is_some())
        || header::is_made_up(&head.names, &head.sample);
    free.retain(|&column| ![source, target, weight].contains(&Some(column)));
    if free.len() == 1 && source.is_none() && target.is_none() {
        let index = (0..head.width).find(|&column| head.is_index(column) && column != free[0]);
        free.splice(..0, index);
    }
    let mut free = free.into_iter();
    let mut next = || is_narrow.then(|| free.next()).flatten();
    let pair = source
        .or_else(&mut next)
        .zip(target.or_else(&mut next))
        .filter(|(source, target)| source != target);
    let pair: [usize; 2] = pair.ok_or_else(|| no_column(head, ENDS))?.into();
    let unused: Vec<_> = free.collect();
    if target.is_none() {
        check_pair(head, pair, unused.first().copied())?;
    }
    let is_list = lists == Some(pair[1]);
    if (is_list || given_target.is_some()) && is_free_text(head, pair[0], pair[1]) {
        return Err(Error::invalid(
            "the references are free text, which makes no edges; give a table of ids, or `source-column` and `target-column`",
        ));
    }
    let mut notice = None;
    if weight.is_none() && inputs.weighted {
        weight = unused.first().copied().filter(|_| unused.len() == 1 || head.names.is_empty());
        weight.ok_or_else(|| no_column(head, "weights (see `weight-column`)"))?;
    } else if weight.is_none() && !unused.is_empty() && !is_list {
        notice = Some(format!(
            "unused column {}; for weights use `weighted` or `weight-column`",
            head.listed(unused.into_iter())
        ));
    }
    let targets = targets(head, pair, is_list, given_target.is_some());
    Ok(Columns {
        node: Some(pair[0]),
        shape: RowShape::Edge { target: pair[1], weight, targets },
        notice,
    })
}
