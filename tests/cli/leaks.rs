//! No label reaches the content, and no oddity of a table becomes a false score.

use std::fs::{self, File};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, Float32Array, Int32Array, RecordBatch, StringArray, TimestampMillisecondArray,
};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;
use rayon::prelude::*;

use crate::support::Sandbox;

const NODES: usize = 90;
const CLASSES: [&str; 3] = ["moss", "fern", "lichen"];

/// A header, and a line for each node.
fn table(header: &str, line: impl Fn(usize) -> String) -> String {
    (0..NODES).fold(format!("{header}\n"), |text, node| text + &line(node) + "\n")
}

/// The bytes of the imported content: its names, its sparse rows and its dense rows.
fn content(sandbox: &Sandbox, run: &str) -> [Vec<u8>; 3] {
    let rows = sandbox.find(&format!("{run}/djcane-state/stages/*/features.arrow")).unwrap();
    ["keys.text", "features.arrow", "features.f16"]
        .map(|name| fs::read(rows.with_file_name(name)).unwrap())
}

fn write_parquet(sandbox: &Sandbox, name: &str, columns: Vec<(String, ArrayRef)>, group: usize) {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(group)).build();
    let file = File::create(sandbox.path(name)).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).and_then(|()| writer.close()).unwrap();
}

const ROUTES: usize = 14;

