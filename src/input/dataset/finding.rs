//! Decides which files hold each table, and what their readers must know beforehand.

use super::file::{InputFile, Inspector};
use super::folder::{self, Found};
use super::label_source::{self, are_copies};
use super::whole_table::has_property;
use crate::error::{Error, Result};
use crate::input::columns::edge_shape::references;
use crate::input::columns::ids::id_column;
use crate::input::layouts::Format;
use crate::input::names::withheld::Withheld;
use crate::input::options::{Content, EdgeFormat, Inputs};
use crate::input::record::Table;

/// The files of one table.
#[derive(Debug, Default)]
pub struct TablePlan {
    pub files: Vec<InputFile>,
    /// Whether nodes are known only by their row.
    pub lacks_ids: bool,
    /// The names in a first file that has no rows.
    pub header: Vec<String>,
    pub withheld: Withheld,
    /// Whether it lists the references of papers, and those of papers without a row are dropped.
    pub cites_within: bool,
}

/// Finds each table. Also returns what is left unused.
pub fn find(inspector: &mut Inspector) -> Result<([TablePlan; 6], Vec<String>)> {
    let inputs = inspector.inputs;
    let mut found = match &inputs.folder {
        Some(folder) => folder::recognise(folder, inspector)?,
        None => Found::default(),
    };
    for table in Table::ALL.into_iter().filter(|&table| !inputs.paths(table).is_empty()) {
        let twin = Table::ALL.into_iter().find(|&other| inputs.paths(other) == inputs.paths(table));
        let mut files = Vec::new();
        match twin.filter(|&twin| twin != table) {
            Some(twin) => files.clone_from(&found.tables[twin as usize]),
            None => inputs
                .paths(table)
                .iter()
                .try_for_each(|path| inspector.files(path).map(|more| files.extend(more)))?,
        }
        found.tables[table as usize] = files;
    }
    for files in
        found.tables.iter_mut().filter(|files| files.iter().any(|file| file.format.is_works()))
    {
        inspector.recognise_works(files)?;
    }
    for file in &mut found.tables[Table::Edges as usize] {
        file.format = match (inputs.edge_format, file.format) {
            (Some(EdgeFormat::Adjlist), Format::DELIMITED) => Format::Adjacency,
            (Some(EdgeFormat::Edgelist), Format::Adjacency | Format::LinqsCites) => {
                Format::DELIMITED
            }
            (_, format) => format,
        };
    }
    let edges = inspector.head(&found.tables[Table::Edges as usize], Table::Edges)?;
    let lists_references = edges.as_ref().is_some_and(|head| references(head).is_some());
    let is_export = edges.is_some_and(|head| head.database.is_some());
    find_property(&mut found, Table::Labels, lists_references, inspector)?;
    find_property(&mut found, Table::Years, lists_references, inspector)?;
    choose_content(&mut found, inputs);

    let mut plans = found.tables.map(|files| TablePlan { files, ..TablePlan::default() });
    plans[Table::Edges as usize].cites_within =
        lists_references && (is_export || found.lists_papers) && !inputs.keep_cited;
    withhold_labels(&mut plans, inspector)?;
    for (table, plan) in Table::ALL.into_iter().zip(&mut plans) {
        plan.examine(table, inspector)?;
    }
    if inputs.ids.is_some() && !plans.iter().any(|plan| plan.lacks_ids) {
        return Err(Error::invalid("`ids` names the rows of a matrix, but none was given"));
    }
    Ok((plans, found.notices))
}

