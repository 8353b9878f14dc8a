//! The `.cites` and `.content` files of Cora and CiteSeer.

use crate::error::Result;
use crate::input::emit::emitter::Emitter;
use crate::input::files::text::is_comment;
use crate::input::record::Table;

pub fn read_cites(out: &mut Emitter) -> Result<()> {
    if out.table != Table::Edges {
        return Err(out.unsuited("a .cites file"));
    }
    out.reading.how = "LINQS citations, cited paper first".into();
    out.for_each_line(|out, line| {
        let mut fields = line.split_ascii_whitespace();
        match (fields.next(), fields.next(), fields.next()) {
            _ if is_comment(line) && out.reading.records == 0 => Ok(()),
            (Some(cited), Some(citing), None) => out.edge(citing, cited, 1.0),
            _ => Err(out.fault("expected a cited and a citing paper")),
        }
    })
}

pub fn read_content(out: &mut Emitter) -> Result<()> {
    if !matches!(out.table, Table::Features | Table::Labels) {
        return Err(out.unsuited("a .content file"));
    }
    out.reading.how = "LINQS content: id, words, class".into();
    let mut first_width = None;
    out.for_each_line(|out, line| {
        if is_comment(line) && first_width.is_none() {
            return Ok(());
        }
        let mut fields = line.split_ascii_whitespace();
        let width = fields.clone().count();
        let expected = *first_width.get_or_insert(width.max(2));
        let ends = fields.next().zip(fields.next_back()).filter(|_| width == expected);
        let Some((node, class)) = ends else {
            return Err(out.fault(format!("expected {expected} fields but found {width}")));
        };
        match out.table {
            Table::Labels => out.property(node, class),
            _ => out.numbered_features(node, fields),
        }
    })
}
