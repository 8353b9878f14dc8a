//! One pass over the rows of a table, on all threads.

use super::mapping::{Mapping, RowState};
use crate::error::Result;
use crate::input::emit::bookmark::{EarlierRows, RowPosition};
use crate::input::emit::emitter::Emitter;
use crate::input::emit::pieces::{Carried, read_pieces};
use crate::input::formats::delimited::Carry;
use crate::input::formats::row::{Cell, Row};
use crate::input::formats::rows::{Rows, TablePiece};

/// What one piece leaves to the next.
struct State {
    carry: Carry,
    earlier_rows: EarlierRows,
}

impl Carried for State {
    fn guess(&self) -> Self {
        Self { carry: self.carry.guess(), earlier_rows: self.earlier_rows.clone() }
    }

    fn is_as_guessed(&self, guess: &Self) -> bool {
        self.carry.is_as_guessed(&guess.carry) && self.earlier_rows == guess.earlier_rows
    }
}

/// What the rows from `line` on begin with.
fn row_state(earlier_rows: &mut EarlierRows, line: u64) -> RowState {
    RowState {
        number: earlier_rows.line_lead.map_or(0, |lead| line.wrapping_sub(lead)),
        vector_lengths: std::mem::take(&mut earlier_rows.vector_lengths),
        values: Vec::new(),
    }
}

#[inline]
fn emit(
    out: &mut Emitter,
    mapping: &Mapping,
    state: &mut RowState,
    (row, line): (Row, u64),
) -> Result<()> {
    out.line = line;
    match row {
        Row::Texts(cells) => mapping.emit(out, state, |column| Cell::Text(cells[column])),
        Row::Cells(cells) => mapping.emit(out, state, |column| cells[column]),
        Row::Node(node) => out.mention(node),
        Row::Header => {
            out.notice("lines that repeat the header were skipped");
            Ok(())
        }
    }
}

/// Passes on the records of `rows`, which begin at `position` if an earlier reading got there.
pub fn read(
    out: &mut Emitter,
    mapping: &Mapping,
    Rows { next_piece, parser, carry }: Rows,
    position: Option<RowPosition>,
) -> Result<()> {
    let mut state = State { carry, earlier_rows: EarlierRows::default() };
    if let Some(position) = position {
        state.earlier_rows = position.earlier_rows;
        out.reading = position.reading;
    }
    let set_position = |out: &mut Emitter, state: &State, piece: &TablePiece| {
        if state.carry.is_between_rows() {
            out.tracker.set_position(RowPosition {
                pass: mapping.pass,
                pass_memory: mapping.pass_memory,
                line: piece.numbers().start,
                earlier_rows: state.earlier_rows.clone(),
                reading: out.reading.clone(),
            });
        }
    };
    let parse = |out: &mut Emitter, state: &mut State, piece: &TablePiece| {
        let lines = piece.numbers();
        let mut rows = row_state(&mut state.earlier_rows, lines.start);
        parser.parse(&mut state.carry, piece, |row, line| {
            emit(out, mapping, &mut rows, (row, line))
        })?;
        state.earlier_rows = EarlierRows {
            line_lead: mapping.numbers_rows().then(|| lines.end.wrapping_sub(rows.number)),
            vector_lengths: rows.vector_lengths,
        };
        Ok(())
    };
    read_pieces(out, &mut state, next_piece, set_position, parse)?;
    // What is left is one last line.
    parser.finish(state.carry, &mut |row, line| {
        let mut rows = row_state(&mut state.earlier_rows, line + 1);
        emit(out, mapping, &mut rows, (row, line))
    })
}
