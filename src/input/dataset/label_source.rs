//! Finds which columns of the content the labels were read from.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use crate::input::columns;
use crate::input::columns::shape::RowShape;
use crate::input::files::opener::first_bytes;
use crate::input::formats::head::Head;
use crate::input::formats::header;
use crate::input::names::expected::Names;
use crate::input::names::usual;
use crate::input::names::withheld::Withheld;
use crate::input::values::words::{is_bit, plain_number};

/// Whether two files are one, or copies, as far as their lengths and first bytes tell.
pub fn are_copies(a: &Path, b: &Path) -> bool {
    let start = |path: &Path| {
        let file = File::open(path).ok()?;
        Some((file.metadata().ok()?.len(), first_bytes(file, 1 << 16, path).ok()?))
    };
    start(a) == start(b)
}

/// What is withheld from a table of content. `labels` is the head of the labels, if they have one.
pub fn withheld(labels: Option<&Head>, is_same_table: bool, names: Names) -> Withheld {
    // Names such as `1` and `V2` say nothing outside their own table.
    let is_telling = |name: &String| {
        name.contains(char::is_alphabetic)
            && labels.is_none_or(|head| !header::is_made_up(&head.names, &head.sample))
    };
    let by_name = |name: Option<&String>| {
        name.filter(|name| is_telling(name))
            .map_or_else(Withheld::default, |name| Withheld::named(name))
    };
    let chosen = labels.and_then(|head| Some((head, columns::choose(head, names).ok()?.shape)));
    match chosen {
        Some((head, RowShape::Property(column))) => {
            let mut withheld = by_name(head.names.get(column));
            withheld.position = is_same_table.then_some(column);
            withheld
        }
        Some((head, RowShape::Marks(columns))) => {
            let classes = columns.into_iter().map(|column| head.names[column].clone());
            let mut withheld = Withheld::default();
            withheld.classes = classes.filter(|name| is_same_table || is_telling(name)).collect();
            withheld
        }
        _ => by_name(names.inputs.label_column.as_ref()),
    }
}

/// The columns of `features` that have the name of a class.
pub fn named_after<'a>(features: &Head, classes: impl Iterator<Item = &'a str>) -> Vec<usize> {
    let classes: HashSet<_> =
        classes.filter(|class| class.contains(char::is_alphabetic)).map(usual::plain).collect();
    (0..features.names.len())
        .filter(|&column| classes.contains(&usual::plain(&features.names[column])))
        .collect()
}

/// Whether those columns are the one-hot form of so many classes, perhaps without the first.
pub fn are_one_hot(features: &Head, columns: &[usize], classes: usize) -> bool {
    let is_one_hot = |row: &Vec<String>| {
        let cells =
            columns.iter().filter_map(|&column| row.get(column)).filter(|cell| !cell.is_empty());
        cells.clone().all(|cell| is_bit(cell))
            && cells.filter(|cell| plain_number(cell) == Some(1.0)).count() <= 1
    };
    columns.len() + 1 >= classes && features.sample.iter().all(is_one_hot)
}
