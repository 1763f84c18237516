//! Unpacks packages of any Debian release into a cache. It installs nothing, and needs no root.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const CACHE_VARIABLE: &str = "LOOPGROUP_KERNEL_CACHE";
const MIRROR_VARIABLE: &str = "LOOPGROUP_DEBIAN_MIRROR";
const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

/// A release of Debian for x86-64, by its code name.
#[derive(Clone, Copy)]
pub(crate) struct Debian(pub(crate) &'static str);

impl Debian {
    /// The image of this release's kernel for cloud machines.
    pub(crate) fn kernel(self, sh: &Shell) -> Result<PathBuf> {
        self.cached(sh, "vmlinuz", |apt_options| {
            // The package with a lasting name only depends on the one that has the kernel.
            let listing = cmd!(
                sh,
                "apt-cache {apt_options...} depends linux-image-cloud-amd64"
            );
            let listing = listing.quiet().read()?;
            let mut dependencies = listing
                .lines()
                .filter_map(|it| it.trim().strip_prefix("Depends: "));
            let package = dependencies.find(|it| it.starts_with("linux-image-"));
            let package = package.with_context(|| format!("{} has no cloud kernel", self.0))?;
            let path = package.replace("linux-image-", "boot/vmlinuz-");
            Ok((package.to_owned(), path))
        })
    }

    /// A BusyBox that needs no shared library.
    pub(crate) fn busybox(self, sh: &Shell) -> Result<PathBuf> {
        self.cached(sh, "busybox", |_| {
            Ok(("busybox-static".into(), "bin/busybox".into()))
        })
    }

    /// The file `name` of the cache. If it is missing, `locate` says which package has it, and where.
    fn cached(
        self,
        sh: &Shell,
        name: &str,
        locate: impl FnOnce(&[String]) -> Result<(String, String)>,
    ) -> Result<PathBuf> {
        let cache = match sh.var_os(CACHE_VARIABLE) {
            Some(cache) => sh.current_dir().join(cache),
            None => crate::build_dir()?.with_file_name("kernels"),
        };
        let file = cache.join(self.0).join(name);
        if file.is_file() {
            return Ok(file);
        }
        let download = cache.join(self.0).join("download");
        sh.remove_path(&download)?;
        sh.create_dir(download.join("lists/partial"))?;
        let _inside = sh.push_dir(&download);
        let source = format!(
            "deb [signed-by={KEYRING}] {} {} main\n",
            mirror(sh)?,
            self.0
        );
        sh.write_file("sources.list", source)?;
        let folder = download.display();
        let apt_options = &[
            format!("Dir::Etc::SourceList={folder}/sources.list"),
            format!("Dir::State::Lists={folder}/lists"),
            format!("Dir::Cache={folder}"),
            "Dir::Etc::SourceParts=-".to_owned(),
            "Dir::State::Status=/dev/null".to_owned(),
            "APT::Architecture=amd64".to_owned(),
            "Acquire::Languages=none".to_owned(),
        ]
        .map(|option| format!("-o{option}"));
        println!("fetching {name} from Debian {}", self.0);
        (cmd!(sh, "apt-get -qq {apt_options...} --error-on=any update")
            .quiet()
            .run())
        .context("cannot read the release; it takes apt and debian-archive-keyring")?;
        let (package, path) = locate(apt_options)?;
        cmd!(sh, "apt-get -qq {apt_options...} download {package}")
            .quiet()
            .run()?;
        let mut files = sh.read_dir(".")?.into_iter();
        let archive = files.find(|it| it.extension().is_some_and(|it| it == "deb"));
        let archive = archive.with_context(|| format!("apt did not download {package}"))?;
        cmd!(sh, "dpkg-deb --extract {archive} unpacked")
            .quiet()
            .run()?;
        std::fs::rename(download.join("unpacked").join(&path), &file)
            .with_context(|| format!("{package} has no {path}"))?;
        sh.remove_path(&download)?;
        Ok(file)
    }
}

/// The mirror that the variable names, or else the one that this machine uses.
fn mirror(sh: &Shell) -> Result<String> {
    if let Ok(mirror) = sh.var(MIRROR_VARIABLE) {
        return Ok(mirror.trim().to_owned());
    }
    let sources = cmd!(
        sh,
        "apt-get indextargets --no-release-info --format $(REPO_URI)"
    );
    let sources = sources.quiet().read().unwrap_or_default();
    let mirror = sources.lines().find(|it| it.ends_with("/debian/"));
    mirror.map(str::to_owned).with_context(|| {
        format!("apt knows no mirror of Debian; set {MIRROR_VARIABLE} to the address of one")
    })
}
