//! `dry-test completions`.

use clap::Command;
use clap_complete::Shell;

use super::print;

pub(super) fn completions(shell: Shell, whole: &Command) -> i32 {
    // clap_complete would offer the hidden subcommands too.
    let shown = whole.get_subcommands().filter(|it| !it.is_hide_set()).cloned();
    let mut command =
        Command::new("dry-test").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    // It panics if it cannot write, so it does not get the real output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "dry-test", &mut script);
    // For bash it spells the hyphen in our name in two ways, and so would complete no option.
    print(&String::from_utf8_lossy(&script).replace("dry__subcmd__test", "dry__test"));
    0
}
