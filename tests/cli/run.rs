//! `run` and the shorter commands, on one machine with enough memory.

use std::fmt::Write;
use std::process::Stdio;

use crate::support::Sandbox;

/// A split of the synthetic graph, and its labels with those outside `train` made up.
fn write_split_and_false_labels(sandbox: &Sandbox) {
    let mut split = "node,split\n".to_owned();
    let mut labels = "node,label\n".to_owned();
    for (row, line) in sandbox.text("data/labels.csv").lines().skip(1).enumerate() {
        let cells: Vec<_> = line.split(',').collect();
        let part = ["train", "test", "train", "val", "test"][row % 5];
        let label = if part == "train" {
            cells[1].to_owned()
        } else {
            format!("a made-up class {}", row % 7)
        };
        writeln!(split, "{},{part}", cells[0]).unwrap();
        writeln!(labels, "{},{label}", cells[0]).unwrap();
    }
    sandbox.write("split.csv", split);
    sandbox.write("false.csv", labels);
}

#[test]
fn the_demo_learns_its_topics_and_writes_every_public_file() {
    let sandbox = Sandbox::new();
    let result = sandbox.result("demo");
    assert!(result["metrics"]["scores"]["test"]["micro_f1"].as_f64().unwrap() > 0.8);
    for name in [
        "import.json",
        "nodes.parquet",
        "walks",
        "embeddings.parquet",
        "predictions.parquet",
        "metrics.json",
        "report.html",
    ] {
        assert!(sandbox.path("djcane-demo").join(name).exists(), "{name}");
    }
    let nodes = sandbox.strings("djcane-demo/nodes.parquet", "node");
    assert_eq!(sandbox.strings("djcane-demo/embeddings.parquet", "node"), nodes);
    assert_eq!(sandbox.strings("djcane-demo/predictions.parquet", "node"), nodes);
}

#[test]
fn threads_change_no_byte() {
    let sandbox = Sandbox::with_graph(600);
    for (case, method) in [
        "",
        "--pipeline paper --num-walks 2",
        "--p 0.5 --classifier mlp",
        "--partitions 2",
        "--pipeline gat2vec --num-walks 2",
    ]
    .iter()
    .enumerate()
    {
        let run = |threads| {
            sandbox.ok(&format!(
                "run data --train-ratio 0.5 {method} --threads {threads} --out {case}-{threads}"
            ));
            sandbox.hashes(&format!("{case}-{threads}"))
        };
        assert_eq!(run(1), run(3), "{method}");
    }
}

#[test]
fn test_labels_change_no_walk_vector_or_prediction() {
    let sandbox = Sandbox::with_graph(600);
    write_split_and_false_labels(&sandbox);
    for pipeline in ["default", "paper", "gat2vec-wl"] {
        let run = format!("run data --split split.csv --num-walks 2 --pipeline {pipeline}");
        let honest = sandbox.result(&format!("{run} --out {pipeline}"));
        let misled = sandbox.result(&format!("{run} --labels false.csv --out {pipeline}-false"));
        assert_eq!(sandbox.hashes(pipeline), sandbox.hashes(&format!("{pipeline}-false")));
        assert!(honest["metrics"]["scores"]["test"]["micro_f1"].as_f64().unwrap() > 0.5);
        assert_eq!(misled["metrics"]["scores"]["test"]["micro_f1"], 0.0);
    }
}

#[test]
fn without_a_split_the_score_is_named_for_what_it_is() {
    let sandbox = Sandbox::with_graph(600);
    for (pipeline, name) in [("default", "out_of_fold"), ("paper", "hold_out")] {
        let result = sandbox
            .result(&format!("run data --num-walks 2 --pipeline {pipeline} --out {pipeline}"));
        assert_eq!(Vec::from_iter(result["metrics"]["scores"].as_object().unwrap().keys()), [name]);
        assert_eq!(result["metrics"]["training_nodes"], 600);
    }
}

