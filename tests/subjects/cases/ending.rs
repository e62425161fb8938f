//! Tests whose threads outlive their bodies.
#![allow(unsafe_code)]

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Condvar, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

use dry_test::{Dry, dry_test};

use crate::package;

const DELAY: Duration = Duration::from_millis(80);
const MILLISECONDS: i32 = DELAY.as_millis() as i32;
const TIMESPEC: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: DELAY.as_nanos() as _ };
const TIMEVAL: libc::timeval = libc::timeval { tv_sec: 0, tv_usec: DELAY.as_micros() as _ };

fn sink() -> String {
    Dry::current().http().url().replace("http://", "")
}

fn request(line: &str) -> TcpStream {
    let mut stream = TcpStream::connect(sink()).unwrap();
    stream.write_all(format!("{line} HTTP/1.1\r\nHost: api.test\r\n\r\n").as_bytes()).unwrap();
    stream
}

fn read_one(mut from: impl Read) {
    let _ = from.read(&mut [0; 8]);
}

/// Leaves a thread that POSTs once `wait` has returned.
fn post_after(wait: impl FnOnce() + Send + 'static) {
    let line = format!("POST /{}", thread::current().name().unwrap().replace("::", "/"));
    thread::spawn(move || {
        wait();
        read_one(request(&line));
    });
    // By now the thread waits, and so looks as idle as it ever will.
    thread::sleep(Duration::from_millis(10));
}

fn connected_pair() -> (TcpStream, TcpStream) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(server.local_addr().unwrap()).unwrap(), server.accept().unwrap().0)
}

/// Each must fail, with a POST to its own name.
mod late {
    use std::fs::File;
    use std::os::fd::{FromRawFd, IntoRawFd};
    use std::process::{Command, Stdio};
    use std::ptr::{null, null_mut};
    use std::sync::atomic::{AtomicI32, Ordering};

    use super::*;

    macro_rules! after {
        ($($name:ident: $wait:expr;)*) => {$(
            #[dry_test]
            fn $name() {
                post_after(|| {
                    let _ = $wait;
                });
            }
        )*};
    }

    after! {
        sleep: thread::sleep(DELAY);
        recv_timeout: {
            let (_sender, receiver) = mpsc::channel::<()>();
            receiver.recv_timeout(DELAY)
        };
        park_timeout: thread::park_timeout(DELAY);
        condvar: drop(Condvar::new().wait_timeout(Mutex::new(()).lock().unwrap(), DELAY));
        child: Command::new("sleep").arg("0.08").status();
        spinning: {
            let started = Instant::now();
            while started.elapsed() < DELAY / 4 {}
        };
        // SAFETY: it watches no descriptor.
        poll: unsafe { libc::poll(null_mut(), 0, MILLISECONDS) };
        // SAFETY: it watches no descriptor.
        ppoll: unsafe { libc::ppoll(null_mut(), 0, &TIMESPEC, null()) };
        // SAFETY: it watches no descriptor.
        select: unsafe { libc::select(0, null_mut(), null_mut(), null_mut(), &mut { TIMEVAL }) };
        // SAFETY: there is room for one event.
        epoll: unsafe { libc::epoll_wait(libc::epoll_create1(0), &mut std::mem::zeroed(), 1, MILLISECONDS) };
        // SAFETY: the word and the time outlive the call.
        relative_futex: unsafe { libc::syscall(libc::SYS_futex, &0u32, libc::FUTEX_WAIT, 0, &TIMESPEC) };
        socket_timeout: {
            let (client, _server) = connected_pair();
            client.set_read_timeout(Some(DELAY)).unwrap();
            read_one(client)
        };
        // SAFETY: the new descriptor is ours alone.
        timerfd: read_one(unsafe {
            let timer = libc::timerfd_create(libc::CLOCK_MONOTONIC, 0);
            libc::timerfd_settime(timer, 0, &once(), null_mut());
            File::from_raw_fd(timer)
        });
        // SAFETY: zero is a valid interval.
        itimer: wait_for_alarm(|| unsafe {
            let timer = libc::itimerval { it_value: TIMEVAL, ..std::mem::zeroed() };
            libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, 0);
        });
        // SAFETY: the id is written before it is used.
        posix_timer: wait_for_alarm(|| unsafe {
            let mut timer = null_mut();
            libc::timer_create(libc::CLOCK_MONOTONIC, null_mut(), &mut timer);
            libc::timer_settime(timer, 0, &once(), null_mut());
        });
        // The shell ends at once, and its orphan holds the pipe.
        orphan: {
            let mut shell = Command::new("sh");
            let mut shell = shell.args(["-c", "sleep 0.08 &"]).stdout(Stdio::piped()).spawn().unwrap();
            shell.wait().unwrap();
            read_one(shell.stdout.unwrap())
        };
        supervisor: std::panic::catch_unwind(|| Dry::current().http().wait_for(1, DELAY));
    }

    fn once() -> libc::itimerspec {
        libc::itimerspec {
            it_value: TIMESPEC,
            it_interval: libc::timespec { tv_sec: 0, tv_nsec: 0 },
        }
    }

    fn wait_for_alarm(arm: impl FnOnce()) {
        static WRITER: AtomicI32 = AtomicI32::new(-1);
        extern "C" fn wake(_: i32) {
            // SAFETY: it writes one byte that lives for good.
            unsafe { libc::write(WRITER.load(Ordering::SeqCst), c"x".as_ptr().cast(), 1) };
        }
        let (reader, writer) = std::io::pipe().unwrap();
        WRITER.store(writer.into_raw_fd(), Ordering::SeqCst);
        // SAFETY: the handler only writes.
        unsafe { libc::signal(libc::SIGALRM, wake as *const () as usize) };
        arm();
        read_one(reader);
    }

    #[dry_test]
    fn tokio_timer() {
        let (done, finished) = mpsc::channel();
        runtime().spawn(async move {
            tokio::time::sleep(DELAY).await;
            done.send(())
        });
        post_after(move || finished.recv().unwrap());
    }

    #[dry_test]
    fn delayed_stub(dry: Dry) {
        dry.http().stub("GET /slow").reply(dry_test::Response::new(200).delay(DELAY));
        post_after(|| read_one(request("GET /slow")));
    }

    #[dry_test]
    fn slow_closure(dry: Dry) {
        dry.http().stub("GET /slow").reply_with(|_| {
            thread::sleep(DELAY);
            dry_test::Response::new(200)
        });
        post_after(|| read_one(request("GET /slow")));
    }

    /// After some round trips, TCP holds a second small write back for 40 ms.
    #[dry_test]
    fn delayed_ack() {
        let (mut client, mut server) = connected_pair();
        for _ in 0..20 {
            client.write_all(b"a").and_then(|()| server.read_exact(&mut [0])).unwrap();
            server.write_all(b"b").and_then(|()| client.read_exact(&mut [0])).unwrap();
        }
        post_after(move || server.read_exact(&mut [0; 2]).unwrap());
        client.write_all(b"a").and_then(|()| client.write_all(b"b")).unwrap();
        std::mem::forget(client);
    }

    #[dry_test]
    fn threads_that_wake_each_other() {
        let ((ping, pinged), (pong, ponged)) = (mpsc::channel(), mpsc::channel());
        let (start, started) = mpsc::channel();
        thread::spawn(move || pinged.iter().try_for_each(|()| pong.send(())));
        post_after(move || {
            started.recv().unwrap();
            let until = Instant::now() + DELAY / 4;
            while Instant::now() < until {
                ping.send(()).map(|()| ponged.recv().unwrap()).unwrap();
            }
        });
        start.send(()).unwrap();
    }

    #[dry_test]
    fn panic() {
        post_after(|| thread::park_timeout(DELAY));
        panic!("the body fails too");
    }
}

