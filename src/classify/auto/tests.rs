//! The ensemble on synthetic graphs whose edges and words say more or less about the classes.

use ndarray::Array2;

use crate::budget::MIB;
use crate::classify::tests::Case;
use crate::classify::{Classifier::Auto, Embeddings, Model};
use crate::content::{self, Method};
use crate::engine::testing::TestDriver;
use crate::learn::testing::blobs;
use crate::math::dense::row;
use crate::math::random::Random;
use crate::math::sparse::SparseRows;
use crate::math::vector::arg_max;

/// A node's class is its number modulo `classes`, which is odd.
#[derive(Clone, Copy)]
struct Recipe {
    nodes: usize,
    classes: usize,
    /// How many classes further on a node's neighbours are; they are random without it.
    shift: Option<usize>,
    /// The chance that a word tells the class; there is no content without it.
    telling: Option<f64>,
}

const PLAIN: Recipe = Recipe { nodes: 900, classes: 3, shift: Some(0), telling: Some(0.1) };

impl Recipe {
    /// Three nodes that `node` links to.
    fn targets(self, node: usize) -> [u32; 3] {
        let mut random = Random::new(&[1, node as u64]);
        [(); 3].map(|()| {
            let class =
                (node + self.shift.unwrap_or_else(|| random.below(self.classes))) % self.classes;
            (random.below(self.nodes / self.classes) * self.classes + class) as u32
        })
    }

    fn words(self, nodes: std::ops::Range<usize>) -> SparseRows {
        let mut rows = SparseRows::default();
        for node in nodes {
            let mut random = Random::new(&[2, node as u64]);
            for topic in 0..10 {
                let tells = random.unit() < self.telling.unwrap_or(0.0);
                let word = if tells { node % self.classes } else { random.below(self.classes + 4) };
                rows.push((topic * (self.classes + 4) + word) as u32, 1.0);
            }
            rows.end_row();
        }
        rows
    }

    /// Its structure vectors are noise.
    fn case(self) -> Case {
        self.case_in(38 * MIB)
    }

    fn case_in(self, memory: usize) -> Case {
        let mut driver = TestDriver::new(memory);
        let edges =
            (0..self.nodes).flat_map(|node| self.targets(node).map(|to| (node as u32, to, 1.0)));
        let graph =
            driver.undirected(self.nodes, &Vec::from_iter(edges.filter(|edge| edge.0 != edge.1)));
        let content = self.telling.map(|_| {
            let features = driver.features(&self.words(0..self.nodes), 10 * (self.classes + 4));
            content::embed(&mut driver, &features, 0, Method::Pca, 24, 1).unwrap()
        });
        let structure = Some(driver.matrix(&(blobs(self.nodes, 8, 1, 99.0).0)));
        let truth: Vec<_> =
            (0..self.nodes).map(|node| vec![(node % self.classes) as u32]).collect();
        let train = driver.labels((0..).zip(truth.iter().cloned()).step_by(2));
        Case {
            driver,
            embeddings: Embeddings { nodes: self.nodes, graph: Some(graph), structure, content },
            train,
            truth,
        }
    }
}

/// The share of rows whose likeliest class is that of their node.
fn accuracy(rows: &Array2<f32>, node: impl Fn(usize) -> usize) -> f32 {
    let right = (0..rows.nrows()).filter(|&at| arg_max(row(rows, at)) == node(at) % rows.ncols());
    right.count() as f32 / rows.nrows() as f32
}

#[test]
fn it_trusts_whichever_of_edges_and_words_tells_the_class() {
    let words_only = Recipe { shift: None, telling: Some(0.5), ..PLAIN };
    let many_classes = Recipe { nodes: 1420, classes: 71, telling: Some(0.4), ..PLAIN };
    for recipe in [PLAIN, words_only, Recipe { telling: None, ..PLAIN }, many_classes] {
        let (f1, error) = recipe.case().score(Auto);
        assert!(f1 > 0.93 && error < 0.06, "{f1}, {error}");
    }
    let mut no_edges = words_only.case();
    (no_edges.embeddings.graph, no_edges.embeddings.structure) = (None, None);
    assert!(no_edges.score(Auto).0 > 0.93);
}

#[test]
fn neighbours_that_always_differ_in_class_help_too() {
    let (f1, _) =
        Recipe { nodes: 2000, classes: 5, shift: Some(1), telling: None }.case().score(Auto);
    assert!(f1 > 0.88, "{f1}");
}

#[test]
fn where_nothing_tells_the_class_the_out_of_fold_rows_do_not_either() {
    for nodes in [1200, 6600] {
        let mut case = Recipe { nodes, shift: None, telling: Some(0.0), ..PLAIN }.case();
        let (classified, rows) = case.fit(Auto);
        let rows = rows.slice(ndarray::s![..;2, ..]).to_owned();
        assert!(accuracy(&rows, |position| 2 * position) < 0.39);
        assert!(rows.mapv(|chance| (chance - 1.0 / 3.0).abs()).mean().unwrap() < 0.05);
        assert_eq!(classified.summary.sources.len(), if nodes < 6000 { 11 } else { 10 });
        assert!(classified.summary.sources.iter().all(|source| source.1 < 0.39));
    }
}

#[test]
fn threads_and_tasks_change_no_byte() {
    PLAIN.case().assert_reproducible(Auto);
}

#[test]
fn a_small_budget_shrinks_the_models() {
    let mut case = Recipe { nodes: 9000, ..PLAIN }.case();
    case.driver.limits.memory = 6 * MIB;
    assert!(case.score(Auto).0 > 0.95);
}

#[test]
fn applying_it_again_repeats_its_stages_with_and_without_self_training() {
    let mut case = PLAIN.case();
    case.assert_applies_again(Auto);
    case.train = case.driver.labels((0..30).map(|node| (node, vec![node % 3])));
    case.assert_applies_again(Auto);
}

#[test]
fn a_few_labels_learn_from_the_unlabelled_nodes_and_from_how_common_each_class_is() {
    // Five in six nodes have class 0, and the seed has five of each class.
    let recipe = Recipe { nodes: 3000, classes: 3, shift: None, telling: Some(0.3) };
    let class = |node: usize| if node < 750 { node % 3 } else { 0 };
    let nodes = (0..3000).map(|node| 3 * node + class(node));
    let mut words = SparseRows::default();
    nodes.for_each(|node| words.push_row(recipe.words(node..node + 1).row(0)));
    let mut driver = TestDriver::new(38 * MIB);
    let features = driver.features(&words, 70);
    let content = Some(content::embed(&mut driver, &features, 0, Method::Pca, 24, 1).unwrap());
    let embeddings = Embeddings { nodes: 3000, graph: None, structure: None, content };
    let train = driver.labels((0..15).map(|node| (node, vec![node % 3])));
    let mut case = Case { driver, embeddings, train, truth: Vec::new() };
    let (classified, rows) = case.fit(Auto);
    let Some(Model::Ensemble(ensemble)) = classified.model else { panic!("it is an ensemble") };
    let shift: Vec<f32> = ensemble.last.shift.unwrap().values().unwrap();
    assert!(shift[0] > 0.1 && shift[1] < -0.05 && shift[2] < -0.05, "{shift:?}");
    assert!(accuracy(&rows, class) > 0.68, "{}", accuracy(&rows, class));
}

#[test]
fn more_classes_than_any_model_has_scores_are_told_apart() {
    let (f1, _) = Recipe { nodes: 4206, classes: 701, telling: Some(0.6), ..PLAIN }
        .case_in(400 * MIB)
        .score(Auto);
    assert!(f1 > 0.95, "{f1}");
}
