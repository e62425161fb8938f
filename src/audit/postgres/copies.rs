//! What makes the snapshots of throwaways cheap: processes share the template's, and of a copy only
//! the written tables are read.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::path::Path;

use postgres::Client;

use super::schema::Relation;
use super::{Pass, Postgres, connect};
use crate::audit::Context;
use crate::audit::catalog::{Catalog, Table};
use crate::audit::error::Result;
use crate::audit::rows::Detail;
use crate::audit::spool::Spooled;
use crate::config::ServerUrl;
use crate::model::audit::Diff;

/// In the folder of a saved snapshot, beside its numbered spools. It is written last.
const CATALOG: &str = "catalog";

pub(crate) struct WrittenTable {
    pub oid: u32,
    pub pages: u64,
}

impl Postgres {
    /// Takes the snapshot that is saved in `folder`, or else records and saves one. The database must
    /// never change, and callers must take turns.
    pub fn shared(url: ServerUrl, folder: &Path, context: &Context) -> Result<Self> {
        let spool = |number: usize| folder.join(number.to_string());
        if let Ok(bytes) = fs::read(folder.join(CATALOG)) {
            let (pass, count) = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
            let spools = (0..count).map(|number| File::open(spool(number)).map(Spooled));
            return Ok(Self {
                url,
                before: Pass { spools: spools.collect::<io::Result<_>>()?, ..pass },
            });
        }
        let mut recording = Self::record(url, context)?;
        let pass = &mut recording.before;
        for (number, Spooled(file)) in pass.spools.iter_mut().enumerate() {
            file.rewind()?;
            io::copy(file, &mut File::create(spool(number))?)?;
        }
        let bytes = postcard::to_stdvec(&(&*pass, pass.spools.len())).map_err(io::Error::other)?;
        let draft = folder.join("draft");
        fs::write(&draft, bytes).and_then(|()| fs::rename(draft, folder.join(CATALOG)))?;
        Ok(recording)
    }

    /// Compares only these tables with the database at `url`, which `client` is logged in to. That
    /// must be the recorded one or a copy of it, with the same definitions. `None` if one of them is
    /// not among the recorded tables, as a catalog is not.
    pub fn compare_tables(
        &self,
        (client, url): (&mut Client, &ServerUrl),
        written: &[WrittenTable],
        context: &Context,
        detail: Detail,
    ) -> Result<Option<Diff>> {
        let (mut part, mut relations) = (Catalog::default(), Vec::new());
        for &WrittenTable { oid, pages } in written {
            let mut tables = self.before.catalog.tables.values();
            let Some(table) = tables.find(|it| it.storage.relation.oid == oid) else {
                return Ok(None);
            };
            let (storage, relation) = (table.storage.clone(), &table.storage.relation);
            let table = Table { shape: table.shape.clone(), rows: table.rows, storage };
            part.tables.insert(relation.name.clone(), table);
            relations.push(Relation { pages: relation.pages.and(Some(pages)), ..relation.clone() });
        }
        let (transaction, undefined) = (&mut connect::begin(client, None)?, Default::default());
        let after =
            Pass::of_tables(transaction, url, &relations, context, None, |_| Ok(undefined))?;
        self.before.diff_of(&part, &after, context, detail).map(Some)
    }
}
