// A thread for each connection, which hands costly requests to one worker that is otherwise idle.
// /stick traps that worker. /spin starts a loop and answers.
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;
use std::thread;

fn work(rounds: u64) {
    for round in 0..rounds {
        std::hint::black_box(round);
    }
}

fn main() {
    let (jobs, queue) = mpsc::channel::<(u64, mpsc::Sender<()>)>();
    thread::spawn(move || {
        for (rounds, done) in queue {
            work(rounds);
            let _ = done.send(());
        }
    });
    let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: 2000\r\n\r\n{}", "x".repeat(2000));
    for mut client in TcpListener::bind("0.0.0.0:8080").unwrap().incoming().flatten() {
        let (jobs, reply, mut request) = (jobs.clone(), reply.clone(), [0; 4096]);
        let hand_over = move |rounds| {
            let (done, wait) = mpsc::channel();
            jobs.send((rounds, done)).unwrap();
            wait.recv().unwrap();
        };
        thread::spawn(move || {
            while client.read(&mut request).is_ok_and(|length| length > 0) {
                match &request[4..9] {
                    b"/heav" => hand_over(80_000_000),
                    b"/stic" => hand_over(u64::MAX),
                    b"/spin" => drop(thread::spawn(|| work(u64::MAX))),
                    _ => work(80_000),
                }
                let _ = client.write_all(reply.as_bytes());
            }
        });
    }
}
