//! GraphML as two tables: the edges, and the nodes with their attributes.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::io::BufReader;
use std::path::Path;
use std::rc::Rc;

use quick_xml::XmlVersion;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use quick_xml::events::attributes::{AttrError, Attribute};

use super::head::{Head, SAMPLE_ROWS};
use super::row::Row;
use crate::error::{Error, Result};
use crate::input::files::opener::{Metered, Opener};
use crate::input::files::text::{COLUMN_BYTES, check_length, longest_line};
use crate::input::limits::NESTING;
use crate::input::names::expected::Names;
use crate::input::names::usual::{self, is_among};
use crate::input::record::Table;

/// Gephi's attributes for drawing a node, each under a key of the same name.
const DRAWING: [&str; 8] = ["x", "y", "z", "size", "r", "g", "b", "a"];
/// The key of igraph's names of nodes. Its ids are only their numbers.
const IGRAPH_NAMES: &str = "v_name";

/// A start tag.
struct Element {
    name: String,
    attributes: Vec<(String, String)>,
    line: u64,
}

impl Element {
    /// An attribute's value; empty if there is none.
    fn get(&self, name: &str) -> &str {
        self.attributes.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }
}

/// Visits each element at its end, with its text and the elements around it, while `visit` is true.
fn visit_elements(
    path: &Path,
    opener: Opener,
    mut visit: impl FnMut(&Element, &str, &[Element]) -> Result<bool>,
) -> Result<()> {
    let room = Rc::new(std::cell::Cell::new(0));
    let mut xml = quick_xml::Reader::from_reader(BufReader::new(Metered {
        text: opener.text(path)?,
        room: room.clone(),
    }));
    xml.config_mut().expand_empty_elements = true;
    let mut open: Vec<Element> = Vec::new();
    let mut buffer = Vec::new();
    let mut text = String::new();
    let mut line = 1;
    // The start tags are held until their ends, so each gets a share of a line's room.
    let tag_bytes = longest_line(opener) / NESTING;
    room.set(longest_line(opener));
    loop {
        let fault = |message: &dyn Display| Error::at_line(path, line, message);
        match xml.read_event_into(&mut buffer).map_err(|error| fault(&error))? {
            Event::Start(_) if open.len() == NESTING => {
                return Err(fault(&format!("the XML nests deeper than the limit of {NESTING}")));
            }
            Event::Start(tag) if tag.len() > tag_bytes => {
                return Err(fault(&"a tag is too long for `memory`"));
            }
            Event::Start(tag) => {
                let attribute = |given: Result<Attribute, AttrError>| -> quick_xml::Result<_> {
                    let given = given?;
                    Ok((
                        given.key.0.to_owned(),
                        given.normalized_value(XmlVersion::Explicit1_0)?.into_owned(),
                    ))
                };
                let attributes =
                    tag.attributes().with_checks(false).map(attribute).collect::<Result<_, _>>();
                let name = tag.local_name().into_inner().to_owned();
                open.push(Element {
                    name,
                    attributes: attributes.map_err(|error| fault(&error))?,
                    line,
                });
                text.clear();
            }
            Event::End(_) => {
                let element =
                    open.pop().ok_or_else(|| fault(&"an element ends that did not begin"))?;
                if !visit(&element, text.trim_ascii(), &open)? {
                    return Ok(());
                }
                text.clear();
                room.set(longest_line(opener));
            }
            Event::Text(more) => text.push_str(&more),
            Event::CData(more) => text.push_str(&more),
            Event::GeneralRef(name) => {
                text += &unescape(&format!("&{};", &*name)).map_err(|error| fault(&error))?
            }
            Event::DocType(rules) if rules.contains("<!ENTITY") => {
                return Err(fault(&"entities are not read, since they can expand without limit"));
            }
            Event::Eof if open.is_empty() => return Ok(()),
            Event::Eof => return Err(fault(&"the file is cut off")),
            _ => {}
        }
        line += memchr::memchr_iter(b'\n', &buffer).count() as u64;
        buffer.clear();
    }
}

