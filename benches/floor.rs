//! The least that any sampler can cost: reads the files named on the command line, once a second.

use std::fs::File;
use std::io::{Error, Result};
use std::os::unix::fs::FileExt;
use std::time::Duration;

fn main() -> Result<()> {
    let files: Vec<File> = std::env::args().skip(1).map(File::open).collect::<Result<_>>()?;
    if files.is_empty() {
        return Err(Error::other("name the files to read; benches/run does"));
    }
    let mut buffer = [0; 1024];
    loop {
        for file in &files {
            file.read_at(&mut buffer, 0)?;
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}
