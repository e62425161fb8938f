//! The places in which build tools and package managers keep caches and logs of their own.

/// Each tool, with its places as reports show them. A folder ends in `/`. No place holds the tool's
/// settings or credentials, so that permitting it hides no change to those.
#[rustfmt::skip]
const TOOLS: &[(&str, &[&str])] = &[
    ("go", &["~/.cache/go-build/", "~/.config/go/telemetry/", "~/go/pkg/"]),
    ("npm", &["~/.npm/"]),
    ("node", &["~/.cache/node/", "~/.cache/node-gyp/", "$TMPDIR/node-compile-cache/"]),
    ("yarn", &["~/.cache/yarn/", "~/.yarn/berry/"]),
    ("pnpm", &["~/.cache/pnpm/", "~/.local/share/pnpm/store/", "~/.local/state/pnpm/"]),
    ("bun", &["~/.bun/install/cache/"]),
    ("deno", &["~/.cache/deno/"]),
    ("pip", &["~/.cache/pip/"]),
    ("uv", &["~/.cache/uv/"]),
    ("poetry", &["~/.cache/pypoetry/"]),
    ("virtualenv", &["~/.cache/virtualenv/", "~/.local/share/virtualenv/"]),
    ("conda", &["~/.cache/conda/", "~/.conda/pkgs/"]),
    ("pre-commit", &["~/.cache/pre-commit/"]),
    ("matplotlib", &["~/.cache/matplotlib/"]),
    ("cargo", &[
        "~/.cargo/registry/", "~/.cargo/git/",
        "~/.cargo/.global-cache", "~/.cargo/.global-cache-journal", "~/.cargo/.package-cache", "~/.cargo/.package-cache-mutate",
    ]),
    ("sccache", &["~/.cache/sccache/"]),
    ("ccache", &["~/.cache/ccache/"]),
    ("zig", &["~/.cache/zig/"]),
    ("bazel", &["~/.cache/bazel/", "~/.cache/bazelisk/"]),
    ("gradle", &[
        "~/.gradle/caches/", "~/.gradle/daemon/", "~/.gradle/jdks/", "~/.gradle/native/", "~/.gradle/notifications/",
        "~/.gradle/workers/", "~/.gradle/wrapper/", "~/.gradle/.tmp/",
    ]),
    ("maven", &["~/.m2/repository/", "~/.m2/wrapper/"]),
    ("sbt", &["~/.cache/coursier/", "~/.ivy2/cache/", "~/.sbt/boot/"]),
    ("nuget", &["~/.nuget/packages/", "~/.local/share/NuGet/"]),
    ("bundler", &["~/.bundle/cache/", "~/.cache/gem/", "~/.gem/specs/"]),
    ("composer", &["~/.cache/composer/", "~/.composer/cache/"]),
    ("helm", &["~/.cache/helm/"]),
    ("kubectl", &["~/.kube/cache/"]),
    ("fontconfig", &["~/.cache/fontconfig/"]),
];

#[derive(Clone, Copy)]
pub(crate) struct ToolCache {
    pub tool: &'static str,
    pub place: &'static str,
}

impl ToolCache {
    /// The one that is or holds the entry which reports show as `path`.
    pub fn at(path: &str) -> Option<Self> {
        if !path.starts_with(['~', '$']) {
            return None;
        }
        let holds =
            |place: &str| path == place || (path.starts_with(place) && place.ends_with('/'));
        TOOLS.iter().find_map(|&(tool, places)| {
            places.iter().find(|place| holds(place)).map(|place| Self { tool, place })
        })
    }

    /// What `allow_write` needs for it.
    pub fn glob(self) -> String {
        [self.place, if self.place.ends_with('/') { "**" } else { "" }].concat()
    }
}
