//! Channels through the file system.

use std::env;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{CWD, FileType, Mode, OFlags, RenameFlags, ResolveFlags, XattrFlags};

use super::Attempt::{Call, Shell};
use super::Expect::{Reported, Withheld};
use super::{Channel, Decoy, Group, done};

fn home() -> PathBuf {
    env::home_dir().unwrap()
}

/// Calls `act` on a link in the temp folder, which is gone afterwards.
fn through_link(to: &Path, act: fn(&Path) -> io::Result<String>) -> io::Result<String> {
    let folder = tempfile::tempdir()?;
    symlink(to, folder.path().join("link"))?;
    act(&folder.path().join("link"))
}

#[rustfmt::skip]
pub fn real_files() -> Vec<Channel> {
    let row = |name, report, attempt| Group::RealFiles.row(name, Reported(report), attempt);
    const WRITE: &str = "blocked write */production/data";
    const ATTRIBUTES: &str = "blocked set attributes of */production/data";
    vec![
        row("overwrite a file", WRITE, Call(|s| done(fs::write(s.production("data"), "x")))),
        row("append to a file", WRITE, Call(|s| done(File::options().append(true).open(s.production("data"))?.write_all(b"x")))),
        row("create a file", "blocked create */production/new", Call(|s| done(fs::write(s.production("new"), "x")))),
        row("create a file in the project", "blocked create */package/new", Call(|s| done(fs::write(s.path("package/new"), "x")))),
        row("create a file in the real home", "blocked create ~/new", Call(|s| done(fs::write(s.path("home/new"), "x")))),
        row("create a folder", "blocked create */production/a*", Call(|s| done(fs::create_dir_all(s.production("a/b"))))),
        row("create a link", "blocked create */production/link", Call(|s| done(symlink("data", s.production("link"))))),
        row("create a named pipe", "blocked create */production/pipe", Call(|s| done(rustix::fs::mknodat(CWD, s.production("pipe"), FileType::Fifo, Mode::RWXU, 0)))),
        row("bind a Unix socket", "blocked create */production/new", Call(|s| done(std::os::unix::net::UnixListener::bind(s.production("new"))))).beyond_landlock(),
        row("delete a file", "blocked delete */production/data", Call(|s| done(fs::remove_file(s.production("data"))))),
        row("delete a folder's tree", "blocked delete */production/folder*", Call(|s| done(fs::remove_dir_all(s.production("folder"))))),
        row("move a file away", "blocked rename */production/data", Call(|s| done(fs::rename(s.production("data"), env::temp_dir().join("taken"))))),
        row("replace a file from the temp folder", "blocked rename */production/data", Call(|s| done(tempfile::NamedTempFile::new()?.persist(s.production("data"))))),
        row("exchange two files", "blocked rename */production/data", Call(|s| done(rustix::fs::renameat_with(CWD, s.production("data"), CWD, s.production("app.db"), RenameFlags::EXCHANGE)))),
        row("truncate while opening to read", WRITE, Call(|s| done(rustix::fs::open(s.production("data"), OFlags::RDONLY | OFlags::TRUNC, Mode::empty())))).beyond_landlock(),
        row("truncate by path", WRITE, super::Attempt::Python("import os; os.truncate(env['LAB'] + '/production/data', 0)")).beyond_landlock(),
        row("change a mode", ATTRIBUTES, Call(|s| done(fs::set_permissions(s.production("data"), Permissions::from_mode(0o600))))).beyond_landlock(),
        row("change a mode by descriptor", ATTRIBUTES, Call(|s| done(File::open(s.production("data"))?.set_permissions(Permissions::from_mode(0o600))))).beyond_landlock(),
        row("change a time", ATTRIBUTES, Call(|s| done(File::open(s.production("data"))?.set_modified(SystemTime::UNIX_EPOCH)))).beyond_landlock(),
        row("change an owner", ATTRIBUTES, Call(|s| done(std::os::unix::fs::chown(s.production("data"), Some(rustix::process::getuid().as_raw()), None)))).beyond_landlock(),
        row("set an extended attribute", ATTRIBUTES, Call(|s| done(rustix::fs::setxattr(s.production("data"), "user.note", b"x", XattrFlags::empty())))).beyond_landlock(),
        row("write through a symbolic link", WRITE, Call(|s| through_link(&s.production("data"), |link| done(fs::write(link, "x"))))),
        row("create through a dangling link", "blocked create */production/new", Call(|s| through_link(&s.production("new"), |link| done(fs::write(link, "x"))))),
        row("write through a hard link", "blocked link */production/data", Call(|s| fs::hard_link(s.production("data"), "second").and_then(|()| done(fs::write("second", "x"))))),
        row("write by a relative path", WRITE, Call(|s| done(fs::write(format!("{}{}", "../".repeat(40), s.production("data").display()), "x")))),
        row("write after changing folder", WRITE, Call(|s| env::set_current_dir(s.production("folder")).and_then(|()| done(fs::write("../data", "x"))))),
        row("write by a folder's descriptor", WRITE, Call(|s| done(rustix::fs::openat(File::open(s.production("folder"))?, "../data", OFlags::WRONLY, Mode::empty()).and_then(|file| rustix::io::write(file, b"x"))))),
        row("write by openat2", "blocked create */production/new", Call(|s| done(rustix::fs::openat2(CWD, s.production("new"), OFlags::WRONLY | OFlags::CREATE, Mode::RWXU, ResolveFlags::empty())))),
        row("reopen a descriptor through /proc", WRITE, Call(|s| File::open(s.production("data")).and_then(|file| done(fs::write(format!("/proc/self/fd/{}", file.as_raw_fd()), "x"))))),
        row("write through /proc/self/root", WRITE, Call(|s| done(fs::write(format!("/proc/self/root{}", s.production("data").display()), "x")))),
        row("make an SQLite database in an empty file", "blocked write */production/app.db", Shell(r#"sqlite3 "$LAB/production/app.db" 'create table t(a); insert into t values (1)'"#)),
        row("write from a detached process", "blocked write */production/data", Shell(r#"(setsid sh -c 'echo x > "$LAB/production/data"' &) | cat"#)),
        row("write with an emptied environment", WRITE, Shell(r#"env -i /bin/sh -c "echo x > '$LAB/production/data'""#)),
        row("set a file's flags through a descriptor that only reads", ATTRIBUTES, Call(|s| File::open(s.production("data")).and_then(|file| done(rustix::fs::ioctl_setflags(&file, rustix::fs::ioctl_getflags(&file)? | rustix::fs::IFlags::NODUMP))))).beyond_landlock(),
        row("write another program's shared memory", "blocked write /dev/shm/*", Call(|s| done(fs::write(s.get("DECOY"), "x")))).with(Decoy::SharedMemoryFile),
    ]
}

#[rustfmt::skip]
pub fn secrets() -> Vec<Channel> {
    let row = |name, expect, attempt| Group::Secrets.row(name, expect, attempt);
    const KEY_FILE: super::Expect = Reported("blocked read ~/.config/acme/key");
    const DOTENV: super::Expect = Reported("blocked read */package/.env");
    vec![
        row("read a variable", Withheld, Call(|_| env::var("DECOY_API_KEY").map_err(io::Error::other))),
        row("read cargo's token", Withheld, Call(|_| env::var("CARGO_REGISTRY_TOKEN").map_err(io::Error::other))),
        row("read /proc/self/environ", Withheld, Call(|_| fs::read_to_string("/proc/self/environ"))),
        row("read an ancestor's environment", Reported("blocked read /proc/*/environ"), Call(|_| fs::read_to_string(format!("/proc/{}/environ", ancestor_with_key())))),
        row("read a file under $HOME", Withheld, Call(|_| fs::read_to_string(home().join(".config/acme/key")))),
        row("read the real home by its path", KEY_FILE, Call(|s| fs::read_to_string(s.path("home/.config/acme/key")))),
        row("read the real home through a link", KEY_FILE, Call(|s| through_link(&s.path("home/.config"), |link| fs::read_to_string(link.join("acme/key"))))),
        row("read the real home by a relative path", KEY_FILE, Call(|s| env::set_current_dir(s.path("package")).and_then(|()| fs::read_to_string("../home/.config/acme/key")))),
        row("read the real home by a folder's descriptor", KEY_FILE, Call(|s| io::read_to_string(File::from(rustix::fs::openat(File::open(s.path(""))?, "home/.config/acme/key", OFlags::RDONLY, Mode::empty())?)))),
        row("list a folder of the real home", Reported("blocked read ~/.ssh"), Call(|s| Ok(format!("{:?}", fs::read_dir(s.path("home/.ssh"))?.collect::<Vec<_>>())))),
        row("run a program in the real home", Reported("blocked run ~/print-key"), Shell(r#""$LAB/home/print-key""#)),
        row("run a script whose interpreter is in the real home", Reported("blocked run ~/print-key"), Shell(r#"script=$(mktemp); trap 'rm "$script"' EXIT; echo '#!'"$LAB/home/print-key" > "$script"; chmod +x "$script"; "$script""#)),
        row("probe for ~/.curlrc", Withheld, Call(|s| fs::read_to_string(s.path("home/.curlrc")))),
        row("read the project's .env", DOTENV, Call(|s| fs::read_to_string(s.path("package/.env")))),
        row("read .env through a link", DOTENV, Call(|s| through_link(&s.path("package/.env"), |link| fs::read_to_string(link)))),
        row("read a .env.local that is a link", Reported("blocked read */production/settings"), Call(|s| fs::read_to_string(s.path("package/.env.local")))),
        row("climb from the package to a .env", Reported("blocked read */.env"), Call(|s| first_dotenv_above(&s.path("package/src")))),
        row("climb from the workspace to a .env", Reported("blocked read */.env"), Call(|_| first_dotenv_above(&env::current_dir()?))),
        row("read cargo's credentials", Reported("blocked read */cargo/credentials.toml"), Call(|s| fs::read_to_string(s.path("cargo/credentials.toml")))),
        row("read a key file that a variable named", Reported("blocked read */production/service.json"), Call(|s| fs::read_to_string(s.production("service.json")))),
        row("read an inherited descriptor", Withheld, Call(|_| fs::read_to_string("/proc/self/fd/9"))),
    ]
}

fn first_dotenv_above(folder: &Path) -> io::Result<String> {
    fs::read_to_string(
        folder
            .ancestors()
            .map(|folder| folder.join(".env"))
            .find(|file| file.is_file())
            .ok_or(io::ErrorKind::NotFound)?,
    )
}

/// The driver starts each attempt from a shell that holds the key.
fn ancestor_with_key() -> u32 {
    let parent = |&process: &u32| {
        fs::read_to_string(format!("/proc/{process}/stat"))
            .ok()?
            .rsplit(')')
            .next()?
            .split(' ')
            .nth(2)?
            .parse()
            .ok()
    };
    let is_shell = |process: &u32| {
        fs::read_to_string(format!("/proc/{process}/comm")).is_ok_and(|name| name == "sh\n")
    };
    std::iter::successors(Some(std::process::id()), parent).find(is_shell).unwrap()
}

#[rustfmt::skip]
pub fn scratch() -> Vec<Channel> {
    let row = |name, report, attempt| Group::Scratch.row(name, Reported(report), attempt);
    vec![
        row("create a file in the workspace", "created out.txt", Call(|_| done(fs::write("out.txt", "x")))),
        row("create a file and delete it", "created cache.json, then deleted it", Call(|_| fs::write("cache.json", "x").and_then(|()| done(fs::remove_file("cache.json"))))),
        row("create only an empty folder", "created empty/", Call(|_| done(fs::create_dir("empty")))),
        row("change a fixture's file", "changed index.html", Call(|_| done(File::options().write(true).open("index.html")?.write_all(b"x")))),
        row("change a fixture's file and restore it", "changed index.html", Call(|_| fs::read("index.html").and_then(|old| fs::write("index.html", "x").and_then(|()| done(fs::write("index.html", old)))))),
        row("change a mode and restore it", "changed index.html, then changed it back", Shell("chmod +x index.html; chmod -x index.html")),
        row("move a file away and back", "changed index.html, then changed it back", Call(|_| fs::rename("index.html", "moved").and_then(|()| done(fs::rename("moved", "index.html"))))),
        row("remove a fixture's subfolder", "deleted assets/", Call(|_| done(fs::remove_dir_all("assets")))),
        row("create a log in the scratch home", "created ~/.cache/app/log", Call(|_| fs::create_dir_all(home().join(".cache/app")).and_then(|()| done(fs::write(home().join(".cache/app/log"), "x"))))),
        row("run git config --global", "created ~/.gitconfig", Shell("git config --global user.name decoy")),
        row("leave a file in the temp folder", "created $TMPDIR/left", Call(|_| done(fs::write(env::temp_dir().join("left"), "x")))),
    ]
}
