//! Writes a run in the formats of other tools.

mod cells;

pub use self::cells::csv_cell;