#[test]
fn a_split_by_year_trains_on_the_past() {
    let sandbox = Sandbox::with_graph(600);
    let labels = sandbox.text("data/labels.csv");
    let mut years: Vec<u32> = labels
        .lines()
        .skip(1)
        .map(|line| line.rsplit(',').next().unwrap().parse().unwrap())
        .collect();
    years.sort_unstable();
    let result = sandbox.result(&format!("run data --test-from-year {} --out run", years[400]));
    assert_eq!(
        result["metrics"]["training_nodes"],
        years.partition_point(|&year| year < years[400])
    );
}

#[test]
fn either_edges_or_content_is_enough() {
    let sandbox = Sandbox::with_graph(300);
    for (input, width) in [("edges", 128), ("features", 200)] {
        sandbox.ok(&format!("run --{input} data/{input}.csv --out {input}"));
        assert!(
            sandbox
                .vectors(&format!("{input}/embeddings.parquet"))
                .values()
                .all(|vector| vector.len() == width)
        );
        assert!(!sandbox.path(input).join("predictions.parquet").exists());
        sandbox
            .ok(&format!("run --{input} data/{input}.csv --labels data/labels.csv --out {input}"));
        assert_eq!(sandbox.table(&format!("{input}/predictions.parquet")).num_rows(), 300);
    }
}

#[test]
fn the_smallest_graphs_run_under_every_method() {
    let sandbox = Sandbox::new();
    sandbox.write("data/edges.csv", "source,target\na,b\nb,c\nd,d\n");
    sandbox.write("data/features.csv", "node,feature,value\na,x,1\nc,y,2\ne,x,1\n");
    sandbox.write("data/labels.csv", "node,label\na,one\nc,two\n");
    for method in [
        "",
        "--directed",
        "--partitions 3",
        "--classifier mlp",
        "--pipeline paper",
        "--pipeline fast",
        "--pipeline gat2vec-wl",
    ] {
        sandbox.ok(&format!("run data {method} --out run"));
        let vectors = sandbox.vectors("run/embeddings.parquet");
        assert!(vectors.keys().eq(["a", "b", "c", "d", "e"]), "{method}");
        assert!(vectors.values().flatten().all(|value| value.is_finite()), "{method}");
        assert!(vectors["d"].iter().all(|&value| value == 0.0), "{method}");
    }
}

#[test]
fn a_star_gives_small_finite_vectors() {
    let sandbox = Sandbox::new();
    sandbox.write("star.csv", (0..100_000).map(|leaf| format!("hub,{leaf}\n")).collect::<String>());
    sandbox.ok("embed --edges star.csv --header=false --p 0.25 --q 4 --num-walks 1 --out run");
    let vectors = sandbox.vectors("run/embeddings.parquet");
    assert_eq!(vectors.len(), 100_001);
    assert!(
        vectors
            .values()
            .all(
                |vector| (vector.iter().map(|value| value * value).sum::<f32>() - 1.0).abs() < 1e-3
            )
    );
}

#[test]
fn a_pipeline_file_holds_every_setting_and_a_flag_overrides_it() {
    let sandbox = Sandbox::with_graph(300);
    sandbox.write(
        "conf/my.toml",
        "[inputs]\nedges = ['../data/edges.csv']\n[method]\ndimensions = 8\nnum-walks = 1\n",
    );
    sandbox.ok("embed --pipeline conf/my.toml --dimensions 24 --out run");
    assert_eq!(sandbox.vectors("run/embeddings.parquet").values().next().unwrap().len(), 24);
    assert_eq!(sandbox.table("run/walks/walks-00000.parquet").num_rows(), 300);
}

#[test]
fn bad_settings_are_named_and_end_with_code_2() {
    let sandbox = Sandbox::with_graph(300);
    for (flags, named) in [
        ("data --walk deepwalk --q 2", "--q"),
        ("data --walk-length 1", "--walk-length"),
        ("data --memory 1MiB", "--memory 48MiB"),
        ("data --memory lots", "--memory"),
        ("data --train-ratio 80", "--train-ratio"),
        ("data --pipeline papr", "paper"),
        ("--edges missing.csv", "missing.csv"),
        ("--labels data/labels.csv", "--edges"),
        ("--edges data/edges.csv --walk guided", "--labels"),
    ] {
        assert!(sandbox.fails(2, &format!("run {flags} --out run")).contains(named), "{flags}");
    }
}

