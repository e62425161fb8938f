//! `dry-test blocks`: what is denied here and what is granted, by name and never by value.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::print;
use super::workspace::Workspace;
use crate::config::cargo_config::variable_names;
use crate::config::credentials::{CREDENTIAL_NAMES, HARMLESS_ENV_SUFFIXES, SETTINGS_ENDINGS};
use crate::config::places::HARMLESS_PROBES;
use crate::config::ports::{DATABASE_PORTS, HTTP_DATABASE_PORTS, Servers};
use crate::config::{
    CONFIG_FILE, Config, ConfigError, Endpoint, Environment, Grant, Places, Project, Tooling,
    scratch_variables,
};
use crate::printable::shown;
use crate::protocols::MAIL_PORTS;
use crate::report::{Palette, escape_controls};
use crate::supervisor::{REFUSALS_FOLDER, Sorted};

const LINE_WIDTH: usize = 96;
const ONLY_IN_RUST: &str = "Variables that only a #[dry_test] does not see";
const NO_COMMAND: &[PathBuf] = &[];

#[derive(Debug, thiserror::Error)]
pub(super) enum BlocksError {
    #[error("cannot find the current folder: {0}")]
    NoCurrentFolder(io::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("cannot read {}: {}", shown(.0), .1)]
    Refusals(PathBuf, io::Error),
}

/// What decides the rules in the current folder.
struct Here {
    environment: Environment,
    config: Config,
    places: Places,
    /// The folders that tests run in.
    packages: Vec<PathBuf>,
}

pub(super) fn blocks() -> Result<i32, BlocksError> {
    let here = Here::find()?;
    let tooling = Tooling::DESCRIPTIONS.iter().map(|&line| line.to_owned()).collect();
    let grants_file = here.config.file.as_ref().map_or(CONFIG_FILE.to_owned(), |it| here.show(it));
    let from_cargo = here
        .packages
        .iter()
        .flat_map(|package| variable_names(package, here.places.cargo_home.clone()));
    let sorted = Sorted::of(&here.environment, &from_cargo.collect(), &here.config);
    let toolchains = here.environment.toolchains();
    let unlisted = sorted.ordinary.iter().map(|(name, _)| name.to_string_lossy().into_owned());
    let unlisted = unlisted.filter(|name| !toolchains.iter().any(|(other, _)| other == name));
    let sections = [
        ("Variables that are withheld", wrapped(sorted.unset().cloned().collect())),
        ("Variables that hold a decoy in place of their secret", wrapped(sorted.decoys.clone())),
        (ONLY_IN_RUST, wrapped(unlisted.collect())),
        ("Variables that point at scratch folders", wrapped(replaced_variables())),
        ("The real home, which is refused", here.homes()),
        ("Credential files, which are refused", here.credentials()),
        ("Sockets that are refused", here.sockets()),
        ("Destinations that are refused, or in a guarded test led to a sink", destinations()),
        ("Audited sources, which no test may change or connect to", here.audited()),
        ("Tooling's own files, which a guarded test may write", tooling),
        (
            &format!("Grants in {grants_file}"),
            here.config.grants.iter().flat_map(|grant| here.grant(grant)).collect(),
        ),
        ("What the seal refused in the latest runs", here.saved_refusals()?),
    ];
    let palette = Palette::for_stdout();
    let has_rust = here.places.project.target_folder().is_some();
    let sections = sections.into_iter().filter(|(title, _)| has_rust || *title != ONLY_IN_RUST);
    let sections = sections.map(|(title, lines)| {
        let lines = if lines.is_empty() { vec!["none".to_owned()] } else { lines };
        let lines = lines.iter().map(|line| format!("  {}\n", escape_controls(line)));
        format!("{}\n{}", palette.headline(&escape_controls(title)), lines.collect::<String>())
    });
    print(&sections.collect::<Vec<_>>().join("\n"));
    Ok(0)
}

