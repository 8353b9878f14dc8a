//! Interruptions, damage and changed inputs.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, Command};

use rustix::process::Signal;

use crate::support::{Sandbox, stderr, stop};

const RUN: &str = "run data --train-ratio 0.5";
/// A run with a long Skip-gram of many tasks.
const LONG: &str = "embed data --num-walks 100 --checkpoint-seconds 0.03";

/// A sandbox with a finished `run`.
fn finished() -> Sandbox {
    let sandbox = Sandbox::with_graph(500);
    sandbox.ok(&format!("{RUN} --out run"));
    sandbox
}

fn stage_folder(sandbox: &Sandbox, run: &str, stage: &str) -> PathBuf {
    sandbox.find(&format!("{run}/djcane-state/stages/{stage}.*")).unwrap()
}

/// Starts `command`, and freezes it once Skip-gram has finished task number `task`.
fn frozen_in_skipgram(sandbox: &Sandbox, command: &str, task: usize) -> Child {
    let receipt = format!("run/djcane-state/stages/skipgram.*/task-{task}.json");
    sandbox.frozen_at(&format!("{command} --out run"), &receipt)
}

fn redone(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let stages = sandbox.result(command)["metrics"]["stages"].take();
    let ran = stages.as_array().unwrap().iter().filter(|stage| stage["reused"] == false);
    ran.map(|stage| stage["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_same_command_redoes_nothing_whatever_the_resources_or_the_folder_s_place() {
    let sandbox = finished();
    fs::rename(sandbox.path("run"), sandbox.path("moved")).unwrap();
    sandbox.write("data/edges.csv", sandbox.text("data/edges.csv"));
    assert!(
        Command::new("cp")
            .args(["-r", "moved", "copy"])
            .current_dir(sandbox.path(""))
            .status()
            .unwrap()
            .success()
    );
    for run in ["moved", "copy"] {
        sandbox.ok(&format!("predict {run} --features data/features.csv --output new.csv"));
        assert_eq!(
            redone(
                &sandbox,
                &format!("{RUN} --memory 64MiB --threads 1 --scratch fast --out {run}")
            ),
            [""; 0]
        );
    }
    assert!(
        sandbox.result("plan data --train-ratio 0.5 --out copy")["stages"]
            .as_array()
            .unwrap()
            .iter()
            .all(|stage| stage["done"] == true)
    );
}

#[test]
fn a_changed_input_or_setting_redoes_just_what_depends_on_it() {
    let sandbox = finished();
    let has = |stages: &[String], name: &str| stages.iter().any(|stage| stage == name);
    let without_last_line = |name: &str| {
        sandbox.write(name, sandbox.text(name).trim_end().rsplit_once('\n').unwrap().0)
    };
    without_last_line("data/labels.csv");
    let stages = redone(&sandbox, &format!("{RUN} --out run"));
    assert!(
        has(&stages, "write predictions.parquet")
            && !has(&stages, "Skip-gram")
            && !has(&stages, "PCA")
    );
    without_last_line("data/features.csv");
    let stages = redone(&sandbox, &format!("{RUN} --out run"));
    assert!(has(&stages, "PCA") && !has(&stages, "walks") && !has(&stages, "Skip-gram"));
    let notes = sandbox.notes(&format!("{RUN} --window-size 3 --out run"));
    assert!(
        notes.contains("reusing walks")
            && notes.contains("redoing Skip-gram: window-size is 3, not 10"),
        "{notes}"
    );
    sandbox.ok(&format!("{RUN} --window-size 3 --out fresh"));
    assert_eq!(sandbox.hashes("run"), sandbox.hashes("fresh"));
    assert_eq!(
        sandbox.names("run/djcane-state/stages"),
        sandbox.names("fresh/djcane-state/stages")
    );
}

#[test]
fn intermediate_files_are_deleted_and_come_back_only_to_rebuild_a_result() {
    let sandbox = finished();
    let stages = "run/djcane-state/stages";
    let whole = sandbox.hashes("run");
    let scores = sandbox.find(&format!("{stages}/predict.*/scores-0")).unwrap();
    fs::remove_file(scores).unwrap();
    assert!(sandbox.find(&format!("{stages}/predict.*/scores-0")).is_none());
    assert!(sandbox.find(&format!("{stages}/propagate-predictions.*/smoothed-0")).is_none());

    let again = redone(&sandbox, &format!("{RUN} --out run"));
    let has = |name: &str| again.iter().any(|stage| stage == name);
    assert!(has("label propagation") && has("classify") && !has("stacker"), "{again:?}");
    assert_eq!(sandbox.hashes("run"), whole);
    assert!(sandbox.find(&format!("{stages}/propagate-predictions.*/smoothed-0")).is_none());
}

#[test]
fn a_signal_leaves_a_folder_that_resumes_to_the_same_bytes() {
    let sandbox = Sandbox::with_graph(1000);
    sandbox.ok(&format!("{LONG} --out whole"));
    for (task, signal, code) in
        [(1, Signal::INT, Some(130)), (3, Signal::TERM, Some(143)), (5, Signal::KILL, None)]
    {
        assert_eq!(stop(frozen_in_skipgram(&sandbox, LONG, task), signal), code);
        assert_eq!(sandbox.result("status run")["state"], "interrupted");
    }
    assert!(
        sandbox.notes(&format!("{LONG} --threads 1 --out run")).contains("continuing Skip-gram")
    );
    assert_eq!(sandbox.hashes("run"), sandbox.hashes("whole"));
}

#[test]
fn a_running_folder_shows_its_state_and_its_shards_and_takes_no_second_writer() {
    let sandbox = Sandbox::with_graph(1000);
    let child = frozen_in_skipgram(&sandbox, LONG, 1);
    assert_eq!(sandbox.result("status run")["state"], "running");
    assert!(
        sandbox
            .fails(2, &format!("{LONG} --out run"))
            .contains(&format!("in use by process {}", child.id()))
    );
    let shards = sandbox
        .names("run/walks")
        .into_iter()
        .map(|shard| sandbox.table(&format!("run/walks/{shard}")));
    assert_eq!(shards.map(|shard| shard.num_rows()).sum::<usize>(), 100_000);
    stop(child, Signal::KILL);
}

#[test]
fn a_lost_scratch_folder_costs_no_more_than_a_crash() {
    let sandbox = Sandbox::with_graph(1000);
    let command = format!("{LONG} --partitions 2 --scratch fast");
    sandbox.ok(&format!("{command} --out whole"));
    stop(frozen_in_skipgram(&sandbox, &command, 20), Signal::KILL);
    fs::remove_dir_all(sandbox.path("fast")).unwrap();
    assert!(sandbox.notes(&format!("{command} --out run")).contains("continuing Skip-gram"));
    assert_eq!(sandbox.hashes("run"), sandbox.hashes("whole"));
    assert_eq!(sandbox.names("fast"), [""; 0]);
}

#[test]
fn a_killed_import_goes_on_from_its_checkpoint_in_a_moved_folder_without_its_scratch() {
    let sandbox = Sandbox::new();
    sandbox.ok("generate --nodes 200000 --edges 2000000 --features 0 --labelled 0 --out data");
    let job = "walk --edges data/edges.csv --num-walks 1 --checkpoint-seconds 0.01 --scratch fast";
    sandbox.ok(&format!("{job} --out whole"));
    stop(
        sandbox.frozen_at(&format!("{job} --out run"), "run/djcane-state/stages/*/journal"),
        Signal::KILL,
    );
    fs::rename(sandbox.path("run"), sandbox.path("moved")).unwrap();
    fs::remove_dir_all(sandbox.path("fast")).unwrap();
    assert!(sandbox.notes(&format!("{job} --out moved")).contains("from the last checkpoint"));
    assert_eq!(sandbox.hashes("moved"), sandbox.hashes("whole"));
    let files = |run| sandbox.names(stage_folder(&sandbox, run, "import").to_str().unwrap());
    assert!(files("moved") == files("whole") && !files("moved").contains(&"journal".into()));
}

#[test]
fn a_finished_result_stays_whole_until_its_replacement_is() {
    let sandbox = finished();
    let before = sandbox.hashes("run");
    fs::remove_dir_all(stage_folder(&sandbox, "run", "skipgram")).unwrap();
    stop(frozen_in_skipgram(&sandbox, LONG, 1), Signal::KILL);
    assert_eq!(sandbox.hashes("run"), before);
}

#[test]
fn a_full_disk_is_an_error_and_the_run_resumes_once_there_is_room() {
    let sandbox = finished();
    // The shell's limit on file sizes stands in for the disk, and stops a different stage each time.
    for blocks in [0, 4, 64, 300, 800] {
        let output = sandbox.limited(&format!("-f {blocks}"), &format!("{RUN} --out tight"));
        assert_eq!(output.status.code(), Some(1), "{}", stderr(&output));
        assert!(stderr(&output).contains("make room on the disk"), "{}", stderr(&output));
    }
    assert_eq!(sandbox.result("status tight")["state"], "failed");
    sandbox.ok(&format!("{RUN} --out tight"));
    assert_eq!(sandbox.hashes("tight"), sandbox.hashes("run"));
}

#[test]
fn any_cut_altered_or_deleted_file_is_rebuilt() {
    let sandbox = Sandbox::with_graph(100);
    let command = format!("{RUN} --dimensions 16 --out run");
    sandbox.ok(&command);
    let whole = sandbox.hashes("run");
    let files = glob::glob(&sandbox.path("run/**/*").to_string_lossy())
        .unwrap()
        .flatten()
        .filter(|path| path.is_file());
    for (index, path) in files.collect::<Vec<_>>().iter().enumerate() {
        let Ok(file) = File::options().write(true).open(path) else { continue };
        let before = file.metadata().unwrap();
        match index % 3 {
            0 => file.set_len(before.len() / 2).unwrap(),
            1 => fs::remove_file(path).unwrap(),
            _ => file
                .write_all_at(b"\x7f", before.len() / 2)
                .and_then(|()| file.set_modified(before.modified()?))
                .unwrap(),
        }
        sandbox.ok(&command);
        assert_eq!(sandbox.hashes("run"), whole, "{}", path.display());
    }
}

#[test]
fn a_damaged_shard_is_rebuilt_alone_and_a_damaged_model_is_never_used() {
    let sandbox = finished();
    sandbox.write("run/walks/walks-00000.parquet", "cut");
    assert_eq!(redone(&sandbox, &format!("{RUN} --out run")), ["walks"]);
    fs::write(stage_folder(&sandbox, "run", "skipgram").join("vectors-0.f16"), "cut").unwrap();
    assert!(sandbox.fails(1, "predict run data --output new.csv").contains("damaged"));
}

#[test]
fn other_people_s_files_are_left_alone() {
    let sandbox = Sandbox::with_graph(300);
    for name in ["metrics.json", "walks/mine.parquet"] {
        sandbox.write(&format!("run/{name}"), "mine");
        assert!(sandbox.fails(2, &format!("{RUN} --out run")).contains("did not make"));
        assert_eq!(sandbox.text(&format!("run/{name}")), "mine");
        fs::remove_file(sandbox.path("run").join(name)).unwrap();
    }
    let others = ["run/notes.txt", "run/walks/notes.txt", "fast/notes.txt"];
    others.iter().for_each(|name| sandbox.write(name, "mine"));
    for seed in 0..2 {
        sandbox.ok(&format!("{RUN} --seed {seed} --scratch fast --out run"));
    }
    assert!(others.iter().all(|name| sandbox.text(name) == "mine"));
}

#[test]
fn a_folder_of_a_newer_format_is_refused() {
    let sandbox = finished();
    let manifest = "run/djcane-state/run.json";
    sandbox.write(manifest, sandbox.text(manifest).replacen("\"format\": 2", "\"format\": 99", 1));
    assert!(sandbox.fails(2, &format!("{RUN} --out run")).contains("newer version"));
}

#[test]
fn a_public_file_that_the_user_changed_is_not_lost() {
    let sandbox = finished();
    for (name, command) in [("report.html", RUN), ("predictions.parquet", "embed data --seed 1")] {
        fs::remove_file(sandbox.path("run").join(name)).unwrap();
        sandbox.write(&format!("run/{name}"), "mine");
        let notes = sandbox.notes(&format!("{command} --out run"));
        assert_eq!(
            sandbox.text(notes.split("kept as ").nth(1).unwrap().lines().next().unwrap()),
            "mine"
        );
    }
}

#[test]
fn other_commands_leave_an_interrupted_one_its_work() {
    let sandbox = Sandbox::with_graph(1000);
    stop(frozen_in_skipgram(&sandbox, LONG, 2), Signal::KILL);
    sandbox.ok("links data --out run");
    assert!(sandbox.notes(&format!("{LONG} --out run")).contains("continuing Skip-gram"));
}

#[test]
fn a_finished_import_leaves_no_plan_for_later_commands() {
    let sandbox = Sandbox::with_graph(4000);
    let job = "--edges data/edges.csv --dimensions 1024 --num-walks 1 --walk-length 5";
    sandbox.ok(&format!("import {job} --memory 48MiB --out run"));
    for out in ["run", "fresh"] {
        sandbox.ok(&format!("embed {job} --memory 1GiB --out {out}"));
    }
    assert_eq!(sandbox.hashes("run"), sandbox.hashes("fresh"));
}

#[test]
fn walks_follow_the_nodes_and_older_results_are_marked() {
    let sandbox = finished();
    sandbox.ok("walk data --walk-length 3 --out run");
    sandbox.write("other.csv", "source,target\na,b\n");
    sandbox.ok("walk --edges other.csv --walk-length 3 --out only-walked");
    for run in ["run", "only-walked"] {
        sandbox.ok(&format!("export {run} --format walks --output walks.txt"));
        assert!(sandbox.text("walks.txt").lines().all(|walk| walk.split(' ').count() == 3));
    }
    assert!(sandbox.fails(2, "similar only-walked a").contains("no embeddings"));
    sandbox.ok("import --edges other.csv --out run");
    assert_eq!(sandbox.names("run/walks"), [""; 0]);
    assert_eq!(sandbox.result("status run")["outdated"][0], "run");
}

#[test]
fn the_folder_alone_resumes_a_run_from_anywhere_and_records_how_it_went() {
    let sandbox = Sandbox::with_graph(1000);
    let command = format!("{LONG} --seed 5 --content-dimensions 8").replace("embed", "run");
    sandbox.ok(&format!("{command} --out whole"));
    stop(frozen_in_skipgram(&sandbox, &command, 2), Signal::KILL);

    let status = sandbox.result("status run");
    let steps = status["steps"].as_array().unwrap();
    let names: Vec<_> = steps.iter().map(|step| &step["name"]).collect();
    assert_eq!(names, ["import", "walks", "structure", "content", "classifier", "report"]);
    assert_eq!([&steps[1]["share_done"], &steps[3]["share_done"]], [1.0, 0.0]);
    for partly in [&status["share_done"], &steps[2]["share_done"]] {
        assert!((0.001..0.999).contains(&partly.as_f64().unwrap()), "{status}");
    }
    assert!(status["seconds_left"].as_f64().unwrap() > 0.0);
    let text = String::from_utf8(sandbox.ok("status run").stdout).unwrap();
    assert!(text.lines().next().unwrap().contains("% done, about"), "{text}");

    let mut resume = sandbox.command("run --out ../run");
    let resumed = resume.current_dir(sandbox.path("data")).output().unwrap();
    assert!(stderr(&resumed).contains("continuing Skip-gram"), "{}", stderr(&resumed));
    assert_eq!(sandbox.hashes("run"), sandbox.hashes("whole"));

    let status = sandbox.result("status run");
    assert_eq!(status["release"], env!("CARGO_PKG_VERSION"));
    let method = &status["settings"]["method"];
    assert_eq!([&method["seed"], &method["walk-length"]], [5, 40]);
    let log = sandbox.text(status["log"].as_str().unwrap());
    assert_eq!(log.matches(" UTC  Skip-gram: started").count(), 2, "{log}");
    assert!(log.ends_with("djcane run: finished\n"), "{log}");
    assert!(sandbox.fails(2, "run --out elsewhere").contains("nothing to embed"));
}
