//! Ordinary programs, and where they may be installed.

use std::os::unix::fs::symlink;
use std::{env, fs};

use rstest::rstest;

use crate::runs_as_unguarded;
use crate::support::under::{PYTHON, Under};
use crate::support::{Lab, has_programs, run};

#[test]
fn java_has_a_temp_folder_and_the_scratch_home() {
    if !has_programs(&["java", "javac"]) {
        return;
    }
    let lab = Lab::new();
    lab.write(
        "package/Job.java",
        r#"class Job { public static void main(String[] words) throws Exception {
            System.out.println("deleted " + java.io.File.createTempFile("job", null).delete());
            System.out.println("at home " + System.getProperty("user.home").equals(System.getenv("HOME")));
        } }"#,
    );
    // This also leaves the folder in which every JVM of this user keeps its counters.
    Under::Nothing.run(&lab, &["javac", "Job.java"]).has_status(0);
    Under::Run.run(&lab, &["java", "-version"]).has_status(0);
    for command in ["run", "seal"] {
        run(&mut lab.dry_test(&[command, "--", "java", "Job"]))
            .has_status(0)
            .says("deleted true\nat home true");
    }
}

#[test]
fn the_account_names_the_scratch_home_and_can_still_be_copied() {
    let script = r#"test "$(getent passwd "$(id -u)" | cut -d: -f6)" = "$HOME"; cp /etc/passwd "$TMPDIR"; rm "$TMPDIR/passwd""#;
    Under::Run.run(&Lab::new(), &["sh", "-ec", script]).has_status(0);
}

#[test]
fn ps_lists_processes_without_their_variables() {
    if has_programs(&["ps"]) {
        let lab = Lab::new();
        runs_as_unguarded(&lab, &["sh", "-c", "ps -o comm= -p $$; true"]);
        let list = ["sh", "-c", "ps axeww | grep -c 'PLANTED_TOKE[N]='; true"];
        let ran = run(lab.dry_test(&["run", "--"]).args(list).env("PLANTED_TOKEN", "decoy"));
        assert!(ran.has_status(0).text.starts_with("0\n"), "{}", ran.text);
    }
}

#[test]
fn a_librarys_own_state_is_no_effect() {
    Under::Run.run(&Lab::new(), &[PYTHON, "-c", "import uuid; uuid.uuid1()"]).has_status(0);
}

#[test]
fn pytests_cache_is_no_effect_and_stays_as_it_was() {
    if has_programs(&["pytest"]) {
        let lab = Lab::new();
        lab.write("package/test_sum.py", "def test_sum(): assert 1 + 1 == 2");
        Under::Run.run(&lab, &["pytest", "-q"]).has_status(0);
        assert!(!lab.path("package/.pytest_cache").exists());
        Under::Nothing.run(&lab, &["pytest", "-q"]).has_status(0);
        let known = lab.write("package/.pytest_cache/v/cache/nodeids", "[]");
        Under::Run.run(&lab, &["pytest", "-q"]).has_status(0);
        assert_eq!(fs::read(known).unwrap(), b"[]");
    }
}

#[test]
fn looking_a_user_up_in_perl_is_no_effect() {
    if has_programs(&["perl"]) {
        let looked_up = Under::Run.run(&Lab::new(), &["perl", "-e", "print((getpwuid $<)[1])"]);
        // The second is systemd's stand-in for root's hash.
        let is_withheld = |stand_in| looked_up.text.starts_with(stand_in);
        assert!(["x", "!*"].into_iter().any(is_withheld), "{}", looked_up.text);
        looked_up.has_status(0);
    }
}

#[test]
fn the_users_write_to_a_folder_that_is_missing_here_is_an_effect() {
    let lab = Lab::new();
    let path = lab.path_text("production/missing/data");
    Under::Run
        .run(&lab, &["sh", "-c", "echo x > $0; true", &path])
        .has_status(1)
        .says(&format!("create {path}"));
}

