//! `pack`.

use std::fs;

use crate::predict::withhold;
use crate::support::Sandbox;

#[test]
fn a_packed_run_answers_as_the_full_one_did_without_it() {
    let sandbox = Sandbox::with_graph(500);
    withhold(&sandbox, 5);
    sandbox.ok("run old --out run");
    let node = sandbox.strings("run/nodes.parquet", "node").remove(0);
    let answers = |run: &str| {
        sandbox.ok(&format!("predict {run} new --output new.csv"));
        sandbox.ok(&format!("export {run} --format csv --output vectors.csv"));
        let said = ["similar", "explain"]
            .map(|command| sandbox.result(&format!("{command} {run} {node}")));
        (sandbox.text("new.csv"), sandbox.text("vectors.csv"), said)
    };
    let full = answers("run");
    sandbox.ok("pack run --output small");
    assert!(sandbox.fails(2, "pack run --output old").contains("already exists"));
    fs::remove_dir_all(sandbox.path("run")).unwrap();
    fs::rename(sandbox.path("small"), sandbox.path("moved")).unwrap();
    assert!(answers("moved") == full);
    assert!(sandbox.hashes("moved").is_empty());
    sandbox.ok("status moved");
    assert_eq!(sandbox.result("update moved new")["nodes"], 500);
}
