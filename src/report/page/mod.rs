//! report.html: one offline page, with no script. It looks at samples, so its cost does not grow
//! with the graph. The template escapes every value.

mod charts;
mod doubts;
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
use crate::error::{Error, Result};
use crate::import::summary::ImportSummary;
use crate::progress::Progress;
use crate::storage::file::Writer;

const TEMPLATE: &str = concat!(
    include_str!("head.html"),
    "<style>\n",
    include_str!("style.css"),
    "</style>\n",
    include_str!("body.html")
);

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
    /// The labels that the classifier learned.
    pub train: Option<&'a Labels>,
    /// The classifier's predictions.
    pub classified: Option<&'a Classified>,
    /// Whether the structure vectors have seen the training labels.
    pub walks_read_labels: bool,
}

/// A classifier, with its labels loaded.
struct Taught<'a> {
    labels: Labelled,
    classified: &'a Classified,
}

impl Page<'_> {
    /// An upper bound on the size of the file.
    pub const BYTES: usize = 4 * MIB;

    /// The memory that writing it takes.
    pub fn memory(&self) -> usize {
        10 * MIB + self.train.map_or(0, Labels::bytes)
    }

    fn title(&self, node: u32) -> Result<String> {
        self.titles.map_or(Ok(String::new()), |titles| titles.get(node))
    }
}

/// Writes the page into `file`.
pub fn write(file: &mut Writer, page: Page, progress: &Progress) -> Result<()> {
    let taught = page.train.zip(page.classified);
    let taught =
        taught.map(|(train, classified)| train.load().map(|labels| Taught { labels, classified }));
    let (taught, headline) = (taught.transpose()?, page.metrics.headline());
    let (taught, scores) = (taught.as_ref(), headline.map(|(_, scores)| scores));
    let map = map::draw(page, taught, progress)?;
    let values = context! {
        import => Serde(page.import),
        metrics => charts::overview(page.metrics),
        classes => scores.map(|scores| charts::classes(scores, &map)),
        confusion => scores.and_then(charts::confusion),
        curves => charts::curves(page.metrics),
        sources => Serde(taught.map(|taught| sources::compare(page, taught)).transpose()?),
        doubts => Serde(taught.map(|taught| doubts::find(page, taught)).transpose()?),
        map => Serde(map),
    };
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    units::add_filters(&mut environment);
    // The name's ending is what turns escaping on.
    let text = environment.render_named_str("report.html", TEMPLATE, values);
    file.put(text.map_err(Error::failed)?.as_bytes())
}
