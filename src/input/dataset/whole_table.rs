//! One table as a whole data set: its references, text, features, labels, split and years.

use std::collections::HashSet;

use super::file::{InputFile, Inspector};
use crate::error::Result;
use crate::input::columns;
use crate::input::columns::edge_shape::{is_free_text, references};
use crate::input::columns::feature_shape::vector_column;
use crate::input::columns::ids::named_id;
use crate::input::columns::property_shape::named_property;
use crate::input::columns::shape::RowShape;
use crate::input::columns::text_shape::text_columns;
use crate::input::formats::Storage;
use crate::input::formats::head::Head;
use crate::input::layouts::Format;
use crate::input::names::expected::Names;
use crate::input::names::usual::{self, is_property};
use crate::input::names::withheld::Withheld;
use crate::input::options::Inputs;
use crate::input::record::Table;
use crate::input::values::printed::{is_number, is_word};

/// The tables of OpenAlex's works. None of their topics is a label unasked.
pub fn of_works(inputs: &Inputs) -> Vec<Table> {
    [Table::Edges, Table::Text, Table::Years]
        .into_iter()
        .chain(inputs.label_column.as_ref().map(|_| Table::Labels))
        .collect()
}

/// The tables that `files` hold and that are still open, and what to say of the other columns.
pub fn tables_in(
    files: &[InputFile],
    inspector: &Inspector,
    is_open: impl Fn(Table) -> bool,
) -> Result<(Vec<Table>, Option<String>)> {
    let is_graphml = files[0].format == Format::Table(Storage::GraphMl);
    let head = inspector
        .head(files, Table::Text)?
        .filter(|head| is_graphml || is_about_nodes(head, inspector));
    let Some(head) = head else {
        let tables = if files[0].format.is_works() {
            of_works(inspector.inputs)
        } else {
            vec![Table::Edges]
        };
        return Ok((tables.into_iter().filter(|&table| is_open(table)).collect(), None));
    };
    let inputs = inspector.inputs;
    let choose = |table| columns::choose(&head, inspector.names(table));
    let has_text = !inputs.text_column.is_empty() || !text_columns(&head).is_empty();
    let is_free_text = |references| {
        named_id(&head, inspector.names(Table::Edges))
            .is_some_and(|ids| is_free_text(&head, ids, references))
    };
    let has_references = references(&head).is_some_and(|references| !is_free_text(references));
    // Gephi's label is the name that it shows.
    let has_labels = head
        .find(head.database.map_or(usual::SURE_LABELS, |database| database.labels))
        .is_some_and(|column| {
            head.has_repeats(column)
                || head.values(column).all(is_number)
                || !is_graphml && head.names[column] != "Label"
        });
    // Beside text, numbers are counts of citations and the like.
    let has_numbers =
        || (is_graphml || (!has_text && head.database.is_none())) && has_features(&head, inspector);
    let holds = |table: Table| match table {
        Table::Edges => is_graphml || has_references || inputs.target_column.is_some(),
        Table::Features => vector_column(&head).is_some() || has_numbers(),
        Table::Text => has_text,
        Table::Labels => {
            has_labels
                || (inputs.label_column.is_some()
                    && (!inputs.is_batch() || has_property(&head, inspector.names(table))))
        }
        Table::Split => head.flagged("split").is_some(),
        Table::Years => has_property(&head, inspector.names(table)),
    };
    let tables: Vec<_> =
        Table::ALL.into_iter().filter(|&table| is_open(table) && holds(table)).collect();
    let chosen = tables
        .iter()
        .filter(|&&table| !is_graphml || table != Table::Edges)
        .flat_map(|&table| choose(table));
    let used: HashSet<_> =
        chosen.flat_map(|columns| columns.used(&head)).map(|(column, _)| column).collect();
    let unused: Vec<_> = head
        .data_columns()
        .filter(|column| !used.contains(column) && !(is_graphml && *column == 0))
        .collect();
    let no_edges = if is_open(Table::Edges) && !holds(Table::Edges) {
        "; none lists references by id, so there are no edges"
    } else {
        ""
    };
    let notice = (!unused.is_empty())
        .then(|| format!("unused columns: {}{no_edges}", head.listed(unused.into_iter())));
    Ok((tables, notice))
}

/// Whether a row is a node, and not an edge.
fn is_about_nodes(head: &Head, inspector: &Inspector) -> bool {
    let inputs = inspector.inputs;
    let has_id = named_id(head, inspector.names(Table::Text)).is_some();
    let says_more = references(head).is_some()
        || head.names.iter().any(|name| is_property(name))
        || inputs.label_column.is_some()
        || !inputs.text_column.is_empty();
    !head.names.is_empty()
        && usual::ends(&head.names).is_none()
        && (says_more || (has_id && head.width > 2))
}

/// Whether any column is a feature, other than those of the labels and the years.
fn has_features(head: &Head, inspector: &Inspector) -> bool {
    let is_feature = |name: &str| {
        !is_property(name)
            && inspector
                .inputs
                .label_column
                .as_ref()
                .is_none_or(|label| !Withheld::named(label).has(name))
    };
    match columns::choose(head, inspector.names(Table::Features)).map(|columns| columns.shape) {
        Ok(RowShape::Wide(columns)) => {
            columns.iter().any(|(at, name)| is_feature(name) && !head.values(*at).any(is_word))
        }
        other => other.is_ok(),
    }
}

/// Whether a flag or a usual name gives the column of labels or years.
pub fn has_property(head: &Head, names: Names) -> bool {
    named_property(head, names, &Vec::from_iter(0..head.width)).is_some()
}