impl Here {
    /// As tests see it inside a cargo workspace, and as the command does elsewhere.
    fn find() -> Result<Self, BlocksError> {
        let environment = Environment::current();
        let current = env::current_dir().map_err(BlocksError::NoCurrentFolder)?;
        let config = Config::find(&current, None, environment.home().as_deref())?;
        let mut packages = vec![current.clone()];
        let mut project = Project::of_test_runner(current, NO_COMMAND);
        if let Ok(workspace) = Workspace::find() {
            packages.extend(workspace.member_folders().map(Path::to_owned));
            project.target = Some(workspace.build_folder().to_owned());
            project.root = workspace.root;
        }
        let places = Places::new(project, &environment, &environment.toolchains());
        Ok(Self { environment, config, places, packages })
    }

    fn show(&self, path: &Path) -> String {
        let in_project = path.strip_prefix(&self.places.project.root);
        in_project.map_or_else(|_| self.places.show(path), |inner| format!("./{}", inner.display()))
    }

    fn show_existing<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<String> {
        let existing = paths.into_iter().filter(|path| path.exists());
        let mut shown: Vec<_> = existing.map(|path| self.show(path)).collect();
        shown.sort();
        shown.dedup();
        shown
    }

    fn homes(&self) -> Vec<String> {
        let Places { homes, project, .. } = &self.places;
        let mut open = [project.root.clone()].to_vec();
        open.extend(project.target.iter().cloned().chain(project.path_dependencies()));
        open.extend_from_slice(self.places.toolchains());
        open.sort();
        open.retain(|folder| homes.iter().any(|home| folder.starts_with(home) && folder != home));
        open.dedup_by(|inner, outer| inner.starts_with(outer));
        let mut lines: Vec<_> = homes.iter().map(|home| home.display().to_string()).collect();
        let open = open.iter().map(|folder| self.places.show(folder));
        lines.extend(labelled("but for the project and the toolchains:", open));
        lines.extend(labelled("these only seem missing:", HARMLESS_PROBES));
        lines
    }

