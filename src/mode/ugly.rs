//! The values that a careless switch takes for `dry` or for `live`.

/// Hands the values to another macro of this crate, so that they are listed once.
#[doc(hidden)]
#[macro_export]
macro_rules! __with_ugly_values {
    ($($request:tt)*) => {
        $crate::__use_ugly_values! {
            [
                "true" "1" "yes" "on" "false" "0" "no" "off" "" "none" "nil"
                "True" "TRUE" "False" "FALSE" "None" "Dry" "DRY" "Live" "LIVE"
                " " " dry" "dry " "dry\n" " live" "live " "live\n"
            ]
            $($request)*
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __use_ugly_values {
    ([$($value:literal)*]) => {
        &[$($value),*]
    };
    ([$($value:literal)*] $($test:tt)+) => {
        #[::rstest::rstest]
        $(#[case($value)])*
        $($test)+
    };
}

/// Values that a switch between `dry` and `live` must refuse: words for yes, no and nothing, other
/// letter cases, and stray spaces.
///
/// ```
/// use dry_test::mode::{Mode, UGLY_VALUES};
///
/// assert!(UGLY_VALUES.iter().all(|value| value.parse::<Mode>().is_err()));
/// ```
pub const UGLY_VALUES: &[&str] = __with_ugly_values!();

/// Makes one rstest case of a test for each of [`UGLY_VALUES`]. The calling crate needs rstest.
///
/// ```
/// dry_test::ugly_cases! {
///     #[dry_test::dry_test]
///     fn is_refused_without_effects(#[case] value: &str) {
///         assert!(run_agent(value).is_err());
///     }
/// }
/// ```
#[macro_export]
macro_rules! ugly_cases {
    ($($test:tt)+) => {
        $crate::__with_ugly_values! { $($test)+ }
    };
}
