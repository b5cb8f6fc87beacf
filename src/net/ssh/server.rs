//! The broker's end: checks a fetch or push, and runs the user's own ssh for it.

use std::io;
use std::process::Stdio;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use super::call::Call;
use super::frame::{CHUNK, ERRORS, EXIT, FAILED, OUTPUT, STARTED};
use crate::net::error::cannot;
use crate::net::gate::{Caller, Failure, Gate};
use crate::net::inside::Client;
use crate::net::meter::{Direction, Flow};
use crate::net::pump::{receive, send};
use crate::net::vault;
use crate::net::wire::ParseError;
use crate::policy::Policy;
use crate::policy::hosts::Target;

async fn send_frame(to: &TcpStream, kind: u8, bytes: &[u8]) -> io::Result<()> {
    send(to, &[&[kind], &(bytes.len() as u16).to_be_bytes()[..], bytes].concat()).await
}

/// Serves one encoded [`Call`].
pub async fn serve(gate: &Gate, client: Client, call: &str) {
    let code = match run(gate, &client, call).await {
        Ok(code) => code,
        Err(failure) => {
            let _ = send_frame(&client.stream, ERRORS, format!("{failure}\n").as_bytes()).await;
            FAILED
        }
    };
    let _ = send_frame(&client.stream, EXIT, &[code]).await;
}

async fn run(gate: &Gate, client: &Client, call: &str) -> Result<u8, Failure> {
    let by = Caller::new(client, "ssh");
    let (call, target) =
        Call::decode(call).map_err(|why| gate.reject(why, String::new(), by.proc))?;
    let failed = |error| Failure::Unreachable(target.clone(), cannot("run ssh")(error));
    gate.within_quota(&target, by)?;
    let decision = gate.rules().git(&target, call.grant(), call.push);
    let rule = gate.confirm(decision, by).await?;

    // The user's ssh configuration may lead the name elsewhere; that address is the one to check.
    let settings = ssh(&gate.policy, &call, &["-G"]).output().await.map_err(failed)?;
    if let Some(real) = real_target(&String::from_utf8_lossy(&settings.stdout))
        && let Ok(found) = gate.resolve(&real.host, by.proc).await
    {
        // ssh may use any of the addresses, so each must be allowed.
        for address in found.iter() {
            gate.check_addresses(&real, &[*address], by).await?;
        }
    }

    let flow = gate.meter.request(&target, &rule, by.protocol, by.proc);
    run_with_streams(ssh(&gate.policy, &call, &[]), &client.stream, &flow).await.map_err(failed)
}

/// Where `ssh -G` says that it would connect, unless the user has it go through another host.
fn real_target(settings: &str) -> Option<Target> {
    let value = |name| settings.lines().find_map(|line| line.strip_prefix(name));
    if value("proxyjump ").or(value("proxycommand ")).is_some() {
        return None;
    }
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
async fn run_with_streams(mut ssh: Command, client: &TcpStream, flow: &Flow) -> io::Result<u8> {
    let mut ssh =
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let streams = ssh.stdin.take().zip(ssh.stdout.take()).zip(ssh.stderr.take());
    let ((mut input, mut output), mut errors) = streams.ok_or(io::ErrorKind::BrokenPipe)?;
    send_frame(client, STARTED, &[]).await?;
    let there = async move {
        let any = |bytes: &[u8]| {
            bytes.first().map(|_| (bytes.to_vec(), bytes.len())).ok_or(ParseError::Incomplete)
        };
        let mut buffer = Vec::with_capacity(CHUNK);
        while let Ok(bytes) = receive(client, &mut buffer, any).await {
            flow.charge(Direction::Out, bytes.len())?;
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
            // An ssh ControlMaster keeps stderr open, so only the end of stdout marks the end.
            tokio::select! {
                biased;
                Ok(count @ 1..) = errors.read(&mut err) => send_frame(client, ERRORS, &err[..count]).await?,
                count = output.read(&mut out) => match count? {
                    0 => break,
                    count => {
                        flow.charge(Direction::In, count)?;
                        send_frame(client, OUTPUT, &out[..count]).await?;
                    }
                },
            }
        }
        loop {
            tokio::select! {
                biased;
                Ok(count @ 1..) = errors.read(&mut err) => send_frame(client, ERRORS, &err[..count]).await?,
                status = ssh.wait() => return Ok(status?.code().map_or(FAILED, |code| code as u8)),
            }
        }
    };
    tokio::select! {
        failed = there => failed,
        code = back => code,
    }
}
