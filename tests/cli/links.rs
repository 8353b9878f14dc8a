//! `djcane links`.

use serde_json::Value;

use crate::support::Sandbox;

#[test]
fn the_learned_scorer_wins_on_any_threads_and_spares_the_run() {
    let sandbox = Sandbox::with_graph(1500);
    sandbox.ok("run data --classifier logistic --out run");
    let before = sandbox.hashes("run");
    let scores = sandbox.result("links data --out run --threads 1");
    assert_eq!(scores, sandbox.json("run/links.json"));
    assert_eq!(scores, sandbox.result("links data --out other --threads 3"));
    let counts =
        ["edges", "held_out_edges", "non_edges", "training_edges"].map(|name| &scores[name]);
    assert_eq!(counts, [6000, 900, 900, 765]);
    let auc = |at: usize| scores["scorers"][at]["roc_auc"].as_f64().unwrap();
    assert!(auc(1).min(auc(2)) > 0.55 && auc(0) > auc(1).max(auc(2)), "{scores}");

    assert!(scores["per_node"]["recall_at"][2]["recall"].as_f64().unwrap() > 0.15, "{scores}");
    assert_eq!(sandbox.hashes("run"), before);
    sandbox.ok("similar run P1");
    assert!(sandbox.notes("links data --out run").contains("reusing rank pairs"));
}

/// In a random graph nothing foretells an edge, so any skill would be a leak.
#[test]
fn held_out_edges_of_a_random_graph_are_not_found() {
    let (sandbox, mut random) = (Sandbox::new(), djcane::internal::Random::new(&[1]));
    let edges = (0..12_000).map(|_| format!("{},{},2\n", random.below(2000), random.below(2000)));
    sandbox.write("edges.csv", "source,target,weight\n".to_owned() + &edges.collect::<String>());
    for direction in ["", "--directed"] {
        let scores = sandbox.result(&format!("links --edges edges.csv {direction} --out run"));
        let auc = |scorer: &Value| scorer["roc_auc"].as_f64().unwrap();
        assert!(
            scores["scorers"].as_array().unwrap().iter().all(|it| (auc(it) - 0.5).abs() < 0.04),
            "{scores}"
        );
    }
}

/// Only a node's side and its degree tell anything here, and both are no skill.
#[test]
fn a_random_bipartite_graph_scores_as_chance_unless_the_draw_is_uniform() {
    let sandbox = Sandbox::new();
    let mut random = djcane::internal::Random::new(&[2]);
    let mut edge = |is_mixed: bool| {
        let [user, item] = [0, 1].map(|side| 2 * (random.unit().powi(2) * 1000.0) as usize + side);
        if is_mixed && random.below(2) == 0 {
            format!("{item},{user}\n")
        } else {
            format!("{user},{item}\n")
        }
    };
    let best_auc = |flags: &str| {
        let scores =
            sandbox.result(&format!("links --edges edges.csv --num-walks 4 --out run {flags}"));
        let aucs =
            scores["scorers"].as_array().unwrap().iter().map(|it| it["roc_auc"].as_f64().unwrap());
        aucs.fold(0.0, f64::max)
    };
    for is_mixed in [false, true] {
        let edges: String = (0..10_000).map(|_| edge(is_mixed)).collect();
        sandbox.write("edges.csv", "source,target\n".to_owned() + &edges);
        let auc = best_auc("");
        assert!((auc - 0.5).abs() < 0.05, "{auc}");
    }
    assert!(best_auc("--non-edges uniform") > 0.75);
}

#[test]
fn every_kind_of_walk_can_be_scored() {
    let sandbox = Sandbox::with_graph(300);
    for pipeline in ["paper", "gat2vec-bip", "gat2vec-wl"] {
        let command =
            format!("links data --pipeline {pipeline} --num-walks 2 --hold-out 0.1 --out run");
        assert_eq!(sandbox.result(&command)["held_out_edges"], 120);
    }
}

#[test]
fn what_has_no_edges_to_spare_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("tree.csv", "a,b\nb,c\nb,d\n");
    sandbox.write("words.csv", "node,feature,value\na,x,1\nb,y,1\n");
    for (inputs, words) in [
        ("--edges tree.csv", "no edge can be held out"),
        ("--edges tree.csv --hold-out 1", "--hold-out takes a share"),
        ("--features words.csv", "give --edges"),
    ] {
        assert!(sandbox.fails(2, &format!("links {inputs} --out run")).contains(words));
    }
}
