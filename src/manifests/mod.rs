//! Reads manifests from files, folders and standard input into JSON values, as kubectl reads them.
//!
//! [`inputs`] names the files, [`Input::read`] loads one, and [`Source::manifests`] walks its
//! documents one at a time. [`objects`] does all three for a caller that wants only the values.

mod builder;
mod documents;
mod input;
mod json;
mod node;
mod outline;
mod scalar;

use std::path::PathBuf;

use serde_json::Value;

pub use input::{Input, Source, inputs};
pub use outline::Outline;

/// One document, or one item of a `List`.
#[derive(Debug)]
pub struct Manifest<'a> {
    /// What kubectl would send. It need not be a Kubernetes object, nor even a mapping.
    pub object: Value,
    /// The lines on which it and its fields were written.
    pub outline: Outline<'a>,
}

/// Input that could not be read, and where.
#[derive(Debug, serde::Serialize, thiserror::Error)]
#[error("{file}{}: {message}", line.map_or_default(|line| format!(":{line}")))]
pub struct Error {
    /// The path as it was given, or `<stdin>`.
    pub file: String,
    /// Counted from 1; absent when the fault is with the whole file.
    pub line: Option<usize>,
    /// The cause.
    pub message: String,
}

/// Every object under `paths`, or the first error.
pub fn objects(paths: &[PathBuf]) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    for input in inputs(paths) {
        for manifest in input?.read()?.manifests() {
            objects.push(manifest?.object);
        }
    }
    Ok(objects)
}
