//! The names that bibliographic databases give to their columns. A new one is a row of this table.

use super::usual::{self, List};

/// The columns of one database's exports, with names as [`usual`] has them.
pub struct Database {
    pub name: &'static str,
    /// An export has a column from each of these lists.
    marks: &'static [List],
    pub ids: List,
    /// The column that lists the ids of the references.
    pub references: List,
    /// The title and the abstract.
    pub texts: [List; 2],
    pub years: List,
    /// The column of classes, where the export has just one.
    pub labels: List,
}

const PLAIN: Database = Database {
    name: "",
    marks: &[],
    ids: &["id"],
    references: &[],
    texts: [&["title"], &["abstract"]],
    years: &["year", "publicationyear", "pubyear", "publicationdate"],
    labels: &[],
};

/// The column of OpenAlex's abstracts, which map each word to its positions.
pub const INVERTED_ABSTRACT: &str = "abstractinvertedindex";

const OPENALEX: Database = Database {
    name: "OpenAlex",
    marks: &[&["id"], &["referencedworks", INVERTED_ABSTRACT, "primarytopic"]],
    references: &["referencedworks"],
    texts: [&["title", "displayname"], &["abstract", INVERTED_ABSTRACT]],
    ..PLAIN
};

#[rustfmt::skip]
const DATABASES: &[Database] = &[
    OPENALEX,
    Database { marks: &[&["id"], &["displayname"], &["publicationyear"]], ..OPENALEX },
    Database {
        name: "Semantic Scholar", marks: &[&["id"], &["outcitations", "paperabstract"]],
        references: &["outcitations"], texts: [&["title"], &["paperabstract"]], ..PLAIN
    },
    Database {
        name: "Lens", marks: &[&["lensid"]], ids: &["lensid"], references: &["references"],
        years: &["publicationyear", "yearpublished", "datepublished"], ..PLAIN
    },
    Database {
        name: "iCite", marks: &[&["pmid"], &["citedby", "relativecitationratio", "rcr"]],
        ids: &["pmid"], references: &["references"], ..PLAIN
    },
    Database {
        name: "Dimensions", marks: &[&["publicationid"], &["pubyear", "citedreferences"]],
        ids: &["publicationid"], references: &["citedreferences", "referenceids"], ..PLAIN
    },
    Database {
        name: "Scopus", marks: &[&["eid"], &["authors", "sourcetitle", "doi"]], ids: &["eid"],
        ..PLAIN
    },
    Database {
        name: "Web of Science", marks: &[&["ut"], &["ti", "articletitle"]], ids: &["ut"],
        texts: [&["ti", "articletitle"], &["ab", "abstract"]], years: &["py", "publicationyear"],
        ..PLAIN
    },
    Database {
        name: "VOSviewer", marks: &[&["id"], &["label"], &["x"], &["cluster"]],
        texts: [&["label"], &["description"]], labels: &["cluster"], ..PLAIN
    },
];

/// No export is wider, and a table of words that is may have any name among its columns.
const MOST_COLUMNS: usize = 300;

impl Database {
    /// The database that names its columns so.
    pub fn of(names: &[String]) -> Option<&'static Self> {
        if names.len() > MOST_COLUMNS {
            return None;
        }
        let plain: Vec<_> = names.iter().map(|name| usual::plain(name)).collect();
        let has = |list: &List| plain.iter().any(|name| list.contains(&name.as_str()));
        DATABASES.iter().find(|database| database.marks.iter().all(has))
    }
}
