//! OpenAlex's works, as its snapshots and its API give them.
//!
//! A work may appear several times, and most of a record is of no use here. So the files are parsed
//! once, on all threads, into small [extracts](extract), from which every table is then read.

pub mod extract;
pub mod index;
pub mod work;

use std::path::{Path, PathBuf};

use self::work::work_number;
use crate::input::files::paths::plain_name;
use crate::input::formats::head::Head;

/// Fields that no other kind of record has. A long list of authors can hide the others.
const FIELDS: [&str; 4] =
    ["referenced_works", "abstract_inverted_index", "primary_topic", "authorships"];

/// Whether the start of a JSON file is that of works.
pub fn recognises(text: &str) -> bool {
    let id = text.split("\"id\":").nth(1).and_then(|rest| rest.split('"').nth(1));
    let has_works = id.is_some_and(|id| work_number(&id.replace('\\', "")).is_some())
        || text.contains("openalex.org/W");
    has_works && FIELDS.iter().any(|field| text.contains(&format!("\"{field}\"")))
}

/// Whether a Parquet file is a part of a snapshot, and no table that somebody made from works.
pub fn is_snapshot_part(head: &Head) -> bool {
    let has = |name: &&str| head.names.iter().any(|column| column == name);
    head.flagged("id").is_some_and(|id| head.holds_only(id, |id| work_number(id).is_some()))
        && ["abstract_inverted_index", "primary_topic", "updated_date"].iter().any(has)
        && FIELDS.iter().any(has)
}

/// Whether the file is a snapshot's list of the works that were deleted or merged.
pub fn is_list_of_ids(path: &Path) -> bool {
    matches!(&*plain_name(path), "deleted_ids.csv" | "merged_ids.csv")
}

/// The list of deleted works that lies beside the partitions of which `part` is a file.
pub fn deleted_ids(part: &Path) -> Option<PathBuf> {
    let folder = part.parent()?;
    let is_partition = plain_name(folder).starts_with("updated_date=");
    let works = if is_partition { folder.parent()? } else { folder };
    ["deleted_ids.csv.gz", "deleted_ids.csv"]
        .iter()
        .map(|name| works.join(name))
        .find(|list| list.is_file())
}
