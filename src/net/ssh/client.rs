//! The end that git runs inside the sandbox, in place of ssh.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::Shutdown;

use super::call::Call;
use super::frame::{CHUNK, ERRORS, FAILED, OUTPUT, STARTED};
use crate::net::address::PROXY;
use crate::net::wire::http;

/// `vetto __ssh ARGS`, inside the sandbox.
pub fn inside(args: Vec<OsString>) -> u8 {
    let run = || {
        let args: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
        let call = Call::from_args(&args).map_err(io::Error::other)?;
        let mut broker = std::net::TcpStream::connect(PROXY)?;
        broker.set_nodelay(true)?;
        let request = format!("{} {} HTTP/1.1\r\n\r\n", http::GIT_METHOD, call.encode());
        broker.write_all(request.as_bytes())?;
        loop {
            let mut head = [0; 3];
            broker.read_exact(&mut head)?;
            let mut bytes = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
            broker.read_exact(&mut bytes)?;
            match head[0] {
                STARTED => {
                    let mut input = broker.try_clone()?;
                    std::thread::spawn(move || {
                        // Buffered, because `splice` would hold the pipe's lock while it waits.
                        let mut chunk = [0; CHUNK];
                        while let Ok(count @ 1..) = io::stdin().read(&mut chunk)
                            && input.write_all(&chunk[..count]).is_ok()
                        {}
                        input.shutdown(Shutdown::Write)
                    });
                }
                OUTPUT => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?,
                ERRORS => io::stderr().write_all(&bytes)?,
                _ => return Ok(bytes.pop().unwrap_or(FAILED)),
            }
        }
    };
    run().unwrap_or_else(|error: io::Error| {
        let _ = writeln!(io::stderr(), "vetto: {error}");
        FAILED
    })
}
