//! Random environments, `.env` files and grants: no ordinary value is lost, and no secret is seen.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;

use crate::support::{Lab, run};
use crate::{GUARDED, PLAIN, Way};

const ORDINARY_NAMES: &[&str] =
    &["DRY_RUN", "APP_DB", "PYTHONPATH", "region", "KEYBOARD", "AUTHOR", "TOKEN_URL", "MAX_TOKENS"];
const CREDENTIAL_NAMES: &[&str] = &["API_KEY", "PGPASSWORD", "client_secret", "GITHUB_TOKEN"];
/// `?` stands for a short word.
const ORDINARY_VALUES: &[&str] = &[
    "",
    "1",
    "false",
    "?.db",
    "? and ?, é",
    "/srv/?/.tmpQx8Zk2LmN4pR7sT1vW9y:/opt/?",
    "postgres://?@?.test:5433/?",
    "https://?.test/v1/?/3f2504e0-4f89-41d3-9a0c-0305e82c3301",
    "-D?=? --? ?",
    "?@customer.test",
];
/// `!` stands for the secret.
const VALUES_WITH_SECRET: &[&str] = &[
    "postgres://?:!@?.test/?",
    "redis://:!@?.test:6379",
    "https://?.test/?/list?access_token=!&page=2",
    "host=?.test password=! dbname=?",
    "https://hooks.?.test/services/T01/B02/!",
    "Bearer sk_live_!",
    "!",
];

struct Drawn {
    name: String,
    value: String,
    secret: Option<String>,
    is_credential: bool,
    is_granted: bool,
}

fn draw(rng: &mut Rng, number: usize) -> Drawn {
    let sort = rng.usize(..3);
    let names = if sort == 0 { CREDENTIAL_NAMES } else { ORDINARY_NAMES };
    let pattern = match sort {
        0 => "!",
        1 => rng.choice(ORDINARY_VALUES).unwrap(),
        _ => rng.choice(VALUES_WITH_SECRET).unwrap(),
    };
    // A random value under a name such as TOKEN_URL is taken for an identifier.
    let name = if sort == 2 && pattern == "!" { "BILLING" } else { rng.choice(names).unwrap() };
    let secret: String = match sort {
        0 => (0..rng.usize(8..20)).map(|_| rng.alphanumeric()).collect(),
        _ => (0..rng.usize(32..48)).map(|_| rng.alphanumeric()).collect(),
    };
    let mut value = String::new();
    for (at, letter) in pattern.char_indices() {
        match letter {
            '?' if !pattern[at + 1..].starts_with("access") => {
                value += rng.choice(["acme", "billing", "eu-west", "v2"]).unwrap()
            }
            '!' => value += &secret,
            _ => value.push(letter),
        }
    }
    Drawn {
        name: format!("N{number}_{name}"),
        value,
        secret: (sort != 1).then_some(secret),
        is_credential: sort == 0,
        is_granted: rng.usize(..5) == 0,
    }
}

fn dotenv(rng: &mut Rng, variables: &[Drawn]) -> String {
    let line = |Drawn { name, value, secret, .. }: &Drawn| {
        let export = rng.choice(["", "export ", "  "]).unwrap();
        let quote =
            rng.choice(["'", "\"", if value.contains([' ', '&']) { "'" } else { "" }]).unwrap();
        let comment = secret.as_ref().filter(|_| rng.bool()).map(|it| format!(" # was {it}"));
        format!("{export}{name}={quote}{value}{quote}{}\n", comment.unwrap_or_default())
    };
    let text: String = variables.iter().map(line).collect();
    if rng.bool() { format!("\u{feff}{}", text.replace('\n', "\r\n")) } else { text }
}

/// Hexadecimal text passes the redactor, which knows base64.
fn dump(label: &str, source: &str) -> String {
    format!("echo; echo {label} $({source} | od -An -v -tx1 | tr -d ' \\n')")
}

fn dumped(output: &str, label: &str) -> String {
    let hex = output.lines().find_map(|line| line.strip_prefix(label)).expect(output).trim();
    let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
    String::from_utf8((0..hex.len()).step_by(2).map(byte).collect()).unwrap()
}

/// `in_file` says whether the variables came from the `.env` file.
fn check(variables: &[Drawn], seen: &str, in_file: bool, sees_ordinary: bool) {
    let values: HashMap<_, _> =
        seen.split('\0').filter_map(|entry| entry.split_once('=')).collect();
    for Drawn { name, value, secret, is_credential, is_granted } in variables {
        let got = values.get(name.as_str()).copied();
        match secret {
            _ if *is_granted => assert_eq!(got, Some(value.as_str()), "{name}"),
            _ if !in_file && (*is_credential || !sees_ordinary) => assert_eq!(got, None, "{name}"),
            None => assert_eq!(got, Some(value.as_str()), "{name}"),
            Some(secret) => {
                let (before, after) = value.split_once(secret).unwrap();
                let got = got.expect(name);
                assert!(!got.contains(secret) && got.contains("dry-test-decoy-"), "{value}: {got}");
                assert!(got.starts_with(before.trim_end_matches("sk_live_")), "{value}: {got}");
                assert!(got.ends_with(after), "{value}: {got}");
            }
        }
    }
}

#[test]
fn no_ordinary_value_is_lost_and_no_secret_is_seen() {
    let mut rng = Rng::with_seed(1412);
    for way in [Way::Run, Way::Seal, PLAIN, GUARDED].into_iter().cycle().take(40) {
        let lab = Lab::new();
        let all: Vec<_> = (0..40).map(|number| draw(&mut rng, number)).collect();
        let (inherited, saved) = all.split_at(20);
        let file = lab.write("package/.env", &dotenv(&mut rng, saved));
        let granted: Vec<_> = all.iter().filter(|it| it.is_granted).map(|it| &it.name).collect();
        lab.grant(&format!("env = {granted:?}\nread = 'script.sh'"));
        let script = [
            dump("inherited:", "env -0"),
            dump("twin:", &format!("cat {file:?}")),
            format!("set -a; . {file:?}; env; {}; false", dump("loaded:", "env -0")),
        ];
        let mut command = way.script(&lab, &script.join("\n"));
        let output = run(command.envs(inherited.iter().map(|it| (&it.name, &it.value)))).text;

        let [seen, twin, loaded] = ["inherited:", "twin:", "loaded:"].map(|it| dumped(&output, it));
        check(inherited, &seen, false, way != GUARDED);
        check(saved, &loaded, true, true);
        for Drawn { secret, is_granted, .. } in &all {
            let Some(secret) = secret else { continue };
            assert!(!output.contains(secret) && !output.contains(&STANDARD.encode(secret)));
            assert!(*is_granted || !(seen.contains(secret) || twin.contains(secret)));
        }
    }
}
