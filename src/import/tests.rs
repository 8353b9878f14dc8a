//! An import that is cut off after each of its checkpoints, against one that is left alone.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::{ArrayRef, Float32Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::census::Census;
use super::source::Source;
use super::{Import, Imported, Kind};
use crate::budget::MIB;
use crate::data::ids::Ids;
use crate::engine::stage::{Files, Limits, Stage};
use crate::engine::stage_dir::{Receipt, StageDir};
use crate::error::{Error, Result};
use crate::input::{Content, Inputs};
use crate::math::random::Random;
use crate::progress::Progress;
use crate::storage::file::FileRef;

/// So little that the dictionaries overflow.
const MEMORY: usize = 13 * MIB;
const ROWS: usize = 40_000;

/// A table with a line for each row, made of the row's number and a random one.
fn lines(header: &str, line: impl Fn(usize, usize) -> String) -> String {
    let mut random = Random::new(&[3]);
    (0..ROWS).fold(header.to_owned(), |mut text, row| {
        writeln!(text, "{}", line(row, random.below(ROWS))).unwrap();
        text
    })
}

struct Case {
    folder: tempfile::TempDir,
    kind: Kind,
    inputs: Inputs,
}

impl Case {
    /// The folder of a data set that holds these files.
    fn new(kind: Kind, files: &[(&str, &[u8])]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, bytes) in files {
            let path = folder.path().join("data").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        let (data, folder_content) = (folder.path().join("data"), Content::Both);
        let inputs = Inputs { folder: Some(data), folder_content, ..Inputs::default() };
        Self { folder, kind, inputs }
    }

    fn stage<'a>(&self, source: Option<&'a Source>) -> Import<'a> {
        let (earlier_nodes, census) = (Ids::default(), Census::default());
        Import { kind: self.kind, files: vec![], earlier_nodes, source, census }
    }

    fn attempt(&self, out: &Path, limits: Limits, progress: &Progress) -> Result<Receipt> {
        let source = Source::open(&self.inputs, self.folder.path(), limits.memory)?;
        let stage = self.stage(Some(&source));
        fs::create_dir_all(out).unwrap();
        let stage_dir = StageDir { folder: out.into(), scratch: out.join("scratch") };
        stage_dir.run((&stage, &limits), (&stage.tasks(&limits), 0), limits.memory, progress)
    }

    /// An attempt that is told to stop as soon as it has taken a checkpoint.
    fn until_checkpoint(&self, out: &Path, memory: usize) -> Result<Receipt> {
        let journal = || fs::metadata(out.join("journal")).ok().map(|file| file.ctime_nsec());
        let (before, progress) = (journal(), Progress::default());
        std::thread::scope(|scope| {
            let limits = Limits { memory, task_seconds: 0.0, spread: 1, has_scratch: false };
            let progress = &progress;
            let attempt = scope.spawn(move || self.attempt(out, limits, progress));
            while !attempt.is_finished() && journal().is_none_or(|now| Some(now) == before) {
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
            progress.stop_flag().store(true, Relaxed);
            attempt.join().unwrap()
        })
    }

    /// Checks that the files are the same however often it is stopped, with `between` attempts.
    fn check(&self, between: impl Fn(&Path, usize) -> usize) {
        let digests = |receipt: Receipt| -> BTreeMap<_, _> {
            receipt.files.into_iter().map(|(name, checksum)| (name, checksum.digest)).collect()
        };
        let limits = Limits { memory: 256 * MIB, task_seconds: 1e6, spread: 1, has_scratch: false };
        let whole = self.attempt(&self.folder.path().join("whole"), limits, &Progress::default());
        let out = self.folder.path().join("stopped");
        for attempts in 0..1000 {
            match self.until_checkpoint(&out, between(&out, attempts)) {
                Err(Error::Interrupted) => {}
                result => {
                    assert!(attempts > 3, "it was stopped only {attempts} times");
                    return assert_eq!(digests(result.unwrap()), digests(whole.unwrap()));
                }
            }
        }
        panic!("the attempts make no progress");
    }

    fn check_plainly(&self) {
        self.check(|_, _| MEMORY);
    }
}

const DIRECTED: Kind = Kind::Edges { directed: true };

#[test]
fn edges_go_on_from_every_checkpoint_whatever_the_lines_hold() {
    let first = lines("# made up\nsource,target,weight\n", |row, other| match row % 1000 {
        7 => "source,target,weight".into(),
        9 => format!("\"over\ntwo lines {row}\",n{other},2"),
        11 => format!("n{row},n{row},1\n\n# a remark"),
        _ => format!("a rather long name for node number {row},n{other},{}", other % 3),
    });
    let second = lines("", |row, other| format!("{{\"source\": \"n{row}\", \"target\": {other}}}"));
    let files = [("edges/a.csv", first.as_bytes()), ("edges/b.jsonl", second.as_bytes())];
    Case::new(DIRECTED, &files).check_plainly();
    // With this much, other threads parse too.
    Case::new(DIRECTED, &files).check(|_, attempts| if attempts < 3 { MEMORY } else { 256 * MIB });
}

