//! `cargo xtask test-platforms`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use pico_args::Arguments;
use xshell::{Shell, cmd};

use super::Command;
use crate::platform::{self, Outcome, Platform, Scope, Suite};
use crate::target;

pub(super) const COMMAND: Command = Command {
    name: "test-platforms",
    options: "[--platform musl,arm64,gvisor] [--kit-only] [--package NAME].. [--filter TEXT]..",
    about: "Runs the tests as static musl programs, for arm64 under QEMU, and in gVisor.",
    run,
};

type Run = fn(&Shell, &Scope) -> Result<Outcome>;

const PLATFORMS: [(&str, Run); 3] = [("musl", musl), ("arm64", arm64), ("gvisor", gvisor)];

const TEST_THREADS: usize = 4;

fn run(sh: &Shell, mut args: Arguments) -> Result<()> {
    let platforms = crate::chosen_by(&mut args, "--platform", &PLATFORMS, |it| it.0)?;
    let scope = Scope::from(&mut args)?;
    crate::finish(args)?;
    let outcomes = platforms
        .iter()
        .map(|(name, run)| (name.to_string(), run(sh, &scope)));
    platform::conclude(&Vec::from_iter(outcomes))
}

fn require(sh: &Shell, program: &str, packages: &str) -> Result<()> {
    let version = cmd!(sh, "{program} --version").quiet().read();
    (version.map(drop)).with_context(|| format!("install {program} (Debian: {packages})"))
}

fn musl(sh: &Shell, scope: &Scope) -> Result<Outcome> {
    const TARGET: &str = "x86_64-unknown-linux-musl";
    require(sh, "musl-gcc", "musl-tools")?;
    let mut cargo = target::cargo(sh, "build", TARGET)?;
    if !target::is_installed(sh, TARGET)? {
        // An installed target brings the C library and the unwinder along.
        let unwinder = build_unwinder(sh)?;
        let flags = format!(
            "-Clink-self-contained=no -Crelocation-model=static -Lnative={}",
            unwinder.display()
        );
        cargo = cargo
            .env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_LINKER", "musl-gcc")
            .env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUSTFLAGS", flags);
    }
    let platform = Platform {
        run_script: &|script| Ok(cmd!(sh, "sh {script}")),
        default_backend: None,
        left_out: &[],
        test_threads: TEST_THREADS,
    };
    Suite::build(cargo, scope)?.run(sh, &platform)
}

/// Builds LLVM's `libunwind.a` for musl, from the copy in `rust-src`. Returns its folder.
fn build_unwinder(sh: &Shell) -> Result<PathBuf> {
    const FILES: [&str; 5] = [
        "libunwind.cpp",
        "UnwindLevel1.c",
        "UnwindLevel1-gcc-ext.c",
        "UnwindRegistersRestore.S",
        "UnwindRegistersSave.S",
    ];
    let folder = sh.create_dir(crate::build_dir()?.with_file_name("musl-unwinder"))?;
    if folder.join("libunwind.a").is_file() {
        return Ok(folder);
    }
    let source = target::std_source(sh)?.join("../src/llvm-project/libunwind");
    let _inside = sh.push_dir(&folder);
    for file in FILES {
        cmd!(
            sh,
            "musl-gcc -c -O2 -w -o {file}.o -I{source}/include {source}/src/{file}"
        )
        .args(["-D_LIBUNWIND_IS_NATIVE_ONLY", "-DNDEBUG", "-funwind-tables"])
        .args(
            file.ends_with(".cpp")
                .then_some(["-fno-exceptions", "-fno-rtti"])
                .into_iter()
                .flatten(),
        )
        .run()?;
    }
    let objects = FILES.map(|file| format!("{file}.o"));
    cmd!(sh, "ar rcs libunwind.a {objects...}").run()?;
    Ok(folder)
}

/// Tests start programs, so the kernel must hand arm64's to QEMU. This tells it to, for the script
/// in `$1` alone, which takes Linux 6.7. The pattern is the start of an ELF file for arm64.
const WITH_QEMU_REGISTERED: &str = r#"set -e
mount -t binfmt_misc binfmt_misc /proc/sys/fs/binfmt_misc
printf %s ':arm64:M::\x7fELF\x02\x01\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x02\x00\xb7\x00:\xff\xff\xff\xff\xff\xff\xff\x00\xff\xff\xff\xff\xff\xff\xff\xff\xfe\xff\xff\xff:'"$(command -v qemu-aarch64)": \
    >/proc/sys/fs/binfmt_misc/register
exec sh "$1""#;

fn arm64(sh: &Shell, scope: &Scope) -> Result<Outcome> {
    const LINKER: &str = "aarch64-linux-gnu-gcc";
    require(sh, LINKER, "gcc-aarch64-linux-gnu, libc6-dev-arm64-cross")?;
    let is_registered = Path::new("/proc/sys/fs/binfmt_misc/qemu-aarch64").exists();
    if !is_registered {
        require(sh, "qemu-aarch64", "qemu-user")?;
    }
    let cargo = target::cargo(sh, "build", "aarch64-unknown-linux-gnu")?;
    let cargo = cargo.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", LINKER);
    let platform = Platform {
        run_script: &|script| {
            let shell = if is_registered {
                cmd!(sh, "sh {script}")
            } else {
                cmd!(
                    sh,
                    "unshare --map-root-user --mount sh -c {WITH_QEMU_REGISTERED} - {script}"
                )
            };
            Ok(shell.env("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu"))
        },
        // QEMU does not pass io_uring's calls on.
        default_backend: Some("epoll"),
        left_out: &[],
        test_threads: TEST_THREADS,
    };
    Suite::build(cargo, scope)?.run(sh, &platform)
}

const NO_URGENT_DATA: &str = "gVisor delivers an urgent byte among the others";
const ACCEPT_DROPS: &str = "gVisor drops the client of an `accept` that finds no descriptor";

/// A program that uses plain sockets sees the same there, so no backend could pass these.
const LEFT_OUT_IN_GVISOR: [(&str, &str); 4] = [
    ("urgent_byte", NO_URGENT_DATA),
    ("urgent_data", NO_URGENT_DATA),
    ("running_out_of_descriptors", ACCEPT_DROPS),
    ("accepting_backs_off_without_descriptors", ACCEPT_DROPS),
];

fn gvisor(sh: &Shell, scope: &Scope) -> Result<Outcome> {
    require(sh, "runsc", "runsc")?;
    let state = &crate::build_dir()?.with_file_name("runsc");
    let platform = Platform {
        run_script: &|script| {
            Ok(cmd!(
                sh,
                "runsc --rootless --network=none --root={state} do sh {script}"
            ))
        },
        // Its io_uring is off by default, and takes no operation on a socket.
        default_backend: Some("epoll"),
        left_out: &LEFT_OUT_IN_GVISOR,
        test_threads: TEST_THREADS,
    };
    Suite::build(cmd!(sh, "cargo build"), scope)?.run(sh, &platform)
}
