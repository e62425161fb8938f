//! The `allow_write` globs.

use glob::{MatchOptions, Pattern};

use super::check::OptionError;
use super::check::syntax::{self, Problem, Unusual};

const WITHIN_NAMES: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// The three folders of a scratch area.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Folder {
    Workspace,
    Home,
    Temp,
}

impl Folder {
    pub const ALL: [Self; 3] = [Self::Workspace, Self::Home, Self::Temp];

    /// How globs and reports begin a path in this folder.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Workspace => "",
            Self::Home => "~/",
            Self::Temp => "$TMPDIR/",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Workspace => "workspace",
            Self::Home => "home",
            Self::Temp => "tmp",
        }
    }

    /// Splits `~/a/b` into its folder and `a/b`. The rest must stay inside that folder.
    /// What a test makes in the machine's `/tmp` counts as lying in its temp folder.
    pub fn split(path: &str) -> Result<(Self, &str), OptionError> {
        let (root, rest) = syntax::scratch_path(path).map_err(OptionError::of("the path", path))?;
        let named = Self::ALL.into_iter().find(|folder| folder.prefix() == root);
        Ok((named.unwrap_or(Self::Temp), rest))
    }
}

#[derive(Default)]
pub(crate) struct AllowWrite(Vec<Glob>);

struct Glob {
    folder: Folder,
    whole: Pattern,
    /// The patterns of the folders on the way: `a` and `a/*` for `a/*/b`.
    leading: Vec<Pattern>,
}

impl AllowWrite {
    pub fn new(globs: &[String]) -> Result<Self, OptionError> {
        let parse = |text: &String| {
            let refuse = |problem| OptionError::of("allow_write", text)(problem);
            syntax::glob(text, Unusual::Accept).map_err(refuse)?;
            let (folder, rest) = Folder::split(text)?;
            let rest = if rest.ends_with('/') { format!("{rest}**") } else { rest.to_owned() };
            let pattern = |part: &str| Pattern::new(part).map_err(|_| refuse(Problem::OpenClass));
            let leading = rest
                .match_indices('/')
                .map(|(end, _)| pattern(&rest[..end]))
                .collect::<Result<_, _>>()?;
            Ok(Glob { folder, whole: pattern(&rest)?, leading })
        };
        globs.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    fn within(&self, folder: Folder) -> impl Iterator<Item = &Glob> {
        self.0.iter().filter(move |glob| glob.folder == folder)
    }

    /// Whether the entry at `path`, relative to `folder`, may change.
    pub fn covers(&self, folder: Folder, path: &str) -> bool {
        self.within(folder).any(|glob| glob.whole.matches_with(path, WITHIN_NAMES))
    }

    /// Whether this table, definition or channel of a database may change: `shop:outbox`.
    pub fn covers_in_database(&self, database: &str, name: &str) -> bool {
        let whole = format!("{database}:{name}");
        // A pattern for files, such as `**`, says nothing about rows.
        let names_database = |glob: &&Glob| glob.whole.as_str().contains(':');
        self.within(Folder::Workspace).filter(names_database).any(|it| it.whole.matches(&whole))
    }

    /// Whether something that may change can lie inside the folder at `path`.
    pub fn leads_through(&self, folder: Folder, path: &str) -> bool {
        self.within(folder).any(|glob| {
            path.is_empty()
                || glob.leading.iter().any(|leading| leading.matches_with(path, WITHIN_NAMES))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn allow(glob: &str) -> AllowWrite {
        AllowWrite::new(&[glob.to_owned()]).unwrap()
    }

    #[test]
    fn a_glob_covers_its_own_folder_only() {
        assert!(allow("~/.cache/**").covers(Folder::Home, ".cache/a/b"));
        assert!(!allow("~/.cache/**").covers(Folder::Workspace, ".cache/a/b"));
        assert!(!allow("**").covers(Folder::Home, "a"));
        assert!(!allow("*.log").covers(Folder::Workspace, "a/b.log"));
        assert!(!allow("out/**").covers(Folder::Workspace, "outer/a"));
    }

    #[test]
    fn a_glob_cannot_leave_the_scratch_area() {
        for glob in ["/etc/**", "../x", "~/../x", "a/../../b"] {
            let error = AllowWrite::new(&[glob.to_owned()]).err().unwrap().to_string();
            assert!(error.contains(glob), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn an_escaped_path_allows_itself_and_the_way_there(parts in prop::collection::vec("[a-c*?\\[ ]{1,3}", 1..5)) {
            let path = parts.join("/");
            let allowed = allow(&Pattern::escape(&path));
            prop_assert!(allowed.covers(Folder::Workspace, &path));
            prop_assert!(!allowed.covers(Folder::Workspace, &(path.clone() + "x")));
            for depth in 1..parts.len() {
                prop_assert!(allowed.leads_through(Folder::Workspace, &parts[..depth].join("/")));
            }
            prop_assert!(!allowed.leads_through(Folder::Workspace, "x"));
        }
    }
}
