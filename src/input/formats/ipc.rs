//! The memory that reading an Arrow IPC file takes. The library decodes a batch whole, and would
//! allocate whatever the file claims.

use std::fs::File;
use std::os::unix::fs::FileExt;

use arrow_ipc::reader::read_footer_length;
use arrow_ipc::{root_as_footer, root_as_message};
use arrow_schema::ArrowError;

type Result<T> = std::result::Result<T, ArrowError>;

fn cut_off() -> ArrowError {
    ArrowError::IpcError("the file is cut off or damaged".into())
}

/// The sizes of the messages seen so far.
struct Sizes<'a> {
    file: &'a File,
    length: u64,
    dictionaries: u64,
    largest_batch: u64,
}

impl Sizes<'_> {
    /// Where `bytes` from `start` end, which must be inside the file.
    fn end(&self, start: u64, bytes: u64) -> Result<u64> {
        start.checked_add(bytes).filter(|&end| end <= self.length).ok_or_else(cut_off)
    }

    fn read<const N: usize>(&self, start: u64) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.end(start, N as u64)?;
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes)
    }

    fn read_vec(&self, start: u64, length: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (self.end(start, length)? - start) as usize];
        self.file.read_exact_at(&mut bytes, start)?;
        Ok(bytes)
    }

    /// Counts the message at `start`, and returns where the next begins, unless it was the last.
    fn count(&mut self, start: u64) -> Result<Option<u64>> {
        let start = start + if self.read(start)? == [0xff; 4] { 4 } else { 0 };
        let header = self.read_vec(start + 4, u32::from_le_bytes(self.read(start)?).into())?;
        if header.is_empty() {
            return Ok(None);
        }
        let message = root_as_message(&header).map_err(|_| cut_off())?;
        let (body, mut bytes) = (start + 4 + header.len() as u64, message.bodyLength() as u64);
        let end = self.end(body, bytes)?;
        let dictionary = message.header_as_dictionary_batch().and_then(|batch| batch.data());
        let packed = message
            .header_as_record_batch()
            .or(dictionary)
            .filter(|batch| batch.compression().is_some());
        for buffer in packed
            .and_then(|batch| batch.buffers())
            .into_iter()
            .flatten()
            .filter(|buffer| buffer.length() > 0)
        {
            // Its full size comes first, or -1 if it was left as it is.
            let size = i64::from_le_bytes(self.read(self.end(body, buffer.offset() as u64)?)?);
            bytes = bytes.saturating_add(size.max(0) as u64);
        }
        match dictionary {
            Some(_) => self.dictionaries = self.dictionaries.saturating_add(bytes),
            None => self.largest_batch = self.largest_batch.max(bytes),
        }
        Ok(Some(end).filter(|&end| end < self.length))
    }
}

/// The bytes of the largest batch and of all dictionaries, in a file with a footer or in a stream.
pub fn memory(file: &File, has_footer: bool) -> Result<usize> {
    let mut sizes =
        Sizes { file, length: file.metadata()?.len(), dictionaries: 0, largest_batch: 0 };
    if has_footer {
        let tail = sizes.length.checked_sub(10).ok_or_else(cut_off)?;
        let length = read_footer_length(sizes.read(tail)?)? as u64;
        let footer = sizes.read_vec(tail.checked_sub(length).ok_or_else(cut_off)?, length)?;
        let footer = root_as_footer(&footer).map_err(|_| cut_off())?;
        for block in footer.recordBatches().into_iter().chain(footer.dictionaries()).flatten() {
            let body = sizes.end(block.offset() as u64, block.metaDataLength() as u64)?;
            sizes.end(body, block.bodyLength() as u64)?;
            sizes.count(block.offset() as u64)?;
        }
    } else {
        let mut next = Some(0);
        while let Some(start) = next {
            next = sizes.count(start)?;
        }
    }
    Ok(sizes.largest_batch.saturating_add(sizes.dictionaries) as usize)
}
