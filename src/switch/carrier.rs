//! How a value reaches the code: in a variable, in an argument, or as a flag.

use std::ffi::OsString;

use super::plan::{Error, Plan};
use crate::model::Entry;

const VALUE: &str = "{value}";
const FLAG: &str = "{flag}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Carrier {
    Variable,
    Argument,
    Flag,
}

impl Carrier {
    pub(super) fn of(plan: &Plan, entry: &Entry) -> Result<Self, Error> {
        let takes_value = arguments(entry).any(|word| takes_value(plan, word));
        let is_given = |flag: &&String| arguments(entry).any(|word| word == *flag);
        let is_no_flag = |flag: &&String| matches!(flag.trim(), "" | "--");
        match (&plan.name, plan.is_flag) {
            (Some(name), _) if name.starts_with('-') => Err(Error::FlagAsName(name.clone())),
            (Some(name), _) if name.is_empty() || name.contains(['=', '\0']) => {
                Err(Error::BadName(name.clone()))
            }
            (_, false) if takes_value => Ok(Self::Argument),
            (Some(_), _) => Ok(Self::Variable),
            (None, _) if matches!(entry, Entry::Body(_)) => Err(Error::NoArguments),
            (None, false) => Err(Error::NoSwitch),
            (None, true) if arguments(entry).any(|word| word == VALUE) => Err(Error::ValueForFlag),
            (None, true) => {
                let bad = plan.named_values().find(is_no_flag).cloned().map(Error::BadFlag);
                let given = plan.named_values().find(is_given).cloned().map(Error::FlagInCommand);
                bad.or(given).map_or(Ok(Self::Flag), Err)
            }
        }
    }

    /// Whether CMD leaves a doubt about where the user wants the value.
    pub(super) fn may_misplace(self, entry: &Entry) -> bool {
        match self {
            Self::Variable => arguments(entry).any(|word| holds(word, VALUE)),
            Self::Argument => false,
            Self::Flag => !arguments(entry).any(|word| holds(word, FLAG)),
        }
    }

    /// The entry of one trial. A flag without a marked place goes last, where a subcommand and
    /// `cargo run --` both pass it on.
    pub(super) fn fill(self, plan: &Plan, entry: &Entry, value: Option<&str>) -> Entry {
        let Entry::Program(command) = entry else { return entry.clone() };
        let value = value.unwrap_or_default();
        let last = (self == Self::Flag && self.may_misplace(entry)).then(|| FLAG.into());
        let mut words = command[..1].to_vec();
        for word in command[1..].iter().chain(&last) {
            match (self, word.to_str()) {
                (Self::Flag, Some(FLAG)) => {
                    words.extend(value.split_whitespace().map(OsString::from))
                }
                (Self::Flag, Some(text)) => words.push(replaced(text, FLAG, value).into()),
                (Self::Argument, Some(text)) if takes_value(plan, text) => {
                    words.push(replaced(text, VALUE, value).into())
                }
                _ => words.push(word.clone()),
            }
        }
        Entry::Program(words)
    }
}

fn arguments(entry: &Entry) -> impl Iterator<Item = &str> {
    let words = if let Entry::Program(command) = entry { &command[1..] } else { &[] };
    words.iter().filter_map(|word| word.to_str())
}

/// An inline script that reads the named variable may well say `print(f"{value}")`.
fn takes_value(plan: &Plan, word: &str) -> bool {
    holds(word, VALUE) && !(plan.name.is_some() && word.contains(char::is_whitespace))
}

fn holds(word: &str, placeholder: &str) -> bool {
    replaced(word, placeholder, "") != word
}

/// `${value}` is the shell's own.
fn replaced(word: &str, placeholder: &str, text: &str) -> String {
    let fill = |part: &str| match part.strip_suffix(placeholder) {
        Some(start) if !start.ends_with('$') => [start, text].concat(),
        _ => part.to_owned(),
    };
    word.split_inclusive(placeholder).map(fill).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(None, "x|--mode={value}|{value}", "x|--mode= {value}| {value}")]
    #[case(None, "sh|-c|x ${value} '{value}'", "sh|-c|x ${value} ' {value}'")]
    #[case(Some("MODE"), "x|{value}|print(1, f'{value}')", "x| {value}|print(1, f'{value}')")]
    fn a_value_stays_one_word(#[case] name: Option<&str>, #[case] line: &str, #[case] to: &str) {
        let plan = Plan { name: name.map(Into::into), ..Plan::default() };
        assert_eq!(filled(&plan, line, Some(" {value}")), to);
    }

    #[rstest]
    #[case("cargo|run|--|sync", Some("-n"), "cargo|run|--|sync|-n")]
    #[case("x|{flag}|sync|--|a", Some("--mode dry"), "x|--mode|dry|sync|--|a")]
    #[case("x|{flag}|sync", None, "x|sync")]
    #[case("sh|-c|x {flag} ${flag}", Some("-n"), "sh|-c|x -n ${flag}")]
    fn a_flag_goes_last_or_in_its_place(
        #[case] line: &str,
        #[case] flag: Option<&str>,
        #[case] to: &str,
    ) {
        assert_eq!(filled(&Plan { is_flag: true, ..Plan::default() }, line, flag), to);
    }

    fn filled(plan: &Plan, line: &str, value: Option<&str>) -> String {
        let entry = Entry::Program(line.split('|').map(Into::into).collect());
        let filled = Carrier::of(plan, &entry).unwrap().fill(plan, &entry, value);
        let Entry::Program(words) = filled else { unreachable!() };
        words.join("|".as_ref()).into_string().unwrap()
    }
}
