//! Rules are built while another thread keeps sending what they would match if half built.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use dry_test::{Dry, Response, dry_test};

const ROUNDS: usize = 20;
const LIMIT: Duration = Duration::from_secs(30);

/// Gives `value` after a millisecond of work, as a costly argument in a chain would.
fn slowly<T>(value: T) -> T {
    let started = Instant::now();
    while started.elapsed() < Duration::from_millis(1) {}
    value
}

/// Runs `build` in rounds while another thread repeats `send`. Gives the replies but `usual`.
fn hammer(mut send: impl FnMut() -> i32 + Send, usual: i32, build: impl Fn()) -> Vec<i32> {
    let (is_done, (sender, replies)) = (&AtomicBool::new(false), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            while !is_done.load(Ordering::SeqCst) {
                sender.send(send()).unwrap();
            }
        });
        let mut seen = vec![replies.recv().unwrap()];
        for _ in 0..ROUNDS {
            build();
            // The second of these was sent after the rule was built.
            seen.extend(replies.try_iter());
            seen.extend(replies.iter().take(2));
        }
        is_done.store(true, Ordering::SeqCst);
        seen.into_iter().chain(replies).filter(|&reply| reply != usual).collect()
    })
}

/// Asks for `/item` and gives the status, which is 204 unless a narrower rule answers.
fn http_client(dry: Dry) -> impl FnMut() -> i32 + Send {
    dry.http().stub("HEAD /*").reply(204);
    let url = dry.http().url();
    let mut stream = BufReader::new(TcpStream::connect(&url["http://".len()..]).unwrap());
    move || {
        stream.get_mut().write_all(b"HEAD /item HTTP/1.1\r\nhost: api.test\r\n\r\n").unwrap();
        let lines = (&mut stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        head[0][9..12].parse().unwrap()
    }
}

#[dry_test]
fn a_request_never_matches_before_the_last_condition(dry: Dry) {
    let unusual = hammer(http_client(dry), 204, || {
        dry.http().stub("HEAD /item").reply(500).header("x-never", slowly("1"));
    });
    assert_eq!(unusual, [0; 0]);
}

#[dry_test]
fn a_request_gets_the_reply_of_the_whole_rule(dry: Dry) {
    let unusual = hammer(http_client(dry), 204, || {
        let long = Response::new(201).text("x".repeat(10_000));
        dry.http().expect("HEAD /item").reply(slowly(long)).times(slowly(1));
    });
    assert_eq!(unusual, [201; ROUNDS]);
}

#[dry_test]
fn a_rule_in_a_variable_answers_once_it_is_whole(dry: Dry) {
    let unusual = hammer(http_client(dry), 204, || {
        let rule = dry.http().expect("HEAD /item").reply(slowly(201));
        assert_eq!(rule.wait_for(1, LIMIT).len(), 1);
        rule.times(2).reply(slowly(202)).wait_for(2, LIMIT);
    });
    assert_eq!(unusual, [201, 202].repeat(ROUNDS));
}

#[dry_test]
fn a_rule_in_a_variable_answers_though_its_thread_never_sleeps(dry: Dry) {
    let send = http_client(dry);
    let _rule = dry.http().expect("HEAD /item").reply(201);
    let client = thread::spawn(send);
    while !client.is_finished() {}
    assert_eq!(client.join().unwrap(), 201);
}

#[dry_test]
fn a_mail_gets_the_reply_of_the_whole_rule(dry: Dry) {
    dry.mail().expect().times(..);
    let mut stream = BufReader::new(TcpStream::connect(dry.mail().addr()).unwrap());
    stream.read_line(&mut String::new()).unwrap();
    let send = move || {
        let mail = b"MAIL FROM:<a@a.test>\r\nRCPT TO:<b@b.test>\r\nDATA\r\n\r\n.\r\n";
        stream.get_mut().write_all(mail).unwrap();
        (&mut stream).lines().nth(3).unwrap().unwrap()[..3].parse().unwrap()
    };
    let unusual = hammer(send, 250, || drop(dry.mail().expect().reply(slowly(451))));
    assert_eq!(unusual, [451; ROUNDS]);
}

#[dry_test]
fn a_program_gets_the_status_of_the_whole_rule(dry: Dry) {
    dry.command("tool").status(3);
    let run = || Command::new("tool").output().unwrap().status.code().unwrap();
    let unusual = hammer(run, 3, || {
        let rule = dry.command("tool").times(1);
        // Long enough for a program to start.
        drop((0..10).fold(rule, |rule, _| slowly(rule).times(1)).status(7));
    });
    assert_eq!(unusual, [7; ROUNDS]);
}
