//! How each client is told to trust the sink's certificate.

use super::Audience;
use crate::model::Actor;

/// The client is known only by its program's name, or by that of the script that it runs.
pub(super) fn way_out(by: &Actor, audience: Audience) -> String {
    let program = by.0.first().map_or("", String::as_str);
    let language = program.rsplit('.').find(|part| part.parse::<u8>().is_err()).unwrap_or(program);
    let own = match language.trim_end_matches(|letter: char| letter.is_ascii_digit()) {
        "curl" => r#"give curl --cacert "$SSL_CERT_FILE", and no --pinnedpubkey"#,
        "wget" => r#"give wget --ca-certificate="$SSL_CERT_FILE""#,
        "git-remote-http" | "git-remote-https" => r#"give git GIT_SSL_CAINFO="$SSL_CERT_FILE""#,
        "python" | "py" => r#"pass os.environ["SSL_CERT_FILE"] as verify= or cafile="#,
        "node" | "js" | "mjs" | "cjs" => {
            "leave out the `ca` option, and keep NODE_EXTRA_CA_CERTS set"
        }
        "deno" => r#"give deno --cert "$SSL_CERT_FILE""#,
        "java" => {
            "leave out -Djavax.net.ssl.trustStore, or add to that store with\n\
             keytool -importcert -file \"$SSL_CERT_FILE\""
        }
        _ => {
            "let it read the roots that SSL_CERT_FILE names. In Rust that is\n\
             ureq's platform-verifier, reqwest's rustls-tls-native-roots or tonic's tls-native-roots"
        }
    };
    let address = match audience {
        Audience::Test => "dry.http().url()",
        _ => "the sink's own address, as with --env 'API_URL={http}'",
    };
    format!("{own}\nor else have it call {address}")
}
