//! Large zeroed arrays that are read at random.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::error::{Error, Result};

/// A zeroed, page-aligned array on huge pages where the system has them. Only the pages that are
/// touched become resident, and dropping it returns them to the system at once.
pub struct Pages<T> {
    map: MmapMut,
    item: PhantomData<T>,
}

impl<T: Pod> Pages<T> {
    /// `len` zeros.
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len * size_of::<T>();
        let map = MmapMut::map_anon(bytes).map_err(|error| {
            Error::failed(format!("the system refused {bytes} bytes: {error}; lower `memory`"))
        })?;
        // Only a hint: ordinary pages give the same result, more slowly.
        #[cfg(target_os = "linux")]
        map.advise(memmap2::Advice::HugePage).ok();
        Ok(Self { map, item: PhantomData })
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.map)
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.map)
    }
}

/// Makes the allocator hand large blocks back to the system when they are freed. Left alone, glibc
/// keeps up to 64 MiB of them for each thread, which no budget could foresee.
#[allow(unsafe_code, unused_variables)]
pub fn return_freed_blocks_above(bytes: usize) {
    let bytes = bytes.clamp(512 << 10, 32 << 20) as i32;
    // SAFETY: these calls only set numbers in the allocator, under its own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, bytes);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * bytes);
    }
}

/// Hands the allocator's free pages back to the system.
#[allow(unsafe_code)]
pub fn trim() {
    // SAFETY: it touches only free blocks, under the allocator's own lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
