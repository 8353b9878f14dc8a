//! Small files that carry their own hash, and the files that a value refers to.

use std::fs;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{AtPath, Error, Result};
use crate::storage::file::{self, FileRef, digest_of};

/// The version of a run folder's layout. Any change to a stored type or file needs a new one.
pub const FORMAT: u64 = 2;

/// The release of djcane that is running.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// The one release that wrote format 1, which records none.
pub const FORMAT_1_RELEASE: &str = "0.1.0";

/// The JSON form of `value`.
pub fn to_json(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(Error::failed)
}

/// Replaces the record at `path`, atomically and durably.
pub fn write(path: &Path, value: &impl Serialize) -> Result<()> {
    file::write_json(path, &with_hash(value)?)
}

/// The record of `value`.
pub fn with_hash(value: &impl Serialize) -> Result<Value> {
    let value = to_json(value)?;
    let mut record = json!({"format": FORMAT, "digest": digest_of(&value.to_string())});
    record["value"] = value;
    Ok(record)
}

/// The record at `path`, unless it is missing or damaged.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(Value::Object(mut record)) = file::read_json(path)? else { return Ok(None) };
    if let Some(format) = record.get("format").and_then(Value::as_u64).filter(|&at| at > FORMAT) {
        let message = format!("it has format {format}, and needs a newer version of djcane");
        return Err(Error::in_file(path, message));
    }
    let value = record.remove("value").unwrap_or_default();
    let is_whole = record.get("digest") == Some(&digest_of(&value.to_string()).into());
    Ok(serde_json::from_value(value).ok().filter(|_| is_whole))
}

/// Replaces the file at `path` by the compact form of `value` and its hash.
pub fn write_binary(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut bytes = postcard::to_stdvec(value).map_err(Error::failed)?;
    bytes.extend(blake3::hash(&bytes).as_bytes());
    file::write_bytes(path, &bytes)
}

/// What [`write_binary`] wrote, unless it is missing or damaged.
pub fn read_binary(path: &Path) -> Result<Option<Vec<u8>>> {
    let bytes = file::present(fs::read(path)).at(path)?.unwrap_or_default();
    let whole = bytes.split_last_chunk().filter(|(body, hash)| blake3::hash(body) == **hash);
    Ok(whole.map(|(body, _)| body.to_vec()))
}

/// The files that `value` refers to.
pub fn files_in(value: &impl Serialize) -> Result<Vec<FileRef>> {
    let mut files = Vec::new();
    visit_files(&mut to_json(value)?, &mut |file| {
        files.extend((!file.digest.is_empty()).then(|| file.clone()));
        Ok(())
    })?;
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    files.dedup();
    Ok(files)
}

/// Lets `change` see and alter each [`FileRef`] inside `value`.
pub fn visit_files(
    value: &mut Value,
    change: &mut impl FnMut(&mut FileRef) -> Result<()>,
) -> Result<()> {
    match value {
        Value::Object(fields) if fields.keys().eq(["path", "digest"]) => {
            let mut file = serde_json::from_value(value.take()).map_err(Error::failed)?;
            change(&mut file)?;
            *value = to_json(&file)?;
            Ok(())
        }
        Value::Object(fields) => fields.values_mut().try_for_each(|item| visit_files(item, change)),
        Value::Array(items) => items.iter_mut().try_for_each(|item| visit_files(item, change)),
        _ => Ok(()),
    }
}

/// `value` with its files named by content alone, so that it means the same in any folder.
pub fn identity(value: &impl Serialize) -> Result<Value> {
    let mut value = to_json(value)?;
    visit_files(&mut value, &mut |file| {
        file.path.clear();
        Ok(())
    })?;
    Ok(value)
}

/// The hash of `value`'s [`identity`].
pub fn fingerprint(value: &impl Serialize) -> Result<String> {
    Ok(digest_of(&identity(value)?.to_string()))
}
