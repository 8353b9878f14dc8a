//! Lines of a node and then its neighbours, or, as in gat2vec, its attributes or labels.

use crate::error::Result;
use crate::input::Table;
use crate::input::job::Job;
use crate::input::text::is_comment;

pub fn read(job: &mut Job) -> Result<()> {
    if !matches!(job.table, Table::Edges | Table::Features | Table::Labels) {
        return Err(job.unsuited("an adjacency list"));
    }
    job.reading.how = "adjacency list".into();
    let (mut has_begun, mut commas) = (false, job.table == Table::Labels);
    job.for_each_line(|job, line| {
        // Once data has begun, `#tag a` is a node while `# a remark` is still a comment.
        if is_comment(line) && (!has_begun || line.len() == 1 || line[1..].starts_with(' ')) {
            return Ok(());
        }
        // The first line with two fields shows whether commas separate them.
        if !has_begun || job.reading.records == 0 {
            commas |= line.contains(',') && !line.replace(", ", ",").contains([' ', '\t']);
        }
        has_begun = true;
        let separates = |letter| letter == ' ' || letter == '\t' || (commas && letter == ',');
        let mut fields = line.split(separates).filter(|field| !field.is_empty());
        let Some(node) = fields.next() else { return Ok(()) };
        job.row(node, |job| fields.try_for_each(|field| job.property(node, field)))
    })
}
