//! `cargo xtask test-kernels`

use std::num::NonZero;
use std::thread;

use anyhow::{Result, ensure};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use super::Command;
use crate::platform::{self, Debian, Platform, Scope, Suite, VirtualMachine};

pub(super) const COMMAND: Command = Command {
    name: "test-kernels",
    options: "[--kernel 5.10,6.1,6.12] [--kit-only] [--package NAME].. [--filter TEXT].. [--cores N]",
    about: "Boots Debian's kernels under QEMU, and runs the tests on each backend that opens.",
    run,
};

#[derive(Clone, Copy)]
struct Kernel {
    version: &'static str,
    release: Debian,
    default_backend: &'static str,
    left_out: &'static [(&'static str, &'static str)],
}

const KERNELS: [Kernel; 3] = [
    Kernel {
        version: "5.10",
        release: Debian("bullseye"),
        // Its io_uring has no buffer rings.
        default_backend: "epoll",
        left_out: &[(
            "trains_pass_through_the_kernel_whole",
            "this kernel's loopback splits a train of datagrams",
        )],
    },
    Kernel {
        version: "6.1",
        release: Debian("bookworm"),
        default_backend: "io_uring",
        left_out: &[],
    },
    Kernel {
        version: "6.12",
        release: Debian("trixie"),
        default_backend: "io_uring",
        left_out: &[],
    },
];

fn run(sh: &Shell, mut args: Arguments) -> Result<()> {
    let kernels = crate::chosen_by(&mut args, "--kernel", &KERNELS, |it| it.version)?;
    let cores: Option<NonZero<usize>> = args.opt_value_from_str("--cores")?;
    let cores = cores.map_or_else(thread::available_parallelism, Ok)?.get();
    let scope = Scope::from(&mut args)?;
    crate::finish(args)?;
    ensure!(
        cfg!(all(target_os = "linux", target_arch = "x86_64")),
        "the guests run this machine's programs, so it must be Linux on x86-64"
    );
    VirtualMachine::check_tools(sh)?;

    let suite = Suite::build(cmd!(sh, "cargo build --profile emulated"), &scope)?;
    let machine = VirtualMachine::new(sh, suite.programs(), cores)?;
    let run_on = |kernel: Kernel| {
        let image = kernel.release.kernel(sh)?;
        let platform = Platform {
            run_script: &|script| machine.boot(sh, &image, script),
            default_backend: Some(kernel.default_backend),
            left_out: kernel.left_out,
            test_threads: 2 * cores,
        };
        suite.run(sh, &platform)
    };
    let outcomes = kernels
        .into_iter()
        .map(|it| (it.version.to_owned(), run_on(it)));
    platform::conclude(&Vec::from_iter(outcomes))
}