/// Without a table of labels or years, looks for their column in the other tables about nodes.
fn find_property(
    found: &mut Found,
    table: Table,
    edges_are_papers: bool,
    inspector: &Inspector,
) -> Result<()> {
    let names = inspector.names(table);
    let flag = names.value_flags().first();
    if !found.tables[table as usize].is_empty() || (table == Table::Labels && flag.is_none()) {
        return Ok(());
    }
    let has_works = found.tables[Table::Edges as usize].iter().any(|file| file.format.is_works());
    let holders = match table {
        Table::Labels => [Table::Text, Table::Features],
        _ => [Table::Labels, Table::Text],
    };
    let mut lack = None;
    for holder in holders.into_iter().chain((edges_are_papers || has_works).then_some(Table::Edges))
    {
        let files = &found.tables[holder as usize];
        let head = inspector.head(files, table)?;
        if files.iter().any(|file| file.format.is_works())
            || head.as_ref().is_some_and(|head| has_property(head, names))
        {
            found.tables[table as usize] = files.clone();
            return Ok(());
        }
        lack = lack.or(head.map(|head| (files[0].path.clone(), head.listed(0..head.width))));
    }
    match (flag, lack) {
        _ if inspector.inputs.is_batch() => Ok(()),
        (Some(column), Some((file, columns))) => {
            let advice = format!(
                "found no column {column}; the columns are {columns}; or give its file with `{}`",
                table.name()
            );
            Err(Error::in_file(&file, advice))
        }
        (Some(column), None) if table == Table::Years => Err(Error::invalid(format!(
            "no table has a column {column}; give its file with `years`"
        ))),
        _ => Ok(()),
    }
}

/// Of a folder's features and text, keeps what was asked for, or else the features.
fn choose_content(found: &mut Found, inputs: &Inputs) {
    let [features, text] = [Table::Features, Table::Text]
        .map(|table| found.tables[table as usize].first().map(|file| &file.path));
    // What one table holds is all used.
    if inputs.folder_content == Content::Both
        || features.is_none()
        || text.is_none()
        || features == text
    {
        return;
    }
    let wants_text = inputs.folder_content == Content::Text
        || !inputs.text.is_empty()
        || !inputs.text_column.is_empty();
    let unasked = if wants_text { Table::Features } else { Table::Text };
    if inputs.paths(unasked).is_empty() {
        let files = std::mem::take(&mut found.tables[unasked as usize]);
        found.notices.push(format!(
            "{}: not used; give both `features` and `text` to use both",
            files[0].path.display()
        ));
    }
}

/// Keeps what the labels are read from out of the content.
fn withhold_labels(plans: &mut [TablePlan; 6], inspector: &Inspector) -> Result<()> {
    let labels = &plans[Table::Labels as usize].files;
    let head = inspector.head(labels, Table::Labels)?;
    let has_bytes = |file: &&InputFile| file.path.metadata().is_ok_and(|file| file.len() > 0);
    let first = labels.iter().find(has_bytes).cloned();
    for table in [Table::Features, Table::Text] {
        let plan = &mut plans[table as usize];
        let same = first.as_ref().filter(|first| {
            plan.files
                .iter()
                .filter(has_bytes)
                .take(8)
                .any(|file| are_copies(&file.path, &first.path))
        });
        if let Some(InputFile {
            path,
            format: Format::Npy | Format::MatrixMarket | Format::Adjacency | Format::Musae,
        }) = same
        {
            return Err(Error::in_file(
                path,
                format!("holds only the labels, so it can't be the {} too", table.name()),
            ));
        }
        plan.withheld =
            label_source::withheld(head.as_ref(), same.is_some(), inspector.names(Table::Labels));
    }
    Ok(())
}

impl TablePlan {
    /// Notes a header file and a lack of ids, and refuses rows that can't be numbered.
    fn examine(&mut self, table: Table, inspector: &Inspector) -> Result<()> {
        self.lacks_ids = self.files.iter().any(|file| file.format.is_matrix());
        if let Some(head) = inspector.head(&self.files, table)? {
            self.lacks_ids |= table != Table::Edges
                && matches!(id_column(&head, inspector.names(table)), Ok(None));
            if head.sample.is_empty() && self.files[0].format == Format::DELIMITED {
                self.header = head.names;
            }
        }
        match &self.files[..] {
            [first, _, ..] if self.lacks_ids && table != Table::Edges => Err(Error::in_file(
                &first.path,
                "has no column of ids, so it must be its table's only file",
            )),
            _ => Ok(()),
        }
    }
}
