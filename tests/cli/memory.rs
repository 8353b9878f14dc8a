//! Each command, in a child process, on input several times its budget.
#![cfg(target_os = "linux")]

use crate::support::Sandbox;

const MIB: u64 = 1 << 20;

/// Runs a command under a budget of `mebibytes`, with more threads than that has room for.
fn within(sandbox: &Sandbox, mebibytes: u64, command: &str) {
    let peak = sandbox.peak(&format!("{command} --memory {mebibytes}MiB --threads 64"));
    assert!((MIB..mebibytes * MIB).contains(&peak), "{command}: {} MiB", peak / MIB);
}

fn bytes(sandbox: &Sandbox, name: &str) -> u64 {
    sandbox.path(name).metadata().unwrap().len()
}

#[test]
fn a_graph_larger_than_the_budget_is_imported_and_walked() {
    let sandbox = Sandbox::new();
    within(&sandbox, 48, "generate --nodes 600000 --edges 9000000 --features 0 --out data");
    assert!(bytes(&sandbox, "data/edges.csv") > 2 * 48 * MIB);
    within(&sandbox, 48, "plan data --until walk");
    within(&sandbox, 48, "import data --out run");
    let import = &sandbox.json("run/metrics.json")["stages"][0];
    assert!(import["bytes_written"].as_u64().unwrap() > 4 * 48 * MIB, "the sort did not spill");
    sandbox.ok("import data --out roomy");
    for walk in ["--walk deepwalk", "--p 0.5 --q 2", "--walk guided"] {
        let command = format!("walk data --num-walks 1 --walk-length 6 {walk}");
        within(&sandbox, 48, &format!("{command} --out run"));
        sandbox.ok(&format!("{command} --out roomy"));
        assert_eq!(sandbox.hashes("run"), sandbox.hashes("roomy"));
    }
}

#[test]
fn tables_larger_than_the_budget_are_trained_and_used() {
    let sandbox = Sandbox::new();
    sandbox.ok("generate --nodes 200000 --edges 800000 --features 300000 --classes 5 --out data");
    sandbox
        .ok("generate --nodes 1000 --edges 4000 --features 300000 --classes 5 --seed 1 --out new");
    let job = "data --num-walks 1 --walk-length 10 --content-dimensions 32 --out run";
    let plan = sandbox.result(&format!("plan {job} --memory 64MiB"));
    let skipgram = plan["stages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|stage| stage["name"] == "Skip-gram")
        .unwrap();
    assert!(skipgram["plan"]["partitioned"].is_object());
    within(&sandbox, 64, &format!("embed {job}"));
    within(&sandbox, 64, &format!("run {job}"));
    within(&sandbox, 64, "predict run new --output new.parquet");
    within(
        &sandbox,
        64,
        &format!("similar run {}", sandbox.strings("run/nodes.parquet", "node")[0]),
    );
    within(&sandbox, 64, "export run --format npy --output vectors.npy");
    within(
        &sandbox,
        64,
        &format!("evaluate {job} --ratios 0.5 --repeats 1 --parts both --classifier logistic"),
    );
    within(&sandbox, 64, &format!("links {job}"));
}

#[test]
fn a_budget_that_is_too_small_is_refused_with_one_that_would_do() {
    let sandbox = Sandbox::new();
    let plan = "plan --nodes 100M --edges 1B --features 128 --labels 1M --memory";
    let refusal = sandbox.fails(2, &format!("{plan} 64MiB"));
    let enough = refusal.split("--memory ").nth(1).unwrap().split(' ').next().unwrap();
    let forecast = sandbox.result(&format!("{plan} {enough}"));
    assert!(
        forecast["memory"].as_u64().unwrap()
            <= enough.trim_end_matches("MiB").parse::<u64>().unwrap() * MIB
    );
}
