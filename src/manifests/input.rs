//! Finds the files that a list of paths stands for, and loads their text.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::builder::SyntaxError;
use super::{Error, Manifest, documents};

const EXTENSIONS: [&str; 4] = ["yaml", "yml", "json", "jsonl"];
const MAX_BYTES: u64 = 1 << 30;

/// Something to read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    /// Standard input, written `-`.
    Stdin,
    /// A file that was asked for by name.
    Named(PathBuf),
    /// A file found in a folder, which may well hold something other than manifests.
    Found(PathBuf),
}

/// The text of one input.
#[derive(Debug)]
pub struct Source {
    name: String,
    text: String,
}

/// Expands folders, at any depth and in name order, to their YAML and JSON files.
///
/// Hidden entries are left out, and links to folders are not followed.
pub fn inputs(paths: &[PathBuf]) -> Vec<Result<Input, Error>> {
    let mut inputs = Vec::new();
    for path in paths {
        if path == Path::new("-") {
            inputs.push(Ok(Input::Stdin));
        } else if path.is_dir() {
            let before = inputs.len();
            walk(path, &mut inputs);
            if inputs.len() == before {
                let extensions = EXTENSIONS.join(", .");
                let message = format!("the folder has no file that ends in .{extensions}");
                inputs.push(Err(unreadable(path.display(), message)));
            }
        } else {
            inputs.push(Ok(Input::Named(path.clone())));
        }
    }
    inputs
}

fn walk(folder: &Path, inputs: &mut Vec<Result<Input, Error>>) {
    let mut entries: Vec<_> = match fs::read_dir(folder).and_then(Iterator::collect) {
        Ok(entries) => entries,
        Err(error) => return inputs.push(Err(unreadable(folder.display(), error))),
    };
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        let extension = path.extension().unwrap_or_default();
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            walk(&path, inputs);
        } else if EXTENSIONS.iter().any(|e| extension.eq_ignore_ascii_case(e)) {
            inputs.push(Ok(Input::Found(path)));
        }
    }
}

fn unreadable(file: impl ToString, cause: impl ToString) -> Error {
    Error {
        file: file.to_string(),
        line: None,
        message: cause.to_string(),
    }
}

impl Input {
    /// Loads the text: UTF-8, or UTF-16 with a byte-order mark, as PowerShell writes.
    pub fn read(&self) -> Result<Source, Error> {
        let (name, bytes) = match self {
            Self::Stdin => ("<stdin>".to_owned(), read_bounded(io::stdin().lock())),
            Self::Named(path) | Self::Found(path) => (
                path.display().to_string(),
                fs::File::open(path).and_then(read_bounded),
            ),
        };
        let bytes = bytes.map_err(|error| unreadable(&name, error))?;
        if *self == Self::Stdin && bytes.trim_ascii().is_empty() {
            return Err(unreadable(
                name,
                "it is empty; did the command before it fail?",
            ));
        }
        Source::new(name, &bytes)
    }
}

fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other("it is larger than 1 GiB; split it"));
    }
    Ok(bytes)
}

impl Source {
    /// Decodes `bytes`, which errors will call `name`.
    pub fn new(name: String, bytes: &[u8]) -> Result<Self, Error> {
        let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed {
            return Err(Error {
                file: name,
                line: (1..)
                    .zip(text.lines())
                    .find(|(_, line)| line.contains(char::REPLACEMENT_CHARACTER))
                    .map(|(number, _)| number),
                message: format!("this is not {}; save the file as UTF-8", encoding.name()),
            });
        }
        // Files that were joined with `cat` bring their byte-order marks along.
        let text = text.replace("\n\u{feff}", "\n");
        Ok(Self { name, text })
    }

    /// The path as it was given, or `<stdin>`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The documents in order, with `List`s opened and empty ones left out. Bad syntax ends them.
    pub fn manifests(&self) -> impl Iterator<Item = Result<Manifest<'_>, Error>> {
        documents::read(&self.text).map(|manifest| manifest.map_err(|error| self.place(error)))
    }

    fn place(&self, SyntaxError { line, mut message }: SyntaxError) -> Error {
        let written = self.text.lines().nth(line.saturating_sub(1));
        if written.is_some_and(|written| written.contains("{{")) {
            message += "; if this is a template, render it first, as with `helm template`";
        }
        Error {
            file: self.name.clone(),
            line: Some(line),
            message,
        }
    }
}
