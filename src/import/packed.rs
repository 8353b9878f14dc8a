//! Chunks of cells in few bytes, for the drafts of an import.
//!
//! A chunk stores once the bits that all its cells share, and of each cell only the others. An arc
//! of an unweighted graph then takes five or six bytes, and not twelve.

use bytemuck::{Pod, Zeroable};

use crate::storage::sort::Cell;

/// For each field of the cells, the first cell's value and the bits in which any other differs.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    first: [u32; 3],
    varying: [u32; 3],
}

/// Where a field's varying bits are in the field, and in the packed cell.
#[derive(Clone, Copy)]
struct Span {
    mask: u32,
    in_field: u32,
    in_cell: u32,
}

impl Header {
    /// The span of each field, and the bytes of a packed cell.
    fn layout(self) -> ([Span; 3], usize) {
        let mut bits = 0;
        let spans = self.varying.map(|varying| {
            let in_field = varying.trailing_zeros() % u32::BITS;
            let mask = u32::MAX.unbounded_shr((varying >> in_field).leading_zeros());
            let span = Span { mask, in_field, in_cell: bits };
            bits += mask.count_ones();
            span
        });
        (spans, bits.div_ceil(8).max(1) as usize)
    }
}

/// About the most bytes that so many cells take, in chunks of a few hundred with so many `bits` each.
pub fn bytes(cells: usize, bits: u32) -> usize {
    cells * bits.div_ceil(8).clamp(1, 12) as usize + cells / 6 + 4096
}

/// The bits that tell so many numbers apart.
pub fn bits(count: usize) -> u32 {
    count.next_power_of_two().ilog2()
}

/// Appends the cells to `bytes` as one chunk.
pub fn pack(cells: &[Cell], bytes: &mut Vec<u8>) {
    let cells: &[[u32; 3]] = bytemuck::cast_slice(cells);
    let first = cells.first().copied().unwrap_or_default();
    let differ = |varying: [u32; 3], cell: &[u32; 3]| {
        std::array::from_fn(|field| varying[field] | (cell[field] ^ first[field]))
    };
    let header = Header { first, varying: cells.iter().fold([0; 3], differ) };
    let (spans, width) = header.layout();
    bytes.extend_from_slice(bytemuck::bytes_of(&header));
    let start = bytes.len();
    let end = start + width * cells.len();
    // Each cell is written as a whole word, whose end the next one overwrites.
    bytes.resize(end + size_of::<u128>(), 0);
    for (cell, at) in cells.iter().zip((start..).step_by(width)) {
        let bits = |field: usize| u64::from((cell[field] ^ first[field]) >> spans[field].in_field);
        // Only the last field can reach past 64 bits, and wide shifts are slow.
        let word = u128::from(bits(0) | bits(1) << spans[1].in_cell)
            | u128::from(bits(2)) << spans[2].in_cell;
        bytes[at..at + size_of::<u128>()].copy_from_slice(&word.to_le_bytes());
    }
    bytes.truncate(end);
}

/// The cells of one chunk.
pub fn unpack(chunk: &[u8]) -> Vec<Cell> {
    let (header, body) = chunk.split_at(size_of::<Header>());
    let header: Header = bytemuck::pod_read_unaligned(header);
    let (spans, width) = header.layout();
    // Each field is read as a whole word, which may reach past the last cell.
    let padded = [body, &[0; size_of::<u64>()]].concat();
    let mut cells = vec![Cell::zeroed(); body.len() / width];
    for (field, Span { mask, in_field, in_cell }) in spans.into_iter().enumerate() {
        let words = padded[in_cell as usize / 8..].array_windows().step_by(width);
        for (cell, word) in
            bytemuck::cast_slice_mut::<_, [u32; 3]>(&mut cells).iter_mut().zip(words)
        {
            let bits = (u64::from_le_bytes(*word) >> (in_cell % 8)) as u32 & mask;
            cell[field] = header.first[field] ^ bits << in_field;
        }
    }
    cells
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(200))]
        #[test]
        fn a_chunk_gives_its_cells_back(
            fields in prop::collection::vec(any::<[u32; 3]>(), 0..40),
            shifts in any::<[(u8, u8); 3]>(),
        ) {
            let narrowed = |field: u32, (right, left): (u8, u8)| {
                !(field.unbounded_shr(u32::from(right % 40)) << (left % 32))
            };
            let cell = |fields: &[u32; 3]| std::array::from_fn(|at| narrowed(fields[at], shifts[at]));
            let cells: Vec<Cell> = fields.iter().map(cell).map(bytemuck::cast::<[u32; 3], _>).collect();
            let mut bytes = Vec::new();
            pack(&cells, &mut bytes);
            prop_assert_eq!(unpack(&bytes), cells);
        }
    }
}
