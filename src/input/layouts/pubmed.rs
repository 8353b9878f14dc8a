//! The `.tab` files of Pubmed-Diabetes.

use crate::error::Result;
use crate::input::emit::emitter::Emitter;
use crate::input::files::text::excerpt;
use crate::input::record::Table;

const HEADER_LINES: usize = 2;

pub fn read(out: &mut Emitter) -> Result<()> {
    out.reading.how = "Pubmed-Diabetes table".into();
    let mut lines = 0;
    out.for_each_line(|out, line| {
        lines += 1;
        match out.table {
            _ if lines <= HEADER_LINES => Ok(()),
            Table::Edges => citation(out, line),
            Table::Features | Table::Labels => paper(out, line),
            _ => Err(out.unsuited("a Pubmed-Diabetes table")),
        }
    })
}

fn citation(out: &mut Emitter, line: &str) -> Result<()> {
    let mut papers = line.split('\t').filter_map(|field| field.strip_prefix("paper:"));
    match (papers.next(), papers.next(), papers.next()) {
        (Some(citing), Some(cited), None) => out.edge(citing, cited, 1.0),
        _ => Err(out.fault("expected a number, paper:ID, a bar and paper:ID")),
    }
}

fn paper(out: &mut Emitter, line: &str) -> Result<()> {
    let mut fields = line.split('\t');
    let node = fields.next().unwrap_or_default();
    out.whole_row(node, 0, |out| {
        fields.try_for_each(|field| match (field.split_once('='), out.table) {
            (None, _) => Err(out.fault(format!("expected name=value, not {}", excerpt(field)))),
            (Some(("label", class)), Table::Labels) => out.property(node, class),
            (Some(("label" | "summary", _)), _) | (_, Table::Labels) => Ok(()),
            (Some((term, value)), _) => out.feature(node, term, out.number("value", value)?),
        })
    })
}
