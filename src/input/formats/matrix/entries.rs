//! Passes on the entries of a matrix, whose nodes are known by their row.

use std::collections::HashSet;

use super::numbers::Numbers;
use crate::data::dense::MOST_COLUMNS;
use crate::error::Result;
use crate::input::emit::context::RowIds;
use crate::input::emit::emitter::Emitter;
use crate::input::emit::pieces::read_pieces;
use crate::input::limits;
use crate::input::record::Table;

/// About so many values of a dense matrix make a piece of work.
const PIECE_VALUES: u64 = 1 << 15;

/// Calls `emit` with the id of a row.
#[inline]
pub fn with_id(
    out: &mut Emitter,
    row: u64,
    emit: impl FnOnce(&mut Emitter, &str) -> Result<()>,
) -> Result<()> {
    match &out.context.row_ids {
        RowIds::Numbered { first } => emit(out, itoa::Buffer::new().format(row + first)),
        RowIds::Listed { text, bounds } => match bounds.get(row as usize..) {
            Some(&[start, end, ..]) => emit(out, &text[start..end]),
            _ => {
                Err(out.fault(format!("has more rows than the {} ids of `ids`", bounds.len() - 1)))
            }
        },
    }
}

/// Passes on the edge between two rows.
#[inline]
pub fn row_edge(out: &mut Emitter, source: u64, target: u64, weight: f32) -> Result<()> {
    if let RowIds::Numbered { first } = out.context.row_ids
        && let [Ok(source), Ok(target)] = [source, target].map(|row| u32::try_from(row + first))
    {
        return out.numbered_edge([source, target], weight);
    }
    with_id(out, source, |out, source| {
        with_id(out, target, |out, target| out.edge(source, target, weight))
    })
}

/// Declares the nodes that a header counts. Call it after the entries, which vouch for the count.
pub fn declare_rows(out: &mut Emitter, rows: u64, entries: u64) -> Result<()> {
    let most = limits::declared_nodes(entries);
    if rows > most {
        return Err(out.fault(format!("declares {rows} nodes; its size allows at most {most}")));
    }
    (0..rows).try_for_each(|row| with_id(out, row, |out, node| out.declare(node)))
}

/// The size of a matrix, checked against what it is read as.
pub struct Matrix {
    pub rows: u64,
    columns: u64,
    /// The rows with an entry, of a sparse column of labels. The others are of class 0.
    labelled: Option<HashSet<u32>>,
}

impl Matrix {
    pub fn new(out: &mut Emitter, rows: u64, columns: u64) -> Result<Self> {
        let size = format!("{rows} x {columns}");
        let fault = match &out.context.row_ids {
            _ if rows.max(columns) > limits::MATRIX_SIDE => {
                format!("is over the limit of {} a side", limits::MATRIX_SIDE)
            }
            _ if out.table == Table::Edges && rows != columns => "must be square for edges".into(),
            RowIds::Listed { bounds, .. } if bounds.len() as u64 != rows + 1 => {
                format!("does not fit the {} ids of `ids`", bounds.len() - 1)
            }
            _ if columns != 1
                && !matches!(out.table, Table::Edges | Table::Features | Table::Labels) =>
            {
                format!("can't be read as {}", out.table.name())
            }
            _ => {
                out.reading.how += &format!(", {size}");
                return Ok(Self { rows, columns, labelled: None });
            }
        };
        Err(out.fault(format!("a matrix of {size} {fault}")))
    }

    /// The matrix, as one that does not store its zeros.
    pub fn sparse(self, out: &Emitter) -> Self {
        Self {
            labelled: (out.table == Table::Labels && self.columns == 1).then(HashSet::new),
            ..self
        }
    }

    /// Passes on the rows that its so many entries left out.
    pub fn finish(self, out: &mut Emitter, entries: u64) -> Result<()> {
        declare_rows(out, self.rows, entries)?;
        let Some(labelled) = self.labelled else { return Ok(()) };
        let mut zeros = (0..self.rows).filter(|&row| !labelled.contains(&(row as u32)));
        zeros.try_for_each(|row| with_id(out, row, |out, node| scalar(out, node, 0.0)))
    }

