//! OpenAlex works: JSON Lines in which a work may appear several times.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::input::bookmark::Tracker;
use crate::input::job::Job;
use crate::input::opener::Opener;
use crate::input::source::{Format, Source};
use crate::input::table::Storage;
use crate::input::text::{Blocks, excerpt};
use crate::input::{Record, Table, json, paths};

const URL: &str = "https://openalex.org/";

#[derive(Deserialize)]
struct Stamp<'a> {
    #[serde(borrow)]
    id: Cow<'a, str>,
    updated_date: Option<String>,
}

#[derive(Deserialize)]
struct References {
    referenced_works: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Words {
    title: Option<String>,
    display_name: Option<String>,
    abstract_inverted_index: Option<BTreeMap<String, Vec<u32>>>,
}

#[derive(Deserialize)]
struct Facts {
    publication_year: Option<i32>,
    #[serde(default)]
    primary_topic: Value,
}

/// Whether the start of a JSON file is that of works.
pub fn recognises(head: &str) -> bool {
    let has = |text: &str| head.contains(text);
    let id = head.split("\"id\":").nth(1).and_then(|rest| rest.split('"').nth(1));
    let has_works = has("openalex.org/W") || id.and_then(number).is_some();
    // A long list of authors can fill the head.
    let fields = ["referenced_works", "abstract_inverted_index", "primary_topic", "authorships"];
    has_works && fields.iter().any(|field| has(&format!("\"{field}\"")))
}

/// Takes JSON Lines beside works for works, whatever fields their first records lack.
pub fn adopt_parts(sources: &mut [Source]) {
    let folder = |source: &Source| Some(source.name.parent()?.parent()?.to_owned());
    let Some(home) = sources.iter().find(|source| source.format == Format::OpenAlex).map(folder)
    else {
        return;
    };
    for source in sources {
        if source.format == Format::Table(Storage::JsonLines) && folder(source) == home {
            source.format = Format::OpenAlex;
        }
    }
}

fn short(id: &str) -> &str {
    id.strip_prefix(URL).filter(|id| !id.is_empty()).unwrap_or(id)
}

/// The record with `W1` in place of that work's URL, so that every table spells it alike.
pub fn with_short_ids(record: Record<'_>, table: Table) -> Record<'_> {
    let key = if table == Table::Edges { short(record.key) } else { record.key };
    Record { node: short(record.node), key, ..record }
}

fn number(id: &str) -> Option<u64> {
    short(id).strip_prefix('W')?.parse().ok()
}

fn parse<'a, T: Deserialize<'a>>(job: &Job, line: &'a str) -> Result<T> {
    json::parse(line, "an OpenAlex work", (job.path, job.line))
}

/// One copy of a work: its number, then its time and its place with their bits flipped. So the
/// newest sorts first; of two equally new, the one read later.
type Version = [u64; 3];

/// The newest copy of each work in a table's files.
pub struct Index {
    newest: Vec<Version>,
    pub tally: Tally,
}

/// How far the files have been read again, in the order in which they were indexed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    next_place: u64,
    older_copies: u64,
    outside_citations: u64,
}

impl Index {
    /// Reads the OpenAlex files among `sources` once.
    pub fn build(sources: &[Source], opener: Opener, tracker: &mut Tracker) -> Result<Self> {
        let (mut newest, room) = (Vec::new(), opener.memory() / size_of::<Version>());
        if tracker.bookmark.indexed_files > 0 {
            newest = tracker.sink.kept_entries()?;
        }
        let mut place = newest.len();
        let files = sources.iter().filter(|source| source.format == Format::OpenAlex);
        for Source { path, .. } in files.skip(tracker.bookmark.indexed_files) {
            let dated = paths::partitions(path).filter(|(key, _)| *key == "updated_date");
            let folder_date = dated.last().map_or("", |(_, date)| date);
            Blocks::open(path, opener)?.for_each_line(|line, at| {
                json::check_depth(line, (path, at))?;
                let Stamp { id, updated_date } = json::parse(line, "an OpenAlex work", (path, at))?;
                let unknown = || Error::at_line(path, at, format!("{} is no work", excerpt(&id)));
                let work = number(&id).ok_or_else(unknown)?;
                // Past the budget it only counts, so that the refusal can name the whole need.
                if place < room {
                    let updated = timestamp(updated_date.as_deref().unwrap_or(folder_date));
                    newest.push([work, !updated, !(place as u64)]);
                    tracker.sink.keep_entry(newest[place])?;
                }
                place += 1;
                tracker.sink.check()
            })?;
            if place <= room {
                tracker.bookmark.indexed_files += 1;
                tracker.sink.pass(&tracker.bookmark)?;
            }
        }
        if let Some(first) = sources.first() {
            opener.require("the index of the works", &first.name, place * size_of::<Version>())?;
        }
        newest.sort_unstable();
        newest.dedup_by_key(|[work, ..]| *work);
        Ok(Self { newest, tally: tracker.bookmark.works })
    }

