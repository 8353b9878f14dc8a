//! The `.tab` files of Pubmed-Diabetes.

use crate::error::Result;
use crate::input::Table;
use crate::input::job::Job;
use crate::input::text::excerpt;

const HEADER_LINES: usize = 2;

pub fn read(job: &mut Job) -> Result<()> {
    job.reading.how = "Pubmed-Diabetes table".into();
    let mut lines = 0;
    job.for_each_line(|job, line| {
        lines += 1;
        match job.table {
            _ if lines <= HEADER_LINES => Ok(()),
            Table::Edges => citation(job, line),
            Table::Features | Table::Labels => paper(job, line),
            _ => Err(job.unsuited("a Pubmed-Diabetes table")),
        }
    })
}

fn citation(job: &mut Job, line: &str) -> Result<()> {
    let mut papers = line.split('\t').filter_map(|field| field.strip_prefix("paper:"));
    match (papers.next(), papers.next(), papers.next()) {
        (Some(citing), Some(cited), None) => job.edge(citing, cited, 1.0),
        _ => Err(job.fault("expected a number, paper:ID, a bar and paper:ID")),
    }
}

fn paper(job: &mut Job, line: &str) -> Result<()> {
    let mut fields = line.split('\t');
    let node = fields.next().unwrap_or_default();
    job.row(node, |job| {
        fields.try_for_each(|field| match (field.split_once('='), job.table) {
            (None, _) => Err(job.fault(format!("expected name=value, not {}", excerpt(field)))),
            (Some(("label", class)), Table::Labels) => job.property(node, class),
            (Some(("label" | "summary", _)), _) | (_, Table::Labels) => Ok(()),
            (Some((term, value)), _) => job.feature(node, term, job.number("value", value)?),
        })
    })
}
