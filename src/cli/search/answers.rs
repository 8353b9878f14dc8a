//! Prints each answer of `similar` and `recommend` as it is found, since there may be millions.

use std::mem::replace;
use std::path::Path;

use serde::Serialize;

use crate::cli::flags::with_flags;
use crate::cli::text::{Text, lines, printable};
use crate::cli::{Context, terminal};
use crate::commands::recommend::{Recommend, Recommendations};
use crate::commands::similar::Searched;
use crate::commands::{Finished, Node, Queries, Similar};
use crate::error::{Error, Result};
use crate::similar::Search;

const JSON_OPENING: &str = "[\n";

/// A node's id, labels and title. A question mark follows predicted labels.
fn cells(node: &Node) -> [String; 3] {
    let labels = node.labels.join(", ") + if node.predicted { "?" } else { "" };
    [&node.node, &labels, node.title.as_deref().unwrap_or_default()].map(printable)
}

/// A line for the query, then one for each node with its score.
fn listing<'a>(query: &Node, nodes: impl Iterator<Item = (f32, &'a Node)>) -> String {
    let nodes = nodes.map(|(score, node)| (format!("{score:6.3}"), cells(node)));
    let rows: Vec<_> = [("  from".into(), cells(query))].into_iter().chain(nodes).collect();
    let [ids, labels] = [0, 1]
        .map(|at| rows.iter().map(|row| row.1[at].chars().count()).max().unwrap_or(0).min(40));
    let line = |(score, [id, label, title]): &(String, [String; 3])| {
        format!("{score}  {id:ids$}  {label:labels$}  {title}").trim_end().to_owned() + "\n"
    };
    let none = if rows.len() == 1 { "        nothing is comparable to it\n" } else { "" };
    rows.iter().map(line).collect::<String>() + none
}

impl Text for Searched {
    fn text(&self) -> String {
        lines([format!("answered {} queries", self.queries)])
    }
}

/// Prints listings with gaps between them, or one JSON array with a row on each line.
struct Printer<'a, 'b> {
    context: &'a Context<'b>,
    separator: &'static str,
}

impl<'a, 'b> Printer<'a, 'b> {
    fn new(context: &'a Context<'b>) -> Self {
        Self { context, separator: if context.json { JSON_OPENING } else { "" } }
    }

    fn print<Row: Serialize>(
        &mut self,
        query: &Node,
        rows: &[Row],
        parts: fn(&Row) -> (f32, &Node),
    ) -> Result<()> {
        let mut text = String::new();
        if self.context.json {
            for row in rows {
                text += replace(&mut self.separator, ",\n");
                text += &serde_json::to_string(row).map_err(Error::failed)?;
            }
        } else {
            text += replace(&mut self.separator, "\n");
            text += &listing(query, rows.iter().map(parts));
        }
        self.context.write(&text)
    }

    /// Ends the listings; or, if the rows went to a file, prints what was done.
    fn finish(self, searched: &Searched, output: Option<&Path>) -> Result<()> {
        for warning in &searched.warnings {
            match self.context.is_embedded {
                true => self.context.progress.note(warning),
                false => terminal::say(&format!("djcane: {}", with_flags(warning))),
            }
        }
        if let Some(recall) = searched.recall {
            self.context.progress.note(format!(
                "an approximate index found {:.1}% of a sample's true nearest nodes; `exact` finds all",
                100.0 * recall
            ));
        }
        match (output, self.context.json, self.separator) {
            (Some(_), ..) => self.context.print(searched),
            (None, true, JSON_OPENING) => self.context.write("[]\n"),
            (None, true, _) => self.context.write("\n]\n"),
            (None, false, _) => Ok(()),
        }
    }
}

impl Context<'_> {
    pub(super) fn similar(
        &self,
        run: &Finished,
        queries: &Queries,
        search: Search,
        output: Option<&Path>,
    ) -> Result<()> {
        let mut printer = Printer::new(self);
        let searched = match output {
            Some(output) => run.write_similar(queries, search, output)?,
            None => run.similar(queries, search, |Similar { query, nearest }| {
                printer.print(&query, &nearest, |row| (row.similarity, &row.node))
            })?,
        };
        printer.finish(&searched, output)
    }

    pub(super) fn recommend(
        &self,
        run: &Finished,
        request: &Recommend,
        output: Option<&Path>,
    ) -> Result<()> {
        let mut printer = Printer::new(self);
        let searched = match output {
            Some(output) => run.write_recommendations(request, output)?,
            None => run.recommend(request, |Recommendations { query, best }| {
                printer.print(&query, &best, |row| (row.score, &row.node))
            })?,
        };
        printer.finish(&searched, output)
    }
}
