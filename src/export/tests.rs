use std::sync::Arc;
use std::{fs, io};

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use flate2::read::GzDecoder;
use ndarray::array;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::cells::csv_cell;
use super::*;
use crate::budget::MIB;
use crate::data::parts::Part;
use crate::engine::driver::Driver;
use crate::engine::testing::TestDriver;
use crate::structure::walk::{Bias, Walks};

fn run(driver: &mut TestDriver, ids: [&str; 2]) -> Exportable {
    let ranked = driver.matrix(&array![[0.0, 0.75, 1.0, 0.5], [1.0, 0.25, 0.0, 0.125]]);
    Exportable {
        ids: Ids(vec![driver.strings(&ids[..1]), driver.strings(&ids[1..])]),
        titles: Some(Titles {
            texts: driver.strings(&["Two\nlines"]),
            places: driver.file(|file| file.put(&[0u32])),
        }),
        vectors: Parts(vec![Part::raw(&driver.matrix(&array![[0.1, -2.0], [1e-9, 3.5]]))]),
        predictions: Some(Predictions::ranked(ranked, Some(0.5))),
        class_names: vec!["=x".into(), "y,z".into()],
        top: None,
        walks: None,
    }
}

fn exported(format: Format, run: &Exportable, working: usize) -> Result<Vec<String>> {
    let folder = tempfile::tempdir().unwrap();
    let paths = write(format, run, &folder.path().join("out.csv"), working, &Progress::default());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), paths.as_ref().map_or(0, Vec::len));
    let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    Ok(paths?.iter().map(read).collect())
}

#[test]
fn text_formats_are_spelled_exactly() {
    let mut driver = TestDriver::new(MIB);
    let mut run = run(&mut driver, ["007", "@b"]);
    let text = |format, run: &_| exported(format, run, 16 * MIB).unwrap();
    assert_eq!(text(Format::Word2vec, &run), ["2 2\n007 0.1 -2.0\n@b 1e-9 3.5\n"]);
    assert_eq!(text(Format::Csv, &run), ["node,v0,v1\n007,0.1,-2.0\n'@b,1e-9,3.5\n"]);
    assert_eq!(
        text(Format::Predictions, &run),
        ["node,label,probability\n007,'=x,0.75\n007,\"y,z\",0.5\n'@b,\"y,z\",0.25\n"]
    );
    assert_eq!(
        text(Format::Projector, &run),
        ["0.1\t-2.0\n1e-9\t3.5\n", "node\ttitle\tlabel\n007\tTwo lines\t=x, y,z\n@b\t\ty,z\n"]
    );
    run.titles = None;
    run.predictions = None;
    assert_eq!(text(Format::Projector, &run)[1], "007\n@b\n");
    assert!(exported(Format::Predictions, &run, 4 * MIB).unwrap_err().is_bad_input());
}

#[test]
fn formulas_stay_text_and_numbers_stay_numbers() {
    for (text, cell) in [
        ("=1+1", "'=1+1"),
        ("'=1+1", "''=1+1"),
        (" +A1", "' +A1"),
        ("-2+3", "'-2+3"),
        ("-inf", "'-inf"),
        ("a;=1", "\"a;=1\""),
        ("=\"a\"", "\"'=\"\"a\"\"\""),
        ("-1", "-1"),
        ("'tis", "'tis"),
    ] {
        assert_eq!(csv_cell(text), cell);
    }
}

#[test]
fn an_id_that_a_format_would_split_is_named() {
    let mut driver = TestDriver::new(MIB);
    for (id, format) in [
        ("b c", Format::Word2vec),
        ("b\u{a0}c", Format::Word2vecBinary),
        ("b\nc", Format::Npy),
        ("b\tc", Format::Projector),
    ] {
        let error = exported(format, &run(&mut driver, ["a", id]), 4 * MIB).unwrap_err();
        assert!(error.is_bad_input() && error.to_string().contains(&format!("{id:?}")));
    }
}

