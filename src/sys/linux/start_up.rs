//! The rest of a program's start-up, for a process that never returns from our constructor.

use std::convert::Infallible;
use std::ffi::{CString, c_char, c_int};
use std::sync::Mutex;

use super::process::exit_at_once;
use crate::lock;
use crate::sys::constructor::between;

type Texts = *const *mut c_char;
type Constructor = extern "C" fn(c_int, Texts, Texts);

unsafe extern "C" {
    static __init_array_end: [Constructor; 0];
    static mut environ: Texts;
    fn main(count: c_int, words: Texts) -> c_int;
}

/// `argc` and `argv`. They are leaked, since their user may keep them.
fn c_arguments() -> (c_int, Texts) {
    let words = super::arguments().iter().filter_map(|it| CString::new(it.as_encoded_bytes()).ok());
    let words = Vec::from_iter(words.map(CString::into_raw).chain([std::ptr::null_mut()])).leak();
    (words.len() as c_int - 1, words.as_ptr())
}

/// The constructors that follow ours.
#[derive(Clone, Copy)]
pub(crate) struct LaterConstructors {
    list: &'static [Constructor],
    arguments: (c_int, Texts),
}

impl LaterConstructors {
    pub fn find() -> Self {
        extern "C" fn nothing(_: c_int, _: Texts, _: Texts) {}

        // Marks our place in the array. Ours may follow it, and does nothing a second time.
        #[used]
        #[unsafe(link_section = ".init_array.00100")]
        static PLACE: Constructor = nothing;

        // SAFETY: the linker fills the array with such functions.
        let list = unsafe { between(&raw const PLACE, (&raw const __init_array_end).cast()) };
        Self { list, arguments: c_arguments() }
    }

    pub fn run(self) {
        let Self { mut list, arguments: (count, words) } = self;
        while let [constructor, rest @ ..] = list {
            // SAFETY: whoever changes the environment must rule out readers. glibc passes the same values.
            constructor(count, words, unsafe { environ });
            list = rest;
        }
    }
}

type End = Box<dyn FnOnce(i32) -> Infallible + Send>;

/// The `main` of a test binary.
pub(crate) struct Main;

impl Main {
    /// Other systems have none to call.
    pub const OF_LIBTEST: Option<Self> = Some(Self);

    /// Runs it, but neither the later constructors nor the program's destructors. `end`
    /// gets the exit status.
    pub fn run_alone(self, end: End) -> ! {
        /// libtest calls `exit` only with this.
        const FAILED: i32 = 101;
        static END: Mutex<Option<End>> = Mutex::new(None);

        fn finish(status: i32) -> ! {
            let end = lock(&END).take();
            end.map(|end| end(status));
            exit_at_once(FAILED)
        }
        extern "C" fn on_exit() {
            finish(FAILED)
        }

        *lock(&END) = Some(end);
        let (count, words) = c_arguments();
        // SAFETY: the handler is a plain function. `main` is the one that the compiler writes for
        // libtest, which needs only std's own constructor, and that has run.
        finish(unsafe { if libc::atexit(on_exit) == 0 { main(count, words) } else { FAILED } })
    }
}
