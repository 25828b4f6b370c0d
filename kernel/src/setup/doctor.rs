//! `beamcell doctor`: what is there, what is missing, and how to get it.

use super::package::Package;
use super::{Home, Libraries, Part, extension, install, lab};
use crate::console::say;
use anyhow::{Result, ensure};
use std::path::Path;

#[derive(Default)]
struct Report {
    missing: usize,
}

impl Report {
    /// `found` is a description, or else the way to get it.
    fn check(&mut self, what: &str, needed: bool, found: Result<String, String>) {
        self.missing += usize::from(needed && found.is_err());
        match found {
            Ok(description) => say(format_args!("ok       {what}: {description}")),
            Err(cure) if needed => say(format_args!("MISSING  {what}: {cure}")),
            Err(cure) => say(format_args!("optional {what}: {cure}")),
        }
    }
}

fn path(found: Option<impl AsRef<Path>>, cure: &str) -> Result<String, String> {
    found
        .map(|path| path.as_ref().display().to_string())
        .ok_or(cure.into())
}

/// What GPU steps need. Without it they run on the CPU.
fn check_gpu(report: &mut Report) {
    let driver = beamcell_gpu::describe_driver();
    let nvrtc = beamcell_gpu::Nvrtc::find(driver.as_ref().ok().map(|it| it.1));
    let driver = driver.map_err(|why| format!("{why}, so GPU steps run on the CPU"));
    report.check("GPU driver", false, driver.map(|it| it.0));
    let nvrtc = nvrtc.map_err(|why| why.to_string());
    report.check("NVRTC", false, nvrtc.map(|it| it.describe()));
}

/// What `ib::clusters` and `Runner::prism()` start.
fn check_runners(report: &mut Report) {
    let home = std::env::var_os("JAVA_HOME").filter(|home| !home.is_empty());
    let java = home.map_or("java".into(), |home| Path::new(&home).join("bin/java"));
    let programs = [
        (
            "Java",
            java,
            "Flink needs a JDK 17; on Debian, install openjdk-17-jdk-headless",
        ),
        (
            "Maven",
            "mvn".into(),
            "it fetches Flink's jars; on Debian, install maven",
        ),
        (
            "Prism",
            "prism".into(),
            "run `go install github.com/apache/beam/sdks/v2/go/cmd/prism@v2.79.0`",
        ),
    ];
    for (what, program, cure) in programs {
        report.check(what, false, path(which::which(program).ok(), cure));
    }
}

pub fn run(home: &Home) -> Result<()> {
    let mut report = Report::default();
    let cure = "install gcc or clang; on Debian, build-essential";
    report.check("C toolchain", true, path(which::which("cc").ok(), cure));
    let has_openssl = std::process::Command::new("pkg-config")
        .args(["--exists", "openssl"])
        .status();
    let cure =
        "Kafka's client is built with it; on Debian, install libssl-dev, pkg-config and make";
    let openssl = has_openssl.is_ok_and(|it| it.success()) && which::which("make").is_ok();
    report.check(
        "OpenSSL and make",
        false,
        openssl.then(|| "found".into()).ok_or(cure.into()),
    );
    match Libraries::find(home) {
        Err(error) => report.check("Rust", true, Err(format!("{error:#}"))),
        Ok(libraries) => {
            let toolchain = &libraries.toolchain;
            let numbers = |text: &str| {
                text.split('.')
                    .take(2)
                    .map(str::parse)
                    .map(Result::ok)
                    .collect()
            };
            let least: Vec<Option<u32>> = numbers(env!("CARGO_PKG_RUST_VERSION"));
            let version = match numbers(&toolchain.release) >= least {
                true => Ok(toolchain.release.clone()),
                false => Err(format!(
                    "{} is too old; run `rustup update`",
                    toolchain.release
                )),
            };
            report.check("Rust", true, version);
            for part in Part::ALL {
                let dir = libraries.is_built(part).then_some(&libraries.dir);
                let cure = format!(
                    "not built for Rust {}; run `beamcell install`",
                    toolchain.release
                );
                report.check(part.title(), true, path(dir, &cure));
            }
            let source =
                toolchain.library_source(std::env::var_os("RUST_SRC_PATH").map(Into::into));
            let cure = "completion knows `String` and the like only with it; \
                        run `rustup component add rust-src`, or set RUST_SRC_PATH";
            report.check("Rust's library source", false, path(source, cure));
        }
    }
    let kernelspec = Package::find()
        .map(|package| package.kernelspec())
        .into_iter()
        .chain(install::receipts(home)?)
        .find(|dir| dir.join("kernel.json").exists());
    let bundle = kernelspec.as_deref().map(extension::beside);
    report.check(
        "kernelspec",
        true,
        path(kernelspec, "run `beamcell install`"),
    );
    let python = lab::python().map_err(|error| error.to_string());
    report.check(
        "Python",
        false,
        python.map(|path| path.display().to_string()),
    );
    report.check(
        "JupyterLab",
        false,
        path(lab::jupyter_lab(home), "`beamcell lab` installs it"),
    );
    let bundle = bundle.filter(|bundle| extension::is_current(bundle));
    report.check(
        "JupyterLab extension",
        false,
        path(bundle, extension::NEEDS_NODE),
    );
    check_gpu(&mut report);
    check_runners(&mut report);
    ensure!(
        report.missing == 0,
        "{} of these are missing",
        report.missing
    );
    Ok(())
}
