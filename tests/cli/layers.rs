//! The table of modules in docs/architecture.md is true.

use std::fs;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn a_module_imports_only_from_its_own_row_or_below() {
    let page = fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let rows: Vec<_> = page
        .lines()
        .filter(|line| line.ends_with("? |"))
        .map(|line| line.split('|').nth(1).unwrap())
        .collect();
    let row_of = |module: &str| rows.iter().position(|row| row.contains(&format!("`{module}`")));
    for path in glob::glob(&format!("{ROOT}/src/**/*.rs")).unwrap().flatten() {
        let module = path.strip_prefix(format!("{ROOT}/src")).unwrap().iter().next().unwrap();
        let module = module.to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) || path.ends_with("tests.rs") {
            continue;
        }
        let (own, text) = (row_of(module).expect(module), fs::read_to_string(&path).unwrap());
        for used in text.split("#[cfg(test)]\nmod tests {").next().unwrap().split("crate::").skip(1)
        {
            let name = used.split(|letter: char| !letter.is_alphanumeric()).next().unwrap();
            assert!(row_of(name).is_none_or(|row| row >= own), "{} uses {name}", path.display());
        }
    }
}
