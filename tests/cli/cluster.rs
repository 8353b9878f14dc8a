//! The commands that any engine can drive.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use djcane::error::Result;
use djcane::pipeline::{Job, Settings, Until, Workers, run_order};
use djcane::progress::Progress;
use serde_json::json;

use crate::support::Sandbox;

const JOB: &str = "data --train-ratio 0.5 --partitions 2 --memory 256MiB";

fn listed(sandbox: &Sandbox, command: &str) -> Vec<String> {
    String::from_utf8(sandbox.ok(command).stdout).unwrap().lines().map(Into::into).collect()
}

#[test]
fn tasks_may_run_in_any_order_twice_or_not_at_all() {
    let sandbox = Sandbox::with_graph(2000);
    sandbox.ok(&format!("run {JOB} --out local"));
    let mut widest = 0;
    for round in 0.. {
        let orders = listed(&sandbox, &format!("commit {JOB} --out run"));
        let Some(first) = orders.first() else { break };
        assert_eq!(listed(&sandbox, "tasks run").len(), orders.len());
        widest = widest.max(orders.len());
        for order in orders.iter().rev().skip(usize::from(round % 5 == 0)).chain([first]) {
            sandbox.ok(&format!("task {order}"));
        }
    }
    assert!(widest > 1);
    assert_eq!(sandbox.hashes("run"), sandbox.hashes("local"));
}

#[test]
fn a_run_begun_by_workers_can_finish_on_one_machine() {
    let sandbox = Sandbox::with_graph(2000);
    sandbox.ok(&format!("run {JOB} --out local"));
    for _ in 0..4 {
        sandbox.ok(&format!("task {}", listed(&sandbox, &format!("commit {JOB} --out run"))[0]));
    }
    assert!(sandbox.notes(&format!("run {JOB} --out run")).contains("continuing Skip-gram"));
    assert_eq!(sandbox.hashes("run"), sandbox.hashes("local"));
}

#[test]
fn a_worker_of_another_release_or_stage_version_refuses() {
    let sandbox = Sandbox::with_graph(300);
    let order = listed(&sandbox, &format!("commit {JOB} --out run")).remove(0);
    for (field, other) in [("release", json!("0.0.1")), ("version", json!(99))] {
        let mut record = sandbox.json(&order);
        record["value"][field] = other;
        record["digest"] =
            blake3::hash(record["value"].to_string().as_bytes()).to_hex()[..32].into();
        sandbox.write("other.json", record.to_string());
        assert!(sandbox.fails(2, "task other.json").contains("install the same release"));
    }
    assert!(listed(&sandbox, "tasks run").contains(&order));
}

/// Workers whose files show only after they have reported, as through the caches of NFS.
struct Lagging;

impl Workers for Lagging {
    fn count(&self) -> usize {
        2
    }

    fn run(&self, orders: &[PathBuf], _: &(dyn Fn(&[usize]) -> Result<()> + Sync)) -> Result<()> {
        for order in orders {
            let order = order.clone();
            thread::spawn(move || {
                thread::sleep(Duration::from_millis(200));
                run_order(&order, None, &Progress::default()).unwrap();
            });
        }
        Ok(())
    }
}

#[test]
fn the_driver_looks_again_for_a_result_that_it_cannot_see_yet() {
    let sandbox = Sandbox::with_graph(300);
    let mut settings = Settings::default();
    settings.inputs.edges = vec![sandbox.path("data/edges.csv")];
    let job = Job { workers: Some(&Lagging), ..Job::new(settings, sandbox.path("run")) };
    assert!(job.run(Until::Walk).unwrap().files.contains(&"walks/".into()));
}