/// One table of a GraphML file.
pub struct GraphMl<'a> {
    path: &'a Path,
    opener: Opener<'a>,
    /// `node` or `edge`, and the attributes of its tag that are the first columns.
    element: (&'static str, &'static [&'static str]),
    /// Whether an undirected edge is to be given both ways.
    mirrors_edges: bool,
    /// The column of each key.
    columns: HashMap<String, usize>,
    /// What a row holds where it has no data.
    defaults: Vec<String>,
    /// The name of each node, if igraph gave it one.
    names: HashMap<String, String>,
}

impl<'a> GraphMl<'a> {
    pub fn open(path: &'a Path, names: Names, opener: Opener<'a>, head: &mut Head) -> Result<Self> {
        let element: (_, &[_]) = match names.table {
            Table::Edges => ("edge", &["source", "target"]),
            _ => ("node", &["id"]),
        };
        *head = Head::named("GraphML", element.1.iter().map(|&name| name.into()).collect());
        let defaults = vec![String::new(); head.width];
        let mirrors_edges = names.inputs.directed;
        let mut file = Self {
            path,
            opener,
            element,
            mirrors_edges,
            columns: HashMap::new(),
            defaults,
            names: HashMap::new(),
        };
        if file.read_keys(names.table, head)? {
            file.read_names()?;
        }
        if names.table != Table::Edges {
            file.for_each(SAMPLE_ROWS, &mut |row, _| {
                if let Row::Texts(cells) = row {
                    head.add_sample(cells.iter().copied());
                }
                Ok(())
            })?;
        }
        Ok(file)
    }

    /// Adds a column for each attribute. Returns whether the nodes have igraph's names.
    fn read_keys(&mut self, table: Table, head: &mut Head) -> Result<bool> {
        let mut has_names = false;
        let mut default = None;
        visit_elements(self.path, self.opener, |key, text, around| {
            let [id, name, owner, kind] =
                ["id", "attr.name", "for", "attr.type"].map(|name| key.get(name));
            let is_ours = ["", "all", self.element.0].contains(&owner);
            match &*key.name {
                "default" => default = Some(text.to_owned()),
                "key" if id == IGRAPH_NAMES => has_names = true,
                "key"
                    if is_ours && !name.is_empty() && !(id == name && DRAWING.contains(&name)) =>
                {
                    let absent = match table {
                        Table::Edges if is_among(name, usual::WEIGHTS) => "1",
                        Table::Features if !matches!(kind, "" | "string") => "0",
                        _ => "",
                    };
                    self.columns.insert(id.to_owned(), head.width);
                    self.defaults.push(default.take().unwrap_or(absent.into()));
                    head.names.push(name.to_owned());
                    head.width += 1;
                    self.opener.require("the attributes", self.path, head.width * COLUMN_BYTES)?;
                }
                "key" => default = None,
                _ => {}
            }
            Ok(!around.iter().any(|element| element.name == "graph"))
        })?;
        Ok(has_names)
    }

    fn read_names(&mut self) -> Result<()> {
        let mut held = 0;
        visit_elements(self.path, self.opener, |data, name, around| {
            if let Some(node) = around.last().filter(|_| data.get("key") == IGRAPH_NAMES) {
                // Past the budget it only counts, so that the refusal can name the whole need.
                held += name.len() + 12 * size_of::<String>();
                if held <= self.opener.memory() {
                    self.names.insert(node.get("id").to_owned(), name.to_owned());
                }
            }
            Ok(true)
        })?;
        self.opener.require("the names of the nodes", self.path, held)?;
        // Names that two nodes share are no ids.
        if self.names.values().collect::<HashSet<_>>().len() < self.names.len() {
            self.names.clear();
        }
        Ok(())
    }

    /// Visits the first `rows` rows with their lines.
    pub fn for_each(
        &self,
        mut rows: usize,
        visit: &mut dyn FnMut(Row, u64) -> Result<()>,
    ) -> Result<()> {
        let (row_name, ends) = self.element;
        // The data of the open elements, with the depth of each. A node may hold a graph.
        let mut data: Vec<(usize, usize, String)> = Vec::new();
        let mut held = 0;
        let mut graphs = 0;
        visit_elements(self.path, self.opener, |element, text, around| {
            let fault = |message: &str| Error::at_line(self.path, element.line, message);
            let id = |end: &str| {
                self.names.get(element.get(end)).map_or(element.get(end), String::as_str)
            };
            match &*element.name {
                "data" if around.last().is_some_and(|owner| owner.name == row_name) => {
                    held += text.len() + size_of::<String>();
                    check_length(held, self.opener, self.path, element.line)?;
                    let column = self.columns.get(element.get("key"));
                    data.extend(column.map(|&column| (around.len() - 1, column, text.to_owned())));
                }
                name if name == row_name => {
                    let own =
                        data.split_off(data.partition_point(|&(depth, ..)| depth < around.len()));
                    let mut cells: Vec<_> = ends
                        .iter()
                        .map(|end| id(end))
                        .chain(self.defaults[ends.len()..].iter().map(String::as_str))
                        .collect();
                    own.iter().for_each(|(_, column, text)| cells[*column] = text);
                    visit(Row::Texts(&cells), element.line)?;
                    if self.mirrors_edges && name == "edge" && is_undirected(element, around) {
                        cells.swap(0, 1);
                        visit(Row::Texts(&cells), element.line)?;
                    }
                    held = 0;
                    rows -= 1;
                }
                "node" => visit(Row::Node(id("id")), element.line)?,
                "hyperedge" => {
                    return Err(fault("a hyperedge is not read; give edges between two nodes"));
                }
                "graph" if around.len() == 1 => {
                    graphs += 1;
                    if graphs > 1 {
                        return Err(fault("this is a second graph, and only one can be read"));
                    }
                }
                _ => {}
            }
            Ok(rows > 0)
        })
    }
}

fn is_undirected(edge: &Element, around: &[Element]) -> bool {
    match edge.get("directed") {
        "" => around.last().is_some_and(|graph| graph.get("edgedefault") == "undirected"),
        directed => directed == "false",
    }
}
