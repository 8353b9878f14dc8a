//! Turns the files that users bring into one stream of [`Record`]s. Numbering, joining and merging
//! are left to the importer.
//!
//! Each folder uses only those above it:
//!
//! | Folder | Question |
//! |---|---|
//! | `files` | Which files does a path stand for, and what are their bytes and lines? |
//! | `values` | Which number, list or year does a cell's text spell? |
//! | `names` | What is a column of this name for? |
//! | `emit` | Is this record valid, and how far has the reading got? |
//! | `formats` | What rows or entries does a file hold? |
//! | `columns` | Which columns of a table make which records? |
//! | `layouts` | Which reader does a file need, and how are published data sets read? |
//! | `dataset` | Which files hold each table? |

mod columns;
mod dataset;
mod emit;
mod files;
mod formats;
mod layouts;
mod limits;
mod names;
mod options;
mod record;
#[cfg(test)]
mod tests;
mod values;

pub use self::dataset::Dataset;
pub use self::emit::bookmark::Bookmark;
pub use self::emit::sink::{Fork, Sink};
pub(crate) use self::files::text::find_each;
pub use self::files::text::visit_ids;
pub use self::options::{Content, EdgeFormat, Inputs};
pub use self::record::{Fault, FeatureNames, LeftOut, Reading, Record, RowNote, Table};
