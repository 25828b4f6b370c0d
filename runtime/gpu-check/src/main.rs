//! Every GPU check and benchmark, in one program that needs only the driver and NVRTC.

mod bench;
mod compare;
mod language;
mod numbers;
mod steps;

use beamcell::prelude::*;
use beamcell_gpu::{Gpu, Nvrtc, Target};
use std::process::ExitCode;

const USAGE: &str = "usage: beamcell-gpu-check [COMMAND]
  (none)             the benchmarks, and then all the checks
  check [NAME...]    the checks, which compare the GPU with the CPU
  list               the names of the checks
  bench [DIVISOR]    the benchmarks, on that many times fewer elements
  compile FILE...    compiles CUDA C to PTX and to machine code, which needs no GPU";

/// An error says what differed.
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
type Check = (&'static str, fn() -> Outcome);

fn checks() -> Vec<Check> {
    [numbers::CHECKS, language::CHECKS, steps::CHECKS].concat()
}

fn require_gpu() -> Outcome<&'static Gpu> {
    let gpu = Gpu::get()?;
    println!("device: {}", beamcell_gpu::describe_driver()?.0);
    ib::options().device(gpu::Device::Gpu);
    Ok(gpu)
}

fn check(names: &[&str]) -> Outcome {
    let (all, mut failures) = (checks(), 0);
    if let Some(name) = names
        .iter()
        .find(|name| all.iter().all(|it| it.0 != **name))
    {
        return Err(format!("there is no check `{name}`; `list` names them").into());
    }
    require_gpu()?;
    // Many inputs are meant to panic.
    std::panic::set_hook(Box::new(|_| {}));
    for (name, check) in all
        .iter()
        .filter(|it| names.is_empty() || names.contains(&it.0))
    {
        let outcome = std::panic::catch_unwind(check).unwrap_or(Err("it panicked".into()));
        failures += usize::from(outcome.is_err());
        match outcome {
            Ok(()) => println!("ok     {name}"),
            Err(error) => println!("FAILED {name}: {error}"),
        }
    }
    compare::ensure(failures == 0, || format!("{failures} of the checks failed"))
}

/// For the oldest devices that CUDA 13 has, and for recent ones.
fn compile(files: &[&str]) -> Outcome {
    let nvrtc = Nvrtc::find(None)?;
    println!("NVRTC {}", nvrtc.describe());
    for file in files {
        let source = std::fs::read_to_string(file)?;
        let size = |target| match nvrtc.compile(&source, target) {
            Ok(image) => Ok(image.len()),
            Err(error) => Err(format!("{file}: {error}")),
        };
        let (ptx, cubin) = (size(Target::Ptx(75))?, size(Target::Cubin(90))?);
        println!("{file}: {ptx} bytes of PTX, {cubin} bytes of machine code");
    }
    Ok(())
}

fn run(arguments: &[&str]) -> Outcome {
    match arguments {
        // The last check makes CUDA fail for good.
        [] => run(&["bench"]).and(check(&[])),
        ["check", names @ ..] => check(names),
        ["list"] => {
            checks().iter().for_each(|check| println!("{}", check.0));
            Ok(())
        }
        ["bench"] => run(&["bench", "1"]),
        ["bench", divisor] => match divisor.parse() {
            Ok(divisor @ 1..=bench::SEEDS) => bench::run(require_gpu()?, divisor),
            _ => Err(format!("the divisor is from 1 to {}", bench::SEEDS).into()),
        },
        ["compile", files @ ..] => compile(files),
        _ => Err(USAGE.into()),
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = run(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
    outcome.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
