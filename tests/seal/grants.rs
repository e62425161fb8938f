//! Each kind of grant, and how far a grant reaches.

use std::net::TcpListener;
use std::process::Command;

use rstest::rstest;

use crate::scene::{KEY, KEY_VARIABLE, Scene};
use crate::support::network::{OTHER_MACHINE, in_private_network, on_other_machine};
use crate::support::{book, run};

/// Without the grant neither a sealed nor a guarded test gets there, and with it both do.
#[track_caller]
fn opens(scene: &Scene, key: &str, value: &str) {
    let tests = [("ledger::live_read", "live_read"), ("guarded::named", "named")];
    for (test, who) in tests {
        scene.all_missed(&scene.sealed(&["--exact", test]), who);
    }
    scene.configure(&format!(
        "[[grant]]\ntests = ['ledger::live_*', 'guarded::named']\nreason = 'a test'\n{key} = ['{value}']"
    ));
    for (test, who) in tests {
        scene.all_reached(scene.sealed(&["--exact", test]).passed().never_says("refused"), who);
    }
    scene.all_missed(&scene.sealed(&["--exact", "ledger::offline"]), "offline");
    scene.all_missed(&scene.sealed(&["--exact", "guarded::other"]), "other");
}

#[test]
fn a_variable() {
    let mut scene = Scene::new();
    scene.attempt("env", KEY_VARIABLE);
    opens(&scene, "env", KEY_VARIABLE);
}

#[rstest]
#[case::a_home_file_to_read("read", "home/.config/acme/key", "~/.config/acme/key")]
#[case::a_home_folder_to_read("read", "home/.config/acme/key", "~/.config")]
#[case::a_credential_file_to_read("read", "package/.env", ".env")]
#[case::a_file_to_write("write", "home/notes/today", "~/notes/today")]
#[case::a_folder_to_write("write", "home/notes/today", "../home/notes")]
fn a_path(#[case] kind: &str, #[case] file: &str, #[case] granted: &str) {
    let mut scene = Scene::new();
    scene.file(kind, file);
    opens(&scene, kind, granted);
}

#[test]
fn a_grant_opens_nothing_beside_what_it_names() {
    let mut scene = Scene::new();
    scene.file("write", "home/keys/readable");
    scene.file("read", "home/keys/readable-too");
    scene.file("write", "home/notes/neighbour");
    scene.lab.write("home/notes/today", "");
    scene.configure("[[grant]]\nreason = 'r'\nread = '~/keys/readable'\nwrite = '~/notes/today'");
    scene.all_missed(&scene.sealed(&["--exact", "ledger::offline"]), "offline");
    scene.all_missed(scene.sealed(&["--exact", "guarded::named"]).failed(), "named");
    scene.all_reached(&scene.unsealed(), "plain");
}

#[test]
fn a_unix_socket() {
    let mut scene = Scene::new();
    let path = scene.socket("production/ssh.sock");
    opens(&scene, "connect", &path);
}

fn server_on_other_machine(host: &str) -> (Scene, String) {
    let mut scene = Scene::new();
    let listener = on_other_machine(|| TcpListener::bind((OTHER_MACHINE, 0)).unwrap());
    let address = scene.server(listener, host);
    (scene, address)
}

#[test]
fn an_address() {
    in_private_network(&["sealed"], || {
        let (scene, address) = server_on_other_machine(OTHER_MACHINE);
        opens(&scene, "connect", &address);
    });
}

#[test]
fn a_host_name() {
    in_private_network(&["sealed"], || {
        // The private network has a name server that only this test answers for.
        let socket = on_other_machine(|| std::net::UdpSocket::bind((OTHER_MACHINE, 53)).unwrap());
        std::thread::spawn(move || serve_names(&socket));
        run(Command::new("getent").args(["ahostsv4", "ledger.staging.test"])).says(OTHER_MACHINE);
        let (scene, address) = server_on_other_machine("ledger.staging.test");
        opens(&scene, "connect", &address);
    });
}

/// Every name is the other machine's.
fn serve_names(socket: &std::net::UdpSocket) {
    use simple_dns::{CLASS, Packet, ResourceRecord, TYPE, rdata::RData};
    let mut buffer = [0; 512];
    while let Ok((length, asker)) = socket.recv_from(&mut buffer) {
        let mut reply = Packet::parse(&buffer[..length]).unwrap().into_reply();
        let question = reply.questions[0].clone();
        if question.qtype == TYPE::A.into() {
            let address = RData::A(OTHER_MACHINE.parse::<std::net::Ipv4Addr>().unwrap().into());
            reply.answers.push(ResourceRecord::new(question.qname, CLASS::IN, 0, address));
        }
        reply.set_flags(simple_dns::PacketFlag::RECURSION_AVAILABLE);
        socket.send_to(&reply.build_bytes_vec().unwrap(), asker).unwrap();
    }
}

