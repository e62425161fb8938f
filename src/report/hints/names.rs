//! Paths for hints, without the parts that will be different on the next run.

use std::ops::Range;

use crate::config::Folder;
use crate::model::{Action, Attempt, Change, Effect};
use crate::report::rows::Row;
use crate::scratch::is_run_folder;
use crate::secret::{REDACTED, is_made_of_words};

/// How tempfile, mktemp, Python and `sed -i` start a name, and how many random characters follow.
const TEMPORARY: [(&str, usize); 4] = [(".tmp", 6), ("tmp", 11), ("tmp", 8), ("sed", 6)];

/// What `allow_write` needs for a row of changes: the entry itself, or all of the top folder that
/// holds it.
pub(super) fn glob_for(row: &Row) -> Option<String> {
    let glob = |action: &Action, shortest_number| {
        let Action::Changed { path, change } = action else { return None };
        let (folder, inner) = Folder::split(path).ok().filter(|(_, inner)| !inner.is_empty())?;
        let (top, below) = inner.split_once('/').map_or((inner, ""), |(top, _)| (top, "/**"));
        let is_new = matches!(change, Change::Created | Change::CreatedThenDeleted);
        let top = match varying(top, shortest_number).filter(|_| is_new) {
            // A lone `*` would permit everything.
            Some(at) if at.len() == top.len() && top.parse::<u64>().is_ok() => "[0-9]*".to_owned(),
            Some(at) if at.len() == top.len() => "?".repeat(top.chars().count()),
            Some(at) => escaped(&format!("{}*{}", &top[..at.start], &top[at.end..])),
            None => escaped(top),
        };
        // At the start of a glob, these name the other folders.
        let top = match top.split_at_checked(1) {
            Some((sign @ ("$" | "~"), rest)) => format!("[{sign}]{rest}"),
            _ => top,
        };
        Some(format!("{}{top}{below}", folder.prefix()))
    };
    let [first, rest @ ..] = &row.effects[..] else { return None };
    let own = glob(&first.action, if rest.is_empty() { 2 } else { 1 });
    let fits_all = rest.iter().all(|effect| glob(&effect.action, 1) == own);
    if fits_all { own } else { glob(&row.action, 2) }
}

/// For the only row in its top folder. A file that was there before keeps its name, and the folder
/// may hold data whose changes the test should still see.
pub(super) fn narrow_glob_for(row: &Row) -> Option<String> {
    let wide = glob_for(row)?;
    let exact = || {
        let [Effect { action: Action::Changed { path, change }, .. }] = row.effects[..] else {
            return None;
        };
        let (_, below) = Folder::split(path).ok()?.1.split_once('/')?;
        let is_steady = !matches!(change, Change::Created | Change::CreatedThenDeleted)
            && !below.ends_with('/')
            && below.split('/').all(|name| !name.is_empty() && varying(name, 2).is_none());
        is_steady.then_some([wide.strip_suffix("**")?, &escaped(below)].concat())
    };
    Some(exact().unwrap_or(wide))
}

fn escaped(name: &str) -> String {
    let name = name.replace(REDACTED, "*");
    let mut glob = name.split('*').map(glob::Pattern::escape).collect::<Vec<_>>().join("*");
    while glob.contains("**") {
        glob = glob.replace("**", "*");
    }
    glob
}

/// What a grant must name: the path, or the folder in which names like it are made up.
pub(super) fn path_to_grant(attempt: Attempt, target: &str) -> Option<&str> {
    let (folder, name) = target.rsplit_once('/').unwrap_or(("", target));
    let unknown = target.find('*').into_iter().chain(target.find(REDACTED)).min();
    let is_made_up = attempt == Attempt::Create && varying(name, 2).is_some();
    let wider = match unknown {
        Some(at) => target[..at].rsplit_once('/')?.0,
        None if is_made_up => folder,
        None => target,
    };
    // All of the home, or of the machine, is too much to suggest.
    let grantable =
        if matches!(wider, "" | "~") { unknown.is_none().then_some(target)? } else { wider };
    (!matches!(grantable, "~/" | "/") && !is_beside_scratch(grantable)).then_some(grantable)
}

/// Whether it lies in dry-test's own folder, whose name no grant can know.
pub(super) fn is_beside_scratch(target: &str) -> bool {
    let names: Vec<_> = target.split('/').collect();
    names.windows(2).any(|pair| is_run_folder(pair[0], pair[1]))
}

/// Puts `*` for each UUID in a URL, since clients make those up.
pub(super) fn url_pattern(url: &str) -> String {
    let is_uuid = |part: &str| {
        part.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && part.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
    };
    let url = url.split('?').next().unwrap_or(url).replace(REDACTED, "*");
    let mask = |part: &str| match part.get(..36) {
        Some(start) if is_uuid(start) => format!("*{}", &part[36..]),
        _ => part.to_owned(),
    };
    url.split('/').map(mask).collect::<Vec<_>>().join("/")
}

