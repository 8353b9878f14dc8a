//! A stream of binary values of one type.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::error::{Error, Result};
use crate::input::files::opener::InFile;

/// How a value is stored, in NumPy's terms.
#[derive(Clone, Copy)]
pub struct Dtype {
    /// `i`, `u`, `b` or `f` for numbers; `U` or `S` for text.
    pub letter: u8,
    pub bytes: usize,
    pub big_endian: bool,
}

impl Dtype {
    pub fn is_number(self) -> bool {
        matches!((self.letter, self.bytes), (b'i' | b'u' | b'b', 1 | 2 | 4 | 8) | (b'f', 2 | 4 | 8))
    }

    /// The bits of the number that `raw` begins with.
    #[inline]
    fn bits(self, raw: [u8; 8]) -> u64 {
        let unused = 64 - 8 * self.bytes;
        (if self.big_endian { u64::from_be_bytes(raw) } else { u64::from_le_bytes(raw) << unused })
            >> unused
    }

    #[inline]
    fn number(self, bits: u64) -> f64 {
        let unused = 64 - 8 * self.bytes;
        match (self.letter, self.bytes) {
            (b'f', 2) => f16::from_bits(bits as u16).to_f64(),
            (b'f', 4) => f64::from(f32::from_bits(bits as u32)),
            (b'f', _) => f64::from_bits(bits),
            (b'i', _) => ((bits << unused) as i64 >> unused) as f64,
            _ => bits as f64,
        }
    }

    /// The numbers that `bytes` hold.
    pub fn floats(self, bytes: &[u8]) -> Vec<f32> {
        match (self.letter, self.bytes, self.big_endian) {
            (b'f', 2, false) => bytemuck::pod_collect_to_vec::<_, f16>(bytes).to_f32_vec(),
            (b'f', 4, false) => bytemuck::pod_collect_to_vec(bytes),
            (b'f', 8, false) => {
                bytes.as_chunks().0.iter().map(|&raw| f64::from_le_bytes(raw) as f32).collect()
            }
            _ => {
                let padded =
                    |raw: &[u8]| std::array::from_fn(|at| raw.get(at).copied().unwrap_or(0));
                let numbers =
                    bytes.chunks(self.bytes).map(|raw| self.number(self.bits(padded(raw))));
                numbers.map(|number| number as f32).collect()
            }
        }
    }
}

/// The values of one array.
pub struct Numbers<'a> {
    path: &'a Path,
    reader: BufReader<Box<dyn Read + 'a>>,
    pub kind: Dtype,
}

impl<'a> Numbers<'a> {
    pub fn new(path: &'a Path, reader: Box<dyn Read + 'a>, kind: Dtype) -> Self {
        Self { path, reader: BufReader::with_capacity(1 << 16, reader), kind }
    }

    #[inline]
    fn bits(&mut self) -> Result<u64> {
        if !self.kind.is_number() {
            return Err(Error::in_file(self.path, "expected an array of numbers"));
        }
        let mut raw = [0; 8];
        // A copy of a fixed length is much the faster.
        match self.reader.buffer().first_chunk() {
            Some(next) => {
                raw = *next;
                self.reader.consume(self.kind.bytes);
            }
            None => self.reader.read_exact(&mut raw[..self.kind.bytes]).in_file(self.path)?,
        }
        Ok(self.kind.bits(raw))
    }

    #[inline]
    pub fn number(&mut self) -> Result<f64> {
        self.bits().map(|bits| self.kind.number(bits))
    }

    /// The bytes of the next `count` values.
    pub fn bytes(&mut self, count: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; count * self.kind.bytes];
        self.reader.read_exact(&mut bytes).in_file(self.path)?;
        Ok(bytes)
    }

    /// The next value, which must be a whole number that a float holds exactly.
    #[inline]
    pub fn index(&mut self) -> Result<u64> {
        let bits = self.bits()?;
        if self.kind.letter != b'f' && self.kind.bytes >= 4 && bits < 1 << 31 {
            return Ok(bits);
        }
        let number = self.kind.number(bits);
        let index = number as u64;
        if index as f64 == number && index < 1 << f64::MANTISSA_DIGITS {
            return Ok(index);
        }
        Err(Error::in_file(self.path, format!("{number} is not a valid index")))
    }

    /// The next value of an array of text.
    pub fn text(&mut self) -> Result<String> {
        let mut raw = vec![0; self.kind.bytes];
        self.reader.read_exact(&mut raw).in_file(self.path)?;
        let code = if self.kind.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let text: Option<String> = match self.kind.letter {
            b'U' => raw.as_chunks().0.iter().map(|&unit| char::from_u32(code(unit))).collect(),
            _ => String::from_utf8(raw).ok(),
        };
        let text = text.ok_or_else(|| Error::in_file(self.path, "a string is not valid text"))?;
        Ok(text.trim_end_matches('\0').to_owned())
    }

    /// The next value as an id: a string as it is, or the digits of an integer of any size.
    pub fn id(&mut self) -> Result<String> {
        Ok(match self.kind.letter {
            b'U' | b'S' => self.text()?,
            b'u' => self.bits()?.to_string(),
            b'i' if self.kind.bytes == 8 => (self.bits()? as i64).to_string(),
            _ => self.number()?.to_string(),
        })
    }

    pub fn skip(&mut self, values: u64) -> Result<()> {
        let mut skipped = self.reader.by_ref().take(values.saturating_mul(self.kind.bytes as u64));
        io::copy(&mut skipped, &mut io::sink()).map(drop).in_file(self.path)
    }

    /// Reads to the end, where an archive compares its checksum.
    pub fn finish(&mut self) -> Result<()> {
        self.skip(u64::MAX)
    }
}
