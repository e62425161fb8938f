//! The databases of one job: its throwaways, and the real ones that it may query.

use std::io;
use std::sync::Mutex;

use super::error::Error;
use super::run::Run;
use crate::config::{Database, DatabaseEngine, Endpoint, Folder, Granted, Spec, syntax};
use crate::databases::sqlite::link_into;
use crate::databases::{self, Access, Judge, Preparation, Tracked};
use crate::model::audit::Diff;
use crate::protocols::{Route, Target};
use crate::scratch::Area;
use crate::sqlite::SqliteFiles;
use crate::{audit, lock};

/// Runs a database's `setup_command` against what is to become its template.
pub(super) type RunSetup<'a> = &'a dyn Fn(&Database, Access) -> Result<(), databases::Error>;

pub(super) struct Databases {
    /// Each with how the job gets at it.
    named: Vec<(Database, Access)>,
    tracked: Mutex<Vec<Tracked>>,
    pub sqlite: SqliteFiles,
}

impl Databases {
    pub fn none(run: &Run) -> Self {
        let sqlite = SqliteFiles::new(&run.site.folder.path, &run.config);
        Self { named: Vec::new(), tracked: Mutex::default(), sqlite }
    }

    /// Gives the job a copy of each database that it names, by its option or by a placeholder.
    pub fn open(run: &Run, spec: &Spec, run_setup: RunSetup) -> Result<Self, Error> {
        let templates = spec.env.iter().map(|(_, it)| it);
        let mut opened = Self::none(run);
        for name in
            spec.databases.iter().cloned().chain(templates.flat_map(|it| syntax::databases_in(it)))
        {
            if opened.access(&name).is_some() {
                continue;
            }
            let database = run.config.database(&name)?;
            let preparation = Preparation {
                database,
                config: &run.config,
                environment: &run.environment,
                state: state_folder(run, database),
                store: run.site.folder.snapshots(),
                run_setup_command: &|access| match database.setup_command {
                    Some(_) => run_setup(database, access),
                    None => Ok(()),
                },
            };
            if database.engine == DatabaseEngine::Sqlite {
                let access = opened.sqlite.add_throwaway(&run.templates, &preparation)?;
                opened.named.push((database.clone(), access));
                continue;
            }
            let copy = run.templates.copy(&preparation)?;
            opened.named.push((database.clone(), copy.access()));
            lock(&opened.tracked).push(copy);
        }
        Ok(opened)
    }

    /// For a `setup_command`, whose changes are the point.
    pub fn being_set_up(
        run: &Run,
        database: &Database,
        access: Access,
    ) -> Result<Self, databases::Error> {
        let none = Self::none(run);
        if let Access::File(file) = &access {
            none.sqlite.add_template(database, &run.config, file)?;
        }
        Ok(Self { named: vec![(database.clone(), access)], ..none })
    }

    /// Links each throwaway of SQLite into the area. Gives the folders that have changed.
    pub fn link_files(&self, run: &Run, area: &Area) -> io::Result<Vec<Folder>> {
        let (package, mut folders) = (&run.site.places.project.package, Vec::new());
        for (database, access) in &self.named {
            let Access::File(copy) = access else { continue };
            folders.extend(link_into(area, package, (database, &run.config), copy)?);
        }
        Ok(folders)
    }

    pub fn access(&self, name: &str) -> Option<&Access> {
        self.named.iter().find(|(database, _)| database.name == name).map(|(_, access)| access)
    }

    /// Throwaways come first, so that one stands in for a source that could also be queried.
    pub fn routes(&self, run: &Run, granted: &Granted) -> Result<Vec<Route>, Error> {
        let mut routes = Vec::new();
        for (database, access) in &self.named {
            let Access::Server(copy) = access else { continue };
            let route = |at: Vec<Endpoint>| Route {
                name: database.name.clone(),
                engine: copy.login.engine,
                at,
                target: Target::Throwaway((**copy).clone()),
            };
            routes.push(route(database.at.iter().cloned().collect()));
            let source = database.copy_of.as_ref().and_then(|name| run.config.source(name).ok());
            routes.extend(source.map(|source| route(run.endpoints_of(source))));
        }
        for name in &granted.query {
            let url = run.reach(run.config.source(name)?)?;
            let (name, engine, at) = (name.clone(), url.engine, url.every_endpoint());
            routes.push(Route { name, engine, at, target: Target::Source(url) });
        }
        Ok(routes)
    }

    /// Records what has changed in each throwaway since the last call.
    pub fn record(&self, judge: &Judge) -> Result<(), Error> {
        self.sqlite.record(judge);
        Ok(lock(&self.tracked).iter_mut().try_for_each(|copy| copy.record(judge))?)
    }

    /// Takes what has changed for set-up.
    pub fn accept(&self) -> Result<(), Error> {
        self.sqlite.accept()?;
        Ok(lock(&self.tracked).iter_mut().try_for_each(Tracked::accept)?)
    }

    pub fn changes(&self, name: &str) -> Result<Diff, Error> {
        let tracked = lock(&self.tracked);
        let copy = tracked.iter().find(|copy| copy.name() == name);
        let changes = copy.map(Tracked::changes).or_else(|| self.sqlite.changes(name));
        Ok(changes.ok_or_else(|| Error::UnnamedDatabase(name.to_owned()))??)
    }

    /// Records the rest, and gives the copies back. Every client must be dead by now.
    pub fn finish(&self, judge: &Judge) -> Result<(), Error> {
        self.sqlite.finish(judge);
        Ok(lock(&self.tracked).drain(..).try_for_each(|copy| copy.finish(judge))?)
    }
}

/// Packages that share a target folder may give one name to two databases.
fn state_folder(run: &Run, database: &Database) -> std::path::PathBuf {
    let base = blake3::hash(database.base.as_os_str().as_encoded_bytes()).to_hex();
    let name = format!("{}-{:.8}", database.name, base.as_str());
    run.site.places.project.state_folder().join("databases").join(name)
}

impl Run {
    /// The audit's login to a source, which has been tried once in this run.
    fn reach(&self, source: &crate::config::Source) -> Result<crate::config::ServerUrl, Error> {
        let url = audit::url_of(source, &|name| self.environment.text(name))?;
        let mut reached = lock(&self.reached_sources);
        if !reached.contains(source.name()) {
            audit::try_login(source.name(), &url)?;
            reached.insert(source.name().to_owned());
        }
        Ok(url)
    }
}
