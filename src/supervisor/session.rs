//! One guarded run's state, shared by its guard, its sinks and the connections from its processes.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, io};

use super::databases::Databases;
use super::error::{Error, context};
use super::recording::Recording;
use super::run::{Run, TRUST_VARIABLES};
use super::variables::Clues;
use crate::backend::Changes;
use crate::config::credentials::has_dotenv_name;
use crate::config::paths::real;
use crate::config::{AllowWrite, Engine, Folder, Granted, Spec, expand, syntax};
use crate::databases::{Access, Judge};
use crate::lock;
use crate::model::{Action, Attempt, Entries, Kind, Ledger, Touches, Withheld};
use crate::protocols::Sinks;
use crate::scratch::{Area, Baseline, Witnesses};
use crate::secret::{Decoys, Redactor};

/// In the temp folder, where a test may change it freely.
const STAGING_FOLDER: &str = "dry-test-staging";

pub(super) struct Session {
    pub run: Arc<Run>,
    pub area: Area,
    pub granted: Granted,
    pub allow_write: Arc<AllowWrite>,
    pub ledger: Arc<Ledger>,
    pub touches: Arc<Touches>,
    pub redactor: Arc<Redactor>,
    pub sinks: Sinks,
    pub databases: Databases,
    pub has_stubs: AtomicBool,
    pub recording: OnceLock<Recording>,
    pub decoys: Arc<Decoys>,
    /// In the current folder, and not in the scratch workspace.
    pub runs_in_place: bool,
    /// A `#[dry_test]` sees only the allowlist, unless a grant lets it change something real. The
    /// variable that makes that harmless, such as `DRY_RUN`, must then reach it.
    sees_ordinary: bool,
    /// The names of the `.env` files that `decoy` declares.
    declared_dotenvs: Vec<String>,
    /// As reports show them, the real files whose twins stood in for a declared `.env`.
    declared_reads: Mutex<HashSet<String>>,
    baseline: Arc<Mutex<Baseline>>,
    /// For each `arrange` that is open, what the test had left in its temp folder before it.
    arranging: Mutex<Vec<Vec<PathBuf>>>,
}

impl Session {
    pub fn new(
        run: &Arc<Run>,
        kind: &Kind,
        spec: &Spec,
        area: &Area,
        baseline: &Arc<Mutex<Baseline>>,
        databases: Databases,
    ) -> Result<Self, Error> {
        let granted = match kind {
            // The switch check runs the live value too, and a set-up migrates: neither may do harm.
            Kind::Trial { .. } | Kind::Setup => run.granted(kind.test()).only_to_read(),
            _ => run.granted(kind.test()),
        };
        let mut globs = spec.allow_write.clone();
        if !run.config.sources.is_empty() {
            globs.push(format!("{}{STAGING_FOLDER}/**", Folder::Temp.prefix()));
        }
        let is_dotenv = |name: &String| !name.contains('/') && has_dotenv_name(name.as_ref());
        let (declared_dotenvs, mut planted): (_, Vec<_>) =
            spec.decoys.iter().cloned().partition(is_dotenv);
        planted.extend(granted.key_names().cloned());
        let ledger =
            Arc::new(Ledger::new(spec.lists_permitted || matches!(kind, Kind::Trial { .. })));
        let decoys = Arc::new(Decoys::new(&planted));
        let sees_ordinary = kind.test().is_none() || granted.can_change_the_world();
        let is_seen = |name: &&String| {
            sees_ordinary || run.sorted.listed.iter().any(|(it, _)| it == &***name)
        };
        run.sorted.decoys.iter().filter(is_seen).for_each(|name| decoys.trace(name));
        let redactor = Arc::new(run.redactor().child());
        Ok(Self {
            run: run.clone(),
            area: area.clone(),
            granted,
            allow_write: Arc::new(AllowWrite::new(&globs)?),
            sinks: Sinks::new(run.sinks.clone(), ledger.clone(), redactor.clone(), decoys.clone()),
            touches: Arc::new(Touches::new(ledger.clone())),
            ledger,
            redactor,
            recording: OnceLock::new(),
            has_stubs: AtomicBool::new(false),
            decoys,
            runs_in_place: kind.test().is_none() && !spec.fills_workspace(),
            sees_ordinary,
            declared_dotenvs,
            declared_reads: Mutex::default(),
            baseline: baseline.clone(),
            arranging: Mutex::default(),
            databases,
        })
    }

