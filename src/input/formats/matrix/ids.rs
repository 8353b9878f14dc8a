//! The ids of a matrix's rows.

use std::path::Path;

use super::numpy;
use crate::error::{Error, Result};
use crate::input::emit::context::RowIds;
use crate::input::files::opener::{Opener, first_bytes};
use crate::input::files::text::{Blocks, excerpt};

impl RowIds {
    /// Reads a NumPy array, one id a line, or a header and then each row's number and id.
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
        if first_bytes(opener.bytes(path)?, 6, path)? == b"\x93NUMPY" {
            numpy::visit_array_ids(path, opener, add)?;
        } else {
            let mut blocks = Blocks::open(path, opener)?;
            let is_numbered = blocks.lines().nth(1).is_some_and(|(line, _)| line.starts_with("0,"));
            blocks.for_each_line(|line, number| {
                let line = match line.split_once(',').filter(|_| is_numbered) {
                    Some(_) if number == 1 => return Ok(()),
                    Some((row, id)) if row.parse() == Ok(number - 2) => id,
                    None if !is_numbered => line,
                    _ => {
                        return Err(Error::at_line(
                            path,
                            number,
                            "expected the next row's number, a comma and its id",
                        ));
                    }
                };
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
