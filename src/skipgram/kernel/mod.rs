//! The gradient steps of Skip-gram with negative sampling, on rows of 16-bit fixed point.
//!
//! A centre `u` and a target `v` that are a pair have the loss `-log σ(u·v)`, and as a negative
//! `-log σ(-u·v)`. With `g = σ(-u·v)` for a pair and `g = -σ(u·v)` for a negative, descent moves
//! `u` by `g v` and `v` by `g u`. Rows are reached through pointers because a step may name one row
//! twice, and because threads train disjoint rows of one table.
#![allow(unsafe_code)]
// Indexed loops of fixed length are what the compiler unrolls into registers.
#![allow(clippy::needless_range_loop)]

pub mod block;
pub mod single;
#[cfg(test)]
mod tests;

use fearless_simd::prelude::*;

/// Rows are padded with zeros to a multiple of this, one of the widest vectors.
pub const ROW_STEP: usize = 32;

/// The most 32-bit lanes in a vector.
const LANES: usize = 16;

/// # Safety
/// `from` must be valid for reading a whole vector.
#[inline(always)]
unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element) -> V {
    // SAFETY: the caller's promise.
    V::load_array(simd, unsafe { from.cast::<V::Array>().read() })
}

/// # Safety
/// `to` must be valid for writing a whole vector.
#[inline(always)]
unsafe fn store<S: Simd, V: SimdBase<S>>(vector: V, to: *mut V::Element) {
    // SAFETY: the caller's promise.
    unsafe { to.cast::<V::Array>().write(vector.to_array()) }
}
