//! The order in which `predict` reads its files.

use std::path::PathBuf;

use crate::input::{Content, Inputs};

/// The batches in `folders` and `flags`, oldest first. Each file of content is one, since it
/// replaces what an earlier one said of an id.
pub fn batches(folders: &[PathBuf], flags: &Inputs, folder_content: Content) -> Vec<Inputs> {
    let mut bare = Inputs { folder: None, ids: None, folder_content, ..flags.clone() };
    for paths in [
        &mut bare.edges,
        &mut bare.features,
        &mut bare.text,
        &mut bare.labels,
        &mut bare.split,
        &mut bare.years,
    ] {
        paths.clear();
    }
    let folders = folders
        .iter()
        .chain(&flags.folder)
        .map(|folder| Inputs { folder: Some(folder.clone()), ..bare.clone() });
    let edges =
        (!flags.edges.is_empty()).then(|| Inputs { edges: flags.edges.clone(), ..bare.clone() });
    let mut all: Vec<_> = folders.chain(edges).collect();
    let (features, text) = (separate(&flags.features), separate(&flags.text));
    for at in 0..features.len().max(text.len()) {
        let [features, text] =
            [&features, &text].map(|paths| Vec::from_iter(paths.get(at).cloned()));
        all.push(Inputs { features, text, ids: flags.ids.clone(), ..bare.clone() });
    }
    all
}

/// Each match of each pattern, unless the matches are the parts of one table.
fn separate(patterns: &[PathBuf]) -> Vec<PathBuf> {
    let is_part = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("part") || name.starts_with("data_")
    };
    let matches = |pattern: &PathBuf| {
        let found: Vec<_> =
            glob::glob(&pattern.to_string_lossy()).into_iter().flatten().flatten().collect();
        if pattern.exists() || found.iter().all(is_part) { vec![pattern.clone()] } else { found }
    };
    patterns.iter().flat_map(matches).collect()
}
