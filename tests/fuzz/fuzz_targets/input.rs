//! Reads arbitrary bytes as every table. The first byte picks the parser.
#![no_main]

use djcane::input::{Dataset, Inputs, Table};

/// A file name and a start that lead to each parser.
const PARSERS: [(&str, &[u8]); 10] = [
    ("a.csv", b""),
    ("a.adjlist", b""),
    ("a.cites", b""),
    ("a.content", b""),
    ("a.tab", b"NODE\tpaper\n"),
    ("a.json", b"{\""),
    ("a.mtx", b"%%MatrixMarket matrix "),
    ("a.npy", b"\x93NUMPY"),
    ("a.npz", b"PK\x03\x04"),
    ("a.mat", b"MATLAB 5"),
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, rest @ ..] = data else { return };
    let (name, start) = PARSERS[usize::from(*choice) % PARSERS.len()];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, [start, rest].concat()).unwrap();
    let [edges, features, text, labels, split, years] = std::array::from_fn(|_| vec![path.clone()]);
    let inputs = Inputs { edges, features, text, labels, split, years, ..Inputs::default() };
    if let Ok(dataset) = Dataset::open(&inputs, folder.path(), 1 << 26) {
        Table::ALL.into_iter().for_each(|table| drop(dataset.read(table, &mut |_| Ok(()))));
    }
});
