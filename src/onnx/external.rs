//! Tensor data that lies in files beside the model.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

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
        let unreadable = |error: io::Error| {
            Error::new(ErrorKind::Io, format!("cannot read its external data {location:?}: {error}"))
                .with_help("the file belongs beside the model, so copy or download the two together")
        };
        let path = model.with_file_name(location);
        let real = fs::canonicalize(&path).map_err(unreadable)?;
        if !self.files.contains_key(&real) {
            if !data_folders(model).map_err(unreadable)?.iter().any(|folder| real.starts_with(folder)) {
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

/// The folders in which a model's data may lie once its links are resolved. ONNX Runtime accepts the same.
fn data_folders(model: &Path) -> io::Result<Vec<PathBuf>> {
    let (folder, real_model) = (fs::canonicalize(model.with_file_name("."))?, fs::canonicalize(model)?);
    let is_linked_into = |stores: &[PathBuf; 2]| stores.iter().any(|store| real_model.starts_with(store));
    let stores = folder.ancestors().filter_map(hub_stores).find(is_linked_into);
    Ok([folder, real_model.with_file_name("")].into_iter().chain(stores.into_iter().flatten()).collect())
}

/// If `snapshot` is `CACHE/REPOSITORY/snapshots/REVISION` in a cache of Hugging Face's, the two folders that its files
/// link into: `CACHE/REPOSITORY/blobs`, and `CACHE/blobs` for large files that repositories may share.
fn hub_stores(snapshot: &Path) -> Option<[PathBuf; 2]> {
    let repository = snapshot.parent().filter(|folder| folder.ends_with("snapshots"))?.parent()?;
    let (kind, _) = repository.file_name()?.to_str()?.split_once("--")?;
    let stores = [repository, repository.parent()?].map(|folder| folder.join("blobs"));
    matches!(kind, "models" | "datasets" | "spaces").then_some(stores)
}
