//! The templates of one run, each prepared when a test first names it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use super::engine::Template;
use super::error::{Error, Result};
use super::preparation::Preparation;
use super::tracked::{Original, Tracked};
use crate::config::DatabaseEngine;
use crate::lock;

/// A set-up that has failed is not tried again for every test.
type Prepared = OnceLock<std::result::Result<Arc<Original>, Arc<Error>>>;

#[derive(Default)]
pub(crate) struct Templates(Mutex<HashMap<String, Arc<Prepared>>>);

impl Templates {
    /// One test's own copy.
    pub fn copy(&self, preparation: &Preparation) -> Result<Tracked> {
        let name = &preparation.database.name;
        let prepared = lock(&self.0).entry(name.clone()).or_default().clone();
        let original = prepared.get_or_init(|| {
            let original = |template| Original {
                name: name.clone(),
                template,
                // Made-up data is no secret.
                shows_values: preparation.source().is_none_or(|source| source.shows_values()),
                has_keys: preparation.database.engine == DatabaseEngine::Redis,
                snapshot: Mutex::default(),
            };
            prepare(preparation).map(original).map(Arc::new).map_err(Arc::new)
        });
        Tracked::new(original.clone().map_err(|error| Error::Named(name.clone(), error))?)
    }

    pub fn close(&self) {
        for prepared in lock(&self.0).drain().map(|(_, prepared)| prepared) {
            if let Some(Ok(original)) = prepared.get() {
                original.template.close();
            }
        }
    }
}

/// This is the one place that knows which engines are built in.
fn prepare(preparation: &Preparation) -> Result<Arc<dyn Template>> {
    match preparation.database.engine {
        #[cfg(feature = "mysql")]
        DatabaseEngine::Mysql => super::mysql::prepare(preparation),
        #[allow(unreachable_patterns)]
        engine => Err(Error::FeatureOff(engine.server().map_or("sqlite", |it| it.key()))),
    }
}
