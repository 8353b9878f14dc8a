//! Matrices, whose nodes are known by their row.

mod ids;
pub mod market;
pub mod matlab;
mod numbers;
pub mod numpy;

pub use self::ids::RowIds;
use self::numbers::Numbers;
use super::job::Job;
use super::{Table, limits};
use crate::error::Result;

/// Calls `emit` with the id of a row.
#[inline]
pub fn with_id(
    job: &mut Job,
    row: u64,
    emit: impl FnOnce(&mut Job, &str) -> Result<()>,
) -> Result<()> {
    match job.row_ids {
        RowIds::Numbered { first } => emit(job, itoa::Buffer::new().format(row + first)),
        RowIds::Listed { text, bounds } => match bounds.get(row as usize..) {
            Some(&[start, end, ..]) => emit(job, &text[start..end]),
            _ => {
                Err(job.fault(format!("has more rows than the {} ids of `ids`", bounds.len() - 1)))
            }
        },
    }
}

/// Passes on the edge between two rows.
pub fn edge(job: &mut Job, source: u64, target: u64, weight: f32) -> Result<()> {
    with_id(job, source, |job, source| {
        with_id(job, target, |job, target| job.edge(source, target, weight))
    })
}

/// Declares the nodes that a header counts. Call it after the entries, which vouch for the count.
pub fn declare_rows(job: &mut Job, rows: u64, entries: u64) -> Result<()> {
    let most = limits::declared_nodes(entries);
    if rows > most {
        return Err(job.fault(format!("declares {rows} nodes; its size allows at most {most}")));
    }
    (0..rows).try_for_each(|row| with_id(job, row, |job, node| job.declare(node)))
}

/// The size of a matrix, checked against what it is read as.
#[derive(Clone, Copy)]
pub struct Matrix {
    rows: u64,
    columns: u64,
}

impl Matrix {
    pub fn new(job: &mut Job, rows: u64, columns: u64) -> Result<Self> {
        let size = format!("{rows} x {columns}");
        let fault = match job.row_ids {
            _ if rows.max(columns) > limits::MATRIX_SIDE => {
                format!("is over the limit of {} a side", limits::MATRIX_SIDE)
            }
            _ if job.table == Table::Edges && rows != columns => "must be square for edges".into(),
            RowIds::Listed { bounds, .. } if bounds.len() as u64 != rows + 1 => {
                format!("does not fit the {} ids of `ids`", bounds.len() - 1)
            }
            _ if columns != 1
                && !matches!(job.table, Table::Edges | Table::Features | Table::Labels) =>
            {
                format!("can't be read as {}", job.table.name())
            }
            _ => {
                job.reading.how += &format!(", {size}");
                return Ok(Self { rows, columns });
            }
        };
        Err(job.fault(format!("a matrix of {size} {fault}")))
    }

    /// Passes on the value at a zero-based place.
    #[inline]
    pub fn entry(self, job: &mut Job, row: u64, column: u64, value: f64) -> Result<()> {
        if row >= self.rows || column >= self.columns {
            let Self { rows, columns } = self;
            return Err(job.fault(format!("an entry lies outside the {rows} x {columns} matrix")));
        }
        match job.table {
            Table::Labels if self.columns > 1 && value != 1.0 && value != 0.0 => {
                Err(job.fault(format!("a matrix of labels must hold 0 or 1, not {value}")))
            }
            Table::Edges | Table::Features if value == 0.0 => Ok(()),
            Table::Edges => {
                let weight = weight(job, value);
                edge(job, row, column, weight)
            }
            Table::Features => {
                with_id(job, row, |job, node| job.nth_feature(node, column, value as f32))
            }
            _ if self.columns == 1 => with_id(job, row, |job, node| scalar(job, node, value)),
            _ if value == 0.0 => Ok(()),
            _ => with_id(job, row, |job, node| job.property(node, &column.to_string())),
        }
    }

    /// Reads every value, stored row after row or column after column.
    fn read_dense(self, job: &mut Job, values: &mut Numbers, by_column: bool) -> Result<()> {
        let entries = self.rows * self.columns;
        let (mut outer, mut inner) = (0, 0);
        for _ in 0..entries {
            let (row, column) = if by_column { (inner, outer) } else { (outer, inner) };
            self.entry(job, row, column, values.number()?)?;
            inner += 1;
            if inner == if by_column { self.rows } else { self.columns } {
                (outer, inner) = (outer + 1, 0);
            }
        }
        declare_rows(job, self.rows, entries)
    }

    /// Reads compressed sparse rows, or columns. Without `values`, every entry is 1.
    fn read_compressed(
        self,
        job: &mut Job,
        [pointers, indices]: [&mut Numbers; 2],
        mut values: Option<&mut Numbers>,
        by_column: bool,
    ) -> Result<()> {
        let lanes = if by_column { self.columns } else { self.rows };
        let mut start = pointers.index()?;
        for outer in 0..lanes {
            let end = pointers.index()?;
            if end < start {
                return Err(job.fault("the sparse matrix's pointers are out of order"));
            }
            for _ in start..end {
                let inner = indices.index()?;
                let (row, column) = if by_column { (inner, outer) } else { (outer, inner) };
                let value = values.as_mut().map_or(Ok(1.0), |values| values.number())?;
                self.entry(job, row, column, value)?;
            }
            start = end;
        }
        declare_rows(job, self.rows, start.saturating_add(lanes))
    }
}

/// The weight for a matrix's value, which counts only if the user asked for weights.
pub fn weight(job: &mut Job, value: f64) -> f32 {
    job.reading.weighted = job.inputs.weighted;
    if job.inputs.weighted {
        return value as f32;
    }
    if value != 1.0 {
        job.notice("the values are unused; `weighted` makes them weights");
    }
    1.0
}

/// Passes on a label or a year that is stored as a number.
pub fn scalar(job: &mut Job, node: &str, value: f64) -> Result<()> {
    if value == -1.0 && job.table == Table::Labels {
        job.notice("-1 was read as a class; mark unlabelled nodes with NaN");
    }
    if value.is_nan() { job.declare(node) } else { job.property(node, &value.to_string()) }
}