#[test]
fn a_mail_port() {
    in_private_network(&["sealed"], || {
        let mut scene = Scene::new();
        let address = scene.server(TcpListener::bind("127.0.0.1:1025").unwrap(), "127.0.0.1");
        opens(&scene, "connect", &address);
    });
}

#[rstest]
#[case::left_out_it_reaches_all("", &["ledger"], true)]
#[case::all_are_named("tests = 'ledger::*'", &["ledger"], true)]
#[case::by_their_binary("tests = 'sealed::ledger::*'", &["ledger"], true)]
#[case::by_another_binary("tests = 'other::ledger::*'", &["ledger"], false)]
#[case::only_some_are_named("tests = 'ledger::live_*'", &["ledger"], false)]
#[case::the_others_are_filtered_out("tests = 'ledger::live_*'", &["live"], true)]
#[case::the_others_are_skipped("tests = 'ledger::live_*'", &["ledger", "--skip", "offline"], true)]
#[case::an_ignored_one_joins("tests = '*live_*'", &["ledger", "--skip=offline", "--include-ignored"], false)]
#[case::alone("tests = '*live_read'", &["--exact", "ledger::live_read"], true)]
#[case::beside_one_other("tests = '*live_read'", &["--exact", "ledger::live_read", "ledger::offline"], false)]
#[case::beside_guarded_tests("tests = '*live_read'", &["live_read", "guarded"], true)]
#[case::among_other_flags("tests = '*live_*'", &["--test-threads", "1", "--format", "terse", "live"], true)]
fn plain_tests_get_a_grant_only_if_all_in_their_process_do(
    #[case] tests: &str,
    #[case] args: &[&str],
    #[case] is_granted: bool,
) {
    let mut scene = Scene::new();
    scene.attempt("env", KEY_VARIABLE);
    scene.configure(&format!("[[grant]]\n{tests}\nreason = 'a test'\nenv = '{KEY_VARIABLE}'"));
    let ran = scene.sealed(args);
    ran.passed().never_says("named reached");
    if is_granted {
        scene.all_reached(&ran, "live_read");
    } else {
        scene.all_missed(ran.never_says(" reached "), "live_read");
    }
}

#[test]
fn a_guarded_tests_grant_stays_out_of_the_tests_around_it() {
    let mut scene = Scene::new();
    scene.attempt("env", KEY_VARIABLE);
    scene
        .configure(&format!("[[grant]]\ntests = '*::named'\nreason = 'r'\nenv = '{KEY_VARIABLE}'"));
    let ran = scene.sealed(&["guarded", "ledger", "--test-threads=1"]);
    scene.all_reached(ran.passed(), "named");
    scene.all_missed(&ran, "other");
    scene.all_missed(&ran, "offline");
}

#[test]
fn a_granted_change_to_an_audited_source_still_fails_the_run() {
    let mut scene = Scene::new();
    scene.file("write", "production/ledger.csv");
    scene.configure(
        "[[audit]]\nname = 'books'\ndir = '../production'\n[[grant]]\nreason = 'r'\nwrite = '../production'",
    );
    let ran = scene.sealed(&["--exact", "ledger::offline"]);
    scene.all_reached(ran.has_status(1).says("ledger.csv").never_says("unchanged"), "offline");
}

#[test]
fn the_books_configuration_grants_what_it_says() {
    let mut scene = Scene::new();
    scene.attempt("env", "STAGING_DATABASE_URL");
    scene.file("read", "home/.config/acme/staging.pem");
    scene.lab.write("package/data/exports/march.csv", "");
    scene.configure(&std::fs::read_to_string(book::example("seal/dry-test.toml")).unwrap());
    let url = format!("postgres://app:{KEY}@staging.test/app");
    let ran = |test| scene.run(scene.lab.test("sealed", test).env("STAGING_DATABASE_URL", &url));
    scene.all_reached(ran("ledger::live_read").passed().says("exports unchanged"), "live_read");
    scene.all_missed(&ran("ledger::offline"), "offline");
}
