//! The templates of one run, each prepared when a test first names it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::engine::Template;
use super::error::{Error, Result};
use super::preparation::Preparation;
use super::tracked::{Original, Tracked};
use crate::config::DatabaseEngine;
use crate::lock;

/// A set-up that has failed is not tried again for every test.
type Prepared<T> = OnceLock<std::result::Result<T, Arc<Error>>>;
type ByName<T> = Mutex<HashMap<String, Arc<Prepared<T>>>>;

#[derive(Default)]
pub(crate) struct Templates {
    on_servers: ByName<Arc<Original>>,
    files: ByName<PathBuf>,
}

impl Templates {
    /// One test's own copy.
    pub fn copy(&self, preparation: &Preparation) -> Result<Tracked> {
        let name = &preparation.database.name;
        let original = once(&self.on_servers, name, || {
            let original = |template| Original {
                name: name.clone(),
                template,
                // Made-up data is no secret.
                shows_values: preparation.source().is_none_or(|source| source.shows_values()),
                engine: preparation.database.engine,
                snapshot: Mutex::default(),
            };
            prepare(preparation).map(original).map(Arc::new)
        });
        Tracked::new(original?)
    }

    /// The path of a template of SQLite.
    pub(super) fn file(
        &self,
        name: &str,
        prepare: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<PathBuf> {
        once(&self.files, name, prepare)
    }

    pub fn close(&self) {
        for prepared in lock(&self.on_servers).drain().map(|(_, prepared)| prepared) {
            if let Some(Ok(original)) = prepared.get() {
                original.template.close();
            }
        }
    }
}

fn once<T: Clone>(all: &ByName<T>, name: &str, prepare: impl FnOnce() -> Result<T>) -> Result<T> {
    let prepared = lock(all).entry(name.to_owned()).or_default().clone();
    let result = prepared.get_or_init(|| prepare().map_err(Arc::new));
    result.clone().map_err(|error| Error::Named(name.to_owned(), error))
}

/// This is the one place that knows which engines are built in.
fn prepare(preparation: &Preparation) -> Result<Arc<dyn Template>> {
    match preparation.database.engine {
        #[cfg(feature = "mysql")]
        DatabaseEngine::Mysql => super::mysql::prepare(preparation),
        #[cfg(feature = "redis")]
        DatabaseEngine::Redis => super::redis::prepare(preparation),
        #[cfg(feature = "postgres")]
        DatabaseEngine::Postgres => super::postgres::prepare(preparation),
        #[allow(unreachable_patterns)]
        engine => Err(Error::FeatureOff(engine.server().map_or("sqlite", |it| it.key()))),
    }
}
