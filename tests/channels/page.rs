//! Makes the book's page "What it blocks" from the table.

use crate::support::book;
use crate::table::{CHANNELS, Expect, Group};

const INTRODUCTION: &str = "\
<!-- Made from tests/channels/table. To update it: UPDATE_BOOK=1 cargo test --test channels page -->
# What it blocks, and what it does not

Each row is a test of the kernel guard around a `#[dry_test]` or `dry-test run`. Unguarded, the attempt
reaches a decoy: a file or server that stands for a real one. Guarded, it does not, and the report has
the line shown, where `*` stands for a path, port or id.
[The seal](seal.md) around plain tests refuses less.
";

const SECTIONS: [(Group, &str, &str); 8] = [
    (
        Group::RealFiles,
        "Real files",
        "Everything outside the scratch area is read-only. A new file or folder in `/tmp` counts as part of the temp folder.",
    ),
    (
        Group::Secrets,
        "Credentials and the real home",
        "The guard follows symbolic links and relative paths to the file that they lead to.",
    ),
    (
        Group::Scratch,
        "The scratch area",
        "These changes go through, and fail the test unless `allow_write` covers them.",
    ),
    (
        Group::LocalNetwork,
        "This machine's servers",
        "HTTP and mail reach the sinks, and a [throwaway](databases.md) takes its engine's port. Everything else is refused.",
    ),
    (
        Group::RemoteNetwork,
        "Other machines and well-known ports",
        "No packet leaves, not even a name lookup. A [`query`](query.md) or [`fetch`](fetch.md) grant lets reads out, and no write.",
    ),
    (Group::Processes, "Other processes", "A test may act only on what it started."),
    (Group::Harmless, "What goes through", "These work, and fail nothing."),
    (
        Group::Limits,
        "What it does not block",
        "The guard stops accidents. It is no sandbox for hostile code, which could change a path between the check and \
         the call. It does not limit time, memory or disk, does not see locks taken on real files, and lets other \
         programs connect to a server that the test opens. It cannot see what a test does through a `write` or `connect` grant; [the audit](audit.md) \
         can. Under `query` it cannot see [what the server does by itself](query.md#what-a-server-can-still-do), as through dblink or a \
         foreign table, and under `fetch` [whether a granted request changes something](fetch.md#limits). These reads succeed unreported:",
    ),
];

fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for (group, title, summary) in SECTIONS {
        page += &format!("\n## {title}\n\n{summary}\n\n");
        if !matches!(group, Group::Harmless | Group::Limits) {
            page += "| Attempt | Report |\n|---|---|\n";
        }
        page.extend(CHANNELS.iter().filter(|channel| channel.group == group).map(|channel| {
            match channel.expect {
                Expect::Reported(line) => format!("| {} | `{line}` |\n", channel.name),
                Expect::Withheld => format!(
                    "| {} | none: it finds nothing real, and the test passes |\n",
                    channel.name
                ),
                Expect::Allowed | Expect::Missed => format!("- {}\n", channel.name),
            }
        }));
    }
    page
}

#[test]
fn the_book_has_the_table() {
    book::is_current("book/src/what-it-blocks.md", &page());
}
