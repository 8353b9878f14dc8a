//! Run folders that release 0.1.0 wrote, in format 1. tests/fixtures has the script that made them.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::support::{Sandbox, stop};

const CLASSIFIED: [&str; 6] =
    ["auto-pca", "svm-autoencoder", "mlp-none", "logistic-dense", "gat2vec", "stopped-rerun"];
const INTERRUPTED: [&str; 4] =
    ["stopped-in-skipgram", "stopped-in-autoencoder", "stopped-in-classifier", "stopped-rerun"];

fn fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    let archive = zstd::decode_all(&include_bytes!("../fixtures/format-1.tar.zst")[..]).unwrap();
    let mut tar = Command::new("tar");
    let tar = tar.args(["-xf", "-"]).current_dir(sandbox.path("")).stdin(Stdio::piped());
    let mut tar = tar.spawn().unwrap();
    tar.stdin.take().unwrap().write_all(&archive).unwrap();
    assert!(tar.wait().unwrap().success());
    sandbox
}

/// The content of every file under `run`.
fn snapshot(sandbox: &Sandbox, run: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = glob::glob(&sandbox.path(run).join("**/*").to_string_lossy()).unwrap().flatten();
    paths.filter_map(|path| Some((path.clone(), fs::read(path).ok()?))).collect()
}

/// Writes a twin of every node, with its links and content, and removes the run's inputs.
fn leave_only_twins(sandbox: &Sandbox) {
    for name in ["edges", "text", "features", "dense"] {
        let table = sandbox.text(&format!("data/{name}.csv"));
        let mut twins = table.replace("\nP", "\nnewP");
        if name == "edges" {
            let reversed = table.lines().skip(1).map(|line| line.split_once(',').unwrap());
            twins.extend(reversed.map(|(source, target)| format!("new{target},{source}\n")));
        }
        sandbox.write(&format!("new/{name}.csv"), twins);
    }
    fs::rename(sandbox.path("data/labels.csv"), sandbox.path("truth.csv")).unwrap();
    fs::remove_dir_all(sandbox.path("data")).unwrap();
}

fn predict(sandbox: &Sandbox, run: &str) -> String {
    let command = sandbox.text(&format!("{run}.command"));
    let words: Vec<_> = command.split(' ').collect();
    let inputs =
        words.windows(2).filter(|pair| ["--edges", "--text", "--features"].contains(&pair[0]));
    let inputs: String = inputs.map(|pair| pair.join(" ").replace("data/", "new/") + " ").collect();
    format!("predict {run} {inputs} --output {run}.parquet")
}

#[test]
fn an_old_folder_is_shown_searched_and_exported_without_a_change() {
    let sandbox = fixtures();
    fs::remove_dir_all(sandbox.path("data")).unwrap();
    for run in CLASSIFIED.into_iter().chain(["unlabelled"]) {
        let before = snapshot(&sandbox, run);
        let status = sandbox.result(&format!("status {run}"));
        assert_eq!(
            status["state"],
            if run == "stopped-rerun" { "interrupted" } else { "finished" }
        );
        assert_eq!(status["release"], "0.1.0");

        let vectors = sandbox.vectors(&format!("{run}/embeddings.parquet"));
        let dot = |a: &str, b: &str| -> f32 {
            vectors[a].iter().zip(&vectors[b]).map(|(a, b)| a * b).sum()
        };
        let cosine = |node: &str| dot("P7", node) / (dot(node, node) * dot("P7", "P7")).sqrt();
        let others = vectors.keys().filter(|node| *node != "P7");
        let best = others.map(|node| cosine(node)).fold(f32::MIN, f32::max);
        let nearest = sandbox.result(&format!("similar {run} P7"))[0]["node"].take();
        assert!(cosine(nearest.as_str().unwrap()) > best - 1e-4, "{run}");

        sandbox.ok(&format!("export {run} --format word2vec --output vectors.txt"));
        let exported = sandbox.text("vectors.txt");
        let row = exported.lines().find_map(|line| line.strip_prefix("P7 ")).unwrap();
        assert!(
            row.split(' ').map(|value| value.parse::<f32>().unwrap()).eq(vectors["P7"].clone())
        );
        if run != "unlabelled" {
            sandbox.ok(&format!("export {run} --format predictions --output labels.csv"));
            let column = |name| sandbox.strings(&format!("{run}/predictions.parquet"), name);
            let exported = sandbox.text("labels.csv");
            assert_eq!(exported.lines().count(), 1 + column("node").len(), "{run}");
            for (node, label) in column("node").iter().zip(column("label")) {
                assert!(exported.contains(&format!("\n{node},{label},")), "{run}: {node}");
            }
        }
        assert!(snapshot(&sandbox, run) == before, "{run}");
    }
}