/// Writes `labels` under the heading `name`, and plants them in the content. Returns the flags.
fn plant(sandbox: &Sandbox, route: usize, name: &str, labels: &[usize]) -> String {
    let class = |node: usize| CLASSES[labels[node]];
    let plain = |node: usize| format!("p{node},{},0.{}5,{},3", node % 7, node % 11, node % 5 + 1);
    let with = |headings: &str, cells: &dyn Fn(usize) -> String| {
        let header = format!("id,a,b,c,d,{headings}");
        sandbox.write("f.csv", table(&header, |node| format!("{},{}", plain(node), cells(node))));
    };
    let number = |node: usize| labels[node].to_string();
    let one_hot =
        |node: usize| [0, 1, 2].map(|at| u8::from(labels[node] == at).to_string()).join(",");
    sandbox.write("l.csv", table(&format!("id,{name}"), |node| format!("p{node},{}", class(node))));
    let mut flags = format!("--features f.csv --labels l.csv --label-column {name}");
    match route {
        0 => with(name, &number),
        1 => with(&name.to_uppercase(), &number),
        2 => with(&format!("{name}_id"), &number),
        3 => with(&CLASSES.map(|class| format!("{name}_{class}")).join(","), &one_hot),
        4 => with(&[0, 1, 2].map(|class| format!("{name}{class}")).join(","), &one_hot),
        5 => with(&CLASSES.join(","), &one_hot),
        6 => {
            with(name, &number);
            flags = "--features f.csv --labels ./f.csv".into();
        }
        7 => {
            with(&format!("{name},{name}_code"), &|node| {
                format!("{},{}", class(node), number(node))
            });
            flags = format!("f.csv --label-column {name}");
        }
        8 => {
            // Without a header, only the copy shows which column it is.
            let rows = table("", |node| format!("{},{}", plain(node), number(node)));
            ["f.csv", "l.csv"].into_iter().for_each(|file| sandbox.write(file, &rows));
            flags = "--features f.csv --labels l.csv --label-column 6".into();
        }
        9 => {
            let rows = |node| format!("p{node},w{},1\np{node},{name}={},1", node % 7, class(node));
            sandbox.write("f.csv", table("node,feature,value", rows));
        }
        10 => {
            let object = |node| {
                format!(r#"{{"id":"p{node}","features":{{"a":{node},"{name}":{}}}}}"#, number(node))
            };
            sandbox.write("f.csv", table("", object));
        }
        11 => {
            let numbers = |value: &dyn Fn(usize) -> usize| -> ArrayRef {
                Arc::new(Int32Array::from_iter_values((0..NODES).map(|node| value(node) as i32)))
            };
            let ids = StringArray::from_iter_values((0..NODES).map(|node| format!("p{node}")));
            let columns = vec![
                ("id".into(), Arc::new(ids) as _),
                ("a".into(), numbers(&|node| node)),
                (name.into(), numbers(&|node| labels[node])),
            ];
            write_parquet(sandbox, "f.csv", columns, NODES);
        }
        _ => {
            let line = |node| format!("p{node},on word{},{}", node % 7, class(node));
            sandbox.write("t.csv", table(&format!("id,note,{name}"), line));
            let asked = format!("--text-column note --text-column {name}");
            let asked = if route == 12 { "" } else { &asked };
            flags = format!("--text t.csv {asked} --labels l.csv --label-column {name}");
        }
    }
    flags
}

#[test]
fn the_content_is_the_same_whatever_labels_are_planted_in_it() {
    (0..3 * ROUTES).into_par_iter().for_each(|case| {
        let mut random = Random::seed_from_u64(case as u64);
        let name = ["y", "topic", "category", "label", "subject"].choose(&mut random).unwrap();
        let [first, second] = [(); 2].map(|()| {
            let labels = Vec::from_iter((0..NODES).map(|_| random.random_range(0..CLASSES.len())));
            let sandbox = Sandbox::new();
            let flags = plant(&sandbox, case % ROUTES, name, &labels);
            let summary = &sandbox.result(&format!("import {flags} --out run"))["import"];
            assert_eq!(
                [&summary["classes"], &summary["nodes_with_content"]],
                [3, NODES],
                "{flags}"
            );
            content(&sandbox, "run")
        });
        assert!(first == second, "{name} reaches the content by route {}", case % ROUTES);
    });
}

#[test]
fn random_labels_among_the_features_score_as_chance_and_a_renamed_copy_is_named() {
    let sandbox = Sandbox::new();
    let mut random = Random::seed_from_u64(1);
    let labels = Vec::from_iter((0..NODES).map(|_| random.random_range(0..CLASSES.len())));
    let flags = plant(&sandbox, 6, "topic", &labels);
    let run =
        sandbox.result(&format!("run {flags} --train-ratio 0.5 --classifier logistic --out run"));
    let score = run["metrics"]["scores"]["test"]["micro_f1"].as_f64().unwrap();
    assert!(score < 0.6, "{score}");
    assert_eq!(run["import"]["giveaways"].as_array().unwrap().len(), 0);

    let line = |node| format!("p{node},{},{},{}", node % 7, 10 * labels[node] + 5, labels[node]);
    sandbox.write("f.csv", table("id,a,shelf,topic", line));
    let notes = sandbox.notes(&format!("import {flags} --out run"));
    assert!(notes.contains("\"shelf\" alone gives away") && !notes.contains("\"a\""), "{notes}");
}

#[test]
fn marks_for_no_label_are_counted_and_no_class_unless_they_are_kept() {
    let sandbox = Sandbox::new();
    sandbox.write("e.csv", table("source,target", |node| format!("p{node},p{}", node / 2)));
    let write = |labels: &[&str]| {
        sandbox.write(
            "l.csv",
            table("id,label", |node| format!("p{node},{}", labels[node % labels.len()])),
        );
    };
    let import = "import --edges e.csv --labels l.csv --out run";
    for (labels, flags, classes, labelled) in [
        (&["-1", "0", "1", "2", "-1.0"][..], "", 3, 54),
        (&["N/A", "null", "None", "a", "b"], "", 2, 36),
        (&["None", "a", "N/A"], "--keep-label None", 2, 60),
        (&["-1", "1"], "", 2, 90),
        (&["-1", "0", "1"], "--keep-label -1", 3, 90),
        (&["-1", "0", "1"], "--missing-label -1", 2, 60),
    ] {
        write(labels);
        let summary = &sandbox.result(&format!("{import} {flags}"))["import"];
        assert_eq!(
            [&summary["classes"], &summary["labelled_nodes"]],
            [classes, labelled],
            "{labels:?}"
        );
        assert_eq!(
            summary["tables"][1]["files"][0]["left_out"]["missing_labels"],
            NODES - labelled
        );
    }
    assert!(sandbox.fails(2, import).contains("--keep-label"));
}

#[test]
fn a_split_by_year_has_the_right_year_or_names_the_line() {
    let sandbox = Sandbox::new();
    sandbox.write("f.csv", table("id,a", |node| format!("p{node},{}", node % 7)));
    sandbox.write("l.csv", table("id,label", |node| format!("p{node},{}", CLASSES[node % 3])));
    let run = |years: &str| {
        format!(
            "run --features f.csv --labels l.csv --years {years} --test-from-year 2019 --classifier logistic --out run"
        )
    };
    let parts = |years: &str| {
        let metrics = &sandbox.result(&run(years))["metrics"];
        [&metrics["training_nodes"], &metrics["scores"]["test"]["nodes"]]
            .map(|it| it.as_u64().unwrap())
    };
    let write = |[old, new]: [&str; 2], more: &str| {
        let line = |node| format!("p{node},{}", if node < 60 { old } else { new });
        sandbox.write("y.csv", table("id,date", line) + more);
    };
    for dates in [
        ["1546300799000", "1546300800000"],
        ["20181231", "20190304"],
        ["2018Q4", "2019Q1"],
        ["2018-12-31 23:30:00-05:00", "2019-01-01 00:30:00+09:00"],
    ] {
        write(dates, "");
        assert_eq!(parts("y.csv"), [60, 30], "{dates:?}");
    }
    // Both times are in 2018 at Greenwich.
    let times =
        (0..NODES).map(|node| 1_546_300_800_000 - if node < 60 { 36_000_000 } else { 1000 });
    let times = TimestampMillisecondArray::from_iter_values(times).with_timezone("+09:00");
    let ids = StringArray::from_iter_values((0..NODES).map(|node| format!("p{node}")));
    let columns = vec![("id".into(), Arc::new(ids) as _), ("date".into(), Arc::new(times) as _)];
    write_parquet(&sandbox, "y.parquet", columns, NODES);
    assert_eq!(parts("y.parquet"), [60, 30]);

    for (dates, more, words) in [
        (["2018", "2019"], "p3,2020\n", "y.csv:92"),
        (["2018", "soon"], "", "y.csv:62"),
        (["2018", ""], "", "nothing to test"),
    ] {
        write(dates, more);
        let message = sandbox.fails(2, &run("y.csv"));
        assert!(message.contains(words), "{message}");
    }
    sandbox.write(
        "y.csv",
        table("id,year", |node| format!("p{node},{}", ["2018", "2019", ""][node / 30])),
    );
    assert!(sandbox.notes(&run("y.csv")).contains("30 labelled nodes have no year"));
}

#[test]
fn a_row_that_comes_twice_counts_once_unless_the_copies_differ() {
    let wide = |node: usize| format!("p{node},{node},0.1,2,3");
    let narrow = |node: usize| format!("p{node},{node},2");
    let list = |node: usize| format!("p{node},\"[{node}, 0.1, 2, 3]\"");
    let layouts: [(&str, &dyn Fn(usize) -> String); 3] =
        [("id,a,b,c,d", &wide), ("id,a,b", &narrow), ("id,features", &list)];
    for (header, line) in layouts {
        let sandbox = Sandbox::new();
        let once = table(header, line);
        sandbox.write("once.csv", &once);
        sandbox.write("twice.csv", format!("{once}{}\n{}\n", line(5), line(0)));
        sandbox.write("other.csv", format!("{once}{}\n", line(5).replace('2', "4")));
        sandbox.ok("import --features once.csv --out once");
        sandbox.ok("import --features twice.csv --out twice");
        assert!(content(&sandbox, "once") == content(&sandbox, "twice"), "{header}");
        let message = sandbox.fails(2, "import --features other.csv --out other");
        assert!(message.contains("other.csv:92") && message.contains("\"p5\""), "{message}");
    }
}

#[test]
fn accents_and_no_break_spaces_make_no_second_word_or_class() {
    let sandbox = Sandbox::new();
    let spellings = ["caf\u{e9}", "cafe\u{301}", "caf\u{e9}\u{a0}"];
    sandbox.write(
        "p.csv",
        table("id,title,label", |node| format!("p{node},{0},{0}", spellings[node % 3])),
    );
    let summary = &sandbox.result("import p.csv --out run")["import"];
    assert_eq!([&summary["features"], &summary["classes"]], [1, 1]);
}

#[test]
fn a_folder_says_that_its_text_is_not_used() {
    let sandbox = Sandbox::new();
    sandbox.write("d/features.csv", table("id,a", |node| format!("p{node},{node}")));
    sandbox.write("d/text.csv", table("id,text", |node| format!("p{node},moss")));
    assert!(sandbox.notes("import d --out run").contains("text.csv: not used"));
    let both = sandbox.result("import d --features d/features.csv --text d/text.csv --out run");
    assert_eq!(both["import"]["features"], 2);
}

#[test]
fn a_run_never_reads_its_own_files() {
    let sandbox = Sandbox::new();
    let ends = |first: i32| Arc::new(Int32Array::from_iter_values(first..first + 50)) as ArrayRef;
    fs::create_dir(sandbox.path("parts")).unwrap();
    for name in ["e.parquet", "parts/e.parquet"] {
        write_parquet(&sandbox, name, vec![("src".into(), ends(0)), ("dst".into(), ends(1))], 50);
    }
    for flags in ["--edges parts --out parts/run", "--edges *.parquet --out ."] {
        let [first, second] = [(); 2].map(|()| sandbox.result(&format!("walk {flags}")));
        assert_eq!(first["import"]["edges"], 50);
        assert_eq!(first["import"], second["import"]);
    }
}

#[test]
fn fifty_thousand_parts_stay_inside_the_budget() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("edges")).unwrap();
    for part in 0..50_000 {
        let path = sandbox.path(&format!("edges/part-{part:05}-5f0c2d9e-c000.csv"));
        fs::write(path, format!("src,dst\n{part},{}\n", part + 1)).unwrap();
    }
    let peak = sandbox.peak("import --edges edges --memory 64MiB --out run");
    assert!(peak < 64 << 20, "{peak}");
    assert_eq!(sandbox.json("run/import.json")["edges"], 50_000);
}

#[test]
fn the_first_budget_that_a_wide_parquet_file_asks_for_suffices() {
    let sandbox = Sandbox::new();
    let ids = Arc::new(Int32Array::from_iter_values(0..40));
    let feature = |column: usize| {
        let values = Float32Array::from_iter_values((0..40).map(|row| (row + column) as f32));
        (format!("f{column}"), Arc::new(values) as ArrayRef)
    };
    let columns = [("id".into(), ids as ArrayRef)].into_iter().chain((0..4096).map(feature));
    write_parquet(&sandbox, "f.parquet", columns.collect(), 2);
    let import = "import --features f.parquet --out run --memory";
    let message = sandbox.fails(2, &format!("{import} 48MiB"));
    let named = message.split_whitespace().rfind(|word| word.contains("MiB")).unwrap();
    let mebibytes: u64 =
        named.trim_matches(|letter: char| !letter.is_ascii_digit()).parse().unwrap();
    assert!(sandbox.peak(&format!("{import} {mebibytes}MiB")) < mebibytes << 20);
    assert_eq!(sandbox.json("run/import.json")["features"], 4096);
}
