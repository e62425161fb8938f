//! What dry-test does before `main`.

use crate::compile;
use crate::support::{Lab, run};

#[test]
fn arguments_are_known_where_constructors_get_none() {
    for test in ["a_stub_gets_its_arguments", "a_later_constructor_gets_the_arguments"] {
        run(&mut Lab::new().test("signal_cases", test)).passed();
    }
}

#[test]
fn a_thread_from_before_main_is_an_error_that_names_it() {
    let lab = Lab::new();
    let source = "#define _GNU_SOURCE\n#include <pthread.h>\n#include <unistd.h>\n\
        void *rest(void *unused) { for (;;) pause(); }\n\
        __attribute__((constructor)) void start() {\n\
        pthread_t it; pthread_create(&it, 0, rest, 0); pthread_setname_np(it, \"profiler\"); }";
    let library = compile(&lab, "early.so", source, &["-shared", "-fPIC"]);
    let test = lab.test("signal_cases", "guarded_and_untraced");
    for mut command in [test, lab.dry_test(&["run", "--", "true"])] {
        run(&mut command).has_status(0);
        run(command.env("LD_PRELOAD", &library))
            .has_status(2)
            .says("profiler")
            .says("before `main`");
    }
}