    fn credentials(&self) -> Vec<String> {
        let mut lines = labelled("any file named", CREDENTIAL_NAMES);
        lines.push(format!("any .env.* but for {}", HARMLESS_ENV_SUFFIXES.join(", ")));
        let endings = SETTINGS_ENDINGS
            .iter()
            .map(|it| it.strip_prefix('/').map_or(format!("*{it}"), str::to_owned));
        let others =
            ["a service account's JSON", "the project's *.pem and *.key"].map(str::to_owned);
        lines.extend(labelled("where they hold a secret:", endings.chain(others)));
        // Loaders climb from the package's folder.
        let folders = self.packages.iter().flat_map(|package| package.ancestors());
        let nearby: Vec<_> = folders
            .flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten())
            .map(|entry| entry.path())
            .filter(|path| path.is_file() && self.places.credentials.contain(path))
            .collect();
        lines.extend(self.show_existing(nearby.iter().chain(&self.places.credentials.places)));
        lines
    }

    fn sockets(&self) -> Vec<String> {
        let mut lines = vec![
            "in a guarded test, every Unix socket that is not its own".to_owned(),
            "in a sealed test, those of databases, of SSH and GPG agents, of D-Bus, and in the real home"
                .to_owned(),
        ];
        lines.extend(self.show_existing(&self.places.agents));
        lines
    }

    fn audited(&self) -> Vec<String> {
        let sources = self.config.sources.iter().map(|source| {
            let endpoints = source.endpoints(&|name| self.environment.text(name));
            let places = (source.path().map(|path| self.show(path)).into_iter())
                .chain(source.variable().map(|name| format!("${name}")))
                .chain(endpoints.iter().map(|endpoint| self.endpoint(endpoint)));
            format!("{}: {}", source.name(), places.collect::<Vec<_>>().join(", "))
        });
        sources.collect()
    }

    fn endpoint(&self, endpoint: &Endpoint) -> String {
        match endpoint {
            Endpoint::Tcp { host, port } if host.contains(':') => format!("[{host}]:{port}"),
            Endpoint::Tcp { host, port } => format!("{host}:{port}"),
            Endpoint::Unix(path) => self.show(path),
        }
    }

    fn grant(&self, grant: &Grant) -> Vec<String> {
        let tests = grant.tests.as_ref().map_or("every test and command".to_owned(), |patterns| {
            patterns.iter().map(|pattern| pattern.as_str()).collect::<Vec<_>>().join(", ")
        });
        let paths = |paths: &[PathBuf]| paths.iter().map(|path| self.show(path)).collect();
        let opened: [(_, Vec<_>); _] = [
            ("env", grant.env.clone()),
            ("read", paths(&grant.read)),
            ("query", grant.query.clone()),
            ("fetch", grant.fetch.iter().map(|fetch| fetch.rule.title.clone()).collect()),
            (
                "keys",
                grant.keys.0.iter().map(|(name, real)| format!("{name} from ${real}")).collect(),
            ),
            ("write", paths(&grant.write)),
            ("connect", grant.connect.iter().map(|endpoint| self.endpoint(endpoint)).collect()),
        ];
        let opened = opened.iter().filter(|(_, items)| !items.is_empty());
        [format!("{tests}: {}", grant.reason)]
            .into_iter()
            .chain(opened.map(|(kind, items)| format!("  {kind:<8} {}", items.join(", "))))
            .collect()
    }

    fn saved_refusals(&self) -> Result<Vec<String>, BlocksError> {
        let project = &self.places.project;
        // `dry-test seal` does not read cargo's configuration, and may know of another target folder.
        let of_command = Project::of_test_runner(project.package.clone(), NO_COMMAND);
        let folders = [project, &of_command].map(|it| it.state_folder().join(REFUSALS_FOLDER));
        let saved = folders.iter().flat_map(|folder| fs::read_dir(folder).into_iter().flatten());
        let mut files: Vec<_> = saved.flatten().map(|entry| entry.path()).collect();
        files.sort();
        files.dedup();
        let mut lines = Vec::new();
        for file in files {
            let text =
                fs::read_to_string(&file).map_err(|error| BlocksError::Refusals(file, error))?;
            let listed = text.lines().filter(|line| !line.is_empty());
            lines.extend(listed.map(|line| line.trim_start_matches("dry-test: ").to_owned()));
        }
        Ok(lines)
    }
}

fn replaced_variables() -> Vec<String> {
    let variables = scratch_variables(Path::new(""), Path::new(""));
    variables.iter().map(|(name, _)| name.to_string_lossy().into_owned()).collect()
}

fn destinations() -> Vec<String> {
    let named = |servers: Servers| {
        let ports =
            servers.iter().flat_map(|(name, ports)| ports.iter().map(move |port| (port, name)));
        ports.collect::<BTreeSet<_>>().into_iter().map(|(port, name)| format!("{port} ({name})"))
    };
    let databases = "databases, caches and queues, whether or not one listens:";
    [
        vec!["every other machine".to_owned()],
        labelled("sendmail, and the mail ports", MAIL_PORTS),
        vec!["in a guarded test, every local server that is not its own".to_owned()],
        labelled(databases, named(DATABASE_PORTS)),
        labelled("in a sealed test, also those that speak HTTP:", named(HTTP_DATABASE_PORTS)),
    ]
    .concat()
}

/// The label and then the items, wrapped. There is no line if there are no items.
fn labelled(label: &str, items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if let Some(first) = items.first_mut() {
        *first = format!("{label} {first}");
    }
    let mut lines = wrapped(items);
    lines.iter_mut().skip(1).for_each(|line| line.insert_str(0, "  "));
    lines
}

fn wrapped(items: Vec<String>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if line.len() + item.len() < LINE_WIDTH => *line += &format!(", {item}"),
            full => {
                full.into_iter().for_each(|line| line.push(','));
                lines.push(item);
            }
        }
    }
    lines
}
