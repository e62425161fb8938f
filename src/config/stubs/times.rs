//! How often a stub or expectation may be used.

use std::fmt;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::RuleError;

/// A count or a range of counts: `3`, `1..=3`, `1..` or `..`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    pub(crate) least: usize,
    /// The first count that is too many.
    end: usize,
}

impl Times {
    pub(crate) fn most(self) -> usize {
        self.end.saturating_sub(1)
    }

    pub(crate) fn checked(self) -> Result<Range<usize>, RuleError> {
        let Self { least, end } = self;
        if least < end { Ok(least..end) } else { Err(RuleError::EmptyRange(least, end)) }
    }
}

impl fmt::Display for Times {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spelt = |count| match count {
            1 => "once".to_owned(),
            _ => format!("{count} times"),
        };
        match (self.least, self.most()) {
            (_, 0) => f.write_str("never"),
            (least, most) if least == most => f.write_str(&spelt(least)),
            (least, _) if self.end == usize::MAX => write!(f, "at least {}", spelt(least)),
            (0, most) => write!(f, "at most {}", spelt(most)),
            (least, most) => write!(f, "{least} to {most} times"),
        }
    }
}

impl From<usize> for Times {
    fn from(count: usize) -> Self {
        (count..=count).into()
    }
}

impl From<Range<usize>> for Times {
    fn from(range: Range<usize>) -> Self {
        Self { least: range.start, end: range.end }
    }
}

impl From<RangeInclusive<usize>> for Times {
    fn from(range: RangeInclusive<usize>) -> Self {
        (*range.start()..range.end().saturating_add(1)).into()
    }
}

impl From<RangeFrom<usize>> for Times {
    fn from(range: RangeFrom<usize>) -> Self {
        (range.start..usize::MAX).into()
    }
}

impl From<RangeTo<usize>> for Times {
    fn from(range: RangeTo<usize>) -> Self {
        (0..range.end).into()
    }
}

impl From<RangeToInclusive<usize>> for Times {
    fn from(range: RangeToInclusive<usize>) -> Self {
        (0..=range.end).into()
    }
}

impl From<RangeFull> for Times {
    fn from(_: RangeFull) -> Self {
        (0..).into()
    }
}

#[cfg(test)]
mod tests {
    use super::Times;

    #[test]
    fn counts_read_as_english() {
        let all: [Times; 6] =
            [0.into(), 1.into(), 3.into(), (1..).into(), (..3).into(), (2..=4).into()];
        assert_eq!(
            all.map(|times| times.to_string()),
            ["never", "once", "3 times", "at least once", "at most 2 times", "2 to 4 times"]
        );
    }

    #[test]
    fn an_empty_range_is_refused() {
        assert!(Times::from(..0).checked().is_err());
    }
}
