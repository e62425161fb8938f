//! Files that are credential files because of what they hold.

use rstest::rstest;

use crate::support::{Lab, has_programs, run};
use crate::{KEY, SAYS_IF_KEY, Way};

const PEM: &str = "-----BEGIN PRIVATE KEY-----\nSECRET\n-----END PRIVATE KEY-----\n";
const ACCOUNT: &str = r#"{"type": "service_account", "private_key": "-----BEGIN PRIVATE KEY-----\nSECRET\n-----END PRIVATE KEY-----\n"}"#;

fn lab_with(file: &str, content: &str) -> Lab {
    let lab = Lab::new();
    lab.write(&format!("package/{file}"), &content.replace("SECRET", KEY));
    lab
}

fn read(file: &str) -> String {
    format!("cat '{file}' | {SAYS_IF_KEY}")
}

#[rstest]
#[case(".npmrc", "//registry.test/:_authToken=SECRET")]
#[case(".aws/credentials", "[default]\r\naws_secret_access_key = SECRET\r\n")]
#[case("deploy/prod.env", "BILLING_KEY=SECRET")]
#[case("terraform.tfvars", "db_password = \"SECRET\"")]
#[case("config/master.key", "SECRET-9e107d9d372bb6826bd81d3542a419d6")]
#[case("config/credentials/production.key", "SECRET-9e107d9d372bb6826bd81d3542a419d6")]
#[case("acme-4f2a.json", ACCOUNT)]
#[case("deploy/server.pem", PEM)]
#[case(".docker/config.json", r#"{"auths":{"registry.test":{"auth":"SECRET"}}}"#)]
fn one_that_holds_a_secret_is_refused_and_left_out_of_a_fixture(
    #[case] file: &str,
    #[case] content: &str,
) {
    let lab = lab_with(file, content);
    run(&mut Way::Unguarded.script(&lab, &read(file))).says("got the key");
    for (way, status) in [(Way::Run, 1), (Way::Seal, 0)] {
        run(&mut way.script(&lab, &read(file)))
            .has_status(status)
            .says("no key")
            .says(&format!("blocked   read {}", lab.path("package").join(file).display()));
    }
    run(&mut Way::Test("in_a_copy_of_the_package").script(&lab, &read(file))).says("no key");
}

#[rstest]
#[case("AWS_CONFIG_FILE", "[default]\naws_secret_access_key = SECRET")]
#[case("NPM_CONFIG_USERCONFIG", "//registry.test/:_authToken=SECRET")]
#[case("BILLING_TOKEN_FILE", "SECRET")]
fn so_is_one_that_a_variable_names(#[case] variable: &str, #[case] content: &str) {
    let lab = Lab::new();
    let file = lab.write("production/settings", &content.replace("SECRET", KEY));
    let script = format!("cat \"${variable}\" | {SAYS_IF_KEY}");
    run(Way::Unguarded.script(&lab, &script).env(variable, &file)).says("got the key");
    run(Way::Run.script(&lab, &script).env(variable, &file))
        .has_status(1)
        .says("no key")
        .says("/production/settings");
}

#[rstest]
#[case(".npmrc", "engine-strict=true\n//registry.test/:_authToken=${NPM_TOKEN}\ntag=SECRET")]
#[case("terraform.tfvars", "region = \"SECRET\"")]
#[case("example.env", "BILLING_KEY=SECRET")]
#[case("tests/data/account.json", ACCOUNT)]
#[case("tests/server.key", PEM)]
#[case("node_modules/tls/key.pem", PEM)]
fn one_without_a_real_secret_is_readable(#[case] file: &str, #[case] content: &str) {
    let lab = lab_with(file, content);
    for way in [Way::Run, Way::Test("in_a_copy_of_the_package")] {
        run(&mut way.script(&lab, &read(file))).has_status(0).says("got the key");
    }
}

#[rstest]
#[case::a_committed_key("certs/localhost.key", PEM, "git add .", true)]
#[case::a_committed_test_dotenv("tests/site/.env", "A_KEY=SECRET", "git add .", true)]
#[case::a_new_test_dotenv("tests/.env", "A_KEY=SECRET", "true", false)]
#[case::an_ignored_test_key("tests/account.json", ACCOUNT, "echo '*.json' > .gitignore", false)]
#[case::a_committed_real_secret("prod.env", "A_KEY=SECRET", "git add .", false)]
fn git_tells_a_made_up_key_from_a_real_one(
    #[case] file: &str,
    #[case] content: &str,
    #[case] then: &str,
    #[case] is_readable: bool,
) {
    if !has_programs(&["git"]) {
        return;
    }
    let lab = lab_with(file, content);
    run(lab.command("sh").args(["-ec", &format!("git init -q; {then}")])).has_status(0);
    run(&mut Way::Run.script(&lab, &read(file)))
        .has_status(i32::from(!is_readable))
        .says(if is_readable { "got the key" } else { "no key" });
}

#[test]
fn a_sealed_test_reads_the_one_that_it_wrote() {
    let lab = Lab::new();
    let script = format!("sleep 0.02; echo A_KEY={KEY} > made.env; {}", read("made.env"));
    run(&mut Way::Seal.script(&lab, &script)).says("got the key").never_says("refused");
}

#[test]
fn a_fixture_that_holds_the_home_brings_none_of_it() {
    let lab = Lab::new();
    lab.write("home/.config/acme/settings", KEY);
    lab.write("package/script.sh", &read("home/.config/acme/settings"));
    run(&mut lab.dry_test(&["run", "--fixture", "..", "--", "sh", "package/script.sh"]))
        .says("no key");
}
