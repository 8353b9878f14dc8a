//! The files that users bring: the cases in tests/inputs, splits, and the stated limits.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use serde_json::Value;

use crate::support::{DJCANE, Sandbox, stderr};

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().map(|text| text.as_str().unwrap()).collect()
}

/// What is wrong with the import of a case, if anything.
fn check_case(case: &Path) -> Result<(), String> {
    let expected: Value =
        serde_json::from_slice(&fs::read(case.join("expected.json")).unwrap()).unwrap();
    let sandbox = Sandbox::new();
    let mut command = Command::new(DJCANE);
    command.arg("import").args(texts(&expected["args"])).arg("--out").arg(sandbox.path("run"));
    let output = command.current_dir(case).output().unwrap();
    let message = stderr(&output);
    if !output.status.success() || expected["error"].is_array() {
        let names_cause = |words: &Value| {
            words.is_array() && texts(words).iter().all(|word| message.contains(word))
        };
        let is_refused =
            output.status.code() == Some(2) && !sandbox.path("run/nodes.parquet").exists();
        let is_right =
            is_refused && (names_cause(&expected["error"]) || names_cause(&expected["or_error"]));
        return if is_right { Ok(()) } else { Err(format!("{}: {message}", output.status)) };
    }
    let summary = sandbox.json("run/import.json");
    for (name, count) in expected["counts"].as_object().unwrap() {
        if &summary[name] != count {
            return Err(format!("{name} is {}, not {count}", summary[name]));
        }
    }
    let mut ids = sandbox.strings("run/nodes.parquet", "node");
    ids.sort();
    if expected["ids"].is_array() && ids != texts(&expected["ids"]) {
        return Err(format!("the ids are {ids:?}"));
    }
    let unsaid = texts(&expected["notes"]).into_iter().find(|words| !message.contains(words));
    unsaid.map_or(Ok(()), |words| Err(format!("{words:?} is not in {message}")))
}

