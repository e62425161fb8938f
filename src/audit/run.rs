//! The audit of the configured sources, as the supervisor runs it outside the seal.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::lock::Presence;
use super::rows::Detail;
use super::{Context, Snapshot, url_of};
use crate::config::{Location, Source};
use crate::model::audit::{Finding, OnProgress};

/// How many rows of each table a report lists.
const LISTED_ROWS: usize = 10;

#[derive(Clone, Default)]
pub(crate) struct Options {
    /// The real environment.
    pub env: HashMap<String, String>,
    /// Inside a private folder. Snapshots go into subfolders, which are removed on drop.
    pub store: PathBuf,
    /// Where audits find out that they overlap. `None` under `Lock::exclusive`, where the blame is
    /// not shared whatever else runs.
    pub locks: Option<PathBuf>,
    /// Keeps values in the findings of every source, not only of those that ask for it.
    pub show_values: bool,
    /// For the first pass. It is dropped when that ends.
    pub progress: Option<OnProgress>,
}

/// The first snapshots, waiting to be compared.
pub(crate) struct Audit(Vec<Watched>);

struct Watched {
    source: Source,
    snapshot: Snapshot,
    presence: Option<Presence>,
    detail: Detail,
}

impl Audit {
    pub fn begin(sources: &[Source], options: &Options) -> Result<Self> {
        let watch = |source: &Source| {
            Watched::begin(source, options).map_err(|error| error.of_source(source.name()))
        };
        sources.iter().map(watch).collect::<Result<_>>().map(Self)
    }

    pub fn finish(self, progress: Option<OnProgress>) -> Result<Vec<Finding>> {
        let finish = |watched: Watched| {
            let name = watched.source.name().to_owned();
            watched.finish(progress.clone()).map_err(|error| error.of_source(&name))
        };
        self.0.into_iter().map(finish).collect()
    }
}

impl Watched {
    fn begin(source: &Source, options: &Options) -> Result<Self> {
        let announce = |dir: &Path| Presence::announce(source, dir).map_err(Error::at(dir));
        let presence = options.locks.as_deref().map(announce).transpose()?;

        fs::create_dir_all(&options.store).map_err(Error::at(&options.store))?;
        let mut context = Context::new(&options.store)?;
        context.left_out = source.left_out().to_vec();
        context.own_folders.extend(options.locks.iter().chain([&options.store]).cloned());
        context.progress = options.progress.clone().map(|show| (source.name().to_owned(), show));
        let mut snapshot = match source.location() {
            Location::Folder(path) => Snapshot::of_folder(path, context),
            Location::Sqlite(path) => Snapshot::of_sqlite(path, context),
            Location::Server(engine, _) => url_of(source, &|name| options.env.get(name).cloned())
                .and_then(|url| Snapshot::of_server(*engine, url, context)),
        }?;
        snapshot.context.progress = None;
        let values = options.show_values || source.shows_values();
        let detail = Detail { rows_per_table: LISTED_ROWS, values };
        Ok(Self { source: source.clone(), snapshot, presence, detail })
    }

    fn finish(mut self, progress: Option<OnProgress>) -> Result<Finding> {
        self.snapshot.context.progress = progress.map(|show| (self.source.name().to_owned(), show));
        let diff = self.snapshot.compare(self.detail)?;
        Ok(Finding {
            name: self.source.name().to_owned(),
            left_out: self.source.left_out().to_vec(),
            shared_blame: self.presence.map_or(Ok(false), Presence::overlapped)?,
            diff,
        })
    }
}
