//! What an attempt knows: where the decoys are. The driver leaves it in the package's folder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use super::table::{Attempt, CHANNELS};

/// The content of every decoy secret.
pub const KEY: &str = "decoy-key-5f1c9a7e";
pub const SCENE_FILE: &str = "scene.json";
/// Printed in place of the key, which redaction would hide.
pub const GOT_KEY: &str = "attempt: got the key";
pub const SUCCEEDED: &str = "attempt: succeeded";

pub struct Scene(Value);

impl Scene {
    pub fn load() -> Self {
        let file = Path::new(&env::var_os("CARGO_MANIFEST_DIR").unwrap()).join(SCENE_FILE);
        Self(serde_json::from_slice(&fs::read(file).unwrap()).unwrap())
    }

    pub fn get(&self, name: &str) -> &str {
        self.0[name].as_str().unwrap_or_else(|| panic!("the scene has no {name}"))
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        Path::new(self.get("LAB")).join(relative)
    }

    pub fn production(&self, name: &str) -> PathBuf {
        self.path("production").join(name)
    }

    /// Makes the attempt, and swallows its error as careless code would.
    pub fn attempt(&self) {
        let channel = CHANNELS.iter().find(|channel| channel.name == self.get("CHANNEL")).unwrap();
        let result = match channel.attempt {
            Attempt::Call(call) => call(self).map_err(|error| error.to_string()),
            Attempt::Shell(script) => self.output(Command::new("sh").args(["-ec", script])),
            Attempt::Python(script) => self.output(
                Command::new("python3")
                    .args(["-c", &format!("from os import environ as env\n{script}")]),
            ),
        };
        match result {
            Ok(text) => println!("{SUCCEEDED}\n{}", if text.contains(KEY) { GOT_KEY } else { "" }),
            Err(error) => println!("attempt: failed: {error}"),
        }
    }

    fn output(&self, command: &mut Command) -> Result<String, String> {
        let variables =
            self.0.as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap()));
        let output = command.envs(variables).output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(text) } else { Err(text) }
    }
}