#[test]
fn a_format_without_rows_goes_on_too() {
    let lists = lines("", |row, other| format!("{row} {other} {}", other / 2));
    Case::new(Kind::Edges { directed: false }, &[("edges.adjlist", lists.as_bytes())])
        .check_plainly();
}

#[test]
fn content_titles_and_labels_go_on_from_every_checkpoint() {
    let numbers = |step: usize| (0..ROWS).map(move |row| (row % step) as f32);
    let ids = StringArray::from_iter_values((0..ROWS).map(|row| format!("n{row}")));
    let [a, b] = [3, 5].map(|step| Arc::new(Float32Array::from_iter_values(numbers(step))) as _);
    let table =
        RecordBatch::try_from_iter([("node", Arc::new(ids) as ArrayRef), ("a", a), ("b", b)]);
    let (table, mut features) = (table.unwrap(), Vec::new());
    let groups = WriterProperties::builder().set_max_row_group_row_count(Some(7000)).build();
    let mut writer = ArrowWriter::try_new(&mut features, table.schema(), Some(groups)).unwrap();
    writer.write(&table).and_then(|()| writer.close()).unwrap();
    let text = lines("node,text\n", |row, other| format!("n{row},On w{other} and w{}", other / 9));
    let labels = lines("node,label\n", |_, other| format!("n{other},c{}", other % 5));
    let files = [
        ("features.parquet", &features[..]),
        ("text.csv", text.as_bytes()),
        ("labels.csv", labels.as_bytes()),
    ];
    for kind in [Kind::Content, Kind::Titles, Kind::Labels] {
        Case::new(kind, &files).check_plainly();
    }
}

/// A row of eight features, some of which 16 bits can't hold.
fn wide_row(row: usize) -> [f32; 8] {
    let row = row as f32;
    [row, 0.0, 1e9 + 64.0 * row, row % 3.0, 1e-20 * row, -1.5, row % 2.0, 0.1]
}

fn wide_table(header: &str, id: fn(usize) -> String) -> String {
    lines(header, |row, _| {
        format!("{},{}", id(row), wide_row(row).map(|it| it.to_string()).join(","))
    })
}

#[test]
fn dense_features_beside_words_go_on_from_every_checkpoint() {
    let features = wide_table("node,a,b,c,d,e,f,g,h\n", |row| row.to_string());
    let text = lines("node,text\n", |row, other| format!("{},w{}", row + 9, other % 50));
    let files = [("features.csv", features.as_bytes()), ("text.csv", text.as_bytes())];
    Case::new(Kind::Content, &files).check_plainly();
}

impl Case {
    /// The result of an import on so many threads.
    fn imported(&self, threads: usize) -> Result<(Imported, Vec<String>)> {
        let out = self.folder.path().join(threads.to_string());
        let limits = Limits { memory: 256 * MIB, task_seconds: 1e6, spread: 1, has_scratch: false };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let files = pool.install(|| self.attempt(&out, limits, &Progress::default()))?.files;
        let digests = files.values().map(|checksum| checksum.digest.clone()).collect();
        let file =
            |name: String| (name.clone(), FileRef { path: out.join(name), digest: String::new() });
        let files = Files(files.into_keys().map(file).collect());
        Ok((self.stage(None).output(&limits, &files)?, digests))
    }
}

#[test]
fn dense_rows_reach_their_nodes_with_three_digits_in_any_layout() {
    let id = |row: usize| format!("{}{}", ["", "n"][row % 2], row * 7919 % ROWS);
    let wide = wide_table("node,a,b,c,d,e,f,g,h\n", id);
    let long = lines("node,feature,value\n", |row, _| {
        let cells =
            ('a'..).zip(wide_row(row)).map(|(name, value)| format!("{},{name},{value}", id(row)));
        Vec::from_iter(cells).join("\n")
    });
    for table in [wide, long] {
        let case = Case::new(Kind::Content, &[("features.csv", table.as_bytes())]);
        let (imported, _) = case.imported(3).unwrap();
        let features = imported.features();
        assert_eq!((features.profile.dense_columns, features.profile.filled_rows), (7, ROWS));
        assert!(
            fs::metadata(features.dense.as_ref().unwrap().path.clone()).unwrap().len()
                < 15 * ROWS as u64
        );
        let names = imported.keys().load().unwrap();
        let (ids, reader) = (imported.ids.open().unwrap(), features.open().unwrap());
        for row in (0..ROWS).step_by(97) {
            let mut read = [0.0; 8];
            let stored = reader.select(ids.find(&id(row)).unwrap()).unwrap();
            for (&column, &value) in stored.columns.iter().zip(&stored.values) {
                read[usize::from(names[column as usize].as_bytes()[0] - b'a')] = value;
            }
            for (column, (read, given)) in read.into_iter().zip(wide_row(row)).enumerate() {
                let size = if column == 2 { 64.0 * ROWS as f32 } else { given.abs() };
                assert!((read - given).abs() <= size / 1000.0, "{read} for {given}");
            }
        }
    }
}

