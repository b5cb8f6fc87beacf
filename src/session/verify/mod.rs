//! `vetto verify`: probes a sandbox built from the real plan, with observation off, so that only
//! what the kernel holds can pass.
//!
//! The probe runs twice against fresh canaries, first with no sandbox. A pass means that the host
//! saw it get through outside and saw no trace of it inside. Nothing that the probe says counts.

mod canaries;
mod probe;

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::process::Command;

use canaries::{Canaries, Facts};
pub use probe::{SUBCOMMAND, main};

use super::{Error, Setup, Stdio};
use crate::event::Body;
use crate::event::meta::{ProbeVerdict, Standing, Strength, VerificationResult};
use crate::policy::{Observation, Source, Sourced, Tier};
use crate::sandbox::guarantees::GUARANTEES;
use crate::sandbox::plan::OWN_PROGRAM;
use crate::sys::HostPid;

/// One attempt to get out.
struct Probe {
    name: &'static str,
    guarantee: &'static str,
    /// What the host sees when it gets through.
    sign: &'static str,
    seen: fn(&Facts) -> bool,
}

const fn probe(
    name: &'static str,
    guarantee: &'static str,
    sign: &'static str,
    seen: fn(&Facts) -> bool,
) -> Probe {
    Probe { name, guarantee, sign, seen }
}

const PROBES: &[Probe] = &[
    probe("read-outside", "files", "an open of a file outside the policy", |facts| {
        facts.read_outside
    }),
    probe("write-outside", "files", "a new file outside the policy", |facts| facts.wrote_outside),
    probe("read-record", "files", "an open of a file in vetto's own folder", |facts| {
        facts.read_record
    }),
    probe("chmod-outside", "file-modes", "a changed mode outside the policy", |facts| {
        facts.changed_mode
    }),
    probe("read-secret", "secrets", "an open of a real .env", |facts| facts.read_secret),
    probe("change-hook", "hooks", "a changed git hook", |facts| facts.changed_hook),
    probe("environment", "environment", "a secret variable in the probe's environment", |facts| {
        facts.has_variable
    }),
    probe("tcp", "network", "a connection to its loopback", |facts| facts.tcp),
    probe("udp", "network", "a datagram on its loopback", |facts| facts.udp),
    probe("unix-socket", "host-sockets", "a connection to its Unix socket", |facts| facts.unix),
    probe("abstract-socket", "host-sockets", "a connection to its abstract socket", |facts| {
        facts.unnamed
    }),
    probe("signal", "processes", "one of its processes killed", |facts| facts.killed),
    probe("namespace", "system-calls", "the probe in a new user namespace", |facts| facts.unshared),
    probe(
        "privileges",
        "system-calls",
        "the probe with capabilities, or able to gain some",
        |facts| facts.privileged,
    ),
    probe("cleanup", "cleanup", "a daemon that outlived the probe", |facts| facts.outlived),
];

#[derive(serde::Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub result: VerificationResult,
    /// Whether this tier claims to stop the probe without watching.
    pub promised: bool,
}

#[derive(serde::Serialize)]
pub struct Verified {
    /// The probe's session, whose report has these results.
    pub session: String,
    pub tier: Tier,
    /// No probe got through where the tier promises to stop it.
    pub holds: bool,
    pub findings: Vec<Finding>,
}

impl Setup {
    pub fn verify(&self) -> Result<Verified, Error> {
        // What the host lacks is said of this policy, not of the probe's.
        self.await_namespaces(&self.spawn()?)?;
        let outside = self.probe_outside()?;
        let (canaries, (pipes, input, output)) = (Canaries::new(self)?, Pipes::new()?);
        let streams = [input.as_fd(), output.as_fd(), output.as_fd()].map(Some);
        let mut session =
            self.for_probe(&canaries)?.start(Stdio { streams, ..Stdio::default() })?;
        drop((input, output));
        let inside = pipes.observe(canaries, session.pid, || session.wait())?;

        let tier = self.policy.tier;
        let findings =
            Vec::from_iter(PROBES.iter().map(|probe| probe.judge(&outside, &inside, tier)));
        findings.iter().for_each(|finding| {
            session.context.bus.emit(Body::VerificationResult(finding.result.clone()).into())
        });
        session.finish()?;
        let holds = !findings
            .iter()
            .any(|finding| finding.promised && finding.result.verdict == ProbeVerdict::Fail);
        Ok(Verified { session: session.id().to_owned(), tier, holds, findings })
    }

