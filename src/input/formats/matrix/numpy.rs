//! NumPy arrays, and archives of them as SciPy, gnn-benchmark and OGB write them.

use std::io::Read;
use std::path::Path;

use super::entries::{Matrix, declare_rows, matrix_weight, row_edge, with_id};
use super::numbers::{Dtype, Numbers};
use crate::error::{Error, Result};
use crate::input::emit::emitter::Emitter;
use crate::input::files::archive::{self, Archive};
use crate::input::files::opener::{InFile, Opener};
use crate::input::limits::ARRAY_TEXT_BYTES;
use crate::input::record::Table;

/// The keys that may hold a table. One that ends in `_` is the prefix of a sparse matrix.
fn keys(table: Table) -> &'static [&'static str] {
    match table {
        Table::Edges => &["adj_", "adj_matrix.", "edge_index", "edges", "adj"],
        Table::Features => {
            &["attr_", "attr_matrix.", "attr_matrix", "node_feat", "node_features", "features", "x"]
        }
        Table::Labels => &["labels_", "labels", "node_label", "node_labels", "y"],
        Table::Years => &["node_year", "years"],
        Table::Text | Table::Split => &[],
    }
}

struct Array<'a> {
    shape: Vec<u64>,
    by_column: bool,
    values: Numbers<'a>,
}

impl<'a> Array<'a> {
    fn parse(path: &'a Path, mut reader: Box<dyn Read + 'a>) -> Result<Self> {
        let (mut start, mut length) = ([0; 8], [0; 4]);
        reader.read_exact(&mut start).in_file(path)?;
        reader.read_exact(&mut length[..if start[6] == 1 { 2 } else { 4 }]).in_file(path)?;
        let length = u32::from_le_bytes(length) as usize;
        if !start.starts_with(b"\x93NUMPY") || length > ARRAY_TEXT_BYTES {
            return Err(Error::in_file(path, "the NumPy header is damaged"));
        }
        let mut header = vec![0; length];
        reader.read_exact(&mut header).in_file(path)?;
        let header = String::from_utf8_lossy(&header).replace(' ', "");
        let (kind, shape) = kind(&header).zip(shape(&header)).ok_or_else(|| {
            let advice = "only arrays of numbers or strings are read, never pickled objects";
            Error::in_file(path, advice)
        })?;
        let by_column = header.contains("'fortran_order':True");
        Ok(Self { shape, by_column, values: Numbers::new(path, reader, kind) })
    }

    fn in_archive(path: &'a Path, archive: &'a mut Archive, key: &str) -> Result<Self> {
        let entry = archive.by_name(&format!("{key}.npy"));
        let missing = |error| Error::in_file(path, format!("array {key} can't be read: {error}"));
        Self::parse(path, Box::new(entry.map_err(missing)?))
    }
}

fn between<'a>(header: &'a str, before: &str, after: char) -> Option<&'a str> {
    Some(header.split_once(before)?.1.split_once(after)?.0)
}

fn kind(header: &str) -> Option<Dtype> {
    let description = between(header, "'descr':'", '\'')?;
    let &[order, letter, ..] = description.as_bytes() else { return None };
    let size = usize::from(description.get(2..)?.parse::<u16>().ok()?);
    let bytes = if letter == b'U' { size * 4 } else { size };
    let is_text = matches!(letter, b'U' | b'S') && (1..=ARRAY_TEXT_BYTES).contains(&bytes);
    Some(Dtype { letter, bytes, big_endian: order == b'>' }).filter(|k| k.is_number() || is_text)
}

fn shape(header: &str) -> Option<Vec<u64>> {
    let sides = between(header, "'shape':(", ')')?.split_terminator(',');
    sides.map(|side| side.trim_end_matches('L').parse().ok()).collect()
}

/// Visits the values of an array as ids.
pub fn visit_array_ids(path: &Path, opener: Opener, mut visit: impl FnMut(&str)) -> Result<()> {
    let Array { shape, mut values, .. } = Array::parse(path, opener.bytes(path)?)?;
    let ([count] | [count, 1]) = shape[..] else {
        return Err(Error::in_file(path, "expected an array of one dimension"));
    };
    (0..count).try_for_each(|_| values.id().map(|id| visit(&id)))
}

pub fn read_npy(out: &mut Emitter) -> Result<()> {
    out.reading.how = "NumPy array".into();
    let (path, opener) = (out.path, out.opener);
    let open = || Array::parse(path, opener.bytes(path)?);
    read_array(out, [open()?, open()?, open()?])
}

/// Reads edges of two or three `fields`. If these lie apart, each has its own stream.
fn read_pairs(out: &mut Emitter, streams: &mut [Numbers], edges: u64, fields: u64) -> Result<()> {
    out.reading.how += ", pairs of nodes";
    (0..)
        .zip(&mut *streams)
        .try_for_each(|(field, stream)| stream.skip(edges.saturating_mul(field)))?;
    let last = streams.len() - 1;
    for _ in 0..edges {
        let weight_in = |out: &mut Emitter, stream: &mut Numbers| match fields {
            3 => stream.number().map(|value| matrix_weight(out, value)),
            _ => Ok(1.0),
        };
        if streams[0].kind.is_number() {
            let (source, target) = (streams[0].index()?, streams[last.min(1)].index()?);
            let weight = weight_in(out, &mut streams[last])?;
            row_edge(out, source, target, weight)?;
        } else {
            let (source, target) = (streams[0].text()?, streams[last.min(1)].text()?);
            let weight = weight_in(out, &mut streams[last])?;
            out.edge(&source, &target, weight)?;
        }
    }
    streams[last].finish()
}

