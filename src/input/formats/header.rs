//! Tells a header from a row of data.

use crate::input::names::databases::Database;
use crate::input::names::expected::Names;
use crate::input::names::usual::{self, is_among, is_id, is_index, is_property};
use crate::input::record::Table;
use crate::input::values::printed::{is_number, is_word};
use crate::input::values::words::has_digit;

/// So many ids with digits under a word without make that word a heading.
const TELLING_ROWS: usize = 5;

/// The cells of a row.
pub type SampleRow = Vec<String>;

/// `node` for `node12`.
fn stem(cell: &str) -> Option<&str> {
    Some(cell.trim_end_matches(|letter: char| letter.is_ascii_digit()))
        .filter(|stem| stem.len() < cell.len())
}

/// Whether the cell, or its like with another number, is also among the data.
fn recurs(cell: &str, below: &[SampleRow]) -> bool {
    let is_like =
        |other: &String| other == cell || (stem(cell).is_some() && stem(other) == stem(cell));
    below.iter().flatten().any(is_like)
}

/// Whether these are the names that R, Spark, DuckDB and Polars give to columns without any.
pub fn is_made_up(cells: &[String], below: &[SampleRow]) -> bool {
    let mut named = cells.iter().skip_while(|cell| is_index(cell));
    let Some((first, second)) = named.next().zip(named.next()) else { return false };
    let stems = ["V", "X", "_c", "col", "column", "column_", "Column", "Column "];
    let fits = |stem: &&str| {
        let numbers = (first.strip_prefix(stem), second.strip_prefix(stem));
        matches!(numbers, (Some("0"), Some("1")) | (Some("1"), Some("2")))
    };
    stems.iter().any(fits) && !below.is_empty() && !recurs(first, below)
}

/// Whether these cells are a header by their words.
pub fn is_known(cells: &[String], below: &[SampleRow], names: Names) -> bool {
    let any = |test: &dyn Fn(&str) -> bool| cells.iter().any(|cell| test(cell));
    let is_value = |cell: &str| is_among(cell, names.usual_values());
    let [first, second, others @ ..] = cells else {
        return names.table != Table::Edges
            && any(&|cell| names.is_value(cell))
            && below.iter().all(|row| row.len() == 1);
    };
    if cells[1..].iter().all(String::is_empty) {
        return false;
    }
    let properties =
        cells.iter().filter(|cell| cell.len() > 1 && is_property(cell) && !recurs(cell, below));
    let is_export =
        Database::of(cells).is_some() || (!others.is_empty() && properties.take(2).count() == 2);
    if is_export || any(&|cell| names.is_flagged(cell)) || is_made_up(cells, below) {
        return true;
    }
    if names.table == Table::Edges {
        // `node1 node2` and `start end` may be ids.
        let is_sure = |cell: &str| stem(cell).is_none() && is_among(cell, usual::SOURCES);
        let ends = usual::ends(cells).map(|(source, target)| (&cells[source], &cells[target]));
        let is_target = |cell: &str| is_value(cell) || is_among(cell, usual::NEIGHBOURS);
        return ends.is_some_and(|(source, target)| {
            is_sure(source) || !(recurs(source, below) || recurs(target, below))
        }) || others.iter().any(|cell| is_among(cell, usual::WEIGHTS))
            || (is_among(second, usual::WEIGHTS) && (is_sure(first) || is_value(first)))
            || (is_id(first) && (any(&is_target) || (is_id(second) && !recurs(first, below))));
    }
    // A label may well be called `y` or `topic`.
    let is_heading = |cell: &str| is_value(cell) && cell.len() > 1 && !recurs(cell, below);
    let could_be_an_id = has_digit(first);
    is_id(first)
        || (any(&is_value) && any(&|cell| is_among(cell, usual::SURE_IDS)))
        || (any(&is_heading) && !could_be_an_id)
}

/// Whether the first row differs from the rest as a header of unknown words would.
pub fn stands_out(rows: &[SampleRow], table: Table) -> bool {
    let [first, rest @ ..] = rows else { return false };
    let all = |column: usize, test: &dyn Fn(&str) -> bool| {
        !rest.is_empty() && rest.iter().all(|row| row.get(column).is_some_and(|cell| test(cell)))
    };
    let heads = |column: usize| {
        let is_numeric = |cell: &str| has_digit(cell) && is_number(cell);
        let Some(cell) = first.get(column) else { return false };
        (!is_numeric(cell) && all(column, &is_numeric))
            || (rest.len() >= TELLING_ROWS
                && !has_digit(cell)
                && all(column, &has_digit)
                && !recurs(cell, rest))
    };
    // A bad value in the first row of data must stay an error.
    let last = first.len() - 1;
    let heads_values =
        last > 0 && is_word(&first[last]) && !recurs(&first[0], rest) && all(last, &is_number);
    // pandas numbers the columns of a frame that has no names.
    let counts_up = last > 0 && first.iter().zip(0u32..).all(|(cell, at)| *cell == at.to_string());
    let is_telling = rest.len() >= TELLING_ROWS;
    match table {
        _ if is_index(&first[0]) && all(0, &|cell| !cell.is_empty()) => {
            table != Table::Edges || last > 1
        }
        _ if counts_up && is_telling && all(0, &is_word) => true,
        Table::Edges => {
            (heads(0) && heads(1))
                || (last > 1 && heads_values && is_telling && !recurs(&first[1], rest))
        }
        Table::Features if counts_up && last > 2 => {
            !rest.iter().zip(1u32..).all(|(row, at)| row[0] == at.to_string())
        }
        Table::Features | Table::Years => heads(0) || heads_values,
        _ => last > 0 && (heads(0) || (heads_values && is_telling)),
    }
}