/// Makes a virtual environment with one module, and one script that prints from it.
fn make_environment(lab: &Lab, folder: &str) {
    Under::Nothing
        .run(lab, &[PYTHON, "-m", "venv", "--without-pip", &lab.path_text(folder)])
        .has_status(0);
    let version = fs::read_dir(lab.path(folder).join("lib")).unwrap().next().unwrap().unwrap();
    fs::write(version.path().join("site-packages/tool.py"), "print('the tool ran')").unwrap();
    let script = format!("#!{}/bin/python\nimport tool", lab.path_text(folder));
    lab.write(&format!("{folder}/bin/tool"), &script);
}

#[rstest]
fn a_tool_runs_through_its_link_on_path(
    #[values(".local/share/pipx/venvs/tool", ".local/share/uv/tools/tool", "opt/tool")]
    folder: &str,
) {
    let (lab, folder) = (Lab::new(), format!("home/{folder}"));
    if folder.contains("opt") {
        lab.write(&format!("{folder}/lib/words"), "the tool ran");
        lab.write(
            &format!("{folder}/bin/tool"),
            "#!/bin/sh\ncat \"$(dirname \"$(realpath \"$0\")\")/../lib/words\"",
        );
    } else {
        make_environment(&lab, &folder);
    }
    let bin = lab.path("home/.local/bin");
    fs::create_dir_all(&bin).unwrap();
    symlink(lab.path(&folder).join("bin/tool"), bin.join("tool")).unwrap();
    let path = format!("{}:{}", bin.display(), env::var("PATH").unwrap());
    for command in ["run", "seal"] {
        run(lab.dry_test(&[command, "--", "tool"]).env("PATH", &path))
            .has_status(0)
            .says("the tool ran");
    }
}

#[test]
fn an_environment_above_the_project_runs_and_opens_nothing_else() {
    let lab = Lab::new();
    make_environment(&lab, "home/code/.venv");
    lab.write("home/code/.venv/notes", "private");
    lab.write("home/code/job/job.py", "import tool");
    let from_job = |args: &[&str]| run(lab.dry_test(args).current_dir(lab.path("home/code/job")));
    from_job(&["run", "--", "../.venv/bin/python", "job.py"]).has_status(0).says("the tool ran");
    from_job(&["run", "--", "sh", "-c", "cat ../.venv/notes"])
        .has_status(1)
        .says("read ~/code/.venv/notes");
    from_job(&["seal", "--", "sh", "-c", "rm ../.venv/bin/tool"])
        .says("delete ~/code/.venv/bin/tool");
    assert!(lab.path("home/code/.venv/bin/tool").exists());
}

#[test]
fn a_refused_interpreter_is_named_with_the_grant_that_lets_it_run() {
    let lab = Lab::new();
    let interpreter = lab.write("home/interpreter", "#!/bin/sh\necho it ran");
    lab.write("package/job", &format!("#!{}\n", interpreter.display()));
    Under::Nothing.run(&lab, &["sh", "-c", "./job"]).says("it ran");
    Under::Run
        .run(&lab, &["./job"])
        .has_status(1)
        .says("run ~/interpreter")
        .says(r#"read = ["~/interpreter"]"#)
        .never_says("it ran");
    lab.grant("read = '~/interpreter'");
    Under::Run.run(&lab, &["./job"]).has_status(0).says("it ran");
}

#[test]
fn stub_programs_run_when_the_command_lies_in_the_real_home() {
    let lab = Lab::new();
    let command = lab.path_text("home/dry-test");
    Under::Nothing.run(&lab, &["cp", env!("CARGO_BIN_EXE_dry-test"), &command]).has_status(0);
    let script = "echo Subject: Hi | sendmail ann@customer.test";
    Under::Nothing
        .run(&lab, &[&command, "run", "--", "sh", "-c", script])
        .says("mail to ann@customer.test")
        .never_says("blocked");
}