    /// Passes on the value at a zero-based place.
    #[inline]
    pub fn entry(&mut self, out: &mut Emitter, row: u64, column: u64, value: f64) -> Result<()> {
        if row >= self.rows || column >= self.columns {
            let Self { rows, columns, .. } = self;
            return Err(out.fault(format!("an entry lies outside the {rows} x {columns} matrix")));
        }
        match out.table {
            Table::Labels if self.columns > 1 && value != 1.0 && value != 0.0 => {
                Err(out.fault(format!("a matrix of labels must hold 0 or 1, not {value}")))
            }
            Table::Edges | Table::Features if value == 0.0 => Ok(()),
            Table::Edges => {
                let weight = matrix_weight(out, value);
                row_edge(out, row, column, weight)
            }
            Table::Features => {
                with_id(out, row, |out, node| out.nth_feature(node, column, value as f32))
            }
            _ if self.columns == 1 => {
                self.labelled.iter_mut().for_each(|rows| _ = rows.insert(row as u32));
                with_id(out, row, |out, node| scalar(out, node, value))
            }
            _ if value == 0.0 => Ok(()),
            _ => with_id(out, row, |out, node| out.property(node, &column.to_string())),
        }
    }

    /// Reads every value, stored row after row or column after column.
    pub fn read_dense(
        mut self,
        out: &mut Emitter,
        values: &mut Numbers,
        by_column: bool,
    ) -> Result<()> {
        let has_vectors = out.table == Table::Features && values.kind.is_number() && !by_column;
        if has_vectors && (1..=MOST_COLUMNS as u64).contains(&self.columns) {
            return self.read_vectors(out, values);
        }
        let entries = self.rows * self.columns;
        let (mut outer, mut inner) = (0, 0);
        for _ in 0..entries {
            let (row, column) = if by_column { (inner, outer) } else { (outer, inner) };
            self.entry(out, row, column, values.number()?)?;
            inner += 1;
            if inner == if by_column { self.rows } else { self.columns } {
                (outer, inner) = (outer + 1, 0);
            }
        }
        self.finish(out, entries)
    }

    /// Reads features that are stored row after row.
    fn read_vectors(&self, out: &mut Emitter, values: &mut Numbers) -> Result<()> {
        let kind = values.kind;
        let step = PIECE_VALUES / self.columns;
        let mut starts = (0..self.rows).step_by(step as usize);
        let next = || {
            let count = |first: u64| (step.min(self.rows - first) * self.columns) as usize;
            starts.next().map(|first| Ok((first, values.bytes(count(first))?))).transpose()
        };
        let parse = |out: &mut Emitter, (): &mut (), (first, bytes): &(u64, Vec<u8>)| {
            let floats = kind.floats(bytes);
            (*first..).zip(floats.chunks(self.columns as usize)).try_for_each(|(row, vector)| {
                with_id(out, row, |out, node| out.vector(node, 0, vector))
            })
        };
        read_pieces(out, &mut (), next, |_, (), _| {}, parse)
    }

    /// Reads compressed sparse rows, or columns. Without `values`, every entry is 1.
    pub fn read_compressed(
        self,
        out: &mut Emitter,
        [pointers, indices]: [&mut Numbers; 2],
        mut values: Option<&mut Numbers>,
        by_column: bool,
    ) -> Result<()> {
        let lanes = if by_column { self.columns } else { self.rows };
        let mut matrix = self.sparse(out);
        let mut start = pointers.index()?;
        for outer in 0..lanes {
            let end = pointers.index()?;
            if end < start {
                return Err(out.fault("the sparse matrix's pointers are out of order"));
            }
            for _ in start..end {
                let inner = indices.index()?;
                let (row, column) = if by_column { (inner, outer) } else { (outer, inner) };
                let value = values.as_mut().map_or(Ok(1.0), |values| values.number())?;
                matrix.entry(out, row, column, value)?;
            }
            start = end;
        }
        matrix.finish(out, start.saturating_add(lanes))
    }
}

/// The weight for a matrix's value, which counts only if the user asked for weights.
pub fn matrix_weight(out: &mut Emitter, value: f64) -> f32 {
    out.reading.weighted = out.inputs.weighted;
    if out.inputs.weighted {
        return value as f32;
    }
    if value != 1.0 {
        out.notice("the values are unused; `weighted` makes them weights");
    }
    1.0
}

/// Passes on a label or a year that is stored as a number.
fn scalar(out: &mut Emitter, node: &str, value: f64) -> Result<()> {
    match value as i32 {
        _ if value.is_nan() => out.declare(node),
        whole if f64::from(whole) == value => out.property(node, itoa::Buffer::new().format(whole)),
        _ => out.property(node, &value.to_string()),
    }
}
