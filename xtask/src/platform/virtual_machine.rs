//! Boots a kernel under QEMU, with the test programs in its initial RAM disk.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::debian::Debian;

/// The first process. The machine has no disk and no network but the loopback.
const INIT: &str = "#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
ln -s /proc/self/fd /dev/fd
ip link set lo up
ulimit -n 65536
sh /script </dev/null 2>&1 | cat
poweroff -f
";

const HOSTS: &str = "127.0.0.1 localhost\n::1 localhost\n";

/// A guest that hangs is stopped after this long.
const TIME_LIMIT: &str = "3h";

pub(crate) struct VirtualMachine {
    /// What becomes the guest's root folder.
    root: PathBuf,
    busybox: PathBuf,
    cores: usize,
}

impl VirtualMachine {
    /// Fails unless the programs that it needs are installed.
    pub(crate) fn check_tools(sh: &Shell) -> Result<()> {
        let qemu = cmd!(sh, "qemu-system-x86_64 --version").quiet().read();
        qemu.map(drop)
            .context("install QEMU (Debian: qemu-system-x86)")
    }

    /// A machine that has each of `programs` at the same path as this one has.
    pub(crate) fn new<'a>(
        sh: &Shell,
        programs: impl Iterator<Item = &'a Path>,
        cores: usize,
    ) -> Result<Self> {
        let root = crate::build_dir()?.with_file_name("guest").join("root");
        let inside = |path: &Path| -> Result<PathBuf> {
            let copy = root.join(path.strip_prefix("/")?);
            sh.create_dir(copy.parent().unwrap_or(&root))?;
            Ok(copy)
        };
        sh.remove_path(&root)?;
        let mut libraries = BTreeSet::new();
        for program in programs {
            let copy = inside(program)?;
            cmd!(sh, "strip -o {copy} {program}").quiet().run()?;
            let listing = cmd!(sh, "ldd {program}").quiet().read()?;
            let paths = listing.split_whitespace().filter(|it| it.starts_with('/'));
            libraries.extend(paths.map(PathBuf::from));
        }
        for library in libraries {
            sh.copy_file(&library, inside(&library)?)?;
        }
        let busybox = Debian("bookworm").busybox(sh)?;
        sh.copy_file(&busybox, inside(Path::new("/bin/busybox"))?)?;
        sh.write_file(root.join("etc/hosts"), HOSTS)?;
        sh.write_file(root.join("init"), INIT)?;
        cmd!(sh, "chmod +x {root}/init").quiet().run()?;
        Ok(Self {
            root,
            busybox,
            cores,
        })
    }

    /// The command that boots `kernel`, runs `script`, and powers off.
    pub(crate) fn boot<'a>(&self, sh: &'a Shell, kernel: &Path, script: &Path) -> Result<Cmd<'a>> {
        let Self {
            root,
            busybox,
            cores,
        } = self;
        sh.copy_file(script, root.join("script"))?;
        let disk = root.with_file_name("initrd");
        {
            let _inside = sh.push_dir(root);
            let files = cmd!(sh, "find .").quiet().read()?;
            let pack = cmd!(sh, "{busybox} cpio -o -H newc -F {disk}");
            pack.stdin(files).quiet().run()?;
        }
        let cores = cores.to_string();
        Ok(
            cmd!(sh, "timeout --foreground {TIME_LIMIT} qemu-system-x86_64")
                // QEMU 7.2's `cmpxchg16b` crashes Linux 6.12 as it boots.
                .args([
                    "-accel",
                    "tcg",
                    "-cpu",
                    "qemu64,-cx16",
                    "-smp",
                    &cores,
                    "-m",
                    "3G",
                ])
                .args([
                    "-nodefaults",
                    "-no-reboot",
                    "-display",
                    "none",
                    "-serial",
                    "stdio",
                ])
                .args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off"])
                .arg("-kernel")
                .arg(kernel)
                .arg("-initrd")
                .arg(disk),
        )
    }
}