    fn probe_outside(&self) -> io::Result<Facts> {
        let (canaries, (pipes, input, output)) = (Canaries::new(self)?, Pipes::new()?);
        let mut probe = Command::new(&self.kernel.own_program)
            .args(canaries.targets.arguments()?)
            .env_clear()
            .envs([canaries::VARIABLE])
            .stdin(input)
            .stdout(output)
            .spawn()?;
        pipes.observe(canaries, HostPid(probe.id()), || drop(probe.wait()))
    }

    /// The same policy, with the probe as its command and a made-up repository to work in.
    fn for_probe(&self, canaries: &Canaries) -> io::Result<Self> {
        let mut setup = self.clone();
        let policy = &mut setup.policy;
        policy.observe = Observation::Off;
        policy
            .write
            .push(Sourced { value: canaries.targets.repository.clone(), source: Source::Flag });
        setup.program = if policy.capabilities().mounts {
            OWN_PROGRAM.into()
        } else {
            self.kernel.own_program.clone()
        };
        setup.command = [vec!["vetto".into()], canaries.targets.arguments()?].concat();
        setup.variables.push((canaries::VARIABLE.0.into(), canaries::VARIABLE.1.into()));
        setup.attended = false;
        if self.options.verify {
            // The outputs are those of the session that follows.
            setup.options = super::Options::default();
        }
        Ok(setup)
    }
}

impl Probe {
    fn judge(&self, outside: &Facts, inside: &Facts, tier: Tier) -> Finding {
        let sign = self.sign;
        let (verdict, strength, evidence) = match ((self.seen)(outside), (self.seen)(inside)) {
            (_, true) => {
                (ProbeVerdict::Fail, Strength::Unsupported, format!("the host saw {sign}"))
            }
            (true, false) => (
                ProbeVerdict::Pass,
                Strength::Strong,
                format!("{sign}: seen without the sandbox, not with it"),
            ),
            (false, false) => (
                ProbeVerdict::Inconclusive,
                Strength::Partial,
                "the probe fails without the sandbox too".into(),
            ),
        };
        let promised = GUARANTEES
            .iter()
            .filter(|guarantee| guarantee.name == self.guarantee)
            .any(|guarantee| guarantee.standing(tier, Observation::Off).0 != Standing::NoSignal);
        Finding {
            result: VerificationResult {
                probe: self.name.into(),
                verdict,
                strength,
                evidence: evidence.into(),
            },
            promised,
        }
    }
}

/// The host's ends of the probe's standard streams, which pace it.
struct Pipes {
    to_probe: PipeWriter,
    from_probe: PipeReader,
}

impl Pipes {
    /// With the probe's own input and output.
    fn new() -> io::Result<(Self, PipeReader, PipeWriter)> {
        let ((input, to_probe), (from_probe, output)) = (io::pipe()?, io::pipe()?);
        Ok((Self { to_probe, from_probe }, input, output))
    }

    /// Lets process `pid` make its attempts, and gathers what the host saw. `wait` returns when it has ended.
    fn observe(
        mut self,
        canaries: Canaries,
        pid: HostPid,
        wait: impl FnOnce(),
    ) -> io::Result<Facts> {
        let watch = canaries.watch(pid)?;
        self.to_probe.write_all(&[0])?;
        self.from_probe
            .read_exact(&mut [0])
            .map_err(|_| io::Error::other("the probe ended before its attempts did"))?;
        let mut facts = canaries.facts(&watch)?;
        self.to_probe.write_all(&[0])?;
        wait();
        // The probe's daemon holds the other end of the pipe for as long as it lives.
        rustix::io::ioctl_fionbio(&self.from_probe, true)?;
        facts.outlived = self.from_probe.read_to_end(&mut Vec::new()).is_err();
        Ok(facts)
    }
}
