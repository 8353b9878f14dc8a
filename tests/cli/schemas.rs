//! schemas/ follows the code. `UPDATE_SCHEMAS=1 cargo test schemas` writes it again.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_schemas_match_the_code() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas");
    let schemas = djcane::pipeline::schemas::all();
    for (name, schema) in &schemas {
        let text = serde_json::to_string_pretty(schema).unwrap() + "\n";
        if env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(folder.join(name), &text).unwrap();
        }
        assert!(
            fs::read_to_string(folder.join(name)).unwrap() == text,
            "schemas/{name} is out of date"
        );
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), schemas.len());
}
