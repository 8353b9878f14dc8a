//! MATLAB 5 files. A variable is a series of tagged parts: flags, size, name, then the data.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use flate2::bufread::ZlibDecoder;

use super::entries::Matrix;
use super::numbers::{Dtype, Numbers};
use crate::error::{Error, Result};
use crate::input::emit::emitter::Emitter;
use crate::input::files::opener::InFile;
use crate::input::record::Table;

const HEADER_BYTES: u64 = 128;
const COMPRESSED: u32 = 15;
const SPARSE_CLASS: u64 = 5;
const NUMERIC_CLASSES: std::ops::RangeInclusive<u64> = 6..=15;
const LOGICAL_FLAG: u64 = 1 << 9;
const COMPLEX_FLAG: u64 = 1 << 11;
const LONGEST_NAME: u64 = 64;
const MOST_VARIABLES: usize = 1000;

const FLAGS: usize = 0;
const SIZE: usize = 1;
const NAME: usize = 2;
const DATA: usize = 3;

fn names(table: Table) -> &'static [&'static str] {
    match table {
        Table::Edges => &["network", "adj", "a"],
        Table::Features => &["attributes", "features", "x"],
        Table::Labels => &["group", "label", "labels", "y"],
        Table::Text | Table::Split | Table::Years => &[],
    }
}

/// The type and length of what follows.
struct Tag {
    kind: u32,
    bytes: u64,
    padding: u64,
}

#[derive(Clone, Copy)]
struct Variable<'a> {
    path: &'a Path,
    offset: u64,
    big_endian: bool,
}

impl<'a> Variable<'a> {
    fn tag(self, reader: &mut dyn Read) -> Result<Tag> {
        let mut word = || {
            let mut raw = [0; 4];
            reader.read_exact(&mut raw).in_file(self.path)?;
            Ok(if self.big_endian { u32::from_be_bytes(raw) } else { u32::from_le_bytes(raw) })
        };
        let first: Result<u32> = word();
        // Up to four bytes of data share eight bytes with their tag.
        let (kind, bytes, unit) = match first? {
            kind @ ..=0xffff => (kind, u64::from(word()?), 8),
            both => (both & 0xffff, u64::from(both >> 16), 4),
        };
        Ok(Tag { kind, bytes, padding: bytes.next_multiple_of(unit) - bytes })
    }

    /// The variable's own tag, and the file just after it.
    fn open(self) -> Result<(Tag, BufReader<File>)> {
        let mut file = BufReader::new(File::open(self.path).in_file(self.path)?);
        file.seek(SeekFrom::Start(self.offset)).in_file(self.path)?;
        Ok((self.tag(&mut file)?, file))
    }

    /// Streams one part and gives its length. Each call inflates the variable anew, so that the
    /// three parts of a sparse matrix can be read side by side without holding any.
    fn part(self, part: usize) -> Result<(Numbers<'a>, u64)> {
        let (outer, file) = self.open()?;
        let mut reader: Box<dyn Read> = if outer.kind == COMPRESSED {
            let mut inflated = ZlibDecoder::new(file.take(outer.bytes));
            self.tag(&mut inflated)?;
            Box::new(inflated)
        } else {
            Box::new(file.take(outer.bytes))
        };
        for _ in 0..part {
            let Tag { bytes, padding, .. } = self.tag(&mut reader)?;
            let mut skipped = reader.by_ref().take(bytes + padding);
            io::copy(&mut skipped, &mut io::sink()).in_file(self.path)?;
        }
        let tag = self.tag(&mut reader)?;
        let (letter, bytes) = match tag.kind {
            kind @ 1..=6 => (if kind % 2 == 1 { b'i' } else { b'u' }, 1 << ((kind - 1) / 2)),
            7 => (b'f', 4),
            9 => (b'f', 8),
            12 => (b'i', 8),
            13 => (b'u', 8),
            _ => return Err(Error::in_file(self.path, "a variable does not hold numbers")),
        };
        let kind = Dtype { letter, bytes, big_endian: self.big_endian };
        Ok((
            Numbers::new(self.path, Box::new(reader.take(tag.bytes)), kind),
            tag.bytes / bytes as u64,
        ))
    }

    fn name(self) -> Result<String> {
        let (mut letters, length) = self.part(NAME)?;
        let letter = |_| Ok(char::from(letters.index()? as u8).to_ascii_lowercase());
        (0..length.min(LONGEST_NAME)).map(letter).collect()
    }
}

fn variables(path: &Path) -> Result<Vec<(String, Variable<'_>)>> {
    let mut file = File::open(path).in_file(path)?;
    let mut header = [0; HEADER_BYTES as usize];
    file.read_exact(&mut header).in_file(path)?;
    let length = file.metadata().in_file(path)?.len();
    let mut next = Variable { path, offset: HEADER_BYTES, big_endian: header.ends_with(b"MI") };
    let mut variables = Vec::new();
    while next.offset < length && variables.len() < MOST_VARIABLES {
        variables.push((next.name()?, next));
        next.offset += 8 + next.open()?.0.bytes;
    }
    if next.offset > length {
        return Err(Error::in_file(path, "the file is cut off"));
    }
    Ok(variables)
}

/// The tables that a file holds under their usual names.
pub fn tables(path: &Path) -> Result<Vec<Table>> {
    let variables = variables(path)?;
    let held = |&table: &Table| variables.iter().any(|(name, _)| names(table).contains(&&**name));
    Ok(Table::ALL.into_iter().filter(held).collect())
}

pub fn read(out: &mut Emitter) -> Result<()> {
    let variables = variables(out.path)?;
    let usual = names(out.table);
    let named = usual.iter().find_map(|usual| variables.iter().find(|(name, _)| name == usual));
    let Some((name, variable)) = named.or(variables.first().filter(|_| variables.len() == 1))
    else {
        return Err(out.fault(format!(
            "has no variable of {} ({})",
            out.table.name(),
            usual.join(", ")
        )));
    };
    out.reading.how = format!("MATLAB variable {name}");
    let flags = variable.part(FLAGS)?.0.index()?;
    let (class, (mut size, dimensions)) = (flags & 0xff, variable.part(SIZE)?);
    let is_numeric = class == SPARSE_CLASS || NUMERIC_CLASSES.contains(&class);
    if !is_numeric || dimensions != 2 || flags & COMPLEX_FLAG != 0 {
        return Err(out.fault(format!("{name} is not a matrix of real numbers")));
    }
    let (rows, columns) = (size.index()?, size.index()?);
    let mut data = variable.part(DATA)?.0;
    if class != SPARSE_CLASS {
        // SciPy saves a vector as one row.
        let (rows, columns) = if rows == 1 { (columns, 1) } else { (rows, columns) };
        return Matrix::new(out, rows, columns)?.read_dense(out, &mut data, true);
    }
    let mut pointers = variable.part(DATA + 1)?.0;
    // MATLAB tags the values of a logical matrix with the wrong type. They are all 1.
    let values = (flags & LOGICAL_FLAG == 0).then(|| variable.part(DATA + 2)).transpose()?;
    let mut values = values.map(|(values, _)| values);
    let matrix = Matrix::new(out, rows, columns)?;
    matrix.read_compressed(out, [&mut pointers, &mut data], values.as_mut(), true)
}