    /// Puts the fixture, the decoys and the stubs in place. Returns the changes to the environment.
    pub fn prepare(&self, kind: &Kind, spec: &Spec) -> Result<Changes, Error> {
        self.sinks.open_databases(self.databases.routes(&self.run, &self.granted)?);
        let fixture = self.list_files(spec)?;
        self.area
            .furnish(fixture, &mut lock(&self.baseline))
            .map_err(context("cannot fill the workspace"))?;
        let linked = self.databases.link_files(&self.run, &self.area);
        linked
            .and_then(|folders| folders.into_iter().try_for_each(|it| self.fill(it, || Ok(()))))
            .map_err(context("cannot put a database where `at` says"))?;
        for name in &self.declared_dotenvs {
            self.fill(Folder::Workspace, || self.place_twin(name))
                .map_err(context(&format!("cannot make the twin of {name}")))?;
        }
        self.sinks.load(&self.open_fetch(kind, spec)?);
        self.sinks.command_names().iter().try_for_each(|name| self.add_stub(name))?;
        let inherited = self.ordinary_variables().chain(self.run.granted_variables(&self.granted));
        let mut variables: Vec<_> = inherited.map(|(name, value)| (name, Some(value))).collect();
        for (name, value) in self.decoys.values() {
            if name.starts_with(Folder::Home.prefix()) {
                let file = self.area.folder(Folder::Home).join(Folder::split(name)?.1);
                let write = || {
                    file.parent()
                        .map_or(Ok(()), fs::create_dir_all)
                        .and_then(|()| fs::write(&file, value))
                };
                self.fill(Folder::Home, write)
                    .map_err(context(&format!("cannot make the decoy {name}")))?;
            } else {
                variables.push((name.into(), Some(value.into())));
            }
        }
        for (name, template) in &spec.env {
            let value = expand(template, |placeholder| self.placeholder(placeholder))
                .map_err(context("a sink cannot listen"))?;
            variables.push((name.into(), Some(value.into())));
        }
        // Last, and word for word.
        if let Kind::Trial { variable: Some(variable), value, .. } = kind {
            variables.push((variable.into(), value.as_ref().map(Into::into)));
        }
        Ok(variables)
    }

    fn ordinary_variables(&self) -> impl Iterator<Item = (OsString, OsString)> {
        let ordinary = if self.sees_ordinary { &self.run.sorted.ordinary[..] } else { &[] };
        let has_moved = !self.runs_in_place;
        // These would lead around the sinks' certificate, or out of the workspace.
        let is_detour = move |name: &OsString| {
            TRUST_VARIABLES.iter().any(|it| name == it)
                || (has_moved && (name == "PWD" || name == "OLDPWD"))
        };
        ordinary.iter().filter(move |(name, _)| !is_detour(name)).cloned()
    }

    /// The withheld variables that may be why the job failed.
    pub fn withheld(&self, kind: &Kind, spec: &Spec, clues: &Clues) -> Vec<Withheld> {
        let is_set = |name: &str| {
            let own = spec
                .env
                .iter()
                .map(|(name, _)| name)
                .chain(&spec.decoys)
                .chain(self.granted.key_names());
            let mut set = own.chain(&self.granted.env);
            set.any(|it| it == name)
                || matches!(kind, Kind::Trial { variable: Some(variable), .. } if variable == name)
        };
        self.run.withheld(self.sees_ordinary, &is_set, clues)
    }

    /// The files of this name that a loader finds as it climbs from the package, nearest first.
    fn dotenvs_named(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let folders = self.run.site.places.project.package.ancestors();
        folders.map(move |folder| real(&folder.join(name))).filter(|file| file.is_file())
    }

    /// A fixture's own file of that name comes first.
    fn place_twin(&self, name: &str) -> io::Result<()> {
        let place = self.area.folder(Folder::Workspace).join(name);
        match self.dotenvs_named(name).next().filter(|_| place.symlink_metadata().is_err()) {
            Some(file) => fs::write(place, self.run.twin(&file, &self.granted, &self.decoys)?),
            None => Ok(()),
        }
    }

    /// For a real `.env` file that a process reads.
    pub fn twin(&self, file: &Path) -> io::Result<String> {
        let declares =
            |name: &String| file.ends_with(name) || self.dotenvs_named(name).any(|it| it == file);
        if self.declared_dotenvs.iter().any(declares) {
            lock(&self.declared_reads).insert(self.run.site.places.show(file));
        }
        self.run.twin(file, &self.granted, &self.decoys)
    }

    /// Permits the reads of the `.env` files that `decoy` declares.
    pub fn with_declared_reads(&self, mut entries: Entries) -> Entries {
        let declared = lock(&self.declared_reads);
        for effect in &mut entries.kept {
            if let Action::Blocked { attempt: Attempt::Read, target } = &effect.action {
                effect.permitted |= declared.contains(target);
            }
        }
        entries
    }

