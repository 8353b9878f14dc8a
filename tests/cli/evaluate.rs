//! `evaluate`.

use std::fmt::Write;

use crate::support::Sandbox;

#[test]
fn every_part_and_ratio_is_scored_on_each_split() {
    let sandbox = Sandbox::with_graph(400);
    let command = "evaluate data --ratios 0.2,0.7 --repeats 3 --out run";
    let result = sandbox.result(command);
    assert_eq!(result, sandbox.json("run/evaluation.json"));
    let rows = result["results"].as_array().unwrap();
    let parts: Vec<_> = rows.iter().map(|row| row["part"].as_str().unwrap()).collect();
    assert_eq!(parts, ["structure", "content", "both"].repeat(2));
    for micro in rows.iter().map(|row| &row["micro_f1"]) {
        let splits: Vec<_> = micro["splits"]
            .as_array()
            .unwrap()
            .iter()
            .map(|score| score.as_f64().unwrap())
            .collect();
        assert!((splits.iter().sum::<f64>() / 3.0 - micro["mean"].as_f64().unwrap()).abs() < 1e-12);
        assert!(splits.iter().all(|&score| score > 0.4));
    }
    assert_eq!(sandbox.result(command), result);
}

#[test]
fn a_fixed_order_scores_as_a_run_on_the_same_split() {
    let sandbox = Sandbox::with_graph(400);
    let mut orders = "node,order0,order1\n".to_owned();
    let mut split = "node,split\n".to_owned();
    for (row, line) in sandbox.text("data/labels.csv").lines().skip(1).enumerate() {
        let node = line.split(',').next().unwrap();
        let rank = row * 7 % 400;
        writeln!(orders, "{node},{row},{}", 3 * rank + 5).unwrap();
        writeln!(split, "{node},{}", if rank < 120 { "train" } else { "test" }).unwrap();
    }
    sandbox.write("data/orders.csv", orders);
    sandbox.write("split.csv", split);
    // Guided walks match only if they were redone for the second split.
    let method = "data --pipeline paper --num-walks 2";
    let evaluation =
        sandbox.result(&format!("evaluate {method} --ratios 0.3 --parts both --out trials"));
    let run = sandbox.result(&format!("run {method} --split split.csv --out run"));
    assert_eq!(
        evaluation["results"][0]["macro_f1"]["splits"][1],
        run["metrics"]["scores"]["test"]["macro_f1"]
    );
}

#[test]
fn several_labels_are_recognised_and_scored_under_both_protocols() {
    let sandbox = Sandbox::with_graph(400);
    let mut labels = "node,label\n".to_owned();
    for line in sandbox.text("data/labels.csv").lines().skip(1) {
        let cells: Vec<_> = line.split(',').collect();
        writeln!(labels, "{0},{1}\n{0},the field of {1}", cells[0], cells[1]).unwrap();
    }
    sandbox.write("data/labels.csv", labels);
    let result = sandbox.result("evaluate data --ratios 0.5 --repeats 1 --parts both --out run");
    assert!(
        ["micro_f1", "top_k_micro_f1"]
            .iter()
            .all(|name| result["results"][0][name]["mean"].as_f64().unwrap() > 0.7)
    );
    sandbox.ok("run data --out run");
    assert!(sandbox.table("run/predictions.parquet").num_rows() > 700);
}
