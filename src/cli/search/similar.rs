//! Prints each answer of `similar` as it is found, since a file of ids may have millions.

use std::mem::replace;

use crate::cli::Context;
use crate::cli::text::{Text, printable};
use crate::commands::{Finished, Node, Queries, Similar};
use crate::error::{Error, Result};
use crate::similar::Search;

/// A node's id, labels and title. A question mark follows predicted labels.
fn cells(node: &Node) -> [String; 3] {
    let labels = node.labels.join(", ") + if node.predicted { "?" } else { "" };
    [&node.node, &labels, node.title.as_deref().unwrap_or_default()].map(printable)
}

impl Text for Similar {
    fn text(&self) -> String {
        let near =
            self.nearest.iter().map(|it| (format!("{:6.3}", it.similarity), cells(&it.node)));
        let rows: Vec<_> =
            [("  from".into(), cells(&self.query))].into_iter().chain(near).collect();
        let width =
            |at: usize| rows.iter().map(|row| row.1[at].chars().count()).max().unwrap_or(0).min(40);
        let (ids, labels) = (width(0), width(1));
        let line = |(score, [id, label, title]): &(String, [String; 3])| {
            format!("{score}  {id:ids$}  {label:labels$}  {title}").trim_end().to_owned() + "\n"
        };
        let none =
            if self.nearest.is_empty() { "        nothing is comparable to it\n" } else { "" };
        rows.iter().map(line).collect::<String>() + none
    }
}

impl Context<'_> {
    pub(super) fn similar(&self, run: &Finished, queries: &Queries, search: Search) -> Result<()> {
        if self.json {
            return self.similar_as_json(run, queries, search);
        }
        let mut gap = "";
        run.similar(queries, search, |similar| {
            self.write(&(replace(&mut gap, "\n").to_owned() + &similar.text()))
        })
    }

    /// One array, with a row on each line.
    fn similar_as_json(&self, run: &Finished, queries: &Queries, search: Search) -> Result<()> {
        const OPENING: &str = "[\n";
        let mut before = OPENING;
        run.similar(queries, search, |similar| {
            let mut text = String::new();
            for near in &similar.nearest {
                text += replace(&mut before, ",\n");
                text += &serde_json::to_string(near).map_err(Error::failed)?;
            }
            self.write(&text)
        })?;
        self.write(if before == OPENING { "[]\n" } else { "\n]\n" })
    }
}
