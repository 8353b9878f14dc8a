//! report.html: one offline page, with no script. It looks at samples, so its cost does not grow
//! with the graph. The template escapes every value.

mod charts;
mod doubts;
mod groups;
mod layout;
mod map;
mod sample;
mod sources;
mod units;

use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, context};

use super::metrics::Metrics;
use crate::budget::MIB;
use crate::classify::{Classified, Embeddings};
use crate::data::ids::{Ids, Titles};
use crate::data::labels::{Labelled, Labels};
use crate::data::strings::Strings;
use crate::error::{Error, Result};
use crate::import::CellTable;
use crate::import::summary::ImportSummary;
use crate::progress::Progress;
use crate::storage::file::Writer;
use crate::topics::TopicSearch;

const TEMPLATE: &str = concat!(
    include_str!("head.html"),
    "<style>\n",
    include_str!("style.css"),
    "</style>\n",
    include_str!("body.html")
);

/// Past so many nodes, topics are found in a sample alone.
const MOST_CLUSTERED: usize = 250_000;

/// What the page shows.
#[derive(Clone, Copy)]
pub struct Page<'a> {
    /// What the import found.
    pub import: &'a ImportSummary,
    /// The scores and costs.
    pub metrics: &'a Metrics,
    /// Every node's id.
    pub ids: &'a Ids,
    /// The nodes' titles.
    pub titles: Option<&'a Titles>,
    /// The vectors.
    pub embeddings: &'a Embeddings,
    /// The names of the features.
    pub vocabulary: Option<&'a Strings>,
    /// The nodes' years.
    pub years: Option<&'a CellTable>,
    /// The labels that the classifier learned.
    pub train: Option<&'a Labels>,
    /// The classifier's predictions.
    pub classified: Option<&'a Classified>,
    /// Whether the structure vectors have seen the training labels.
    pub walks_read_labels: bool,
}

/// A classifier, with its labels loaded.
struct Classifier<'a> {
    labels: Labelled,
    classified: &'a Classified,
}

impl<'a> Page<'a> {
    /// An upper bound on the size of the file.
    pub const BYTES: usize = 4 * MIB;

    /// The memory that writing it takes.
    pub fn memory(&self) -> usize {
        let topics = || self.topic_search().memory();
        self.train.map_or_else(topics, |train| 12 * MIB + train.bytes()).max(12 * MIB)
    }

    fn topic_search(&self) -> TopicSearch<'a> {
        let &Self { embeddings, vocabulary, years, .. } = self;
        let is_sampled = embeddings.nodes > MOST_CLUSTERED;
        TopicSearch { embeddings, vocabulary, years, count: None, is_sampled }
    }

    fn id_and_title(&self, node: u32) -> Result<[String; 2]> {
        let title = self.titles.map_or(Ok(String::new()), |titles| titles.get(node))?;
        Ok([units::clip(&self.ids.open()?.get(node)?), title])
    }
}

/// Writes the page into `file`.
pub fn write(file: &mut Writer, page: Page, progress: &Progress) -> Result<()> {
    let load = |(train, classified): (&Labels, _)| {
        train.load().map(|labels| Classifier { labels, classified })
    };
    let classifier = page.train.zip(page.classified).map(load).transpose()?;
    let classifier = classifier.as_ref();
    let scores = page.metrics.headline().map(|(_, scores)| scores);
    let (groups, dots) = match classifier {
        Some(classifier) => groups::of_classes(page, classifier, progress)?,
        None => groups::of_topics(page, progress)?,
    };
    let map = map::draw(page, dots)?;
    let values = context! {
        import => Serde(page.import),
        metrics => charts::overview(page.metrics),
        classes => scores.map(|scores| charts::classes(scores, &groups)),
        confusion => scores.and_then(charts::confusion),
        curves => charts::curves(page.metrics),
        sources => Serde(classifier.map(|classifier| sources::compare(page, classifier)).transpose()?),
        doubts => Serde(classifier.map(|classifier| doubts::find(page, classifier)).transpose()?),
        map => Serde(map),
        groups => Serde(groups),
        data_name => charts::data_name(page.import),
    };
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    units::add_filters(&mut environment);
    // The name's ending is what turns escaping on.
    let text = environment.render_named_str("report.html", TEMPLATE, values);
    file.put(text.map_err(Error::failed)?.as_bytes())
}
