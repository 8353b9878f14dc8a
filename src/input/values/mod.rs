//! What the text of a cell spells.

pub mod json;
pub mod openalex;
pub mod printed;
pub mod words;
pub mod years;
