//! `djcane topics`.

use std::collections::{BTreeMap, BTreeSet};

use djcane::internal::Random;
use serde_json::Value;

use crate::support::Sandbox;

const FIELDS: [&str; 4] = ["quark", "galaxy", "lattice", "knot"];

/// Synthetic papers in four fields, a fifth of them isolated. Only `knot` has the last year.
pub fn write_fields(sandbox: &Sandbox) {
    let mut random = Random::new(&[1]);
    let mut edges = "source,target\n".to_owned();
    let mut text = "node,text\n".to_owned();
    let mut years = "node,year\n".to_owned();
    for paper in 0..1000 {
        let field = FIELDS[paper % 4];
        let words =
            [0; 4].map(|_| format!("{field}{} common{}", random.below(15), random.below(40)));
        text += &format!("{paper},the {field} {}\n", words.join(" "));
        years += &format!("{paper},{}\n", if field == "knot" { 2020 } else { 2010 + paper % 7 });
        for _ in (0..4).filter(|_| paper < 800) {
            edges +=
                &format!("{paper},{}\n", paper % 4 + 4 * (200.0 * random.unit().powi(3)) as usize);
        }
    }
    for (name, content) in [("edges", edges), ("text", text), ("years", years)] {
        sandbox.write(&format!("data/{name}.csv"), content);
    }
}

fn topics(result: &Value) -> &[Value] {
    result["topics"].as_array().unwrap()
}

#[test]
fn planted_fields_are_found_and_named_with_their_isolated_papers() {
    let sandbox = Sandbox::new();
    write_fields(&sandbox);
    sandbox.ok("embed data --num-walks 4 --out run");
    let result = sandbox.result("topics run --output topics.csv --threads 1");
    assert_eq!((topics(&result).len(), &result["recent_from"]), (4, &2020.into()), "{result}");
    let table = sandbox.text("topics.csv");
    let topic_of: BTreeMap<usize, usize> = (table.lines().skip(1))
        .map(|line| line.split_once(',').unwrap())
        .map(|(paper, topic)| (paper.parse().unwrap(), topic.parse().unwrap()))
        .collect();
    assert_eq!(topic_of.len(), 1000);
    for (paper, &topic) in &topic_of {
        assert_eq!(topics(&result)[topic]["words"][0], FIELDS[paper % 4]);
    }
    for topic in topics(&result) {
        let field = topic["words"][0].as_str().unwrap();
        // The first papers of a field are the most cited.
        let central: usize = topic["central_nodes"][0]["node"].as_str().unwrap().parse().unwrap();
        assert!(central < 20 && FIELDS[central % 4] == field, "{topic}");
        assert_eq!(
            (&topic["size"], topic["trend"].as_f64().unwrap() > 1.0),
            (&250.into(), field == "knot")
        );
    }

    assert_eq!(result, sandbox.result("topics run --output again.csv --threads 3 --memory 64MiB"));
    assert_eq!(table, sandbox.text("again.csv"));
    assert_eq!(topics(&sandbox.result("topics run -k 7")).len(), 7);
    for (flags, words) in
        [("-k 0", "from 1 to 1000"), ("--output run/embeddings.parquet", "choose another")]
    {
        assert!(sandbox.fails(2, &format!("topics run {flags}")).contains(words));
    }
}

#[test]
fn odd_runs_give_every_node_a_topic() {
    let sandbox = Sandbox::new();
    sandbox.write("pair.csv", "a,b\n");
    sandbox.write("cliques.csv", "a,b\nb,c\na,c\nx,y\ny,z\nx,z\n");
    sandbox.write("years.csv", "node,year\na,2000\nalone,2000\n");
    sandbox.write("same.csv", "node,text\na,red fox\nb,red fox\nc,red fox\n");
    let names = |inputs: &str, nodes: u64| {
        sandbox.ok(&format!("embed {inputs} --out run"));
        let result = sandbox.result("topics run");
        assert_eq!(
            topics(&result).iter().map(|topic| topic["size"].as_u64().unwrap()).sum::<u64>(),
            nodes
        );
        BTreeSet::from_iter(
            topics(&result).iter().map(|topic| topic["name"].as_str().unwrap().to_owned()),
        )
    };
    assert!(names("--edges pair.csv", 2).iter().all(|name| name.starts_with("around ")));
    assert_eq!(names("--text same.csv", 3).len(), 1);
    let found = names("--edges cliques.csv --years years.csv", 7);
    assert!(found.len() == 3 && found.contains("no edges or content"), "{found:?}");
}
