//! What this kernel offers a sandbox, and the cause and fix when something is missing.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::error::{During, StepError};
use crate::sys::process::landlock_abi;
use crate::sys::trace::probe;

/// Makes vetto assume that the kernel lacks features, as in `landlock=2,no-ptrace`. It cannot add
/// a feature, and each one that it removes is reported like any other loss.
const ASSUME: &str = "VETTO_ASSUME";

#[derive(Clone, Debug)]
pub struct KernelFeatures {
    pub hostname: String,
    pub release: String,
    pub arch: String,
    pub root: bool,
    pub own_program: PathBuf,
    /// 0 without Landlock.
    pub landlock_abi: u32,
    pub wait_killable: bool,
    /// Whether to try seccomp's `SYNC_WAKE_UP`, which makes intercepted calls cheaper.
    pub sync_wake_up: bool,
    ptrace: bool,
}

impl KernelFeatures {
    /// The Landlock version from which signals and abstract sockets can be kept inside.
    pub const SCOPES_ABI: u32 = 6;

    pub fn probe() -> Result<Self, StepError> {
        let system = rustix::system::uname();
        let mut kernel = Self {
            hostname: system.nodename().to_string_lossy().into_owned(),
            release: system.release().to_string_lossy().into_owned(),
            arch: system.machine().to_string_lossy().into_owned(),
            root: rustix::process::geteuid().is_root(),
            own_program: std::env::current_exe().during("find vetto's own program")?,
            landlock_abi: landlock_abi(),
            wait_killable: probe::wait_killable(),
            sync_wake_up: true,
            ptrace: true,
        };
        for word in
            std::env::var(ASSUME).unwrap_or_default().split(',').filter(|word| !word.is_empty())
        {
            match (word, word.strip_prefix("landlock=").and_then(|abi| abi.parse::<u32>().ok())) {
                (_, Some(abi)) => kernel.landlock_abi = kernel.landlock_abi.min(abi),
                ("no-ptrace", _) => kernel.ptrace = false,
                ("no-sync-wake-up", _) => kernel.sync_wake_up = false,
                ("no-wait-killable", _) => kernel.wait_killable = false,
                _ => {
                    let fix = "use landlock=N, no-ptrace, no-sync-wake-up or no-wait-killable";
                    return Err(refusal(
                        &format!("read {ASSUME}"),
                        &format!("`{word}` means nothing"),
                        fix,
                    ));
                }
            }
        }
        Ok(kernel)
    }

    pub fn require_landlock(&self) -> Result<(), StepError> {
        if self.landlock_abi > 0 {
            return Ok(());
        }
        let fix = match Platform::find() {
            Platform::Wsl => "run `wsl --update`; WSL 1 has no Linux kernel, so use WSL 2",
            Platform::Container => {
                "use a host kernel with Landlock, and Docker 23 or later, whose seccomp profile lets it through"
            }
            Platform::Other => {
                "use Linux 5.14 or later, and add `landlock` to the kernel's `lsm=` boot option"
            }
        };
        Err(refusal("apply Landlock", "this kernel does not offer it", fix))
    }

    /// Full observation, and every tier without namespaces, needs a seccomp listener.
    pub fn require_listener(&self) -> Result<(), StepError> {
        if !probe::listener_is_taken() {
            return Ok(());
        }
        let (holder, fix) = match Platform::find() {
            Platform::Wsl => (
                "WSL 2 does with mirrored networking",
                "set `networkingMode=nat` in .wslconfig, and run `wsl --shutdown`",
            ),
            Platform::Container | Platform::Other => (
                "some containers do, and WSL 2 with mirrored networking",
                "start vetto outside that program",
            ),
        };
        let cause =
            format!("a program around vetto holds the only seccomp listener (EBUSY), as {holder}");
        Err(refusal("intercept system calls", &cause, fix))
    }

    pub fn require_full_observation(&self, namespaces: bool) -> Result<(), StepError> {
        self.require_ptrace(namespaces)?;
        self.require_listener()
    }

    fn require_ptrace(&self, namespaces: bool) -> Result<(), StepError> {
        let allowed =
            if self.ptrace { probe::ptrace(namespaces) } else { Err("this host forbids ptrace") };
        allowed.map_err(|cause| {
            refusal(
                "trace the command",
                cause,
                "start vetto outside any other sandbox, with kernel.yama.ptrace_scope at most 1",
            )
        })
    }

