//! Work and data that must not be lost, and limits that must not stop a run.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::support::{Sandbox, stderr, stop};

const RUN: &str = "run data --dimensions 8 --content-dimensions 8 --classifier logistic";

fn finished() -> Sandbox {
    let sandbox = Sandbox::with_graph(200);
    sandbox.ok(&format!("{RUN} --out run"));
    sandbox
}

#[test]
fn an_output_never_replaces_an_input_or_a_file_of_any_run() {
    let sandbox = finished();
    sandbox.ok(&format!("{RUN} --seed 1 --out other"));
    symlink("data/edges.csv", sandbox.path("link.csv")).unwrap();
    sandbox.write("copy/labels.csv", sandbox.text("data/labels.csv"));
    sandbox.write("new.csv", "source,target\nnew,P1\n");
    let before = (sandbox.hashes("other"), sandbox.text("data/edges.csv"));
    for output in [
        "data/labels.csv",
        "run/../data/edges.csv",
        "link.csv",
        "copy/labels.csv",
        "run/predictions.parquet",
        "other/predictions.parquet",
        "other/walks/more.parquet",
        "other/djcane-state/labels.csv",
    ] {
        for command in ["export run --format predictions", "predict run --edges new.csv"] {
            let refusal = sandbox.fails(2, &format!("{command} --output {output}"));
            assert!(refusal.contains("choose another --output"), "{refusal}");
        }
    }
    assert_eq!((sandbox.hashes("other"), sandbox.text("data/edges.csv")), before);
    for output in ["run/mine.csv", "run/mine.csv", "mine.csv"] {
        sandbox.ok(&format!("export run --format predictions --output {output}"));
    }
}

#[test]
fn an_input_that_is_saved_during_a_run_and_restored_leaves_no_trace() {
    let sandbox = Sandbox::new();
    sandbox.ok("generate --nodes 50000 --edges 1000000 --features 0 --out data");
    let labels = sandbox.text("data/labels.csv");
    let child = sandbox.frozen_at("import data --out run", "run/djcane-state/stages/import*");
    sandbox.write("data/labels.csv", "node,label\nP1,a\nP2,b\n");
    let code = stop(child, Signal::CONT);
    let error = sandbox.result("status run")["error"].take();
    sandbox.write("data/labels.csv", labels);
    assert_eq!(sandbox.result("import data --out run")["import"]["classes"], 10);
    assert_eq!(code, Some(2));
    assert!(error.as_str().unwrap().contains("labels.csv: it changed"), "{error}");
}

#[test]
fn an_input_of_equal_size_and_time_is_not_taken_for_the_old_one() {
    let sandbox = Sandbox::new();
    let long_ago = SystemTime::now() - Duration::from_secs(3600);
    for (edges, nodes) in [("a,b\na,c\n", 3), ("a,b\nc,d\n", 4)] {
        sandbox.write("edges.csv", format!("source,target\n{edges}"));
        File::open(sandbox.path("edges.csv")).unwrap().set_modified(long_ago).unwrap();
        // A file that has just changed is hashed in any case.
        std::thread::sleep(Duration::from_millis(3100));
        assert_eq!(sandbox.result("import --edges edges.csv --out run")["import"]["nodes"], nodes);
    }
}

#[test]
fn an_input_that_has_become_empty_is_an_error_and_removes_nothing() {
    let sandbox = finished();
    let before = sandbox.hashes("run");
    for name in ["labels", "edges", "features"].map(|name| format!("data/{name}.csv")) {
        let table = sandbox.text(&name);
        for empty in ["", table.split_inclusive('\n').next().unwrap()] {
            sandbox.write(&name, empty);
            let error = sandbox
                .fails(2, &format!("{} --out run", RUN.replace(" --classifier logistic", "")));
            assert!(error.contains(&name), "{error}");
            assert_eq!(sandbox.hashes("run"), before);
        }
        sandbox.write(&name, table);
    }
    assert_eq!(sandbox.result("similar run P1")[0]["labels"].as_array().unwrap().len(), 1);
}

