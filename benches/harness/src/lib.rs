//! Runs loopgroup and its peers in interleaved rounds, and reports each as a ratio to another.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{self, Write};

use anyhow::{Context, Result, ensure};

mod bulk;
mod contestant;
mod load;
mod machine;
mod options;
mod process;
mod report;
mod sampler;
mod standings;
mod suite;

use options::Options;
use sampler::Sampler;
use standings::Standings;
use suite::Benchmark;

/// Runs what the command line asks for.
pub fn run() -> Result<()> {
    let options = Options::from_command_line()?;
    let benchmarks = options.select(suite::all(options.shrink))?;
    machine::raise_descriptor_limit()?;
    let machine = machine::Machine::inspect()?;

    let mut results = Vec::new();
    let count = benchmarks.len();
    for (position, mut benchmark) in benchmarks.into_iter().enumerate() {
        benchmark.contestants.retain(|contestant| {
            let obstacle = contestant.obstacle(&options.programs, &machine);
            if let Some(why) = obstacle {
                eprintln!("SKIPPED {} in {}: {why}", contestant.name(), benchmark.name);
            }
            obstacle.is_none()
        });
        if !benchmark.contestants.is_empty() {
            eprint!("[{}/{count}] {} ", position + 1, benchmark.name);
            let standings = compete(benchmark, &options, &machine);
            eprintln!();
            results.push(standings?);
        }
    }
    ensure!(!results.is_empty(), "no contestant can run here");

    let method = format!("{}; {}", options.describe(), machine.description);
    let tables = report::markdown(&results, &method);
    io::stdout().write_all(tables.as_bytes())?;
    fs::create_dir_all(&options.output)?;
    for (name, text) in [
        ("results.md", tables),
        ("chart.svg", report::chart(&results, &method)),
    ] {
        let path = options.output.join(name);
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("wrote {}", path.display());
    }
    Ok(())
}

/// Each round samples every contestant once, in a new order, so that drift favours none.
fn compete(
    benchmark: Benchmark,
    options: &Options,
    machine: &machine::Machine,
) -> Result<Standings> {
    let mut entries = Vec::from_iter(benchmark.contestants.iter().enumerate().map(
        |(row, &contestant)| {
            (
                row,
                Sampler::new(contestant, benchmark.work, options, machine),
            )
        },
    ));
    let mut samples = vec![Vec::new(); entries.len()];
    for _ in 0..options.rounds.min(benchmark.work.useful_rounds()) {
        fastrand::shuffle(&mut entries);
        for (row, sampler) in &mut entries {
            let name = benchmark.contestants[*row].name();
            let sample = sampler.sample();
            samples[*row].push(sample.with_context(|| format!("{name} in {}", benchmark.name))?);
        }
        eprint!(".");
    }
    Ok(Standings::new(benchmark, samples))
}
