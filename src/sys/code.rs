//! Names a function or a test so that another process of the same executable can find it.

use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use super::Test;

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

/// The same for a test's static description.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TestOffset(usize);

impl TestOffset {
    pub fn of(test: &'static Test) -> Self {
        Self(std::ptr::from_ref(test).expose_provenance().wrapping_sub(origin()))
    }

    pub fn test(self) -> &'static Test {
        // SAFETY: the attribute passes a static, and a supervisor takes offsets only from processes
        // of its own executable.
        unsafe { &*(origin().wrapping_add(self.0) as *const Test) }
    }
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
