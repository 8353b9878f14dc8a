//! The commands that any engine can drive.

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
