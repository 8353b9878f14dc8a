//! Decides which files hold each table.

use std::path::{Path, PathBuf};

use super::Dataset;
use crate::error::{Error, Result};
use crate::input::layout::openalex;
use crate::input::source::{Format, Source};
use crate::input::table::{self, Names, Storage};
use crate::input::{Content, EdgeFormat, Inputs, Table, folder, paths};

impl Dataset {
    /// Finds the files and looks at their first bytes. Pipes are copied to files under `scratch`.
    /// `working` is the memory of the import, of which reading gets [a part](Self::memory).
    pub fn open(inputs: &Inputs, scratch: &Path, working: usize) -> Result<Self> {
        let (tables, pipes, held) = Default::default();
        let mut dataset = Self { inputs: inputs.clone(), tables, ids: None, pipes, working, held };
        if let Some(folder) = &inputs.folder {
            dataset.tables = folder::recognise(folder, inputs, dataset.opener(Table::Edges))?;
        }
        for table in Table::ALL.into_iter().filter(|&table| !inputs.paths(table).is_empty()) {
            dataset.tables[table as usize] = dataset.find(inputs.paths(table), scratch)?;
        }
        dataset.ids = inputs.ids.as_ref().map(|ids| dataset.keep(ids, scratch)).transpose()?;
        dataset.apply_edge_format();
        dataset.tables.iter_mut().for_each(|sources| openalex::adopt_parts(sources));
        dataset.find_labels();
        dataset.find_years()?;
        dataset.choose_content();
        dataset.check_matrices()?;
        Ok(dataset)
    }

    /// The columns to expect in a file of the table.
    fn names(&self, table: Table) -> Names<'_> {
        Names { table, inputs: &self.inputs }
    }

    /// Of a folder's features and text, keeps what was asked for, or else the features.
    fn choose_content(&mut self) {
        let inputs = &self.inputs;
        if inputs.folder_content == Content::Both {
            return;
        }
        let wants_text = inputs.folder_content == Content::Text
            || !inputs.text.is_empty()
            || !inputs.text_column.is_empty();
        let unasked = match wants_text && self.has(Table::Text) {
            true => Table::Features,
            false if self.has(Table::Features) => Table::Text,
            false => return,
        };
        if inputs.paths(unasked).is_empty() {
            self.tables[unasked as usize].clear();
        }
    }

    fn find(&mut self, given: &[PathBuf], scratch: &Path) -> Result<Vec<Source>> {
        let mut sources = Vec::new();
        for pattern in given {
            for name in paths::expand(pattern)? {
                let path = self.keep(&name, scratch)?;
                let format = Format::detect(&path, &name, self.opener(Table::Edges))?;
                sources.push(Source { name, ..Source::new(&path, format) });
            }
        }
        Ok(sources)
    }

    /// A path at which the content of `name` can be read many times.
    fn keep(&mut self, name: &Path, scratch: &Path) -> Result<PathBuf> {
        if name.is_file() {
            return Ok(name.to_owned());
        }
        if let Some((_, copy)) = self.pipes.iter().find(|(pipe, _)| pipe == name) {
            return Ok(copy.to_path_buf());
        }
        let copy = paths::spool(name, scratch)?;
        let path = copy.to_path_buf();
        self.pipes.push((name.to_owned(), copy));
        Ok(path)
    }

    fn apply_edge_format(&mut self) {
        const PAIRS: Format = Format::Table(Storage::Delimited);
        for source in &mut self.tables[Table::Edges as usize] {
            source.format = match (self.inputs.edge_format, source.format) {
                (Some(EdgeFormat::Adjlist), PAIRS) => Format::Adjacency,
                (Some(EdgeFormat::Edgelist), Format::Adjacency | Format::LinqsCites) => PAIRS,
                (_, format) => format,
            };
        }
    }

    /// The files of the first of `holders` that has a column for `table`.
    fn holder_of(&self, table: Table, holders: &[Table]) -> Option<&[Source]> {
        let has_column = |source: &Source| match source.format {
            Format::Table(storage) => {
                table::has_values(&source.path, storage, self.names(table), self.opener(table))
            }
            format => format == Format::OpenAlex,
        };
        let edges = self.has_openalex().then_some(&Table::Edges);
        let mut candidates = holders.iter().chain(edges).map(|&holder| self.sources(holder));
        // The first parts of a folder may be empty, but not all of the first few.
        candidates.find(|sources| sources.iter().take(8).any(has_column))
    }

    /// Without a table of labels, looks for the column that the user named in the content.
    fn find_labels(&mut self) {
        if self.inputs.label_column.is_some() && !self.has(Table::Labels) {
            let found = self.holder_of(Table::Labels, &[Table::Text, Table::Features]);
            self.tables[Table::Labels as usize] = found.unwrap_or_default().to_vec();
        }
    }

    /// Without a table of years, looks for a year column in the other tables about nodes.
    fn find_years(&mut self) -> Result<()> {
        if self.has(Table::Years) {
            return Ok(());
        }
        let found = self.holder_of(Table::Years, &[Table::Labels, Table::Text]);
        if let (None, Some(column)) = (found, &self.inputs.year_column) {
            return Err(Error::invalid(format!(
                "neither the labels nor the text have a column {column}; give its file with `years`"
            )));
        }
        self.tables[Table::Years as usize] = found.unwrap_or_default().to_vec();
        Ok(())
    }

    /// Notes the tables that have no column of ids, and refuses rows that can't be numbered.
    fn check_matrices(&mut self) -> Result<()> {
        for &table in &Table::ALL[1..] {
            let lacks_ids = |source: &Source| match source.format {
                Format::Table(storage) => {
                    table::lacks_ids(&source.path, storage, self.names(table), self.opener(table))
                }
                _ => source.lacks_ids,
            };
            if let Some(lacks_ids) = self.sources(table).first().map(lacks_ids) {
                self.tables[table as usize][0].lacks_ids = lacks_ids;
            }
        }
        if self.ids.is_some() && !Table::ALL.into_iter().any(|table| self.has_matrix(table)) {
            return Err(Error::invalid("`ids` names the rows of a matrix, but none was given"));
        }
        for table in Table::ALL.into_iter().skip(1) {
            if let [first @ Source { lacks_ids: true, .. }, _, ..] = self.sources(table) {
                let message = "has no column of ids, so it must be its table's only file";
                return Err(Error::in_file(&first.name, message));
            }
        }
        Ok(())
    }
}