#[test]
fn only_the_named_file_is_replaced() {
    let mut driver = TestDriver::new(MIB);
    let folder = tempfile::tempdir().unwrap();
    let run = run(&mut driver, ["a", "b"]);
    let [output, side] = ["v.npy", "v.ids.txt"].map(|name| folder.path().join(name));
    let export = |to: &Path| write(Format::Npy, &run, to, 4 * MIB, &Progress::default());
    for path in [&output, &side] {
        fs::write(path, "mine").unwrap();
    }
    assert!(export(&output).unwrap_err().to_string().contains("v.ids.txt: already exists"));
    assert!([&output, &side].iter().all(|path| fs::read(path).unwrap() == b"mine"));
    fs::write(&side, "a\nb\n").unwrap();
    assert_eq!(export(&output).unwrap(), [output.clone(), side]);
    assert_eq!(fs::read(&output).unwrap().len(), 128 + 16);
    for unfit in [folder.path(), &folder.path().join("absent/v.npy")] {
        assert!(export(unfit).unwrap_err().is_bad_input());
    }
}

#[test]
fn walks_are_the_same_whether_or_not_the_ids_fit() {
    const NODES: u32 = 200_000;
    let mut driver = TestDriver::new(64 * MIB);
    let ring: Vec<_> = (0..NODES).map(|node| (node, (node + 1) % NODES, 1.0)).collect();
    let graph = driver.directed(NODES as usize, &ring);
    let nodes = NODES as usize;
    let bias = Bias::Uniform;
    let walks =
        Walks { prefix: "w".into(), graph, nodes, bias, num_walks: 1, walk_length: 2, seed: 0 };
    let ids: Vec<_> = (0..NODES).map(|node| format!("{node:020}")).collect();
    let ids = Ids(vec![driver.strings(&ids)]);
    let walks = driver.stage("walks", walks).ok();
    let run = Exportable { ids, walks, ..run(&mut driver, ["a", "b"]) };
    let text = exported(Format::Walks, &run, 64 * MIB).unwrap();
    assert!(text == exported(Format::Walks, &run, 8 * MIB).unwrap());
    assert_eq!(text[0].lines().count(), nodes);
    for (from, to) in text[0].lines().map(|line| line.split_once(' ').unwrap()) {
        assert_eq!((from.parse::<u32>().unwrap() + 1) % NODES, to.parse::<u32>().unwrap());
    }
}

#[test]
fn a_table_has_the_format_that_its_name_asks_for() {
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.append_value([Some("=a"), Some("b")]);
    lists.append_null();
    let columns: [(_, ArrayRef); 4] = [
        ("node", Arc::new(StringArray::from(vec![Some("=1\t\"2"), None]))),
        ("size", Arc::new(UInt32Array::from(vec![7, 0]))),
        ("labels", Arc::new(lists.finish())),
        ("vector", node_table::vector_column(array![[0.1, -2.0], [1e-9, 3.5]])),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let written = |name: &str| {
        let mut writer = TableWriter::create(&folder.path().join(name), batch.schema())?;
        writer.write(&batch.slice(0, 1))?;
        writer.write(&batch.slice(1, 1))?;
        writer.finish().map(|()| fs::File::open(folder.path().join(name)).unwrap())
    };
    let text = |name| io::read_to_string(written(name).unwrap()).unwrap();
    let csv = "node,size,labels,v0,v1\n\"'=1\t\"\"2\",7,\"'=a, b\",0.1,-2.0\n,0,,1e-9,3.5\n";
    assert_eq!(text("t.CSV"), csv);
    assert_eq!(io::read_to_string(GzDecoder::new(written("t.csv.gz").unwrap())).unwrap(), csv);
    assert!(text("t.tsv").ends_with("\n\t0\t\t1e-9\t3.5\n"));
    assert_eq!(
        text("t.jsonl").lines().collect::<Vec<_>>(),
        [
            r#"{"node":"=1\t\"2","size":7,"labels":["=a","b"],"vector":[0.1,-2.0]}"#,
            r#"{"node":null,"size":0,"labels":null,"vector":[1e-9,3.5]}"#
        ]
    );
    let mut parquet = ParquetRecordBatchReader::try_new(written("t.parquet").unwrap(), 9).unwrap();
    assert_eq!(parquet.next().unwrap().unwrap(), batch);
    for name in ["t.xlsx", "t", "t.gz", "t.parquet.gz"] {
        assert!(written(name).unwrap_err().is_bad_input());
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 5);
}
