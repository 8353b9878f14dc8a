//! The ids of a matrix's rows.

use std::path::Path;

use super::numpy;
use crate::error::{Error, Result};
use crate::input::opener::Opener;
use crate::input::source::Format;
use crate::input::text::{Blocks, excerpt};

/// Which node each row is.
pub enum RowIds {
    /// Consecutive numbers.
    Numbered { first: u64 },
    /// The ids of a file, end to end; id `i` runs from `bounds[i]` to `bounds[i + 1]`.
    Listed { text: String, bounds: Vec<usize> },
}

impl RowIds {
    /// Reads a NumPy array, or one id a line.
    pub fn load(path: &Path, opener: Opener) -> Result<Self> {
        let (mut text, mut bounds, mut needed) = (String::new(), vec![0], 0);
        let mut add = |id: &str| {
            // Past the budget it only counts, so that the refusal can name the whole need.
            needed += id.len() + size_of::<usize>() + size_of::<u32>();
            if needed <= opener.memory() {
                text.push_str(id);
                bounds.push(text.len());
            }
        };
        if Format::detect(path, path, opener)? == Format::Npy {
            numpy::visit_ids(path, opener, add)?;
        } else {
            Blocks::open(path, opener)?.for_each_line(|line, number| {
                let id = line.strip_prefix('"').and_then(|id| id.strip_suffix('"')).unwrap_or(line);
                if number > 1 || !["node", "id"].contains(&&*id.to_lowercase()) {
                    add(id);
                }
                Ok(())
            })?;
        }
        opener.require("the list", path, needed)?;
        let id = |row: &u32| &text[bounds[*row as usize]..bounds[*row as usize + 1]];
        let mut rows: Vec<u32> = (0..bounds.len() as u32 - 1).collect();
        rows.sort_unstable_by_key(id);
        if let Some(twice) = rows.windows(2).find(|pair| id(&pair[0]) == id(&pair[1])) {
            return Err(Error::in_file(path, format!("{} names two rows", excerpt(id(&twice[0])))));
        }
        Ok(Self::Listed { text, bounds })
    }
}
