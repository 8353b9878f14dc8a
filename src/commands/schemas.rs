//! The descriptions in schemas/, made from the types that write and read each file.

use arrow_schema::{DataType, FieldRef, Schema};
use schemars::schema_for;
use serde_json::{Value, json};

use super::similar::answers;
use super::{
    Evaluation, Explanation, Forecast, Near, Packed, Predicted, Recommendation, Searched, Settings,
    Status, Topics, Updated, predict, topics,
};
use crate::export::tables;
use crate::import::summary::ImportSummary;
use crate::link::LinkScores;
use crate::report::metrics::Metrics;
use crate::structure::walk::corpus;

fn type_name(kind: &DataType) -> String {
    match kind {
        DataType::List(item) => format!("list<{}>", type_name(item.data_type())),
        DataType::FixedSizeList(item, _) => {
            format!("fixed_size_list<{}>", type_name(item.data_type()))
        }
        DataType::Utf8 => "string".into(),
        other => other.to_string().to_lowercase(),
    }
}

fn table(description: &str, schema: &Schema) -> Value {
    let column = |field: &FieldRef| {
        let kind = type_name(field.data_type());
        json!({"name": field.name(), "type": kind, "nullable": field.is_nullable()})
    };
    let columns = Vec::from_iter(schema.fields().iter().map(column));
    json!({"description": description, "format": "parquet", "columns": columns})
}

/// Each file of schemas/, by name.
pub fn all() -> Vec<(&'static str, Value)> {
    let vectors = "embeddings.parquet: every node once. A vector is its structure, then its content; each has unit length, or is zero.";
    let predictions =
        "predictions.parquet: every node; several rows for a node with several labels.";
    let arrivals =
        "The output of `djcane predict`. A run without labels gives only `node` and `vector`.";
    let nearest = "The output of `djcane similar`: the nearest first for each query.";
    let references = "The output of `djcane recommend`: the best first for each query.";
    let clusters = "The output of `djcane topics`: every node once.";
    vec![
        ("pipeline.schema.json", schema_for!(Settings).into()),
        ("import.schema.json", schema_for!(ImportSummary).into()),
        ("metrics.schema.json", schema_for!(Metrics).into()),
        ("evaluation.schema.json", schema_for!(Evaluation).into()),
        ("links.schema.json", schema_for!(LinkScores).into()),
        ("similar.schema.json", schema_for!(Vec<Near>).into()),
        ("recommend.schema.json", schema_for!(Vec<Recommendation>).into()),
        ("search-summary.schema.json", schema_for!(Searched).into()),
        ("topics.schema.json", schema_for!(Topics).into()),
        ("predict.schema.json", schema_for!(Predicted).into()),
        ("update.schema.json", schema_for!(Updated).into()),
        ("explain.schema.json", schema_for!(Explanation).into()),
        ("pack.schema.json", schema_for!(Packed).into()),
        ("plan.schema.json", schema_for!(Forecast).into()),
        ("status.schema.json", schema_for!(Status).into()),
        (
            "nodes.table.json",
            table("nodes.parquet: the id of each index in the walks.", &tables::nodes_schema()),
        ),
        (
            "walks.table.json",
            table("walks/*.parquet: one walk a row, as node indices.", &corpus::schema()),
        ),
        ("embeddings.table.json", table(vectors, &tables::embeddings_schema(1))),
        ("predictions.table.json", table(predictions, &tables::predictions_schema())),
        ("predict.table.json", table(arrivals, &predict::schema(true, 1))),
        ("similar.table.json", table(nearest, &answers::schema("similarity"))),
        ("recommend.table.json", table(references, &answers::schema("score"))),
        ("topics.table.json", table(clusters, &topics::schema())),
    ]
}
