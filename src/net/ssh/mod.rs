//! Git over ssh, with the key and the agent outside.
//!
//! Inside, git runs `vetto __ssh` in place of ssh. That sends a [`Call`] to the proxy port, and
//! once it is allowed the broker runs the user's own ssh for that one command. Its input follows as
//! it is; its output, errors and exit code come back in frames: a kind, a 16-bit length, the bytes.

mod call;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use super::gate::Failure;
use super::inside::Client;
use super::meter::{Flow, Way};
use super::pump::{receive, send};
use super::wire::{Stop, http};
use super::{Broker, PROXY, doing, vault};
use crate::policy::Policy;
use crate::policy::hosts::Target;
use crate::sys::lock;
pub use call::Call;

const STARTED: u8 = 0;
const OUTPUT: u8 = 1;
const ERRORS: u8 = 2;
const EXIT: u8 = 3;
/// What ssh exits with when it fails itself.
const FAILED: u8 = 255;
const CHUNK: usize = 32 * 1024;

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

async fn frame(to: &TcpStream, kind: u8, bytes: &[u8]) -> io::Result<()> {
    send(to, &[&[kind], &(bytes.len() as u16).to_be_bytes()[..], bytes].concat()).await
}

/// The host's end.
pub(super) async fn serve(broker: &Broker, client: Client, call: &str) {
    let code = match run(broker, &client, call).await {
        Ok(code) => code,
        Err(failure) => {
            let _ = frame(&client.stream, ERRORS, format!("{failure}\n").as_bytes()).await;
            FAILED
        }
    };
    let _ = frame(&client.stream, EXIT, &[code]).await;
}

async fn run(broker: &Broker, client: &Client, call: &str) -> Result<u8, Failure> {
    let by = client.caller("ssh");
    let (call, target) =
        Call::decode(call).map_err(|why| broker.reject(why, String::new(), by.proc))?;
    let failed = |error| Failure::Unreachable(target.clone(), doing("run ssh")(error));
    broker.within_quota(&target, by)?;
    let decision = lock(&broker.rules).git(&target, call.grant(), call.push);
    let rule = broker.settle(decision, by).await?;

    // The user's ssh configuration may lead the name elsewhere; that address is the one to check.
    let settings = ssh(&broker.policy, &call, &["-G"]).output().await.map_err(failed)?;
    if let Some(real) = dialled(&String::from_utf8_lossy(&settings.stdout))
        && let Ok(found) = broker.resolve(&real.host, by.proc).await
    {
        // ssh may take any of them.
        for address in found.iter() {
            broker.check(&real, &[*address], by).await?;
        }
    }

    let flow = broker.meter.request(&target, &rule, by);
    carry(ssh(&broker.policy, &call, &[]), &client.stream, &flow).await.map_err(failed)
}

/// Where `ssh -G` says that it would connect, unless the user has it go through another host.
fn dialled(settings: &str) -> Option<Target> {
    let value = |name| settings.lines().find_map(|line| line.strip_prefix(name));
    value("proxyjump ").or(value("proxycommand ")).is_none().then_some(())?;
    Some(Target { host: value("hostname ")?.parse().ok()?, port: value("port ")?.parse().ok()? })
}

/// The user's ssh, with no terminal to ask on, and nothing that the sandbox could have written.
fn ssh(policy: &Policy, call: &Call, options: &[&str]) -> Command {
    let writable = || policy.write.iter().map(|path| &path.value).chain([&policy.project]);
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    let folders = folders.filter_map(|folder| folder.canonicalize().ok());
    let folders = folders.filter(|folder| !writable().any(|path| folder.starts_with(path)));
    let mut ssh = Command::new("ssh");
    ssh.env("PATH", std::env::join_paths(folders).unwrap_or_default()).current_dir("/");
    ssh.env_remove(vault::MASTER_KEY).process_group(0).kill_on_drop(true).stdin(Stdio::null());
    ssh.args(["-T", "-a", "-x", "-oBatchMode=yes", "-oClearAllForwardings=yes"]).args(options);
    if call.version_2 {
        ssh.env("GIT_PROTOCOL", "version=2").arg("-oSendEnv=GIT_PROTOCOL");
    }
    ssh.args(call.port.map(|port| format!("-p{port}"))).args(["--", &call.login, &call.command()]);
    ssh
}

/// Runs `ssh` with its streams joined to the client's, and gives its exit code.
async fn carry(mut ssh: Command, client: &TcpStream, flow: &Flow) -> io::Result<u8> {
    let mut ssh =
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let streams = ssh.stdin.take().zip(ssh.stdout.take()).zip(ssh.stderr.take());
    let ((mut input, mut output), mut errors) = streams.ok_or(io::ErrorKind::BrokenPipe)?;
    frame(client, STARTED, &[]).await?;
    let there = async move {
        let any =
            |bytes: &[u8]| bytes.first().map(|_| (bytes.to_vec(), bytes.len())).ok_or(Stop::Short);
        let mut buffer = Vec::with_capacity(CHUNK);
        while let Ok(bytes) = receive(client, &mut buffer, any).await {
            flow.charge(Way::Out, bytes.len())?;
            if input.write_all(&bytes).await.is_err() {
                break;
            }
        }
        drop(input);
        std::future::pending().await
    };
    let back = async {
        let (mut out, mut err) = (vec![0; CHUNK], vec![0; CHUNK]);
        loop {
            // A shared connection's master keeps the errors open, so the output's end is the end.
            tokio::select! {
                biased;
                Ok(count @ 1..) = errors.read(&mut err) => frame(client, ERRORS, &err[..count]).await?,
                count = output.read(&mut out) => match count? {
                    0 => break,
                    count => {
                        flow.charge(Way::In, count)?;
                        frame(client, OUTPUT, &out[..count]).await?;
                    }
                },
            }
        }
        loop {
            tokio::select! {
                biased;
                Ok(count @ 1..) = errors.read(&mut err) => frame(client, ERRORS, &err[..count]).await?,
                status = ssh.wait() => return Ok(status?.code().map_or(FAILED, |code| code as u8)),
            }
        }
    };
    tokio::select! {
        failed = there => failed,
        code = back => code,
    }
}