    /// The place of the work's newest copy.
    fn find(&self, id: &str) -> Option<u64> {
        let at = self.newest.binary_search_by_key(&number(id)?, |&[work, ..]| work).ok()?;
        Some(!self.newest[at][2])
    }
}

impl Tally {
    /// What was left out of the files read so far.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let (older, outside) = (self.older_copies, self.outside_citations);
        let notices = [
            (older, format!("skipped {older} older copies of works")),
            (
                outside,
                format!("dropped {outside} citations of other works; `keep-cited` keeps them"),
            ),
        ];
        notices.into_iter().filter_map(|(count, notice)| (count > 0).then_some(notice))
    }
}

/// The digits of an ISO date and time, down to milliseconds, as one number.
fn timestamp(date: &str) -> u64 {
    let digits = date.bytes().filter(u8::is_ascii_digit).chain(std::iter::repeat(b'0'));
    digits.take(17).fold(0, |stamp, digit| stamp * 10 + u64::from(digit - b'0'))
}

pub fn read(job: &mut Job, index: &mut Index) -> Result<()> {
    job.reading.how = "OpenAlex works".into();
    job.for_each_line(|job, line| {
        let Stamp { id, .. } = parse(job, line)?;
        let place = index.tally.next_place;
        index.tally.next_place += 1;
        if index.find(&id) != Some(place) {
            index.tally.older_copies += 1;
            return Ok(());
        }
        if job.table != Table::Edges {
            return job.property(&id, &property(job, line)?);
        }
        let References { referenced_works } = parse(job, line)?;
        job.row(&id, |job| {
            for cited in referenced_works.iter().flatten() {
                if job.inputs.keep_cited
                    || job.inputs.known_nodes.open()?.find(short(cited))?.is_some()
                    || index.find(cited).is_some()
                {
                    job.edge(&id, cited, 1.0)?;
                } else {
                    index.tally.outside_citations += 1;
                }
            }
            Ok(())
        })
    })
}

fn property(job: &Job, line: &str) -> Result<String> {
    let facts = || parse::<Facts>(job, line);
    match job.table {
        Table::Text => Ok(parse::<Words>(job, line)?.text(&job.inputs.text_column)),
        Table::Years => Ok(facts()?.publication_year.map(|y| y.to_string()).unwrap_or_default()),
        Table::Labels => {
            let topic = facts()?.primary_topic;
            let flag = job.inputs.label_column.as_deref().unwrap_or_default();
            let level = match flag.trim_start_matches("primary_topic.") {
                "topic" | "primary_topic" => &topic,
                level @ ("subfield" | "field" | "domain") => &topic[level],
                _ => {
                    let advice = "choose `label-column` topic, subfield, field or domain";
                    return Err(Error::in_file(job.path, advice));
                }
            };
            let name = level["display_name"].as_str().or(level["id"].as_str()).or(level.as_str());
            Ok(name.unwrap_or_default().to_owned())
        }
        _ => Err(job.unsuited("OpenAlex works")),
    }
}

impl Words {
    /// The title and the abstract, or those of them that `columns` names.
    fn text(&self, columns: &[String]) -> String {
        let wants = |name| columns.is_empty() || columns.iter().any(|c| c.starts_with(name));
        let index = self.abstract_inverted_index.iter().flatten().filter(|_| wants("abstract"));
        let mut words: Vec<_> =
            index.flat_map(|(word, places)| places.iter().map(move |at| (at, word))).collect();
        words.sort_unstable();
        let title = self.title.iter().chain(&self.display_name).take(1).filter(|_| wants("title"));
        let all = title.chain(words.into_iter().map(|(_, word)| word));
        all.map(String::as_str).collect::<Vec<_>>().join(" ")
    }
}
