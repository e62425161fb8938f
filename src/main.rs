//! The `dry-test` command.

fn main() -> std::process::ExitCode {
    dry_test::__private::command_line()
}
