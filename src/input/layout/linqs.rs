//! The `.cites` and `.content` files of Cora and CiteSeer.

use crate::error::Result;
use crate::input::Table;
use crate::input::job::Job;
use crate::input::text::is_comment;

pub fn read_cites(job: &mut Job) -> Result<()> {
    if job.table != Table::Edges {
        return Err(job.unsuited("a .cites file"));
    }
    job.reading.how = "LINQS citations, cited paper first".into();
    job.for_each_line(|job, line| {
        let mut fields = line.split_ascii_whitespace();
        match (fields.next(), fields.next(), fields.next()) {
            _ if is_comment(line) && job.reading.records == 0 => Ok(()),
            (Some(cited), Some(citing), None) => job.edge(citing, cited, 1.0),
            _ => Err(job.fault("expected a cited and a citing paper")),
        }
    })
}

pub fn read_content(job: &mut Job) -> Result<()> {
    if !matches!(job.table, Table::Features | Table::Labels) {
        return Err(job.unsuited("a .content file"));
    }
    job.reading.how = "LINQS content: id, words, class".into();
    let mut first_width = None;
    job.for_each_line(|job, line| {
        if is_comment(line) && first_width.is_none() {
            return Ok(());
        }
        let mut fields = line.split_ascii_whitespace();
        let width = fields.clone().count();
        let expected = *first_width.get_or_insert(width.max(2));
        let ends = fields.next().zip(fields.next_back()).filter(|_| width == expected);
        let Some((node, class)) = ends else {
            return Err(job.fault(format!("expected {expected} fields but found {width}")));
        };
        match job.table {
            Table::Labels => job.property(node, class),
            _ => job.numbered_features(node, fields),
        }
    })
}
