//! Matrix Market files.

use super::entries::Matrix;
use crate::error::Result;
use crate::input::emit::emitter::Emitter;
use crate::input::files::text::{excerpt, is_comment};
use crate::input::record::Table;

/// What the first line says.
struct Banner {
    dense: bool,
    pattern: bool,
    symmetric: bool,
}

/// The matrix that the size line announces, and how far its entries have come.
struct Body {
    matrix: Matrix,
    promised: u64,
    found: u64,
    /// The place of a dense matrix's next value.
    next: (u64, u64),
}

pub fn read(out: &mut Emitter) -> Result<()> {
    out.reading.how = "Matrix Market".into();
    let (mut banner, mut body) = (None, None);
    out.for_each_line(|out, line| {
        match (&banner, &mut body) {
            (None, _) => banner = Some(Banner::parse(out, line)?),
            _ if is_comment(line) => {}
            (Some(banner), None) => body = Some(Body::parse(out, line, banner)?),
            (Some(banner), Some(body)) => body.entry(out, line, banner)?,
        }
        Ok(())
    })?;
    let Body { matrix, promised, found, .. } = body.ok_or_else(|| out.fault("has no size line"))?;
    if found != promised {
        return Err(out.fault(format!("promises {promised} entries but holds {found}")));
    }
    matrix.finish(out, found)
}

impl Banner {
    fn parse(out: &Emitter, line: &str) -> Result<Self> {
        match line.to_ascii_lowercase().split_ascii_whitespace().take(6).collect::<Vec<_>>()[..] {
            [
                "%%matrixmarket" | "%matrixmarket",
                "matrix",
                storage @ ("coordinate" | "array"),
                field @ ("real" | "double" | "integer" | "unsigned-integer" | "pattern"),
                symmetry @ ("general" | "symmetric"),
            ] => Ok(Self {
                dense: storage == "array",
                pattern: field == "pattern",
                symmetric: symmetry == "symmetric",
            }),
            _ => Err(out.fault("expected the banner of a real, general or symmetric matrix")),
        }
    }
}

impl Body {
    fn parse(out: &mut Emitter, line: &str, banner: &Banner) -> Result<Self> {
        let mut fields = line.split_ascii_whitespace();
        let (rows, columns) = (field(out, fields.next())?, field(out, fields.next())?);
        let matrix = Matrix::new(out, rows, columns)?.sparse(out);
        let promised = match banner {
            Banner { dense: false, .. } => field(out, fields.next())?,
            Banner { symmetric: true, .. } => rows * (rows + 1) / 2,
            _ => rows * columns,
        };
        Ok(Self { matrix, promised, found: 0, next: (0, 0) })
    }

    fn entry(&mut self, out: &mut Emitter, line: &str, banner: &Banner) -> Result<()> {
        let mut fields = line.split_ascii_whitespace();
        let (row, column) = if banner.dense {
            self.next
        } else {
            // An index of 0 wraps round, and is then refused as lying outside the matrix.
            let mut index = || field::<u64>(out, fields.next()).map(|index| index.wrapping_sub(1));
            (index()?, index()?)
        };
        let value = if banner.pattern { 1.0 } else { field(out, fields.next())? };
        self.matrix.entry(out, row, column, value)?;
        if banner.symmetric && row != column && (out.table != Table::Edges || out.inputs.directed) {
            self.matrix.entry(out, column, row, value)?;
        }
        self.found += 1;
        self.next = match row + 1 < self.matrix.rows {
            true => (row + 1, column),
            false => (if banner.symmetric { column + 1 } else { 0 }, column + 1),
        };
        Ok(())
    }
}

fn field<T: std::str::FromStr>(out: &Emitter, field: Option<&str>) -> Result<T> {
    let field = field.ok_or_else(|| out.fault("the line is too short"))?;
    field.parse().map_err(|_| out.fault(format!("{} is not a valid number here", excerpt(field))))
}