    /// Adds the cause and the fix to a failure to make the namespaces or a fresh `/proc`.
    pub fn explain(&self, error: StepError) -> StepError {
        let setting = |name: &str| {
            fs::read_to_string(Path::new("/proc/sys").join(name))
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        let (cause, fix) = Self::diagnose(&error, Platform::find(), setting);
        StepError {
            cause: format!("{cause} ({})", error.cause),
            fix: Some(fix.to_owned()),
            ..error
        }
    }

    fn diagnose(
        error: &StepError,
        platform: Platform,
        setting: impl Fn(&str) -> String,
    ) -> (&'static str, &'static str) {
        match platform {
            _ if error.step.contains("/proc") => (
                "parts of the present /proc are masked, as in a container, so the kernel refuses a new one",
                "start the container with `--security-opt systempaths=unconfined`",
            ),
            _ if setting("user/max_user_namespaces") == "0" => (
                "user.max_user_namespaces is 0",
                "run `sudo sysctl user.max_user_namespaces=15000`",
            ),
            _ if error.errno == Some(Errno::NOSPC) => (
                "the limit on namespaces is used up, or an outer sandbox forbids new ones",
                "start vetto outside that sandbox, or raise user.max_user_namespaces",
            ),
            Platform::Container => (
                "this container forbids user namespaces",
                "start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`",
            ),
            _ if setting("kernel/apparmor_restrict_unprivileged_userns") == "1" => (
                "AppArmor restricts user namespaces, as on Ubuntu 24.04",
                "run `vetto doctor --apparmor-profile | sudo tee /etc/apparmor.d/vetto && sudo apparmor_parser -r /etc/apparmor.d/vetto`",
            ),
            _ if setting("kernel/unprivileged_userns_clone") == "0" => (
                "kernel.unprivileged_userns_clone is 0",
                "run `sudo sysctl kernel.unprivileged_userns_clone=1`",
            ),
            Platform::Wsl => {
                ("this WSL has no user namespaces", "use WSL 2, and run `wsl --update`")
            }
            Platform::Other => (
                "the kernel or an outer sandbox forbids user namespaces",
                "start vetto outside any other sandbox, on Linux 5.14 or later with CONFIG_USER_NS",
            ),
        }
    }

    /// The AppArmor profile that lets this program, where it is installed, make user namespaces.
    pub fn apparmor_profile(&self) -> String {
        let path = self.own_program.display();
        format!(
            "abi <abi/4.0>,\ninclude <tunables/global>\n\nprofile vetto \"{path}\" flags=(unconfined) {{\n  userns,\n}}\n"
        )
    }
}

fn refusal(step: &str, cause: &str, fix: &str) -> StepError {
    StepError {
        step: step.to_owned(),
        cause: cause.to_owned(),
        errno: None,
        fix: Some(fix.to_owned()),
    }
}

enum Platform {
    Container,
    Wsl,
    Other,
}

impl Platform {
    fn find() -> Self {
        if ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| Path::new(marker).exists())
            || ["container", "KUBERNETES_SERVICE_HOST"]
                .iter()
                .any(|name| std::env::var_os(name).is_some())
        {
            Self::Container
        } else if rustix::system::uname()
            .release()
            .to_string_lossy()
            .to_lowercase()
            .contains("microsoft")
        {
            Self::Wsl
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cause_is_told_from_the_others() {
        let refused =
            StepError { errno: Some(Errno::PERM), ..refusal("create a user namespace", "", "") };
        let cause = |platform, set: &str, value: &str| {
            KernelFeatures::diagnose(&refused, platform, |name| {
                if name.ends_with(set) { value.into() } else { String::new() }
            })
            .0
        };
        assert!(
            cause(Platform::Other, "apparmor_restrict_unprivileged_userns", "1")
                .contains("AppArmor")
        );
        assert!(
            cause(Platform::Container, "apparmor_restrict_unprivileged_userns", "1")
                .contains("container")
        );
        assert!(cause(Platform::Other, "max_user_namespaces", "0").contains("max_user_namespaces"));
        assert!(
            cause(Platform::Other, "unprivileged_userns_clone", "0")
                .contains("unprivileged_userns_clone")
        );
        assert!(cause(Platform::Wsl, "nothing", "").contains("WSL"));
        assert!(cause(Platform::Other, "nothing", "").contains("kernel"));
    }
}
