//! Formats that are not read, and could be mistaken for one that is.

use std::path::Path;

use crate::error::{Error, Result};
use crate::input::files::json_items::Framing;
use crate::input::files::text::is_comment;

const AS_GRAPHML: &str = "save it as GraphML, as NetworkX, igraph and Gephi can";
const AS_TABLE: &str = "save it as a table, such as CSV or Parquet";
const EXPORT_AGAIN: &str = "export the records again as CSV or tab-delimited text";
const UNPACK: &str = "unpack it, or pack it with gzip, zstd or zip";

/// Refuses such a file by its name, given its first `bytes` and the start of its `text`.
pub fn refuse(path: &Path, extension: &str, bytes: &[u8], text: &str) -> Result<()> {
    match recognise(extension, bytes, text) {
        Some((kind, advice)) => Err(Error::in_file(path, format!("{kind} is not read; {advice}"))),
        None => Ok(()),
    }
}

/// The name of the format, and the way to convert it.
fn recognise(extension: &str, bytes: &[u8], text: &str) -> Option<(&'static str, &'static str)> {
    let mut lines = text.lines().map(str::trim_ascii).filter(|line| !line.is_empty());
    let first = lines.find(|line| !is_comment(line)).unwrap_or_default().to_lowercase();
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| first.starts_with(prefix));
    let has_line = |prefix: &str| text.lines().take(12).any(|line| line.starts_with(prefix));
    let has_graph =
        has_line("graph [") || (has_line("graph") && has_line("[") && text.contains("node"));
    let is_json = extension.contains("json") || starts(&["[[", "[{"]) || first == "[";
    Some(match (extension, bytes) {
        ("bz2", _) | (_, [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]) => ("bzip2", UNPACK),
        ("xz", _) | (_, [0xfd, b'7', b'z', ..]) => ("xz", UNPACK),
        ("tar" | "tgz", _) => ("a tar archive", UNPACK),
        ("lz4" | "7z" | "rar", _) | (_, [b'7', b'z', 0xbc, ..]) => ("this kind of archive", UNPACK),
        ("pkl" | "pickle" | "gpickle" | "pt", _) | (_, [0x80, 2..=5, ..]) => ("a pickle", AS_TABLE),
        ("rds" | "rdata" | "rda", _) => ("an R object", AS_TABLE),
        (_, [0xd0, 0xcf, 0x11, 0xe0, ..]) => ("a workbook", "save its sheet as CSV"),
        (_, b"MATLAB 7") => ("a MATLAB 7.3 file", "save it again with -v7"),
        (_, [0x89, b'H', b'D', b'F', ..]) => ("HDF5", AS_TABLE),
        (_, b"SQLite f") => ("an SQLite database", AS_TABLE),
        (_, [b'O', b'b', b'j', 1, ..]) => ("Avro", AS_TABLE),
        ("orc", _) => ("ORC", AS_TABLE),
        _ if starts(&["<"]) && text.contains("<gexf") => ("GEXF", AS_GRAPHML),
        _ if starts(&["<?xml", "<!doctype", "<html"]) => ("XML or HTML", AS_TABLE),
        _ if extension == "gml" || has_graph => ("GML", AS_GRAPHML),
        _ if starts(&["*vertices ", "*vertices\t", "*network "]) => ("Pajek", AS_GRAPHML),
        _ if starts(&["nodedef>"]) => ("GDF", AS_GRAPHML),
        _ if starts(&["digraph ", "graph ", "strict "]) && first.ends_with('{') => {
            ("Graphviz's DOT", AS_GRAPHML)
        }
        _ if starts(&["{"]) && text.contains("\"multigraph\":") => ("node-link JSON", AS_GRAPHML),
        _ if has_line("TY  -") => ("RIS", EXPORT_AGAIN),
        _ if has_line("PMID- ") => ("PubMed's tagged format", EXPORT_AGAIN),
        _ if has_line("VR 1.") || (has_line("PT ") && has_line("AU ")) => {
            ("Web of Science's tagged format", EXPORT_AGAIN)
        }
        _ if has_line("%0 ") && (has_line("%T ") || has_line("%A ")) => {
            ("EndNote's tagged format", EXPORT_AGAIN)
        }
        _ if extension == "bib"
            || ["@article{", "@ARTICLE{", "@inproceedings{", "@book{"]
                .into_iter()
                .any(has_line) =>
        {
            ("BibTeX", EXPORT_AGAIN)
        }
        _ if is_json && starts(&["["]) && Framing::of(text).is_none() => {
            ("JSON that holds no objects", AS_TABLE)
        }
        _ => return None,
    })
}
