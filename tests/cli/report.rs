//! report.html. python/tests opens it in a browser.

use crate::support::Sandbox;

const SECTIONS: [&str; 10] = [
    "findings",
    "map",
    "sizes",
    "scores",
    "confusion",
    "sources",
    "doubts",
    "stages",
    "method",
    "import",
];

fn sections(page: &str) -> Vec<&str> {
    SECTIONS.into_iter().filter(|name| page.contains(&format!("id=\"{name}\""))).collect()
}

#[test]
fn a_planted_wrong_label_is_doubted_and_the_page_follows_the_run() {
    let sandbox = Sandbox::new();
    let node =
        |at: usize| format!("n{at},{} sample{at}\n", ["red fox den", "blue whale pod"][at % 2]);
    sandbox
        .write("data/text.csv", "node,text\n".to_owned() + &(0..200).map(node).collect::<String>());
    let label =
        |at: usize| format!("n{at},{}\n", ["land", "sea"][(at + usize::from(at == 77)) % 2]);
    sandbox.write(
        "data/labels.csv",
        "node,label\n".to_owned() + &(0..200).map(label).collect::<String>(),
    );
    sandbox.ok("run data --out run");
    let page = sandbox.text("run/report.html");
    assert_eq!(sections(&page), SECTIONS);
    assert_eq!(page.matches("<circle").count(), 200);
    let sizes = page.split("id=\"sizes\"").nth(1).unwrap().split("</section>").next().unwrap();
    assert!(sizes.contains(">101</td><td>100</td><td>50.0<"), "{sizes}");
    assert!(page.find("<details>").unwrap() < page.find("id=\"stages\"").unwrap());
    let doubts = page.split("id=\"doubts\"").nth(1).unwrap();
    assert!(doubts.split("<td").nth(1).unwrap().contains(">n77<"));

    assert!(sandbox.notes("run data --out run").contains("reusing write report.html"));
    assert!(sandbox.text("run/report.html") == page);
    sandbox.ok("run data --classifier logistic --out run");
    assert!(sandbox.text("run/report.html").contains("logistic regression"));
}

#[test]
fn odd_runs_get_the_sections_that_they_can_fill() {
    let sandbox = Sandbox::with_graph(300);
    let page = |inputs: &str| {
        sandbox.ok(&format!("run {inputs} --out run"));
        sandbox.text("run/report.html")
    };
    sandbox.write("pair.csv", "a,b\n");
    assert_eq!(
        sections(&page("--edges pair.csv")),
        ["findings", "map", "sizes", "stages", "method", "import"]
    );
    sandbox.write("one.csv", "node,label\na,x\n");
    assert!(
        sections(&page("--edges pair.csv --labels one.csv --classifier svm")).contains(&"sources")
    );

    let two_labels = (0..300).map(|at| format!("P{at},a{}\nP{at},b{}\n", at % 40, at % 3));
    sandbox.write("many.csv", "node,label\n".to_owned() + &two_labels.collect::<String>());
    let many = page("--edges data/edges.csv --labels many.csv --classifier logistic");
    assert!(many.contains("Largest of 43 classes") && many.contains("Top-k"));
    assert!(!sections(&many).contains(&"confusion"));
}

#[test]
fn a_run_without_labels_maps_the_topics_of_the_command() {
    let sandbox = Sandbox::new();
    crate::topics::write_fields(&sandbox);
    sandbox.ok("run data --num-walks 4 --out run");
    let page = sandbox.text("run/report.html");
    for (colour, topic) in
        sandbox.result("topics run")["topics"].as_array().unwrap().iter().enumerate()
    {
        let name = page.split(&format!("<span class=\"name key c{colour}\"")).nth(1).unwrap();
        assert_eq!(name.split(['>', '<']).nth(1), topic["name"].as_str());
        assert_eq!(page.matches(&format!("<circle class=\"c{colour}\"")).count(), 250);
    }
    assert!(page.contains("Since 2020, <b>knot"));
}
