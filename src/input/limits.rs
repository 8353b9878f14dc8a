//! Limits set above real use, past which a file is refused.

use crate::budget::MIB;

/// The bytes in a line, or in a quoted record of several lines.
pub const LINE_BYTES: usize = 32 * MIB;

/// The bytes in an id, a label or a feature's name.
pub const NAME_BYTES: usize = u16::MAX as usize;

/// The columns of a table.
pub const COLUMNS: usize = 2_000_000;

/// The lists and objects around a JSON value, or the elements around one of XML.
pub const NESTING: usize = 100;

/// The rows or columns of a matrix, since nodes are numbered in 32 bits.
pub const MATRIX_SIDE: u64 = u32::MAX as u64;

/// The bytes in the header of a NumPy array, or in one of its strings.
pub const ARRAY_TEXT_BYTES: usize = 1 << 16;

/// The files in a zip archive.
pub const ARCHIVE_FILES: usize = 100_000;

/// The most bytes that an archive of `bytes` may unpack to. Tables shrink about tenfold.
pub fn unpacked_bytes(bytes: u64) -> u64 {
    bytes.saturating_mul(100).saturating_add(256 << 20)
}

/// The most nodes that a header may declare beside so many records. A bare claim of billions
/// would keep the importer busy for hours.
pub fn declared_nodes(records: u64) -> u64 {
    records.saturating_mul(100).saturating_add(1 << 20).min(MATRIX_SIDE)
}
