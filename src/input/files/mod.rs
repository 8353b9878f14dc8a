//! From what the user typed to files, their bytes and their lines.

pub mod archive;
pub mod copies;
pub mod json_items;
pub mod opener;
pub mod paths;
pub mod text;
