//! `djcane recommend`.

use std::collections::{BTreeMap, BTreeSet};

use djcane::internal::Random;
use serde_json::Value;

use crate::support::Sandbox;

const PAPERS: usize = 1200;
const FIELDS: usize = 20;

fn year(paper: usize) -> usize {
    2000 + paper / 120
}

/// Synthetic papers that cite earlier ones of their field, most often its first few. Returns the
/// arcs as written, and one more reference of some papers, which is left out.
fn literature(
    sandbox: &Sandbox,
    header: &str,
) -> (BTreeSet<(usize, usize)>, BTreeMap<usize, usize>) {
    let mut random = Random::new(&[1]);
    let mut arcs = BTreeSet::new();
    let mut hidden = BTreeMap::new();
    for paper in FIELDS..PAPERS {
        let mut cite =
            || paper % FIELDS + FIELDS * (random.unit().powi(3) * (paper / FIELDS) as f64) as usize;
        arcs.extend((0..6).map(|_| (paper, cite())));
        hidden.extend(Some((paper, cite())).filter(|arc| paper % 3 == 0 && !arcs.contains(arc)));
    }
    let line = |&(citing, cited): &(usize, usize)| match header {
        "source,target" => format!("{citing},{cited}\n"),
        _ => format!("{cited},{citing}\n"),
    };
    sandbox.write(
        "data/edges.csv",
        format!("{header}\n") + &arcs.iter().map(line).collect::<String>(),
    );
    let column = |name: &str, value: &dyn Fn(usize) -> String| {
        format!("node,{name}\n")
            + &(0..PAPERS).map(|at| format!("{at},{}\n", value(at))).collect::<String>()
    };
    sandbox.write("data/years.csv", column("year", &|paper| year(paper).to_string()));
    sandbox.write(
        "data/text.csv",
        column("text", &|paper| format!("on field{} case{}", paper % FIELDS, paper % 7)),
    );
    sandbox.ok("embed data --num-walks 2 --out run");
    (arcs, hidden)
}

fn papers(rows: &Value) -> Vec<usize> {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row["node"].as_str().unwrap().parse().unwrap())
        .collect()
}

#[test]
fn hidden_references_are_found_and_no_paper_is_linked_or_later() {
    // In the second file the cited paper comes first, and only the years tell.
    for header in ["source,target", "from,to"] {
        let sandbox = Sandbox::new();
        let (arcs, hidden) = literature(&sandbox, header);
        sandbox.ok("recommend run --all --output all.parquet --threads 1");
        let [queries, nodes] =
            ["query", "node"].map(|column| sandbox.strings("all.parquet", column));
        let rows = queries
            .iter()
            .zip(&nodes)
            .map(|(query, node)| (query.parse().unwrap(), node.parse().unwrap()));
        let rows: BTreeSet<(usize, usize)> = rows.collect();
        assert_eq!(rows.len(), 10 * PAPERS);
        for &(query, node) in &rows {
            assert!(query != node && year(node) <= year(query));
            assert!(!arcs.contains(&(query, node)) && !arcs.contains(&(node, query)));
        }
        let found =
            hidden.iter().filter(|&(&paper, &cited)| rows.contains(&(paper, cited))).count();
        // Ten papers of the right field, at random, would hold about 0.3 of them.
        assert!(found as f64 > 0.5 * hidden.len() as f64, "{found} of {}", hidden.len());
        if header == "source,target" {
            sandbox.ok("recommend run --all --output again.parquet --threads 3");
            assert_eq!(sandbox.table("all.parquet"), sandbox.table("again.parquet"));
        }
    }
}

#[test]
fn a_manuscript_is_served_from_its_text_or_its_references_in_a_small_budget() {
    let sandbox = Sandbox::new();
    literature(&sandbox, "source,target");
    let rows = sandbox.result("recommend run --query field7 --year 2003 -k 5 --memory 64MiB");
    assert_eq!(rows[0]["query"], "manuscript");
    assert!(
        papers(&rows).iter().all(|&paper| paper % FIELDS == 7 && year(paper) <= 2003),
        "{rows}"
    );
    let rows = sandbox.result("recommend run --references 24 44 nobody 104 -k 5 --memory 64MiB");
    assert!(
        papers(&rows).iter().all(|paper| paper % FIELDS == 4 && ![24, 44, 104].contains(paper))
    );
    assert_eq!(papers(&rows)[0], 4);
    assert!(
        rows.as_array()
            .unwrap()
            .iter()
            .map(|row| row["score"].as_f64())
            .is_sorted_by(|a, b| a >= b)
    );
    assert!(sandbox.peak("recommend run --all --output all.csv.gz --memory 64MiB") < 64 << 20);

    for (flags, words) in [
        ("", "required"),
        ("nobody", "no node \"nobody\""),
        ("5 --year 2001", "describe a manuscript"),
        ("5 -k 0", "at least 1"),
        ("5 --output data/edges.csv", "choose another"),
    ] {
        assert!(sandbox.fails(2, &format!("recommend run {flags}")).contains(words), "{flags}");
    }
}

#[test]
fn a_tiny_graph_is_served_untrained_and_a_run_without_edges_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("edges.csv", "source,target\n1,2\n2,3\n3,4\n");
    sandbox.ok("embed --edges edges.csv --out run");
    assert_eq!(papers(&sandbox.result("recommend run 1")), [3, 4]);
    assert!(sandbox.notes("recommend run 1").contains("too few citations"));
    sandbox.write("text.csv", "node,text\n1,red fox\n2,red hen\n");
    sandbox.ok("embed --text text.csv --out words");
    assert!(sandbox.fails(2, "recommend words 1").contains("no edges"));
}
