//! Tensor data that lies in files beside the model.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use sofie_core::{Error, ErrorKind, Result, bail, ensure};

use super::proto::StringStringEntryProto;

const ONLY_INSIDE: &str = "external data is read only from inside the model's folder; move the file there";

/// The files that a model refers to. Each is read once, however many tensors share it.
#[derive(Default)]
pub struct ExternalData {
    /// The model's path. A model that came as bytes has none.
    model: Option<PathBuf>,
    /// By the path with its links resolved: the path as the model gives it, and the content.
    files: BTreeMap<PathBuf, (PathBuf, Bytes)>,
}

impl ExternalData {
    pub fn beside(model: &Path) -> Self {
        Self { model: Some(model.to_owned()), files: BTreeMap::new() }
    }

    pub fn into_files(self) -> impl Iterator<Item = PathBuf> {
        self.files.into_values().map(|(path, _)| path)
    }

    /// The bytes that `entries` point to, for a tensor that takes `needed` of them.
    pub fn read(&mut self, entries: &[StringStringEntryProto], needed: usize) -> Result<Bytes> {
        let entry = |key: &str| entries.iter().find(|entry| entry.key() == key).map(StringStringEntryProto::value);
        let number = |key: &str| {
            let refuse = |text| Error::invalid(format!("the {key} of its external data is {text:?}, which is no size"));
            entry(key).map(|text| text.parse::<usize>().map_err(|_| refuse(text))).transpose()
        };
        let Some(location) = entry("location") else { bail!("its external data has no location") };
        let offset = number("offset")?.unwrap_or(0);
        // Some exporters write a length of 0 to mean that the shape settles it.
        let length = number("length")?.filter(|&length| length > 0).unwrap_or(needed);
        let file = self.file(location)?;
        ensure!(
            offset.checked_add(length).is_some_and(|end| end <= file.len()),
            "it needs {length} bytes at offset {offset} of {location:?}, but that file has {} bytes",
            file.len()
        );
        Ok(file.slice(offset..offset + length))
    }

    fn file(&mut self, location: &str) -> Result<&Bytes> {
        let Some(model) = &self.model else {
            let facts = format!("its data is in the file {location:?}, but the model was not read from a folder");
            return Err(Error::invalid(facts).with_help("load the model by its path"));
        };
        let outside = || Error::invalid(format!("its external data {location:?} is outside the model's folder"));
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside().with_help(ONLY_INSIDE));
        }
        let unreadable = |error: std::io::Error| {
            Error::new(ErrorKind::Io, format!("cannot read its external data {location:?}: {error}"))
                .with_help("the file belongs beside the model, so copy or download the two together")
        };
        let path = model.with_file_name(location);
        let real = fs::canonicalize(&path).map_err(unreadable)?;
        if !self.files.contains_key(&real) {
            // A model hub's cache links both the model and its data into one store, so that folder is the model's too.
            let folders =
                [fs::canonicalize(model.with_file_name(".")), fs::canonicalize(model).map(|m| m.with_file_name(""))];
            if !folders.iter().flatten().any(|folder| real.starts_with(folder)) {
                return Err(outside().with_help(ONLY_INSIDE));
            }
            ensure!(real.is_file(), "its external data {location:?} is not a regular file");
            let content = fs::read(&real).map_err(unreadable)?;
            if content.starts_with(b"version https://git-lfs") {
                let facts = format!("its external data {location:?} is a Git LFS pointer");
                return Err(Error::invalid(facts).with_help("fetch the real file with `git lfs pull`"));
            }
            self.files.insert(real.clone(), (path, content.into()));
        }
        Ok(&self.files[&real].1)
    }
}
