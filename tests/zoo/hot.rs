//! An endless loop and a long computation.

use std::hint::black_box;
use std::sync::mpsc;

#[inline(never)]
fn drain() {
    let receiver = mpsc::channel::<u8>().1;
    while receiver.recv() != Ok(0) {}
}

#[inline(never)]
fn collatz() {
    for start in 1u64.. {
        let mut number = black_box(start);
        while number != 1 {
            number = if number % 2 == 0 { number / 2 } else { number.wrapping_mul(3) + 1 };
        }
    }
}

fn main() {
    if std::env::args().any(|word| word == "drain") { drain() } else { collatz() }
}
