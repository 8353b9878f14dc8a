//! Random graphs survive each format, and damaged files cause no panic, hang or large allocation.
//!
//! `FUZZ_SECONDS=600 cargo test --test fuzz damage -- --nocapture` fuzzes each parser for that long.
//! `FUZZ_PARSER` picks one, and `FUZZ_SEED` another series. A file that fails stays in its folder.

mod writers;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use djcane::internal::input::{Dataset, Inputs, Table};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use rustix::process::{Resource, Rlimit, setrlimit};

use self::writers::{Graph, Sample};

const PARSERS: [&str; 10] = [
    "delimited",
    "papers",
    "json",
    "openalex",
    "graphml",
    "zip",
    "layouts",
    "numpy",
    "matlab",
    "columnar",
];
const WORKING: usize = 64 << 20;
/// Any larger allocation fails, which ends the process.
const MOST_MEMORY: u64 = 1 << 30;
const PATIENCE: Duration = Duration::from_secs(300);
#[rustfmt::skip]
const TOKENS: &[&[u8]] = &[
    b"\n", b"\r", b"\"", b"\\\"", b",", b";", b"\t", b" ", b"#", b"[", b"]", b"{", b"}", b"'", b"-",
    b"0", b"NaN", b"null", b"1e99", b"4294967295", b"18446744073709551615", b"id", b"label",
    b"<", b">", b"</", b"&", b"&#x0;", b"<![CDATA[", b"|", b"10.1/", b"%", b"W", b"../",
    "é".as_bytes(), b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f", b"\x80",
];

fn random_graph(random: &mut Random, most_nodes: i32) -> Graph {
    let (nodes, density) = (random.random_range(3..most_nodes), random.random_range(0.05..0.6));
    let targets =
        |a| (0..nodes).filter(|&b| (a, b) == (0, 1) || random.random_bool(density)).collect();
    Graph((0..nodes).map(targets).collect())
}

/// Writes the sample, and names it as the file of `table`.
fn inputs(folder: &Path, name: &str, bytes: &[u8], table: Table) -> Inputs {
    fs::create_dir_all(folder.join("raw")).unwrap();
    fs::write(folder.join(name), bytes).unwrap();
    let given = match (name, table) {
        ("raw/edge.csv", _) => serde_json::json!({"folder": folder}),
        _ => serde_json::json!({table.name(): folder.join(name)}),
    };
    serde_json::from_value(given).unwrap()
}

#[test]
fn random_graphs_come_back_from_each_format() {
    let (mut random, folder) = (Random::seed_from_u64(1), tempfile::tempdir().unwrap());
    // The last graphs fill several blocks.
    for most_nodes in [6; 30].into_iter().chain([400; 3]) {
        let graph = random_graph(&mut random, most_nodes);
        for Sample { name, bytes, .. } in graph.samples() {
            let inputs = inputs(folder.path(), name, &bytes, Table::Edges);
            let number = |id: &str| {
                id.trim_start_matches('W').parse::<i32>().unwrap() - i32::from(name == "e.mtx")
            };
            let mut found = BTreeSet::new();
            let read = Dataset::open(&inputs, folder.path(), WORKING).unwrap().read(
                Table::Edges,
                |edge| {
                    assert!(
                        edge.key.is_empty() || found.insert([number(edge.node), number(edge.key)])
                    );
                    Ok(())
                },
            );
            read.unwrap();
            assert!(
                found.into_iter().eq(graph.pairs()),
                "{name}: {}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
}

fn damage(bytes: &mut Vec<u8>, random: &mut Random) {
    let start = random.random_range(0..=bytes.len());
    let end = bytes.len().min(start + (1 << random.random_range(0..6)));
    let token = TOKENS.choose(random).unwrap().to_vec();
    let (replaced, new) = match random.random_range(0..8) {
        0 => (start..end, Vec::new()),
        1 => (start..start, token),
        2 => (start..start, bytes[start..end].repeat(random.random_range(1..200))),
        3 if random.random_bool(0.2) => (start..bytes.len(), Vec::new()),
        3..=5 => (start..bytes.len().min(start + token.len()), token),
        _ => (
            start..bytes.len().min(start + 1),
            vec![random.random::<u8>() >> random.random_range(0..8)],
        ),
    };
    bytes.splice(replaced, new);
}

/// Reads a damaged sample as a random table, under random flags.
fn try_one(sample: &Sample, folder: &Path, random: &mut Random) {
    let mut bytes = sample.bytes.clone();
    (0..1 << random.random_range(0..3)).for_each(|_| damage(&mut bytes, random));
    let table = *[Table::Edges, *Table::ALL.choose(random).unwrap()].choose(random).unwrap();
    let mut inputs = inputs(folder, sample.name, &bytes, table);
    if random.random_bool(0.3) {
        inputs = Inputs { folder: Some(folder.join(sample.name)), ..Inputs::default() };
    }
    [inputs.weighted, inputs.directed, inputs.multi_label] =
        [(); 3].map(|()| random.random_bool(0.2));
    inputs.header = random.random_bool(0.2).then(|| random.random());
    inputs.label_column =
        random.random_bool(0.2).then(|| ["2", "field"].choose(random).unwrap().to_string());
    let read = Dataset::open(&inputs, folder, WORKING).and_then(|dataset| {
        dataset.read(table, |record| {
            assert!(!record.node.is_empty() && record.value.is_finite());
            Ok(())
        })
    });
    assert!(read.as_ref().err().is_none_or(|error| error.is_bad_input()), "{read:?}");
}

#[test]
fn damage_is_read_or_refused() {
    let setting = |name| env::var(name).ok().map(|value: String| value.parse::<u64>().unwrap());
    let time = Duration::from_secs(setting("FUZZ_SECONDS").unwrap_or(0));
    let mut random = Random::seed_from_u64(setting("FUZZ_SEED").unwrap_or(2));
    setrlimit(Resource::Data, Rlimit { current: Some(MOST_MEMORY), maximum: Some(MOST_MEMORY) })
        .unwrap();
    let (folder, (beat, beats)) = (tempfile::tempdir().unwrap().keep(), channel());
    eprintln!("the file being read is in {}", folder.display());
    thread::spawn(move || {
        let mut waits = std::iter::repeat_with(|| beats.recv_timeout(PATIENCE));
        if waits.find_map(Result::err) == Some(RecvTimeoutError::Timeout) {
            process::abort();
        }
    });
    let mut samples = Vec::new();
    (0..8).for_each(|_| {
        samples.extend(
            random_graph(&mut random, 8).samples().into_iter().chain(writers::node_samples()),
        )
    });
    for parser in PARSERS
        .into_iter()
        .filter(|parser| env::var("FUZZ_PARSER").ok().is_none_or(|only| only == *parser))
    {
        let seeds: Vec<_> = samples.iter().filter(|sample| sample.parser == parser).collect();
        let (started, mut files) = (Instant::now(), 0);
        while files < 600 || started.elapsed() < time {
            try_one(seeds.choose(&mut random).unwrap(), &folder, &mut random);
            beat.send(()).unwrap();
            files += 1;
        }
        eprintln!("{parser}: {files} files in {:.0?}", started.elapsed());
    }
    fs::remove_dir_all(folder).unwrap();
}