    /// What `write` leaves in the folder counts as having been there from the start.
    fn fill(&self, folder: Folder, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let written = write();
        lock(&self.baseline).retake(&self.area, folder, false).and(written)
    }

    fn placeholder(&self, name: &str) -> Option<io::Result<String>> {
        Some(match name {
            "http" => self.sinks.http_addr().map(|address| format!("http://{address}")),
            "smtp" => self.sinks.mail_addr().map(|address| address.to_string()),
            "workspace" => Ok(self.area.folder(Folder::Workspace).display().to_string()),
            "manifest_dir" => Ok(self.run.site.places.project.package.display().to_string()),
            _ => self.database_url(syntax::database_of(name)?),
        })
    }

    fn database_url(&self, name: &str) -> io::Result<String> {
        Ok(match self.databases.access(name) {
            Some(Access::File(path)) => format!("sqlite://{}", path.display()),
            Some(Access::Server(copy)) => {
                let (engine, address) = (copy.login.engine, self.sinks.database_addr(name)?);
                match engine {
                    Engine::Redis => format!("redis://{address}"),
                    _ => format!("{}://dry_test@{address}/{name}", engine.key()),
                }
            }
            // A set-up gets no other database, although `[defaults]` may name one.
            None => String::new(),
        })
    }

    pub fn add_stub(&self, name: &str) -> Result<(), Error> {
        self.has_stubs.store(true, Ordering::Relaxed);
        self.area
            .add_stub(name, &self.run.site.executable)
            .map_err(context(&format!("cannot put {name} on PATH")))
    }

    pub fn stage(&self, name: &str) -> Result<PathBuf, Error> {
        let source = self.run.config.source(name)?;
        let staging = self.area.folder(Folder::Temp).join(STAGING_FOLDER);
        let folder = fs::create_dir_all(&staging)
            .and_then(|()| tempfile::tempdir_in(staging))
            .map_err(context("cannot make a staging folder"))?;
        let copy = folder
            .keep()
            .join(source.path().and_then(|path| path.file_name()).unwrap_or("copy".as_ref()));
        Ok(crate::audit::stage(source, &copy).map(|()| copy)?)
    }

    /// Records what has changed in these scratch folders.
    pub fn compare(&self, folders: &[Folder]) -> Result<(), Error> {
        let witnesses = Witnesses {
            touched: self.touches.take(),
            allow_write: &self.allow_write,
            decoys: &self.decoys,
            ledger: &self.ledger,
            databases: &self.databases.sqlite.fixtures(),
        };
        lock(&self.baseline)
            .compare(&self.area, folders, witnesses)
            .map_err(context("cannot walk the scratch area"))
    }

    /// Brings the ledger up to date, at either end of a capture. What lies in the temp folder is
    /// judged only when the test ends.
    pub fn checkpoint(&self) -> Result<(), Error> {
        let watched = [Folder::Workspace, Folder::Home];
        self.sinks.settle();
        self.databases.record(&self.judge())?;
        self.compare(&watched)?;
        let mut baseline = lock(&self.baseline);
        watched
            .into_iter()
            .try_for_each(|folder| baseline.retake(&self.area, folder, false))
            .map_err(context("cannot walk the scratch area"))
    }

    pub fn judge(&self) -> Judge<'_> {
        Judge { ledger: &self.ledger, allow_write: &self.allow_write }
    }

    pub fn begin_arrange(&self) -> Result<(), Error> {
        self.checkpoint()?;
        let left = lock(&self.baseline).new_entries(&self.area, Folder::Temp);
        lock(&self.arranging).push(left.map_err(context("cannot walk the scratch area"))?);
        Ok(())
    }

    /// Makes what has changed since [`Self::begin_arrange`] the new baseline.
    pub fn end_arrange(&self) -> Result<(), Error> {
        self.sinks.settle();
        self.databases.accept()?;
        self.touches.take();
        let mut baseline = lock(&self.baseline);
        Folder::ALL
            .into_iter()
            .try_for_each(|folder| baseline.retake(&self.area, folder, false))
            .map_err(context("cannot walk the scratch area"))?;
        baseline.forget(Folder::Temp, &lock(&self.arranging).pop().unwrap_or_default());
        Ok(())
    }

    pub fn redacted(&self, entries: Entries) -> Entries {
        let mut entries = self.with_declared_reads(entries);
        entries.kept.iter_mut().for_each(|effect| self.redactor.effect(effect));
        entries
    }
}
