//! Reading arrays from any part of a file.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytemuck::Pod;

use super::file::BUFFER;
use crate::error::{AtPath, Result};

/// Reads arrays at any position of a file, from any thread, without mapping it.
pub struct Reader {
    file: File,
    path: PathBuf,
}

impl Reader {
    /// Opens the file at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { file: File::open(path).at(path)?, path: path.to_owned() })
    }

    /// A file in `folder` that has no name, and so vanishes with the process. It can be written.
    pub fn anonymous(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).at(folder)?;
        Ok(Self { file: tempfile::tempfile_in(folder).at(folder)?, path: folder.to_owned() })
    }

    /// Writes items from position `first` of an [anonymous](Self::anonymous) file.
    pub fn write<T: Pod>(&self, first: usize, values: &[T]) -> Result<()> {
        let offset = (first * size_of::<T>()) as u64;
        self.file.write_all_at(bytemuck::cast_slice(values), offset).at(&self.path)
    }

    /// How many items of type `T` it holds.
    #[allow(clippy::len_without_is_empty)]
    pub fn len<T>(&self) -> Result<usize> {
        Ok(self.file.metadata().at(&self.path)?.len() as usize / size_of::<T>())
    }

    /// Fills `values` with the items from position `first`.
    pub fn read<T: Pod>(&self, first: usize, values: &mut [T]) -> Result<()> {
        let offset = (first * size_of::<T>()) as u64;
        self.file.read_exact_at(bytemuck::cast_slice_mut(values), offset).at(&self.path)
    }

    /// The items in `range`.
    pub fn values<T: Pod>(&self, range: Range<usize>) -> Result<Vec<T>> {
        let mut values = bytemuck::zeroed_vec(range.len());
        self.read(range.start, &mut values)?;
        Ok(values)
    }

    /// The item at `index`.
    pub fn item<T: Pod>(&self, index: usize) -> Result<T> {
        let mut item = [T::zeroed()];
        self.read(index, &mut item)?;
        Ok(item[0])
    }

    /// The items in `range`, in order, through a buffer of about `bytes`.
    pub fn cursor<T: Pod>(&self, range: Range<usize>, bytes: usize) -> Cursor<'_, T> {
        let step = (bytes / size_of::<T>()).max(1);
        Cursor { reader: self, unread: range, step, buffer: Vec::new(), next: 0 }
    }

    /// All its items in order.
    pub fn scan<T: Pod>(&self) -> Result<Cursor<'_, T>> {
        Ok(self.cursor(0..self.len::<T>()?, BUFFER))
    }
}

/// A buffered pass over part of a [`Reader`].
pub struct Cursor<'a, T> {
    reader: &'a Reader,
    unread: Range<usize>,
    step: usize,
    buffer: Vec<T>,
    next: usize,
}

impl<T: Pod> Cursor<'_, T> {
    /// The next `count` items, or `None` if fewer are left.
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<Option<&[T]>> {
        if self.next + count > self.buffer.len() {
            self.refill(count)?;
        }
        let items = self.buffer.get(self.next..self.next + count);
        self.next += items.map_or(0, <[T]>::len);
        Ok(items)
    }

    /// The next item.
    #[inline]
    #[allow(clippy::should_implement_trait, reason = "reading can fail")]
    pub fn next(&mut self) -> Result<Option<T>> {
        Ok(self.take(1)?.map(|items| items[0]))
    }

    /// The next item, if it passes `test`.
    #[inline]
    pub fn next_if(&mut self, test: impl FnOnce(&T) -> bool) -> Result<Option<T>> {
        let Some(item) = self.next()? else { return Ok(None) };
        let passes = test(&item);
        self.next -= usize::from(!passes);
        Ok(passes.then_some(item))
    }

    #[cold]
    fn refill(&mut self, count: usize) -> Result<()> {
        self.buffer.drain(..self.next);
        self.next = 0;
        let kept = self.buffer.len();
        let fresh = self.step.max(count).min(self.unread.len());
        self.buffer.reserve_exact(fresh);
        self.buffer.resize(kept + fresh, T::zeroed());
        self.reader.read(self.unread.start, &mut self.buffer[kept..])?;
        self.unread.start += fresh;
        Ok(())
    }
}
