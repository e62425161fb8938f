//! A private network for tests that dial host names or addresses off loopback, so that even a broken
//! guard reaches nothing real.

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;
use std::{env, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{run, skip, subject, subject_variable};

/// The only other machine. It is the default route and the name server, and runs nothing until a
/// test starts something with [`on_other_machine`].
pub const OTHER_MACHINE: &str = "192.0.2.2";
pub const OTHER_MACHINE_V6: &str = "2001:db8::2";

const INSIDE: &str = "DRY_TEST_IN_PRIVATE_NETWORK";

const SET_UP: &str = r#"
set -e
PATH="$PATH:/usr/sbin:/sbin"
resolver=$(readlink -m /etc/resolv.conf)
mount -t tmpfs private /run
case "$resolver" in /run/*) mkdir -p "${resolver%/*}" && touch "$resolver" ;; esac
echo 'nameserver 192.0.2.2' > /run/resolver
mount --bind /run/resolver "$resolver"
ip netns add other
ip -batch - <<END
link set lo up
link add near type veth peer name far netns other
address add 192.0.2.1/24 dev near
address add 2001:db8::1/64 dev near nodad
link set near up
route add default via 192.0.2.2
END
ip -netns other -batch - <<END
link set lo up
address add 192.0.2.2/24 dev far
address add 2001:db8::2/64 dev far nodad
link set far up
END
exec "$@"
"#;

fn entering() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-root-user", "--net", "--mount", "sh", "-c", SET_UP, "sh"]);
    command
}

/// Runs the calling test again in a network of its own, and `body` only there. `subjects` are
/// built first, since cargo has no network inside.
pub fn in_private_network(subjects: &[&str], body: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return body();
    }
    static IS_POSSIBLE: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    if !IS_POSSIBLE
        .get_or_init(|| entering().arg("true").output().is_ok_and(|output| output.status.success()))
    {
        return skip("a network namespace (user namespaces, unshare and ip)");
    }
    let mut command = entering();
    command.arg(env::current_exe().unwrap()).args([
        "--exact",
        thread::current().name().unwrap(),
        "--include-ignored",
        "--nocapture",
    ]);
    command
        .env(INSIDE, "1")
        .envs(subjects.iter().map(|name| (subject_variable(name), subject(name))));
    let ran = run(&mut command);
    ran.passed()
        .text
        .lines()
        .filter_map(|line| line.split_once(": it needs "))
        .for_each(|(_, needs)| skip(needs));
}

/// Sockets that `make` makes belong to the other machine.
pub fn on_other_machine<T: Send>(make: impl FnOnce() -> T + Send) -> T {
    let network = File::open("/run/netns/other").unwrap();
    thread::scope(|scope| {
        let moved = scope.spawn(|| {
            move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
            make()
        });
        moved.join().unwrap()
    })
}
