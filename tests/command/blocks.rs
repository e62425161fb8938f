//! `dry-test blocks`.

use crate::guarded;
use crate::support::{Lab, run};

#[test]
fn it_names_what_is_denied_and_granted_and_shows_no_value() {
    let lab = Lab::new();
    lab.write("package/.env.local", "KEY=made-up-in-a-file");
    lab.write("package/.env.example", "");
    let (agent, cluster) = (lab.write("production/ssh.sock", ""), lab.write("production/kube", ""));
    lab.write(
        "package/dry-test.toml",
        "[[grant]]\ntests = 'ledger::*'\nreason = \"reads\\nstaging\"\nenv = 'STAGING_URL'\n\
         read = '~/key'\nquery = 'colony'\nwrite = 'out'\nconnect = ['[::1]:5433', 'db.staging.test:1']\n\
         [[audit]]\nname = 'colony'\npostgres = 'env:AUDIT_URL'",
    );
    let mut command = lab.dry_test(&["blocks"]);
    command.env("BILLING_KEY", "made-up-in-a-variable").env("RUST_LOG", "debug");
    command.env("AUDIT_URL", "postgres://made-up-user:made-up-password@db.acme.test/colony");
    let ran = run(command.env("SSH_AUTH_SOCK", &agent).env("KUBECONFIG", &cluster));
    ran.has_status(0).never_says("made-up").never_says("RUST_LOG").never_says("./.env.example");
    let [home, agent, cluster] =
        [lab.path("home"), agent, cluster].map(|it| format!("  {}\n", it.display()));
    for listed in [
        "BILLING_KEY",
        &home,
        &agent,
        &cluster,
        "  ./.env.local\n",
        "mail ports 25, 465, 587, 1025, 2525",
        "colony: $AUDIT_URL, db.acme.test:5432",
        "CARGO_TARGET_TMPDIR",
        "  ledger::*: reads\\nstaging\n    env      STAGING_URL\n    read     ~/key\n    \
         query    colony\n    write    ./out\n    connect  [::1]:5433, db.staging.test:1\n",
    ] {
        ran.says(listed);
    }
}

#[test]
fn every_variable_is_either_listed_or_seen() {
    let lab = Lab::new();
    let blocks = run(&mut lab.dry_test(&["blocks"]));
    let withheld = blocks.text.split("\n\n").next().unwrap().split_once('\n').unwrap().1;
    let withheld: Vec<_> = withheld.split(',').map(str::trim).collect();
    let seen = run(&mut guarded(&lab, &[], "tr '\\0' '\\n' < /proc/$$/environ"));
    let removed = ["RUST_BACKTRACE", "RUST_TEST_NOCAPTURE", "CLICOLOR_FORCE"];
    // These are given other values.
    let is_replaced =
        |name: &str| name.contains("_CA") || name.contains("SSL") || name.starts_with("PYTHON");
    for (name, _) in
        std::env::vars().filter(|(name, _)| !removed.contains(&&**name) && !is_replaced(name))
    {
        let is_seen = seen.text.lines().any(|line| line.starts_with(&format!("{name}=")));
        assert_ne!(is_seen, withheld.contains(&&*name), "{name}");
    }
}