/// The stretch of a name from its first to its last part that is random or a number, such as a pid.
fn varying(name: &str, shortest_number: usize) -> Option<Range<usize>> {
    let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    let is_temporary = |(start, length): &(&str, usize)| {
        let random = name.strip_prefix(start).and_then(|rest| rest.get(..*length));
        let is_whole = || !name[start.len() + length..].starts_with(char::is_alphanumeric);
        random.is_some_and(|it| it.trim_start_matches('.').bytes().all(is_name_byte) && is_whole())
    };
    if let Some((start, _)) = TEMPORARY.into_iter().find(is_temporary) {
        return Some(start.len()..name.len());
    }
    let mut end = 0;
    let parts = name.split_inclusive(|letter: char| !letter.is_ascii_alphanumeric());
    let varying = parts.filter_map(|part| {
        let (start, word) = (end, part.trim_end_matches(|it: char| !it.is_ascii_alphanumeric()));
        end += part.len();
        // mkstemp's six characters follow a fixed start.
        let is_random = word.len() >= if start == 0 { 8 } else { 6 } && !is_made_of_words(word);
        let digits = word.bytes().rev().take_while(u8::is_ascii_digit).count();
        let length = if is_random { word.len() } else { digits };
        (length >= shortest_number).then_some(start + word.len() - length..start + word.len())
    });
    varying.reduce(|first, last| first.start..last.end)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rstest::rstest;

    use super::*;
    use crate::config::AllowWrite;
    use crate::report::rows::fold;

    fn glob_of(paths: &[&str]) -> String {
        let created = |path: &&str| {
            let action = Action::Changed { path: path.to_string(), change: Change::Created };
            Effect::new(action, Default::default())
        };
        let effects: Vec<_> = paths.iter().map(created).collect();
        glob_for(&fold(&effects.iter().collect::<Vec<_>>())[0]).unwrap()
    }

    #[rstest]
    #[case(&["$TMPDIR/ssh-Nx22yaPflQZY/agent.71"], "$TMPDIR/ssh-*/**")]
    #[case(&["/tmp/plan.4121"], "$TMPDIR/plan.*")]
    #[case(&["sedkQzrtw"], "sed*")]
    #[case(&["run-3f2504e0-beef-41d3-9a0c-0305e82c3301.log"], "run-*.log")]
    #[case(&["4121"], "[0-9]*")]
    #[case(&["9e107d9d"], "????????")]
    #[case(&["part1", "part2", "part3", "part4"], "part*")]
    #[case(&["~/<redacted>.json"], "~/*.json")]
    #[case(&["Cargo.lock"], "Cargo.lock")]
    #[case(&["myFile.v2.lengths.CHANGELOG"], "myFile.v2.lengths.CHANGELOG")]
    fn a_glob_keeps_what_will_stay(#[case] paths: &[&str], #[case] glob: &str) {
        assert_eq!(glob_of(paths), glob);
    }

    #[rstest]
    #[case("data/plans/[a].csv", Change::Modified, "data/plans/[[]a[]].csv")]
    #[case("~/.config/app.toml", Change::Deleted, "~/.config/app.toml")]
    #[case("data/run.4121/log", Change::Modified, "data/**")]
    #[case("data/old/", Change::Deleted, "data/**")]
    #[case("data/new.csv", Change::Created, "data/**")]
    fn a_lone_file_that_was_there_is_named(
        #[case] path: &str,
        #[case] change: Change,
        #[case] glob: &str,
    ) {
        let effect = Effect::new(Action::Changed { path: path.into(), change }, Default::default());
        assert_eq!(narrow_glob_for(&fold(&[&effect])[0]).unwrap(), glob);
    }

    #[test]
    fn nearly_every_name_from_mkstemp_is_known_as_random() {
        let mut seeded = fastrand::Rng::with_seed(1412);
        let mut name = || {
            (0..6).fold("plan.".to_owned(), |name, _| format!("{name}{}", seeded.alphanumeric()))
        };
        let found = (0..1000).filter(|_| varying(&name(), 2) == Some(5..11)).count();
        assert!(found >= 970, "{found}");
    }

    #[rstest]
    #[case(Attempt::Create, "/srv/app/sedAb1xQz", Some("/srv/app"))]
    #[case(Attempt::Write, "/srv/app-2024/ledger.2024", Some("/srv/app-2024/ledger.2024"))]
    #[case(Attempt::Delete, "/srv/logs/*/a.log", Some("/srv/logs"))]
    #[case(Attempt::Delete, "~/*.log", None)]
    #[case(Attempt::Read, "~/", None)]
    #[case(Attempt::Create, "/tmp/dry-test-Ab1xQz/1/out", None)]
    #[case(Attempt::Create, "/tmp/dry-test-chance/1/out", None)]
    #[case(Attempt::Create, "/src/dry-test-macros/out", Some("/src/dry-test-macros/out"))]
    fn a_grant_is_no_wider_than_it_must_be(
        #[case] attempt: Attempt,
        #[case] target: &str,
        #[case] granted: Option<&str>,
    ) {
        assert_eq!(path_to_grant(attempt, target), granted);
    }

    proptest! {
        #![proptest_config(crate::secret::seeded())]

        #[test]
        fn a_glob_covers_the_name_that_it_came_from(name in "(tmp|sed|\\.tmp|é|a)[aQ1é.*?\\[_-]{0,14}") {
            let allowed = AllowWrite::new(&[glob_of(&[&name])]).unwrap();
            prop_assert!(allowed.covers(Folder::Workspace, &name));
        }
    }
}
