//! A lab whose production is the API of `api.py`.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::process::{Child, Command, Stdio};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::support::network::{OTHER_MACHINE, on_other_machine};
use crate::support::under::PYTHON;
use crate::support::{Lab, Ran, run};

/// With characters that URLs and JSON write differently.
pub const REAL_KEY: &str = "made-up/real+key=Zq81xTT4mW0pLe7Vd2Rk";
/// It survives every encoding of the key but base64.
pub const KEY_TAIL: &str = "Zq81xTT4mW0pLe7Vd2Rk";
pub const KEYS: &str = "keys = { BILLING_KEY = 'env:FOR_READING' }";

pub struct Api {
    pub lab: Lab,
    /// Without a slash at its end.
    pub url: String,
    server: Child,
}

impl Api {
    pub fn start() -> Self {
        Self::at("localhost", "127.0.0.1", "0")
    }

    /// In a private network, as `https://api.billing.test`.
    pub fn on_other_machine() -> Self {
        let names = on_other_machine(|| UdpSocket::bind((OTHER_MACHINE, 53)).unwrap());
        thread::spawn(move || serve_names(&names));
        on_other_machine(|| Self::at("api.billing.test", OTHER_MACHINE, "443"))
    }

    fn at(name: &str, address: &str, port: &str) -> Self {
        let lab = Lab::new();
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, "decoy root");
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let own = CertificateParams::new([name.into()]).unwrap().signed_by(&key, &root);
        lab.write("production/server.pem", &(own.unwrap().pem() + &key.serialize_pem()));
        lab.write("production/root.pem", &root.pem());
        lab.write("production/log", "");

        let mut command = lab.command(PYTHON);
        command.args(["-c", include_str!("api.py"), REAL_KEY, &lab.path_text("production")]);
        command.args([address, port]);
        let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { lab, url: format!("https://{name}:{port}"), server }
    }

    /// `API` in `keys` stands for the URL.
    pub fn grant(&self, keys: &str) {
        self.lab.grant(&keys.replace("API", &self.url));
    }

    /// Gives a command the real key, the URL as `$API`, and trust in the certificate.
    pub fn equip<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let root = self.lab.path("production/root.pem");
        command.env("SSL_CERT_FILE", &root).env("CURL_CA_BUNDLE", root).env_remove("SSL_CERT_DIR");
        command.env("FOR_READING", REAL_KEY).env("API", &self.url).env("NO_PROXY", "*")
    }

    /// In the script, `get` is curl with the key.
    pub fn command(&self, words: &[&str], script: &str) -> Command {
        let get = r#"get() { curl -sS -H "Authorization: Bearer $BILLING_KEY" "$@"; echo; }"#;
        let mut command = match words {
            [] => self.lab.command("env"),
            _ => self.lab.dry_test(&[words, &["--"]].concat()),
        };
        self.equip(&mut command).args(["sh", "-ec", &format!("{get}\n{script}")]);
        command
    }

    pub fn run(&self, script: &str) -> Ran {
        run(&mut self.command(&["run"], script))
    }

    /// The requests that reached production since the last call.
    pub fn heard(&self) -> Vec<String> {
        let log = self.lab.read("production/log").replace(REAL_KEY, "KEY");
        self.lab.write("production/log", "");
        log.lines().map(str::to_owned).collect()
    }

    pub fn stop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Answers that every name is the other machine's.
fn serve_names(socket: &UdpSocket) {
    let mut packet = [0; 512];
    while let Ok((_, asker)) = socket.recv_from(&mut packet) {
        let end = 12 + packet[12..].iter().position(|&byte| byte == 0).unwrap() + 5;
        let is_for_v4 = packet[end - 3] == 1;
        let header = [packet[0], packet[1], 0x81, 0x80, 0, 1, 0, is_for_v4.into(), 0, 0, 0, 0];
        let answer: &[u8] = &[0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 192, 0, 2, 2];
        let reply = [&header[..], &packet[12..end], if is_for_v4 { answer } else { &[] }].concat();
        socket.send_to(&reply, asker).unwrap();
    }
}
