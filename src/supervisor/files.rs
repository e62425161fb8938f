//! Brings the package's files into a workspace, and finds those that a failed job lacked.

use std::collections::BTreeSet;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::error::{Error, context};
use super::session::Session;
use crate::config::credentials::has_dotenv_name;
use crate::config::paths::real;
use crate::config::{CONFIG_FILE, Folder, Spec, has_credential_name, place_in_package};
use crate::model::Missed;
use crate::printable::shown;
use crate::scratch::{Fixture, is_build_folder};

impl Session {
    /// Where the fixture and `files` both have a path, the fixture's stays.
    pub fn list_files(&self, spec: &Spec) -> Result<Fixture, Error> {
        let (project, workspace) =
            (&self.run.site.places.project, self.area.folder(Folder::Workspace));
        if !spec.fills_workspace() {
            return Ok(Fixture::new(workspace, Vec::new()));
        }
        let (target, state) = (project.target_folder().map(|it| real(&it)), project.state_folder());
        let left_out = [target, Some(real(&state))].into_iter().flatten().collect();
        let mut all = Fixture::new(workspace, left_out);
        if let Some(fixture) = &spec.fixture {
            let fixture = project.package.join(fixture);
            self.add_fixture(&mut all, &fixture)
                .map_err(context(&format!("cannot copy the fixture {}", shown(&fixture))))?;
        }
        let places = spec.files.iter().map(|path| place_in_package(path, &project.package));
        // A link that is named is followed, so it must come before a folder that holds it.
        for place in places.collect::<Result<BTreeSet<_>, _>>()?.iter().rev() {
            let named = project.package.join(place).components().collect::<PathBuf>();
            self.add_in_place(&mut all, &named, place)
                .map_err(context(&format!("cannot copy the files at {}", shown(&named))))?;
        }
        Ok(all)
    }

    fn add_fixture(&self, all: &mut Fixture, fixture: &Path) -> io::Result<()> {
        // A single file keeps its name, even if it is a link.
        let (source, place) = match (fixture.is_dir(), fixture.parent().zip(fixture.file_name())) {
            (false, Some((folder, name))) => (real(folder).join(name), Path::new(name)),
            _ => (real(fixture), Path::new("")),
        };
        // A link may lead nowhere.
        source.metadata()?;
        all.add(&source, place, &mut |file, is_link| {
            self.run.bring((&source, file), is_link, &self.granted, &self.decoys)
        })
    }

    fn add_in_place(&self, all: &mut Fixture, named: &Path, place: &Path) -> io::Result<()> {
        let source = named.canonicalize()?;
        if self.is_closed(&source) {
            let way = format!("only a [[grant]] with read in {CONFIG_FILE} opens it");
            return Err(io::Error::other(format!("it leads into the real home, and {way}")));
        }
        // A link's own name may mark a credential file.
        let is_marked = named.is_symlink() && source.is_file() && has_credential_name(named);
        all.add(&source, place, &mut |file, is_link| {
            let (file, is_link) = if is_marked { (named, true) } else { (file, is_link) };
            self.run.bring((&source, file), is_link, &self.granted, &self.decoys)
        })
    }

    fn is_closed(&self, path: &Path) -> bool {
        let places = &self.run.site.places;
        places.is_in_real_home(path)
            && !places.leads_to_project(path)
            && !self.granted.may_read(path)
    }

    /// What the job looked for in vain, and `files` could bring. `own` is what it asked for itself.
    pub fn missed_in_package(&self, own: &Spec, spec: &Spec) -> Missed {
        let (workspace, places) = (self.area.folder(Folder::Workspace), &self.run.site.places);
        let package = &places.project.package;
        let places_of = |spec: &Spec| -> BTreeSet<_> {
            spec.files.iter().flat_map(|path| place_in_package(path, package)).collect()
        };
        let brought = places_of(spec);
        let is_credential = |named: &Path, source: &Path| {
            (has_credential_name(named) || places.credentials.contain(source))
                && !(has_dotenv_name(named) || source.is_dir() || self.granted.may_read(source))
        };
        // git looks for dozens of files, and a job with a repository of its own needs none of them.
        let has_repository = workspace.join(".git").exists();
        let would_help = |path: &PathBuf| {
            if has_repository && (path.to_string_lossy().starts_with(".git") || path == ".mailmap")
            {
                return false;
            }
            let (named, copy) = (package.join(path), workspace.join(path));
            named.canonicalize().is_ok_and(|source| {
                // The job has made such a folder itself, as `git init` makes `.git`.
                !copy.is_dir() && !self.is_closed(&source) && !is_credential(&named, &source)
            })
        };
        let (mut missed, mut files) = (BTreeSet::new(), places_of(own));
        for path in self.touches.take_misses() {
            let path = inner_path(&path, workspace).filter(would_help);
            let Some((wanted, path)) = path.and_then(|it| Some((self.to_bring(&it)?, it))) else {
                continue;
            };
            // What was brought may have been deleted since. Build folders were left out.
            let is_brought = |place: &PathBuf| {
                path.starts_with(place) && (path == *place || !self.is_built(&path))
            };
            if !brought.iter().any(is_brought) {
                missed.insert(path);
                files.insert(wanted);
            }
        }
        let is_inner = |path: &Path| {
            !self.is_built(path) && path.ancestors().skip(1).any(|it| files.contains(it))
        };
        let files = files.iter().filter(|path| !missed.is_empty() && !is_inner(path));
        let text = |path: &PathBuf| match path.to_string_lossy() {
            empty if empty.is_empty() => ".".to_owned(),
            text => self.redactor.text(&text),
        };
        Missed { paths: missed.iter().map(text).collect(), files: files.map(text).collect() }
    }

    /// A file's whole folder, since the job stopped at the first file that it missed there.
    fn to_bring(&self, path: &Path) -> Option<PathBuf> {
        let named = self.run.site.places.project.package.join(path);
        let folder = path.parent().filter(|folder| *folder != "");
        match (named.is_dir(), folder) {
            // A folder in the build folder may hold gigabytes.
            (true, Some(folder)) if self.is_built(folder) => None,
            (false, Some(folder)) if !self.is_built(folder) => Some(folder.into()),
            _ => Some(path.into()),
        }
    }

    fn is_built(&self, path: &Path) -> bool {
        let package = &self.run.site.places.project.package;
        path.ancestors().any(|folder| folder != "" && is_build_folder(&package.join(folder)))
    }
}

/// The path from the workspace to where `path` leads, unless that is outside it.
fn inner_path(path: &Path, workspace: &Path) -> Option<PathBuf> {
    // A link that leads nowhere yet needs its target.
    let linked = path.read_link().ok().zip(path.parent()).map(|(to, folder)| folder.join(to));
    let mut inner = PathBuf::new();
    for part in linked.as_deref().unwrap_or(path).strip_prefix(workspace).ok()?.components() {
        match part {
            Component::ParentDir if !inner.pop() => return None,
            Component::Normal(name) => inner.push(name),
            _ => {}
        }
    }
    Some(inner)
}