#[test]
fn a_flag_without_its_input_is_refused_or_noted_but_a_pipeline_suits_any_data() {
    let sandbox = Sandbox::with_graph(300);
    let edges = "--edges data/edges.csv";
    let features = "--features data/features.csv";
    for (input, flag, message) in [
        (edges, "--content pca", "--content needs --features or --text"),
        (edges, "--classifier svm", "--classifier needs --labels"),
        (features, "--p 2", "--p needs --edges"),
    ] {
        assert!(sandbox.fails(2, &format!("run {input} {flag} --out run")).contains(message));
    }
    let notes = sandbox.notes(&format!("run {features} --dimensions 8 --out run"));
    assert!(notes.contains("--dimensions has no effect without --edges"));
    for command in [
        format!("run {edges} --pipeline fast"),
        format!("run {features} --pipeline fast"),
        format!("embed {edges} --content none --classifier svm"),
        format!("walk {features} --walk gat2vec-bip --num-walks 1"),
    ] {
        assert!(!sandbox.notes(&format!("{command} --out run")).contains("no effect"), "{command}");
    }
}

#[test]
fn a_closed_pipe_is_success() {
    let sandbox = Sandbox::with_graph(300);
    let mut child = sandbox
        .command("run data --out run")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert!(child.wait().unwrap().success());
    assert_eq!(sandbox.result("status run")["state"], "finished");
}

#[test]
fn many_negatives_do_not_make_training_diverge() {
    let sandbox = Sandbox::with_graph(1000);
    for tables in ["", "--partitions 2"] {
        let job = "--edges data/edges.csv --labels data/labels.csv --train-ratio 0.5";
        let run = format!("run {job} --classifier logistic --negatives 25 {tables} --out run");
        let score = sandbox.result(&run)["metrics"]["scores"]["test"]["accuracy"].take();
        assert!(score.as_f64().unwrap() > 0.7, "{score}");
    }
}

#[test]
fn a_pipeline_s_setting_can_be_unset() {
    let sandbox = Sandbox::with_graph(100);
    sandbox.write("my.toml", "[inputs]\ndirected = true\n");
    let import = "import data --pipeline my.toml --out run";
    let dead_ends =
        |flags| sandbox.result(&format!("{import} {flags}"))["import"]["dead_end_share"].take();
    assert!(dead_ends("").is_number() && dead_ends("--unset directed").is_null());
    assert!(sandbox.fails(2, &format!("{import} --unset direct")).contains("--unset"));
}

#[test]
fn a_generated_ogb_folder_is_read_whole_and_both_its_parts_tell_the_topics() {
    let sandbox = Sandbox::new();
    let generate =
        "generate --nodes 3000 --edges 15000 --features 32 --labelled 0.5 --layout ogb --out data";
    sandbox.ok(generate);
    sandbox.ok(&format!("{generate} --threads 1"));
    assert!(sandbox.fails(2, &format!("{generate} --seed 1")).contains("already exists"));
    let result = sandbox.result("run data --classifier logistic --out run");
    let counts = ["nodes", "edges", "features", "labelled_nodes", "classes"];
    assert_eq!(counts.map(|name| &result["import"][name]), [3000, 15_000, 32, 1500, 10]);
    assert!(result["metrics"]["scores"]["test"]["accuracy"].as_f64().unwrap() > 0.6);
    let trials = sandbox.result(
        "evaluate data --ratios 0.8 --repeats 1 --parts content --classifier logistic --out run",
    );
    let content_alone = trials["results"][0]["micro_f1"]["mean"].as_f64().unwrap();
    assert!((0.25..0.75).contains(&content_alone), "{content_alone}");
}
