//! Files that appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::prelude::rust_2024::*;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{format, process};

/// New content for a path, which replaces the old on [`StagedFile::commit`] and is discarded otherwise.
#[derive(Debug)]
pub struct StagedFile {
    file: File,
    /// The draft's path and the final one. A device or a pipe has no draft, since it cannot be replaced.
    rename: Option<(PathBuf, PathBuf)>,
}

impl StagedFile {
    /// Starts an empty draft beside `path`, or beside its target if it is a link.
    pub fn create(path: &Path) -> io::Result<Self> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Ok(Self { file: File::options().write(true).open(path)?, rename: None });
        }
        let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        loop {
            let name = format!(".sofie-{}-{}.tmp", process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed));
            let draft = target.with_file_name(name);
            match File::create_new(&draft) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => return Ok(Self { file: created?, rename: Some((draft, target)) }),
            }
        }
    }

    /// A draft that holds `content`.
    pub fn with_content(path: &Path, content: &[u8]) -> io::Result<Self> {
        Self::with_pieces(path, &[content])
    }

    /// A draft that holds `pieces` end to end.
    pub fn with_pieces(path: &Path, pieces: &[&[u8]]) -> io::Result<Self> {
        let staged = Self::create(path)?;
        let mut writer = BufWriter::new(&staged.file);
        pieces.iter().try_for_each(|piece| writer.write_all(piece))?;
        writer.into_inner()?;
        Ok(staged)
    }

    /// A draft that holds `content`, unless the file has it already and so can keep its time of change.
    pub fn if_changed(path: &Path, content: &[u8]) -> io::Result<Option<Self>> {
        Self::if_pieces_changed(path, &[content])
    }

    /// The same for `pieces` end to end.
    pub fn if_pieces_changed(path: &Path, pieces: &[&[u8]]) -> io::Result<Option<Self>> {
        if holds(path, pieces) { Ok(None) } else { Self::with_pieces(path, pieces).map(Some) }
    }

    /// A draft with the content and the permissions of the file `source`.
    pub fn copy_of(path: &Path, source: &Path) -> io::Result<Self> {
        let (mut staged, mut source) = (Self::create(path)?, File::open(source)?);
        io::copy(&mut source, &mut staged.file)?;
        if staged.rename.is_some() {
            staged.file.set_permissions(source.metadata()?.permissions())?;
        }
        Ok(staged)
    }

    /// The draft, to write to.
    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Puts the draft in its place.
    pub fn commit(mut self) -> io::Result<()> {
        if let Some((draft, target)) = &self.rename {
            fs::rename(draft, target)?;
        }
        self.rename = None;
        Ok(())
    }
}

/// Whether the file has exactly these pieces. It is read a block at a time, as weights may fill most of the memory.
fn holds(path: &Path, pieces: &[&[u8]]) -> bool {
    const BLOCK: usize = 1 << 14;
    let len: usize = pieces.iter().map(|piece| piece.len()).sum();
    fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() == len as u64)
        && File::open(path).map(BufReader::new).is_ok_and(|mut file| {
            let mut found = [0; BLOCK];
            let mut blocks = pieces.iter().flat_map(|piece| piece.chunks(BLOCK));
            blocks.all(|block| file.read_exact(&mut found[..block.len()]).is_ok() && found[..block.len()] == *block)
        })
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if let Some((draft, _)) = &self.rename {
            let _ = fs::remove_file(draft);
        }
    }
}
