//! Runs the command in a temporary folder, and reads what it wrote.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_select::concat::concat_batches;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// The command under test; set `DJCANE_UNDER_TEST` to try the tests on another build.
pub const DJCANE: &str = match option_env!("DJCANE_UNDER_TEST") {
    Some(path) => path,
    None => env!("CARGO_BIN_EXE_djcane"),
};

/// A folder in which commands run. Their arguments are split at spaces.
pub struct Sandbox(TempDir);

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// Sends `signal` to a [frozen](Sandbox::frozen_at) child, and gives its exit code.
pub fn stop(mut child: Child, signal: Signal) -> Option<i32> {
    kill_process(Pid::from_child(&child), signal).unwrap();
    kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
    child.wait().unwrap().code()
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A sandbox with a synthetic graph in `data`, all of whose nodes are labelled.
    pub fn with_graph(nodes: usize) -> Self {
        let sandbox = Self::new();
        let edges = 4 * nodes;
        sandbox.ok(&format!("generate --nodes {nodes} --edges {edges} --classes 4 --features 200 --labelled 1 --out data"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(DJCANE);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command
    }

    pub fn spawn(&self, arguments: &str) -> Child {
        self.command(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    }

    /// The first path that matches a glob.
    pub fn find(&self, pattern: &str) -> Option<PathBuf> {
        glob::glob(&self.path(pattern).to_string_lossy()).unwrap().flatten().next()
    }

    /// Starts a command, and freezes it once a file matches `pattern`.
    pub fn frozen_at(&self, arguments: &str, pattern: &str) -> Child {
        let mut child = self.spawn(arguments);
        while self.find(pattern).is_none() {
            assert!(child.try_wait().unwrap().is_none(), "djcane {arguments} ended too soon");
            std::thread::sleep(Duration::from_millis(1));
        }
        kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
        child
    }

    /// Runs a command under a limit of the shell's, such as `-f 4`.
    pub fn limited(&self, limit: &str, arguments: &str) -> Output {
        let script = format!("ulimit {limit}; exec \"$0\" {arguments}");
        Command::new("sh")
            .args(["-c", &script, DJCANE])
            .current_dir(self.path(""))
            .output()
            .unwrap()
    }

    /// Runs a command that must succeed.
    pub fn ok(&self, arguments: &str) -> Output {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "djcane {arguments}\n{}", stderr(&output));
        output
    }

    /// The progress notes of a command that must succeed.
    pub fn notes(&self, arguments: &str) -> String {
        stderr(&self.ok(arguments))
    }

    /// The JSON result of a command that must succeed.
    pub fn result(&self, arguments: &str) -> Value {
        serde_json::from_slice(&self.ok(&format!("{arguments} --json")).stdout).unwrap()
    }

    /// The message of a command that must end with `code`.
    pub fn fails(&self, code: i32, arguments: &str) -> String {
        let output = self.command(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "djcane {arguments}\n{}", stderr(&output));
        stderr(&output)
    }

    /// The peak resident bytes of a command that must succeed, as the kernel counted them.
    pub fn peak(&self, arguments: &str) -> u64 {
        let log = File::create(self.path("peak.log")).unwrap();
        let mut child = self.command(arguments).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        let mut peak = 0;
        while child.try_wait().unwrap().is_none() {
            let status =
                fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            let mark =
                status.split_once("VmHWM:").and_then(|(_, rest)| rest.split_whitespace().next());
            peak = mark.map_or(peak, |kibibytes| kibibytes.parse::<u64>().unwrap() << 10);
            std::thread::sleep(Duration::from_millis(1));
        }
        assert!(child.wait().unwrap().success(), "djcane {arguments}\n{}", self.text("peak.log"));
        assert!(peak > 0 || !cfg!(target_os = "linux"), "no peak was read");
        peak
    }

    /// A whole Parquet file.
    pub fn table(&self, name: &str) -> RecordBatch {
        let reader =
            ParquetRecordBatchReaderBuilder::try_new(File::open(self.path(name)).unwrap()).unwrap();
        let schema = reader.schema().clone();
        concat_batches(&schema, &reader.build().unwrap().map(Result::unwrap).collect::<Vec<_>>())
            .unwrap()
    }

    /// A text column of a Parquet file.
    pub fn strings(&self, name: &str, column: &str) -> Vec<String> {
        self.table(name)[column]
            .as_string::<i32>()
            .iter()
            .map(|text| text.unwrap().to_owned())
            .collect()
    }

    /// The `vector` of each `node` in a Parquet file.
    pub fn vectors(&self, name: &str) -> BTreeMap<String, Vec<f32>> {
        let table = self.table(name);
        let vectors = table["vector"].as_fixed_size_list().iter();
        let values =
            vectors.map(|vector| vector.unwrap().as_primitive::<Float32Type>().values().to_vec());
        self.strings(name, "node").into_iter().zip(values).collect()
    }

    /// The names in a folder, ascending; none if it does not exist.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The hash of each public Parquet file of a run.
    pub fn hashes(&self, run: &str) -> BTreeMap<String, String> {
        let walks =
            self.names(&format!("{run}/walks")).into_iter().map(|name| format!("walks/{name}"));
        let tables =
            self.names(run).into_iter().chain(walks).filter(|name| name.ends_with(".parquet"));
        let hash =
            |name: &str| blake3::hash(&fs::read(self.path(run).join(name)).unwrap()).to_string();
        tables.map(|name| (name.clone(), hash(&name))).collect()
    }
}