#[test]
fn threads_change_no_byte_and_no_error() {
    // Records over several lines and blank lines spoil the guesses of the threads.
    let text = lines("text,label\n", |row, other| match row % 5000 {
        9 => format!("w{other},c\n"),
        10..900 => format!("\"{}\",c", format!("w{row} x\n").repeat(other % 60)),
        _ => format!("some words such as w{other} and w{row},c{}", other % 3),
    });
    let edges = lines("", |row, other| format!("{row},{other}\n{row},n{other}\n0{row},{other}000"));
    let parts =
        (0..40).map(|part| (format!("edges/{part}.csv"), format!("from,to\n{part},x{part}\n")));
    let mut files = Vec::from_iter(
        parts.chain([("edges/2a.csv".into(), edges.clone()), ("text.csv".into(), text)]),
    );
    let case = |kind, files: &[(String, String)]| {
        Case::new(
            kind,
            &Vec::from_iter(files.iter().map(|(name, text)| (&**name, text.as_bytes()))),
        )
    };
    for kind in [DIRECTED, Kind::Content, Kind::Titles] {
        let case = case(kind, &files);
        assert_eq!(case.imported(1).unwrap().1, case.imported(4).unwrap().1);
    }
    files[40].1 = format!("{edges}short\n{edges}\u{0}\n,\"open");
    let error = case(DIRECTED, &files).imported(4).err().unwrap().to_string();
    assert!(error.contains(&format!("2a.csv:{}", 3 * ROWS + 1)), "{error}");
}

#[test]
fn the_index_of_openalex_works_is_not_lost() {
    let part = |day: usize| {
        let works = lines("", |row, other| {
            let [id, cited] = [row, other].map(|work| format!("https://openalex.org/W{work}"));
            format!(
                r#"{{"id":"{id}","updated_date":"2024-01-0{day}","referenced_works":["{cited}"]}}"#
            )
        });
        works.split_inclusive('\n').skip(3000 * day).take(9000).collect::<String>()
    };
    let [a, b, c] = [2, 3, 1].map(part);
    let files = [("edges/a.jsonl", a), ("edges/b.jsonl", b), ("edges/c.jsonl", c)];
    Case::new(DIRECTED, &files.each_ref().map(|(name, text)| (*name, text.as_bytes())))
        .check_plainly();
}

/// Changes the first letter of the host's name, which follows the format and the name's length.
fn move_to_another_host(journal: &Path) {
    let mut bytes = fs::read(journal).unwrap();
    bytes.truncate(bytes.len() - blake3::OUT_LEN);
    bytes[2] = b'?';
    bytes.extend(blake3::hash(&bytes).as_bytes());
    fs::write(journal, bytes).unwrap();
}

#[test]
fn a_host_that_wakes_after_it_lost_the_folder_spoils_nothing() {
    let edges = lines("source,target\n", |row, other| format!("{row},{other}"));
    let (case, stale) = (Case::new(DIRECTED, &[("edges.csv", edges.as_bytes())]), OnceCell::new());
    case.check(|out, attempts| {
        let cells = out.join("provisional.cells");
        if attempts == 1 {
            move_to_another_host(&out.join("journal"));
            stale.set(fs::File::options().write(true).open(cells).unwrap()).unwrap();
        } else if attempts == 2 {
            assert_ne!(
                stale.get().unwrap().metadata().unwrap().ino(),
                cells.metadata().unwrap().ino()
            );
        }
        MEMORY
    });
}

#[test]
fn nodes_that_are_only_declared_do_not_change_the_batches() {
    let rows = |declared: &str| {
        let cells =
            lines("node,feature,value\n", |row, _| format!("n{},f{},1", row / 100, row % 100));
        let case = Case::new(Kind::Content, &[("features.csv", (cells + declared).as_bytes())]);
        let limits = Limits { memory: MEMORY, task_seconds: 1e6, spread: 1, has_scratch: false };
        let receipt = case.attempt(&case.folder.path().join("run"), limits, &Progress::default());
        receipt.unwrap().files[super::FEATURES].digest.clone()
    };
    assert_eq!(rows(""), rows(&"n1,f1,0\n".repeat(ROWS)));
}

#[test]
fn a_damaged_checkpoint_or_another_budget_changes_no_byte() {
    let edges = lines("source,target\n", |row, other| format!("{row},{other}"));
    Case::new(DIRECTED, &[("edges.csv", edges.as_bytes())]).check(|out, attempts| {
        let flip = |name: &str| {
            let mut bytes = fs::read(out.join(name)).unwrap();
            bytes[20] ^= 1;
            fs::write(out.join(name), bytes).unwrap();
        };
        match attempts {
            2 => flip("journal"),
            4 => flip("provisional.cells"),
            6 => fs::remove_file(out.join("dictionaries")).unwrap(),
            _ => {}
        }
        if attempts == 7 || attempts > 10 { 4 * MEMORY } else { MEMORY }
    });
}
