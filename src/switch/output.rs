//! Whether a reader could tell the live run's output from the dry run's.

/// Words that differ between the two dry runs, such as times and process ids, tell nothing.
pub(super) fn can_be_told_apart(dry_runs: [&str; 2], live: &str) -> bool {
    let [first, second, live] =
        [dry_runs[0], dry_runs[1], live].map(|text| text.split_whitespace().collect::<Vec<_>>());
    if first.len() != second.len() {
        return live != first && live != second;
    }
    let mut steady = (0..first.len()).filter(|&place| first[place] == second[place]);
    live.len() != first.len() || steady.any(|place| live[place] != first[place])
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case(["done", "done"], "done", false)]
    #[case(["", ""], "\n", false)]
    #[case(["9:01 done", "9:03 done"], "9:02 done", false)]
    #[case(["done", "retrying done"], "done", false)]
    #[case(["9:01 billed 0", "9:03 billed 0"], "9:02 billed 3", true)]
    #[case(["would bill 3", "would bill 3"], "billed 3", true)]
    fn only_steady_words_count(#[case] dry: [&str; 2], #[case] live: &str, #[case] differ: bool) {
        assert_eq!(super::can_be_told_apart(dry, live), differ);
    }
}
