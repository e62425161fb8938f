//! The real environment under the seal, the command and the attribute.

use rstest::rstest;

use crate::support::{CASES, Lab, case_name, run, subject};
use crate::{GUARDED, KEY, PLAIN, SAYS_IF_KEY, Way};

#[rstest]
fn a_dry_run_switch_arrives(#[values(Way::Run, Way::Seal, PLAIN, GUARDED)] way: Way) {
    let lab = Lab::new();
    let real = lab.write("production/real.txt", "real");
    lab.grant("write = '../production'");
    let script = format!(r#"[ "$DRY_RUN" = 1 ] || rm '{}'"#, real.display());
    run(way.script(&lab, &script).env("DRY_RUN", "1")).has_status(0);
    assert!(real.exists());
    run(way.script(&lab, &script).env_remove("DRY_RUN")).has_status(0);
    assert!(!real.exists());
}

#[test]
fn the_switch_check_passes_ordinary_variables_on() {
    let lab = Lab::new();
    let script =
        r#"[ "$REGION" = eu ] && case $MODE in dry) echo a;; live) touch ~/x;; *) false;; esac"#;
    let mut check = lab.dry_test(&["switch", "MODE", "--dry=dry", "--live=live", "--", "sh", "-c"]);
    run(check.arg(script).env("REGION", "eu").env("MODE", "live")).has_status(0);
}

#[rstest]
#[case::in_the_package("package/.cargo/config.toml", "[env]\nAPP_DB = 'scratch.db'")]
#[case::above_it(".cargo/config", "env.APP_DB = { value = 'scratch.db', force = true }")]
#[case::included("package/.cargo/config.toml", "include = ['../more.toml']")]
fn cargos_variables_reach_every_test(
    #[case] file: &str,
    #[case] config: &str,
    #[values(PLAIN, GUARDED)] way: Way,
) {
    let lab = Lab::new();
    lab.write(file, config);
    lab.write("package/more.toml", "[env]\nAPP_DB = 'scratch.db'");
    run(way.script(&lab, r#"echo "uses ${APP_DB:-prod.db}""#).env("APP_DB", "scratch.db"))
        .passed()
        .says("uses scratch.db");
}

#[test]
fn cargos_variables_reach_a_guarded_test_inside_the_seal() {
    let lab = Lab::new();
    lab.write("package/.cargo/config.toml", "[env]\nAPP_DB = 'scratch.db'");
    lab.write("package/script.sh", r#"echo "uses ${APP_DB:-prod.db}""#);
    let mut sealed = lab.dry_test(&["seal", "--", "env", "APP_DB=scratch.db"]);
    sealed.arg(subject(CASES)).args(["--exact", "--nocapture", &case_name("guarded")]);
    run(&mut sealed).passed().says("uses scratch.db");
}

#[test]
fn a_guarded_test_sees_the_defaults_but_no_other_ordinary_variable() {
    let lab = Lab::new();
    lab.write("package/dry-test.toml", "[defaults]\nenv = { MODE = 'dry', OUT = '{workspace}' }");
    let script = r#"[ "$OUT" = "$(pwd)" ] && echo "[$MODE] [$REGION]""#;
    run(GUARDED.script(&lab, script).env("REGION", "eu").env("MODE", "live"))
        .passed()
        .says("[dry] []");
}

#[rstest]
fn secrets_and_detours_do_not_arrive(#[values(Way::Run, Way::Seal, PLAIN)] way: Way) {
    let lab = Lab::new();
    lab.write("package/dry-test.toml", "[defaults]\nwithhold = ['ACME_*']");
    let unset = ["BILLING_KEY", "ACME_DOOR", "GIT_DIR", "https_proxy", "XDG_CONFIG_HOME"];
    let script = format!(
        "env | {SAYS_IF_KEY}; echo \"[{}] $SKIP_AUTH ${{DATABASE_URL#*@}}\"",
        unset.map(|name| format!("${{{name}+set}}")).concat()
    );
    let ran = |way: Way| {
        let mut command = way.script(&lab, &script);
        command.envs(unset.map(|name| (name, KEY))).env("SKIP_AUTH", "1");
        run(command.env("DATABASE_URL", format!("postgres://app:{KEY}@staging.test/app")))
    };
    ran(Way::Unguarded).says("got the key");
    ran(way).has_status(0).says("no key\n[] 1 staging.test/app");
}

#[test]
fn the_decoy_in_a_url_is_traced() {
    let lab = Lab::new();
    let mut command = Way::Run.script(&lab, r#"echo "$DATABASE_URL" > ~/saved"#);
    run(command.env("DATABASE_URL", format!("postgres://app:{KEY}@db.test/app")))
        .has_status(1)
        .says("carried the decoy DATABASE_URL");
}

#[rstest]
fn xdg_folders_follow_a_moved_home(#[values(Way::Run, PLAIN, GUARDED)] way: Way) {
    let lab = Lab::new();
    let script = r#"HOME=/moved; echo "in ${XDG_CONFIG_HOME:-$HOME/.config} ${XDG_CACHE_HOME-}.""#;
    run(way.script(&lab, script).env("XDG_CONFIG_HOME", lab.path("home/.config")))
        .has_status(0)
        .says("in /moved/.config .");
}

#[rstest]
fn only_a_failing_run_names_what_was_withheld(#[values(Way::Run, Way::Seal, GUARDED)] way: Way) {
    let lab = Lab::new();
    let ran = |script| {
        let mut command = way.script(&lab, script);
        command.env("A_BILLING_KEY", KEY).env("A_URL", format!("redis://:{KEY}@db.test"));
        run(&mut command)
    };
    ran("true").never_says("withheld");
    ran("false").says("withheld: A_BILLING_KEY, A_URL").never_says(KEY);
}

#[test]
fn a_failing_test_names_the_ordinary_variable_that_it_missed() {
    let lab = Lab::new();
    let mut test = lab.case("misses_a_variable");
    run(test.env("APP_REGION", "eu-north").env("APP_COLOUR", "red"))
        .failed()
        .says("withheld: APP_REGION")
        .never_says("APP_COLOUR")
        .never_says("eu-north");
}
