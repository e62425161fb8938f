//! Resolvers other than glibc's, which every other test uses.

use dry_test::{Dry, dry_test};

use crate::clients::output;

#[dry_test]
fn c_ares(dry: Dry) {
    dry.http().expect("GET http://api.acme.test/");
    let script = "
        const dns = require('dns').promises;
        dns.resolveMx('acme.test').then(async ([mx]) => {
            const [host] = await dns.resolve4('api.acme.test');
            require('net').connect(80, host).end('GET / HTTP/1.0\\r\\n\\r\\n').resume();
            console.log(mx.exchange);
        })";
    assert_eq!(output("node", &["-e", script]), "acme.test");
}

/// The driver builds the program, and puts it on `PATH`.
#[dry_test(env(GODEBUG = "netdns=go"))]
#[ignore]
fn go(dry: Dry) {
    dry.http().expect("GET https://api.acme.test/");
    assert_eq!(output("go-client", &["https://api.acme.test/"]), "HTTP/2.0 200 OK");
}
