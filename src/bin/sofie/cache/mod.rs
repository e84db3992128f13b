//! The folder in which a user's builds share their work.
//!
//! `cargo/` is where the runtime is compiled, by one process at a time. The results are copied to `runtimes/KEY/`, and
//! the executables that `sofie run` makes go to `models/KEY/`. Such an entry is assembled in `work/` and renamed into
//! place, so it is whole or absent, and it never changes. Whoever uses one holds a shared lock on it, which keeps it
//! from being removed.

mod package;
mod runtime;
mod toolchain;

use std::cmp::Reverse;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, io};

use anyhow::{Context, Result};
pub use package::LOCKFILE;
pub use runtime::{Effort, Runtime};
use tempfile::TempDir;
pub use toolchain::{WASM, output_of};

/// The file of an entry that is locked, and whose time of change is that of the entry's last use.
const LEASE: &str = "lease";
const ENTRIES_KEPT: usize = 16;
/// After this long, a work folder can only be that of a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

pub struct Cache {
    root: PathBuf,
}

/// A kind of entry.
#[derive(Clone, Copy)]
pub enum Shelf {
    Runtimes,
    Models,
}

/// A finished folder of the cache, which stays while this value lives.
pub struct Entry {
    folder: PathBuf,
    _lease: File,
}

impl Cache {
    pub fn open() -> Result<Self> {
        let chosen = env::var_os("SOFIE_BUILD_DIR").filter(|root| !root.is_empty()).map(PathBuf::from);
        let root = chosen.or_else(|| Some(dirs::cache_dir()?.join("sofie")));
        let root =
            root.context("this user has no cache folder\n  help: set SOFIE_BUILD_DIR to a folder to build in")?;
        let cache = Self { root: path::absolute(root)?.join(concat!("v", env!("CARGO_PKG_VERSION"))) };
        for folder in ["cargo", "work", "runtimes", "models"] {
            fs::create_dir_all(cache.root.join(folder)).map_err(|error| cache.unwritable(&error))?;
        }
        for (folder, changed) in by_age(&cache.root.join("work"), "") {
            if changed.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
                let _ = fs::remove_dir_all(folder);
            }
        }
        Ok(cache)
    }

    fn unwritable(&self, error: &io::Error) -> anyhow::Error {
        let root = self.root.display();
        anyhow::anyhow!("cannot write in {root}: {error}\n  help: set SOFIE_BUILD_DIR to another folder to build in")
    }

    /// An empty folder that is removed when dropped.
    pub fn work_folder(&self) -> Result<TempDir> {
        TempDir::with_prefix_in("job-", self.root.join("work")).map_err(|error| self.unwritable(&error))
    }

    /// A folder that lasts between builds, and the lock that makes it this process's turn there.
    pub fn shared_folder(&self, name: &str) -> Result<(PathBuf, File)> {
        let folder = self.root.join(name);
        let turn = fs::create_dir_all(&folder).and_then(|()| File::create(folder.join("turn")));
        let turn = turn.and_then(|turn| turn.lock().map(|()| turn)).map_err(|error| self.unwritable(&error))?;
        Ok((folder, turn))
    }

    /// The key of what is compiled for this CPU from `sources`. It is found without cargo or rustc, since a program stays
    /// good when those are replaced or removed.
    pub fn model_key(&self, sources: impl Hash) -> Result<u64> {
        let (settings, mut hasher) = (toolchain::settings(&self.root.join("cargo"))?, DefaultHasher::new());
        (sources, sofie_runtime::sources::files(), LOCKFILE, package::chosen_isa(), &settings).hash(&mut hasher);
        // Machines may share the folder, and only rustc knows what `target-cpu=native` means on this one.
        if settings.contains("native") {
            self.toolchain(None)?.key().hash(&mut hasher);
        }
        Ok(hasher.finish())
    }

    fn folder_of(&self, shelf: Shelf, key: u64) -> PathBuf {
        let shelf = match shelf {
            Shelf::Runtimes => "runtimes",
            Shelf::Models => "models",
        };
        self.root.join(shelf).join(format!("{key:016x}"))
    }

    fn existing(&self, shelf: Shelf, key: u64) -> Option<Entry> {
        Entry::lease(&self.folder_of(shelf, key)).ok()
    }

    /// The entry of this key. If there is none, `fill` puts its files in a folder.
    pub fn entry(&self, shelf: Shelf, key: u64, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Entry> {
        if let Some(entry) = self.existing(shelf, key) {
            return Ok(entry);
        }
        let folder = self.folder_of(shelf, key);
        let draft = self.work_folder()?;
        fill(draft.path())?;
        let lease = File::create(draft.path().join(LEASE)).map_err(|error| self.unwritable(&error))?;
        drop(lease);
        // The rename fails if another process has made the same entry meanwhile, and that one serves as well.
        let renamed = fs::rename(draft.path(), &folder);
        let entry = Entry::lease(&folder).map_err(|error| self.unwritable(&renamed.err().unwrap_or(error)))?;
        for (old, _) in by_age(&folder.with_file_name(""), LEASE).into_iter().skip(ENTRIES_KEPT) {
            let _ = self.remove_if_unused(&old);
        }
        Ok(entry)
    }

    fn remove_if_unused(&self, entry: &Path) -> Result<()> {
        let lease = File::options().write(true).open(entry.join(LEASE))?;
        lease.try_lock()?;
        let bin = self.work_folder()?;
        // Windows moves no folder that has an open file, which there does the work of the lock.
        let _held = (!cfg!(windows)).then_some(lease);
        Ok(fs::rename(entry, bin.path().join("old"))?)
    }
}

impl Entry {
    fn lease(folder: &Path) -> io::Result<Self> {
        let lease = File::options().read(true).write(true).open(folder.join(LEASE))?;
        lease.lock_shared()?;
        // The entry may have been removed between the opening and the locking.
        fs::metadata(folder.join(LEASE))?;
        let _ = lease.set_modified(SystemTime::now());
        Ok(Self { folder: folder.to_owned(), _lease: lease })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

/// The subfolders of `parent`, newest first, each with the time of change of its file `stamp`.
fn by_age(parent: &Path, stamp: &str) -> Vec<(PathBuf, SystemTime)> {
    let folders = fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path());
    let dated = |folder: PathBuf| Some((folder.clone(), fs::metadata(folder.join(stamp)).ok()?.modified().ok()?));
    let mut folders: Vec<_> = folders.filter_map(dated).collect();
    folders.sort_by_key(|&(_, changed)| Reverse(changed));
    folders
}
