//! A numbered list of texts on disk: ids, feature names, classes or titles.

use std::cmp::Ordering;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::engine::stage::{Files, Retention, Task, TaskContext};
use crate::error::{AtPath, Result};
use crate::storage::file::{FileRef, Mark, Reader, Writer};

/// The texts end to end, and the offset of each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Strings {
    text: FileRef,
    offsets: FileRef,
    /// How many texts there are.
    pub len: usize,
    /// Their total length.
    pub bytes: usize,
}

impl Strings {
    /// The list that a stage wrote under `name`.
    pub fn new(files: &Files, name: &str, len: usize, bytes: usize) -> Self {
        let (text, offsets) =
            (files.get(&format!("{name}.text")), files.get(&format!("{name}.u64")));
        Self { text, offsets, len, bytes }
    }

    /// The list that the running task has written under `name`.
    pub fn written_by(ctx: &TaskContext, name: &str, len: usize, bytes: usize) -> Self {
        let [text, offsets] = ["text", "u64"].map(|part| ctx.file(&format!("{name}.{part}")));
        Self { text, offsets, len, bytes }
    }

    /// Declares that `task` writes such a list.
    pub fn declare(task: Task, name: &str, len: usize, bytes: usize) -> Task {
        task.writes(format!("{name}.text"), Retention::Kept, bytes).writes(
            format!("{name}.u64"),
            Retention::Kept,
            8 * (len + 1),
        )
    }

    /// Opens it for reading.
    pub fn open(&self) -> Result<StringsReader<'_>> {
        Ok(StringsReader { list: self, text: self.text.open()?, offsets: self.offsets.open()? })
    }

    /// Every text.
    pub fn load(&self) -> Result<Vec<String>> {
        let mut all = Vec::with_capacity(self.len);
        self.open()?.visit(0..self.len, |text| all.push(text.to_owned()))?;
        Ok(all)
    }
}

/// An open [`Strings`].
pub struct StringsReader<'a> {
    list: &'a Strings,
    text: Reader,
    offsets: Reader,
}

impl StringsReader<'_> {
    /// Visits the texts in `range`, which are read at once.
    pub fn visit(&self, range: Range<usize>, mut visit: impl FnMut(&str)) -> Result<()> {
        let offsets: Vec<u64> = self.offsets.values(range.start..range.end + 1)?;
        let first = offsets[0] as usize;
        let text = self.text.values(first..offsets[range.len()] as usize)?;
        let text = String::from_utf8(text).at(&self.list.text.path)?;
        for ends in offsets.windows(2) {
            visit(&text[ends[0] as usize - first..ends[1] as usize - first]);
        }
        Ok(())
    }

    /// The text at `index`.
    pub fn get(&self, index: usize) -> Result<String> {
        let mut found = String::new();
        self.visit(index..index + 1, |text| found.push_str(text))?;
        Ok(found)
    }

    /// The position of `text` in a sorted list.
    pub fn find(&self, text: &str) -> Result<Option<usize>> {
        self.find_by(|held| held.cmp(text))
    }

    /// The position of the text that `compare` finds equal, in a list sorted by its order.
    pub fn find_by(&self, mut compare: impl FnMut(&str) -> Ordering) -> Result<Option<usize>> {
        let mut range = 0..self.list.len;
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            match compare(&self.get(middle)?) {
                Ordering::Less => range.start = middle + 1,
                Ordering::Greater => range.end = middle,
                Ordering::Equal => return Ok(Some(middle)),
            }
        }
        Ok(None)
    }

    /// A function that puts each text in turn into its argument, and says whether there was one.
    pub fn scan(&self) -> Result<impl FnMut(&mut Vec<u8>) -> Result<bool> + '_> {
        let (mut text, mut offsets) = (self.text.scan::<u8>()?, self.offsets.scan::<u64>()?);
        let mut start = offsets.next()?.unwrap_or(0);
        Ok(move |next: &mut Vec<u8>| {
            let Some(end) = offsets.next()? else { return Ok(false) };
            next.clear();
            next.extend_from_slice(text.take((end - start) as usize)?.unwrap_or_default());
            start = end;
            Ok(true)
        })
    }
}

/// Writes a [`Strings`].
pub struct StringsWriter {
    text: Writer,
    offsets: Writer,
}

impl StringsWriter {
    /// Begins the list that the task [declared](Strings::declare) under `name`.
    pub fn create(ctx: &TaskContext, name: &str) -> Result<Self> {
        let mut offsets = ctx.create(&format!("{name}.u64"))?;
        if offsets.position() == 0 {
            offsets.put(&[0u64])?;
        }
        Ok(Self { text: ctx.create(&format!("{name}.text"))?, offsets })
    }

    fn len(&self) -> usize {
        self.offsets.position() as usize / size_of::<u64>() - 1
    }

    /// How far its files are, for a checkpoint.
    pub fn marks(&mut self) -> Result<[Mark; 2]> {
        Ok([self.text.mark()?, self.offsets.mark()?])
    }

    /// Appends UTF-8 text and returns its position.
    pub fn push(&mut self, text: &[u8]) -> Result<usize> {
        self.text.put(text)?;
        self.offsets.put(&[self.text.position()])?;
        Ok(self.len() - 1)
    }

    /// Commits the list, and returns its length in texts and in bytes.
    pub fn finish(self, ctx: &TaskContext) -> Result<(usize, usize)> {
        let size = (self.len(), self.text.position() as usize);
        ctx.commit(self.text)?;
        ctx.commit(self.offsets)?;
        Ok(size)
    }
}