/// Reads a dense array, which is opened three times for reading its rows side by side.
fn read_array(out: &mut Emitter, copies: [Array; 3]) -> Result<()> {
    let (shape, by_column) = (copies[0].shape.clone(), copies[0].by_column);
    let mut streams = copies.map(|copy| copy.values);
    let (rows, columns) = match shape[..] {
        [rows] => (rows, 1),
        [rows, columns] => (rows, columns),
        _ => return Err(out.fault("expected an array of one or two dimensions")),
    };
    // A square array is an adjacency matrix, but 2 x 2 is likelier two edges.
    if out.table == Table::Edges && (rows == 2 || columns == 2 || (columns == 3 && rows > 3)) {
        let (edges, fields) = if rows == 2 { (columns, 2) } else { (rows, columns) };
        let is_interleaved = (rows == 2) == by_column;
        let count = if is_interleaved { 1 } else { fields as usize };
        return read_pairs(out, &mut streams[..count], edges, fields);
    }
    let [mut values, ..] = streams;
    let matrix = Matrix::new(out, rows, columns)?;
    if values.kind.is_number() || columns != 1 {
        matrix.read_dense(out, &mut values, by_column)?;
    } else {
        for row in 0..rows {
            with_id(out, row, |out, node| out.property(node, &values.text()?))?;
        }
    }
    values.finish()
}

fn has(archive: &Archive, key: &str) -> bool {
    archive.index_for_name(&format!("{key}.npy")).is_some()
}

fn is_sparse(archive: &Archive, prefix: &str) -> bool {
    has(archive, &format!("{prefix}shape")) && has(archive, &format!("{prefix}data"))
}

fn key_of(archive: &Archive, table: Table) -> Option<&'static str> {
    keys(table).iter().copied().find(|key| has(archive, key) || is_sparse(archive, key))
}

/// The tables that an archive holds under their usual keys.
pub fn tables(path: &Path) -> Result<Vec<Table>> {
    let archive = archive::open(path)?;
    Ok(Table::ALL.into_iter().filter(|&table| key_of(&archive, table).is_some()).collect())
}

pub fn read_npz(out: &mut Emitter) -> Result<()> {
    let path = out.path;
    let [mut first, mut second, mut third] =
        [archive::open(path)?, archive::open(path)?, archive::open(path)?];
    let only = first.by_index_raw(0).ok().and_then(|entry| entry.enclosed_name());
    let only = only.as_ref().and_then(|name| name.to_str()?.strip_suffix(".npy"));
    let unnamed = if is_sparse(&first, "") { Some("") } else { only.filter(|_| first.len() == 1) };
    let Some(key) = key_of(&first, out.table).or(unnamed) else {
        let (table, keys) = (out.table.name(), keys(out.table).join(", "));
        return Err(out.fault(format!("found no NumPy array of {table} ({keys})")));
    };
    out.reading.how = format!("NumPy archive {key}").trim_end_matches([' ', '_', '.']).into();
    if is_sparse(&first, key) {
        return read_sparse(out, key);
    }
    let open = |archive| Array::in_archive(path, archive, key);
    read_array(out, [open(&mut first)?, open(&mut second)?, open(&mut third)?])?;
    if out.table == Table::Edges && has(&first, "num_nodes_list") {
        let nodes = Array::in_archive(path, &mut first, "num_nodes_list")?.values.index()?;
        declare_rows(out, nodes, out.reading.records)?;
    }
    Ok(())
}

fn read_sparse(out: &mut Emitter, prefix: &str) -> Result<()> {
    let path = out.path;
    // Each array streams from its own handle on the file.
    let [mut first, mut second, mut third] =
        [archive::open(path)?, archive::open(path)?, archive::open(path)?];
    let key = |name: &str| format!("{prefix}{name}");
    let format = match has(&first, &key("format")) {
        true => Array::in_archive(path, &mut first, &key("format"))?.values.text()?,
        false => "csr".into(),
    };
    let matrix = {
        let mut shape = Array::in_archive(path, &mut first, &key("shape"))?.values;
        Matrix::new(out, shape.index()?, shape.index()?)?
    };
    let names = match format.as_str() {
        "csr" | "csc" => ["indptr", "indices"],
        "coo" => ["row", "col"],
        _ => return Err(out.fault("save the sparse matrix as CSR, CSC or COO")),
    };
    let mut outer = Array::in_archive(path, &mut first, &key(names[0]))?.values;
    let mut inner = Array::in_archive(path, &mut second, &key(names[1]))?.values;
    let Array { shape, mut values, .. } = Array::in_archive(path, &mut third, &key("data"))?;
    if format == "coo" {
        let mut matrix = matrix.sparse(out);
        let entries = shape.first().copied().unwrap_or(0);
        for _ in 0..entries {
            matrix.entry(out, outer.index()?, inner.index()?, values.number()?)?;
        }
        matrix.finish(out, entries)?;
    } else {
        matrix.read_compressed(
            out,
            [&mut outer, &mut inner],
            Some(&mut values),
            format == "csc",
        )?;
    }
    [outer, inner, values].iter_mut().try_for_each(Numbers::finish)
}
