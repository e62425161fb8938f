//! Names a function so that another process of the same executable can call it.

use std::process::ExitCode;

use serde::{Deserialize, Serialize};

/// A function's distance from a fixed one, which address randomisation does not change.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum CodeOffset {
    Test(usize),
    Plain(usize),
}

fn origin() -> usize {
    static ORIGIN: u8 = 0;
    &raw const ORIGIN as usize
}

impl CodeOffset {
    pub fn of_test(body: fn() -> ExitCode) -> Self {
        Self::Test((body as usize).wrapping_sub(origin()))
    }

    pub fn of_plain(function: fn()) -> Self {
        Self::Plain((function as usize).wrapping_sub(origin()))
    }

    pub fn call(self) -> ExitCode {
        let at = |offset: usize| origin().wrapping_add(offset) as *const ();
        // SAFETY: the variant records the signature, and a supervisor takes offsets only from
        // processes of its own executable.
        unsafe {
            match self {
                Self::Test(offset) => {
                    std::mem::transmute::<*const (), fn() -> ExitCode>(at(offset))()
                }
                Self::Plain(offset) => {
                    std::mem::transmute::<*const (), fn()>(at(offset))();
                    ExitCode::SUCCESS
                }
            }
        }
    }
}
