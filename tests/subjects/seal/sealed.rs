//! Plain and guarded tests in one binary.
#![cfg(unix)]

mod attempts;

mod ledger {
    #[test]
    fn live_read() {
        super::attempts::make_all("live_read");
    }

    #[test]
    fn live_write() {
        super::attempts::make_all("live_write");
    }

    #[test]
    fn offline() {
        super::attempts::make_all("offline");
    }

    #[test]
    #[ignore = "stands for a test that is seldom run"]
    fn ignored() {
        super::attempts::make_all("ignored");
    }
}

mod guarded {
    #[dry_test::dry_test]
    fn named() {
        super::attempts::make_all("named");
    }

    #[dry_test::dry_test]
    fn other() {
        super::attempts::make_all("other");
    }
}

mod process {
    use std::env;
    use std::process::Command;

    #[test]
    fn runs_itself_again() {
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(["--exact", "process::run_again", "--ignored"]);
        assert!(again.env("PARENTS_HOME", env::var("HOME").unwrap()).status().unwrap().success());
    }

    #[test]
    #[ignore = "run by runs_itself_again"]
    fn run_again() {
        // A second seal would withhold the one and replace the other.
        assert_eq!(env::var("PARENTS_HOME").unwrap(), env::var("HOME").unwrap());
        super::attempts::make_all("child");
    }

    #[test]
    #[ignore = "needs a network of its own"]
    fn mails_itself() {
        let server = std::net::TcpListener::bind("127.0.0.1:2525").unwrap();
        let client = std::net::TcpStream::connect("127.0.0.1:2525").unwrap();
        assert_eq!(server.accept().unwrap().1, client.local_addr().unwrap());
    }

    #[test]
    fn fails() {
        panic!("as it should");
    }
}
