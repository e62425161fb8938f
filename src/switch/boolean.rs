//! The words that people write for true and false.

/// Each true word with its opposite. clap's `BoolishValueParser`, pydantic and YAML 1.1 together
/// know no others. Most parsers know fewer.
pub(super) const PAIRS: [[&str; 2]; 6] =
    [["true", "false"], ["1", "0"], ["yes", "no"], ["on", "off"], ["y", "n"], ["t", "f"]];

/// What a person takes the value for, in any letter case and with stray spaces.
pub(super) fn truth(value: &str) -> Option<bool> {
    let is_it = |word: &&str| word.eq_ignore_ascii_case(value.trim());
    PAIRS.iter().find_map(|pair| pair.iter().position(is_it)).map(|place| place == 0)
}

/// In the same letter case, since a strict parser knows only one.
pub(super) fn opposite(value: &str) -> Option<String> {
    let pairs = PAIRS.iter().flat_map(|&[yes, no]| [(yes, no), (no, yes)]);
    let mut spelt = pairs.flat_map(|(word, other)| cases(word).into_iter().zip(cases(other)));
    spelt.find(|(word, _)| word == value).map(|(_, other)| other)
}

/// The word in upper case, capitalised, and in lower case.
pub(super) fn cases(word: &str) -> [String; 3] {
    let lower = word.to_lowercase();
    let mut letters = lower.chars();
    let capitalised = letters.next().into_iter().flat_map(char::to_uppercase).chain(letters);
    [word.to_uppercase(), capitalised.collect(), lower]
}
