//! What docs/architecture.md says of the source is true.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn page() -> String {
    fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap()
}

/// The source files under `folder`, each with the module of `folder` that it belongs to.
fn sources(folder: &str) -> Vec<(String, PathBuf)> {
    let folder = Path::new(ROOT).join(folder);
    let paths = glob::glob(&folder.join("**/*.rs").to_string_lossy()).unwrap().flatten();
    let named = paths
        .filter(|path| !path.ends_with("tests.rs") && !path.ends_with("testing.rs"))
        .map(|path| {
            let module = path.strip_prefix(&folder).unwrap().iter().next().unwrap();
            (module.to_str().unwrap().trim_end_matches(".rs").to_owned(), path.clone())
        });
    named.filter(|(module, _)| !["lib", "main", "mod"].contains(&module.as_str())).collect()
}

/// The modules that a file names after `prefix`, outside its comments and tests.
fn used(path: &Path, prefix: &str) -> BTreeSet<String> {
    let text = fs::read_to_string(path).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    let code: String = code.filter(|line| !line.trim_start().starts_with("//")).collect();
    let is_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut modules = BTreeSet::new();
    for rest in code.split(prefix).skip(1) {
        let list =
            rest.strip_prefix('{').map_or(rest.split(',').next(), |list| list.split('}').next());
        let items = list.unwrap().split(',').map(str::trim_start);
        modules.extend(items.map(|item| item.chars().take_while(|&it| is_name(it)).collect()));
    }
    modules
}

#[test]
fn a_module_imports_only_from_the_rows_below_its_own() {
    let page = page();
    let rows = page.lines().filter(|line| line.ends_with("? |"));
    let rows: Vec<_> = rows.map(|line| line.split('|').nth(1).unwrap()).collect();
    let row_of = |module: &str| rows.iter().position(|row| row.contains(&format!("`{module}`")));
    let mut upward = Vec::new();
    for (module, path) in sources("src") {
        let own = row_of(&module).expect(&module);
        for other in used(&path, "crate::").into_iter().filter(|other| *other != module) {
            if row_of(&other).is_some_and(|row| row <= own) {
                upward.push(format!("{} uses {other}", path.display()));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_engine_and_the_readers_have_no_circle_of_imports() {
    for folder in ["engine", "input"] {
        let mut imports: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (module, path) in sources(&format!("src/{folder}")) {
            let mut others = used(&path, &format!("crate::{folder}::"));
            if path.parent().unwrap().ends_with(folder)
                || path.ends_with(format!("{module}/mod.rs"))
            {
                others.extend(used(&path, "super::"));
            }
            others.remove(&module);
            imports.entry(module).or_default().extend(others);
        }
        // Whatever imports none of the rest is in no circle.
        let is_leaf = |others: &BTreeSet<_>, rest: &BTreeMap<_, _>| {
            !others.iter().any(|it| rest.contains_key(it))
        };
        while let Some((leaf, _)) = imports.iter().find(|(_, others)| is_leaf(others, &imports)) {
            imports.remove(&leaf.clone());
        }
        assert!(imports.is_empty(), "{folder}: a circle among {:?}", imports.keys());
    }
}

#[test]
fn every_source_file_that_the_page_names_exists() {
    let page = page();
    let links = page.split("](../").skip(1).map(|rest| rest.split(')').next().unwrap());
    let missing: Vec<_> = links.filter(|link| !Path::new(ROOT).join(link).exists()).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