#[test]
fn an_old_folder_predicts_without_its_inputs_after_one_refit_that_keeps_its_results() {
    let sandbox = fixtures();
    leave_only_twins(&sandbox);
    for run in CLASSIFIED {
        let state = || sandbox.result(&format!("status {run}"))["state"].take();
        let before = (sandbox.hashes(run), state());
        assert!(sandbox.notes(&predict(&sandbox, run)).contains("fitted again"), "{run}");
        assert!(!sandbox.notes(&predict(&sandbox, run)).contains("fitted again"), "{run}");
        assert_eq!((sandbox.hashes(run), state()), before);

        let column = |name| sandbox.strings(&format!("{run}.parquet"), name);
        let truth = sandbox.text("truth.csv");
        let is_right = |(node, label): &(String, String)| {
            node.strip_prefix("new")
                .is_some_and(|twin| truth.contains(&format!("\n{twin},{label},")))
        };
        let right = column("node").into_iter().zip(column("label")).filter(is_right).count();
        // That release's vectors of a directed graph tell nothing.
        assert!(right > 30 || run == "mlp-none", "{run}: {right} of 60, in three classes");
        assert_eq!(sandbox.vectors(&format!("{run}.parquet")).len(), 60, "{run}");
    }
    sandbox.ok(&predict(&sandbox, "unlabelled"));
    assert_eq!(sandbox.vectors("unlabelled.parquet").len(), 60);
}

#[test]
fn a_refit_that_is_killed_or_cannot_write_gives_the_same_answer() {
    let sandbox = fixtures();
    leave_only_twins(&sandbox);
    let command = predict(&sandbox, "auto-pca");
    let answer = || {
        sandbox.ok(&command);
        fs::read(sandbox.path("auto-pca.parquet")).unwrap()
    };
    // Permissions would not stop root, so a writer on another host stands in for them.
    sandbox.write("auto-pca/djcane-state/lock", r#"{"host": "elsewhere", "process": 1}"#);
    let before = snapshot(&sandbox, "auto-pca");
    let read_only = answer();
    assert!(snapshot(&sandbox, "auto-pca") == before);

    sandbox.write("auto-pca/djcane-state/lock", "");
    stop(
        sandbox.frozen_at(&command, "auto-pca/djcane-state/stages/*.v*/task-0.json"),
        Signal::KILL,
    );
    assert_eq!(sandbox.result("status auto-pca")["state"], "finished");
    sandbox.ok("similar auto-pca P7");
    assert!(answer() == read_only);
}

#[test]
fn a_run_on_an_old_folder_takes_nothing_from_it_and_ends_with_the_bytes_of_a_fresh_one() {
    let sandbox = fixtures();
    for run in INTERRUPTED.into_iter().chain(CLASSIFIED.into_iter().take(5)) {
        let state = sandbox.result(&format!("status {run}"))["state"].take();
        assert_eq!(state == "interrupted", INTERRUPTED.contains(&run));
        let command = sandbox.text(&format!("{run}.command"));
        let stages = sandbox.result(&format!("{command} --out {run}"))["metrics"]["stages"].take();
        assert!(stages.as_array().unwrap().iter().all(|stage| stage["reused"] == false), "{run}");
        sandbox.ok(&format!("{command} --out fresh-{run}"));
        assert_eq!(sandbox.hashes(run), sandbox.hashes(&format!("fresh-{run}")), "{run}");
        let stages = |run: &str| sandbox.names(&format!("{run}/djcane-state/stages"));
        assert_eq!(stages(run), stages(&format!("fresh-{run}")));
    }
}

#[test]
fn an_old_folder_is_explained_packed_and_updated() {
    let sandbox = fixtures();
    leave_only_twins(&sandbox);
    for run in ["auto-pca", "svm-autoencoder", "logistic-dense"] {
        let command = predict(&sandbox, run);
        sandbox.ok(&format!("pack {run} --output packed-{run}"));
        sandbox.ok(&predict(&sandbox, run).replace(run, &format!("packed-{run}")));
        sandbox.ok(&command);
        let labels = |name: &str| sandbox.strings(&format!("{name}.parquet"), "label");
        assert_eq!(labels(run), labels(&format!("packed-{run}")));

        sandbox.ok(command.replace("predict", "update").split("--output").next().unwrap());
        assert_eq!(sandbox.vectors(&format!("{run}/embeddings.parquet")).len(), 120);
        assert_eq!(sandbox.result(&format!("explain {run} newP7"))["node"], "newP7");
    }
}