#[test]
fn each_case_gives_its_expected_result() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/inputs");
    let cases: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    let fault =
        |case: &PathBuf| check_case(case).err().map(|fault| format!("{}: {fault}", case.display()));
    let faults: Vec<_> = cases.par_iter().filter_map(fault).collect();
    assert!(cases.len() > 100 && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_pipeline_gives_one_path_or_a_list() {
    let sandbox = Sandbox::new();
    for (name, text) in [("p/a.csv", "a,b\n"), ("p/b.csv", "b,c\n"), ("p/l.csv", "a,x\n")] {
        sandbox.write(name, text);
    }
    sandbox.write("p/p.toml", "[inputs]\nedges = ['a.csv', 'b.csv']\nlabels = 'l.csv'\n");
    let summary = &sandbox.result("import --pipeline p/p.toml --out run")["import"];
    assert_eq!([&summary["edges"], &summary["labelled_nodes"]], [2, 1]);
}

#[test]
fn a_split_comes_from_a_file_a_ratio_or_a_year() {
    let sandbox = Sandbox::new();
    let rows = |row: fn(usize) -> String| (0..100).map(row).collect::<String>();
    sandbox.write("d/features.csv", rows(|n| format!("p{n},word{},1\n", n % 2)));
    sandbox.write(
        "d/labels.csv",
        "id,label,year\n".to_owned() + &rows(|n| format!("p{n},c{},{}\n", n % 2, 1950 + n)),
    );
    sandbox
        .write("d/split.csv", rows(|n| format!("p{n},{}\n", ["train", "Test", "unused"][n / 40])));
    for (flags, train, test) in
        [("", 40, 40), ("--train-ratio 0.29", 29, 71), ("--test-from-year 2020", 70, 30)]
    {
        let metrics =
            &sandbox.result(&format!("run d --classifier logistic {flags} --out run"))["metrics"];
        assert_eq!(
            [&metrics["training_nodes"], &metrics["scores"]["test"]["nodes"]],
            [train, test],
            "{flags}"
        );
    }
}

#[test]
fn labels_that_differ_only_in_how_they_are_typed_are_named() {
    for (other, is_named) in [("physics", true), ("Physics.", true), ("Physiology", false)] {
        let sandbox = Sandbox::new();
        sandbox.write("e.csv", "source,target\na,b\n");
        sandbox.write("l.csv", format!("node,label\na,Physics\nb,{other}\n"));
        let notes = sandbox.notes("import --edges e.csv --labels l.csv --out run");
        assert_eq!(notes.contains(&format!("\"Physics\" and \"{other}\"")), is_named, "{notes}");
    }
}

#[test]
fn a_second_label_is_a_conflict_unless_it_is_common() {
    let sandbox = Sandbox::new();
    let rows = |count, label| (0..count).map(|n| format!("p{n},{label}\n")).collect::<String>();
    sandbox.write("e.csv", "p0,p1\n");
    sandbox.write("rare.csv", rows(200, "ml") + &rows(2, "db"));
    sandbox.write("common.csv", rows(200, "ml") + &rows(50, "db"));
    assert!(
        sandbox.fails(2, "import --edges e.csv --labels rare.csv --out run").contains("\"p0\"")
    );
    sandbox.ok("import --edges e.csv --labels rare.csv --multi-label --out run");
    sandbox.ok("import --edges e.csv --labels common.csv --out run");
}

#[test]
fn each_limit_has_a_clear_refusal() {
    let sandbox = Sandbox::new();
    let market = "%%MatrixMarket matrix coordinate pattern general\n";
    let header = "{'descr':'<f8','fortran_order':False,'shape':(4000000000,4000000000)}";
    let cases: [(Vec<u8>, &str); 7] = [
        (
            format!("a,b\nc,{}\n", "d".repeat(33 << 20)).into(),
            "e:2: a line or quoted field is too long",
        ),
        (
            format!("a,b\nc,{}\n", "d".repeat(8 << 20)).into(),
            "line 2 of e needs a larger memory budget",
        ),
        ("1,".repeat(2_000_001).into(), "limit of 2000000 columns"),
        (
            format!("{{\"src\":1,\"dst\":2,\"x\":{}", "[".repeat(9999)).into(),
            "e:1: the JSON nests deeper",
        ),
        (format!("{market}4000000000 4000000000 1\n1 2\n").into(), "declares 4000000000 nodes"),
        (format!("{market}9000000000 9000000000 1\n1 2\n").into(), "over the limit"),
        (
            [b"\x93NUMPY\x01\0", &[header.len() as u8, 0][..], header.as_bytes()].concat(),
            "can't be read",
        ),
    ];
    for (bytes, words) in cases {
        sandbox.write("e", bytes);
        let message = sandbox.fails(2, "import --edges e --memory 128MiB --out run");
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn the_budget_and_the_threads_do_not_change_the_import() {
    let sandbox = Sandbox::new();
    sandbox.ok(
        "generate --nodes 400000 --edges 1000000 --features 1000000 --titles --labelled 1 --out d",
    );
    let import = "import d --features d/features.csv --text d/text.csv";
    let peak = sandbox.peak(&format!("{import} --memory 48MiB --threads 64 --out small"));
    assert!(peak < 48 << 20, "{peak}");
    sandbox.ok(&format!("{import} --memory 2GiB --threads 1 --out large"));
    // A stage is named after all that it reads, and a receipt holds the hash of each file.
    let results = |run: &str| {
        let stages = sandbox.names(&format!("{run}/djcane-state/stages"));
        let imports = stages.into_iter().filter(|name| name.starts_with("import."));
        let digests = |stage: String| {
            let receipt = sandbox.json(&format!("{run}/djcane-state/stages/{stage}/task-0.json"));
            let files = receipt["files"].as_object().unwrap().values();
            (stage, Vec::from_iter(files.map(|file| file["digest"].clone())))
        };
        imports.map(digests).collect::<Vec<_>>()
    };
    assert_eq!(results("small").len(), 5);
    assert_eq!(results("small"), results("large"));
}