#[test]
fn a_file_that_cannot_be_read_just_now_is_not_taken_for_lost() {
    let sandbox = finished();
    for name in
        ["stages/skip*/stage.json", "stages/skip*/task-1.json", "stages/skip*/vectors*", "run.json"]
    {
        let path = sandbox.find(&format!("run/djcane-state/{name}")).unwrap();
        // A link to itself fails every read, as a disk or a server may.
        fs::rename(&path, sandbox.path("aside")).unwrap();
        symlink(&path, &path).unwrap();
        let error = sandbox.fails(1, &format!("{RUN} --out run"));
        assert!(error.contains(path.file_name().unwrap().to_str().unwrap()), "{error}");
        fs::rename(sandbox.path("aside"), &path).unwrap();
        assert!(sandbox.notes(&format!("{RUN} --out run")).contains("reusing Skip-gram"));
    }
}

#[test]
fn a_reader_completes_on_the_results_that_it_opened_while_a_rerun_replaces_them() {
    let sandbox = finished();
    let stages = || sandbox.names("run/djcane-state/stages").len();
    let needed = stages();
    assert!(Command::new("mkfifo").arg(sandbox.path("pipe")).status().unwrap().success());
    for (seed, command, input) in [
        (1, "predict run --output new.csv --edges", "source,target\nnew,P1\n"),
        (2, "similar run --nodes-from", "P1\n"),
    ] {
        sandbox.write("plain", input);
        let printed = sandbox.ok(&format!("{command} plain --json")).stdout;
        let written = sandbox.text("new.csv");

        let mut reader = sandbox.command(&format!("{command} pipe --json"));
        let reader = reader.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut pipe = File::create(sandbox.path("pipe")).unwrap();
        sandbox.ok(&format!("{RUN} --seed {seed} --out run"));
        pipe.write_all(input.as_bytes()).unwrap();
        drop(pipe);
        let output = reader.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        assert!(sandbox.text("new.csv") == written && (seed == 1 || output.stdout == printed));
    }
    sandbox.ok(&format!("{RUN} --seed 2 --out run"));
    assert_eq!(stages(), needed);
}

#[test]
fn directed_walks_that_end_early_still_give_useful_vectors() {
    let sandbox = Sandbox::new();
    // Each of 4 fields has 100 classics that cite nothing, and 200 papers that cite three of them.
    let mut edges = "source,target\n".to_owned();
    let mut labels = "node,label\n".to_owned();
    let mut random = djcane::internal::Random::new(&[1]);
    for node in 0..1200 {
        labels += &format!("{node},{}\n", node % 4);
        for _ in (0..3).filter(|_| node >= 400) {
            edges += &format!("{node},{}\n", node % 4 + 4 * random.below(100));
        }
    }
    sandbox.write("data/edges.csv", edges);
    sandbox.write("data/labels.csv", labels);
    for tables in ["", "--partitions 2"] {
        let run = format!("run data --directed --classifier logistic --train-ratio 0.5 {tables}");
        let score = sandbox.result(&format!("{run} --out run"))["metrics"]["scores"]["test"].take();
        assert!(score["accuracy"].as_f64().unwrap() > 0.9, "{tables}: {}", score["accuracy"]);
    }
}

#[test]
fn a_limit_on_the_address_space_leaves_room_for_a_small_run() {
    let sandbox = Sandbox::with_graph(300);
    for (gigabytes, threads) in [(1, 2), (1, 32), (2, 32), (4, 64)] {
        let command = format!("{RUN} --threads {threads} --out {gigabytes}-{threads}");
        let output = sandbox.limited(&format!("-v {gigabytes}000000"), &command);
        assert!(output.status.success(), "{command}: {}", stderr(&output));
    }
}

#[test]
fn no_text_of_the_user_s_steers_the_terminal() {
    let sandbox = Sandbox::new();
    let steering = "\u{202e}\u{9b}\u{2066}\u{7f}";
    let texts = format!("node,text\na,red {steering} fish\nb,blue {steering} fish\nc,red\n");
    sandbox.write("text.csv", texts);
    sandbox.write("labels.csv", format!("node,label\na,x{steering}y\nb,z\n"));
    let run = "run --text text.csv --labels labels.csv --out run";
    for command in
        [&format!("{run} --json"), "similar run a", "similar run a --json", "similar run \u{202e}"]
    {
        let output = sandbox.command(command).output().unwrap();
        let shown = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(!shown.contains(|letter| steering.contains(letter)), "{command}: {shown:?}");
        assert!(shown.contains("202e") || command.starts_with("run"), "{command}: {shown}");
    }
    let title = sandbox.result("similar run c")[0]["title"].take();
    assert!(title.as_str().unwrap().contains("\u{202e}"), "{title}");
}
