//! Committed files mapped as arrays.
#![allow(unsafe_code)]

use std::fs::File;

use bytemuck::Pod;
use memmap2::{Mmap, UncheckedAdvice};

use super::file::FileRef;
use crate::budget::MIB;
use crate::error::{AtPath, Result};

/// What touching a range may make resident besides the range: the system maps up to a huge page
/// around each end.
pub const MAP_MARGIN: usize = 4 * MIB;

/// A read-only map of a committed file. Touched pages count as resident until they are released.
pub struct Mapped(Mmap);

impl Mapped {
    /// Maps `file`.
    pub fn open(file: &FileRef) -> Result<Self> {
        let handle = File::open(&file.path).at(&file.path)?;
        // SAFETY: djcane never changes a committed file; it only replaces or removes its name.
        Ok(Self(unsafe { Mmap::map(&handle) }.at(&file.path)?))
    }

    /// Its content.
    #[inline]
    pub fn values<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }

    /// Gives back every resident page.
    pub fn release(&self) {
        // SAFETY: the map is of a file that does not change, so a dropped page is read again
        // with the same content. A refusal only leaves the pages resident.
        unsafe { self.0.unchecked_advise(UncheckedAdvice::DontNeed) }.ok();
    }
}
