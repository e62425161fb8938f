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

/// Converts from each kind of count, by way of the half-open range that it means.
macro_rules! convert {
    ($($value:tt: $kind:ty => $range:expr,)*) => {$(
        impl From<$kind> for Times {
            fn from($value: $kind) -> Self {
                let Range { start: least, end } = $range;
                Self { least, end }
            }
        }
    )*};
}

convert! {
    count: usize => count..count.saturating_add(1),
    range: Range<usize> => range,
    range: RangeInclusive<usize> => *range.start()..range.end().saturating_add(1),
    range: RangeFrom<usize> => range.start..usize::MAX,
    range: RangeTo<usize> => 0..range.end,
    range: RangeToInclusive<usize> => 0..range.end.saturating_add(1),
    _: RangeFull => 0..usize::MAX,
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
