//! A synthetic graph as CSV files.

use super::Synthetic;
use super::graph_file::{GraphFile, each_node};
use super::model::{Model, WORDS, push_word};

pub fn files(graph: &Synthetic) -> Vec<GraphFile> {
    let graph_file =
        |is_wanted: bool, name, write| is_wanted.then_some(GraphFile { name, passes: 1, write });
    let files = [
        graph_file(graph.edges > 0, "edges.csv", |model, file, progress| {
            file.put(b"source,target\n")?;
            each_node((model, progress), model.mean_outdegree(), push_edges, |text| file.put(text))
        }),
        graph_file(graph.features > 0, "features.csv", |model, file, progress| {
            file.put(b"node,feature,value\n")?;
            each_node((model, progress), WORDS, push_features, |text| file.put(text))
        }),
        graph_file(graph.labelled > 0.0, "labels.csv", |model, file, progress| {
            file.put(b"node,label,year\n")?;
            each_node((model, progress), 1, push_label, |text| file.put(text))
        }),
        graph_file(graph.titles, "text.csv", |model, file, progress| {
            file.put(b"node,text\n")?;
            each_node((model, progress), WORDS, push_title, |text| file.put(text))
        }),
    ];
    files.into_iter().flatten().collect()
}

fn push_number(text: &mut Vec<u8>, before: &str, number: usize, after: u8) {
    text.extend_from_slice(before.as_bytes());
    text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    text.push(after);
}

fn push_edges(model: &Model, node: usize, text: &mut Vec<u8>) {
    let id = model.id(node);
    for cited in model.references(node) {
        push_number(text, "P", id, b',');
        push_number(text, "P", model.id(cited), b'\n');
    }
}

fn push_features(model: &Model, node: usize, text: &mut Vec<u8>) {
    let id = model.id(node);
    let mut words = model.words(node);
    words.sort_unstable();
    for repeats in words.chunk_by(usize::eq) {
        push_number(text, "P", id, b',');
        push_word(text, repeats[0]);
        push_number(text, ",", repeats.len(), b'\n');
    }
}

fn push_label(model: &Model, node: usize, text: &mut Vec<u8>) {
    if model.is_labelled(node) {
        push_number(text, "P", model.id(node), b',');
        push_number(text, "topic-", model.topic(node), b',');
        push_number(text, "", model.year(node), b'\n');
    }
}

fn push_title(model: &Model, node: usize, text: &mut Vec<u8>) {
    push_number(text, "P", model.id(node), b',');
    let start = text.len();
    for (place, word) in model.words(node).into_iter().enumerate() {
        push_word(text, word);
        text.push(if place + 1 < WORDS { b' ' } else { b'\n' });
    }
    text[start].make_ascii_uppercase();
}
