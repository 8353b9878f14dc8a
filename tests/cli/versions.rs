//! A stage whose output changes must raise its version, or old results would pass for new ones.
//!
//! A stage's folder is named after its version, settings and inputs. tests/fixtures/versions.txt
//! has the hash of what each such folder held. `UPDATE_VERSIONS=1 cargo test versions` writes it
//! again, unless a folder of the same name now holds something else.

use std::collections::{BTreeMap, BTreeSet};
use std::{env, fs};

use crate::support::Sandbox;

const RECORD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/versions.txt");
const JOB: &str = "data --dimensions 16 --num-walks 2 --walk-length 10 --memory 256MiB";
const COMMANDS: [&str; 8] = [
    "run --train-ratio 0.5 --text data/text.csv --features data/features.csv",
    "run --train-ratio 0.5 --pipeline paper --content-dimensions 8",
    "run --test-from-year 2010 --classifier mlp --content none --p 2 --directed",
    "run --train-ratio 0.5 --classifier logistic --content none --multi-label",
    "walk --walk gat2vec-wl",
    "embed --partitions 2 --content none",
    "links --content-dimensions 8",
    "run --content-dimensions 8",
];

/// The stages whose bytes are the same on every processor. The others' floats may be rounded
/// differently, so they are compared only on the kind that made the record.
const EXACT: [&str; 5] = ["import", "split-labels", "walks", "count-tokens", "attribute-graph"];

/// These hold the times that were measured.
const TIMED: [&str; 2] = ["document", "report"];

fn stage_name(key: &str) -> &str {
    key.split('.').next().unwrap()
}

/// Tells kinds of processor apart, by what decides the vector instructions and the tiles.
fn processor() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let fields = ["vendor_id", "cpu family", "model", "cache size", "CPU part"];
    let described = info.lines().filter(|line| fields.iter().any(|field| line.starts_with(field)));
    let described: BTreeSet<_> = described.collect();
    let vectors = fearless_simd::Level::new();
    let kind = format!("{} {} {vectors:?} {described:?}", env::consts::ARCH, env::consts::OS);
    blake3::hash(kind.as_bytes()).to_hex()[..16].into()
}

/// The hash of each stage's output, by the name of its folder.
fn outputs() -> BTreeMap<String, String> {
    let sandbox = Sandbox::new();
    sandbox.ok("generate --nodes 520 --edges 1600 --classes 3 --features 60 --labelled 1 --titles --out data");
    let mut outputs = BTreeMap::new();
    for (run, command) in COMMANDS.iter().enumerate() {
        sandbox.ok(&format!("{command} {JOB} --out {run}"));
        let stages = format!("{run}/djcane-state/stages");
        for key in sandbox.names(&stages) {
            let mut hasher = blake3::Hasher::new();
            for name in sandbox.names(&format!("{stages}/{key}")) {
                // A receipt tells of the files that were deleted too.
                if name.starts_with("task-") {
                    let receipt = sandbox.json(&format!("{stages}/{key}/{name}"));
                    for file in receipt["files"].as_object().unwrap().values() {
                        hasher.update(file["digest"].to_string().as_bytes());
                    }
                }
            }
            outputs.insert(key, hasher.finalize().to_hex()[..16].into());
        }
    }
    outputs.retain(|key: &String, _| !TIMED.contains(&stage_name(key)));
    outputs
}

#[test]
fn a_stage_gives_the_same_bytes_until_its_version_is_raised() {
    let text = fs::read_to_string(RECORD).unwrap_or_default();
    let mut recorded: BTreeMap<_, _> =
        text.lines().filter_map(|line| line.split_once(' ')).collect();
    let is_same_processor = recorded.remove("processor") == Some(&processor());
    let outputs = outputs();
    let is_comparable = |key: &str| is_same_processor || EXACT.contains(&stage_name(key));

    for (key, hash) in outputs.iter().filter(|(key, _)| is_comparable(key)) {
        let is_same = recorded.get(key.as_str()).is_none_or(|old| old == hash);
        assert!(is_same, "the output of {} has changed: raise its VERSION", stage_name(key));
    }
    if env::var_os("UPDATE_VERSIONS").is_some() {
        let lines: String = outputs.iter().map(|(key, hash)| format!("{key} {hash}\n")).collect();
        return fs::write(RECORD, format!("processor {}\n{lines}", processor())).unwrap();
    }
    for key in outputs.keys() {
        let version = &key[..=key.rfind('.').unwrap()];
        let wanted = if is_comparable(key) { key } else { version };
        assert!(
            recorded.keys().any(|old| old.starts_with(wanted)),
            "{wanted} is new: record it with UPDATE_VERSIONS=1 cargo test versions"
        );
    }
}
