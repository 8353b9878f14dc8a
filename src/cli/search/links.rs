//! The scores of `links` as a table.

use crate::cli::text::{Text, lines, table};
use crate::link::{LinkScores, NonEdges, ScorerScores};

impl Text for LinkScores {
    fn text(&self) -> String {
        let Self { edges, held_out_edges, non_edges, training_edges, scorers, per_node, .. } = self;
        let ranks = scorers.first().into_iter().flat_map(|scores| &scores.precision_at);
        let ranks: Vec<_> = ranks.map(|at| format!("P@{}", at.k)).collect();
        let header = ["scorer", "AUC", "AP"].into_iter().chain(ranks.iter().map(String::as_str));
        let row = |scores: &ScorerScores| {
            let precisions = scores.precision_at.iter().map(|at| at.precision);
            let values = [scores.roc_auc, scores.average_precision].into_iter().chain(precisions);
            [scores.scorer.clone()].into_iter().chain(values.map(|it| format!("{it:.3}"))).collect()
        };
        let learned = match training_edges {
            0 => "Too few more were spare to train on, so `learned` only adds up a few features."
                .into(),
            _ => format!("`learned` trained on {training_edges} edges of a second hold-out."),
        };
        let draw = match self.non_edge_draw {
            NonEdges::Matched => "with like ends",
            NonEdges::Uniform => "drawn uniformly",
        };
        let recalls =
            per_node.recall_at.iter().map(|at| format!("recall at {} {:.3}, ", at.k, at.recall));
        table(&Vec::from_iter(header), scorers.iter().map(row))
            + &lines([
                format!(
                    "{held_out_edges} of {edges} edges were held out, and ranked among {non_edges} non-edges {draw}."
                ),
                learned,
                format!(
                    "Among all nodes, for {} with held-out references: {}MRR {:.3}.",
                    per_node.nodes,
                    recalls.collect::<String>(),
                    per_node.mrr
                ),
            ])
    }
}
