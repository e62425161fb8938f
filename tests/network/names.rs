//! Names resolve as they do unguarded, where that matters.

use std::net::{Ipv4Addr, UdpSocket};
use std::{fs, thread};

use crate::grant;
use crate::support::Lab;
use crate::support::decoy::Decoy;
use crate::support::network::{OTHER_MACHINE, in_private_network, on_other_machine};
use crate::support::under::Under;

/// As in a Kubernetes pod. The name server knows `db.acme.test` alone.
fn serve_name(address: Ipv4Addr) {
    let settings = format!(
        "nameserver {OTHER_MACHINE}\nsearch svc.cluster.test cluster.test\noptions ndots:5\n"
    );
    // The private network has mounted this file over `/etc/resolv.conf`.
    fs::write("/run/resolver", settings).unwrap();
    let server = on_other_machine(|| UdpSocket::bind((OTHER_MACHINE, 53)).unwrap());
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((length, client)) = server.recv_from(&mut query) {
            let mut reply = query[..length].to_vec();
            let question =
                reply[12..].strip_prefix(b"\x02db\x04acme\x04test\0").map(<[u8]>::to_vec);
            reply[2..4].copy_from_slice(if question.is_some() {
                &[0x85, 0x80]
            } else {
                &[0x85, 0x83]
            });
            if question.is_some_and(|rest| rest == [0, 1, 0, 1]) {
                reply[7] = 1;
                reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]);
                reply.extend(address.octets());
            }
            server.send_to(&reply, client).unwrap();
        }
    });
}

fn is_listed_and_then_reached(server: &Decoy) {
    let (lab, script) = (Lab::new(), "socket.create_connection(('db.acme.test', 5432))");
    Under::Nothing.python(&lab, script).has_status(0);
    assert!(server.heard().is_some());
    Under::Run.python(&lab, script).says("db.acme.test:5432");
    assert_eq!(server.heard(), None);
    grant(&lab, "db.acme.test:5432");
    for under in [Under::Run, Under::Seal] {
        under.python(&lab, script).has_status(0);
        assert!(server.heard().is_some());
    }
}

#[test]
fn a_granted_name_is_reached_past_a_search_list() {
    in_private_network(&[], || {
        serve_name(OTHER_MACHINE.parse().unwrap());
        is_listed_and_then_reached(&on_other_machine(|| Decoy::at("192.0.2.2:5432")));
    });
}

#[test]
fn a_granted_name_that_leads_to_loopback_is_reached() {
    in_private_network(&[], || {
        serve_name(Ipv4Addr::LOCALHOST);
        is_listed_and_then_reached(&Decoy::at("127.0.0.1:5432"));
    });
}

#[test]
fn an_invalid_name_is_not_found() {
    const SCRIPT: &str = "
try: print(socket.getaddrinfo('db.acme.invalid', 80))
except socket.gaierror as error: print('not found:', error.errno == socket.EAI_NONAME)";
    in_private_network(&[], || {
        serve_name(Ipv4Addr::LOCALHOST);
        for under in [Under::Nothing, Under::Run, Under::Seal] {
            under.python(&Lab::new(), SCRIPT).has_status(0).says("not found: True");
        }
    });
}