fn runtime() -> &'static tokio::runtime::Runtime {
    static RUNTIME: OnceLock<tokio::runtime::Runtime> = OnceLock::new();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    RUNTIME.get_or_init(|| builder.worker_threads(2).enable_all().build().unwrap())
}

/// Each passes, and prints how long its process outlived its body.
mod idle {
    use lettre::{Message, SmtpTransport, Transport};

    use super::*;

    fn time_the_exit() {
        static BODY_ENDED: OnceLock<Instant> = OnceLock::new();
        extern "C" fn print() {
            println!("exited after {} us", BODY_ENDED.wait().elapsed().as_micros());
        }
        BODY_ENDED.get_or_init(Instant::now);
        // SAFETY: the handler only prints.
        unsafe { libc::atexit(print) };
    }

    #[dry_test]
    fn pool() {
        static WORK: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());
        for _ in 0..8 {
            thread::spawn(|| drop(WORK.1.wait_while(WORK.0.lock().unwrap(), |()| true)));
        }
        thread::spawn(|| thread::sleep(Duration::from_secs(60)));
        time_the_exit();
    }

    #[dry_test]
    fn server() {
        let (server, (client, peer)) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), connected_pair());
        thread::spawn(move || server.accept().map(|_| peer));
        client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        thread::spawn(|| read_one(client));
        time_the_exit();
    }

    #[dry_test]
    fn tokio() {
        runtime().block_on(runtime().spawn_blocking(|| ())).unwrap();
        time_the_exit();
    }

    #[dry_test]
    fn reqwest(dry: Dry) {
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        dry.http().stub("GET /").reply_with(|_| dry_test::Response::new(200));
        let client = Box::leak(Box::new(reqwest::blocking::Client::new()));
        client.get(dry.http().url()).send().unwrap().text().unwrap();
        time_the_exit();
    }

    #[dry_test]
    fn lettre(dry: Dry) {
        dry.mail().expect();
        let pool = SmtpTransport::builder_dangerous("127.0.0.1").port(dry.mail().addr().port());
        let mail = Message::builder().from("billing@acme.test".parse().unwrap());
        let mail = mail.to("ann@customer.test".parse().unwrap()).body(String::new()).unwrap();
        Box::leak(Box::new(pool.build())).send(&mail).unwrap();
        time_the_exit();
    }

    #[dry_test]
    fn reply_due_long_after(dry: Dry) {
        dry.http().stub("GET /").reply(dry_test::Response::new(200).delay(Duration::from_secs(60)));
        let stream = request("GET /");
        thread::spawn(|| read_one(stream));
        time_the_exit();
    }
}

#[dry_test]
fn waits_for_a_granted_server() {
    let port = std::fs::read_to_string(package("port")).unwrap();
    let mut server = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    server.write_all(b"?").unwrap();
    post_after(|| read_one(server));
}

#[dry_test(timeout = "30s")]
fn never_rests() {
    thread::spawn(|| {
        loop {
            thread::yield_now();
        }
    });
}

#[test]
fn prints_its_key() {
    println!("the key is {}", env::var("BILLING_KEY").unwrap());
}
