//! The `forkless` command, as a function.

mod bench;
mod source;

use std::{ffi::OsString, io::IsTerminal};

use clap::{Parser, Subcommand};

/// A data loader for training vision models, with a hard memory budget.
#[derive(Parser)]
#[command(name = "forkless", bin_name = "forkless", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Bench(bench::Bench),
    /// Decode for a loader that has `isolate` on, which starts this by itself
    #[command(hide = true)]
    Helper,
}

/// Runs the command line, whose first word is the program's name, and returns the exit code.
#[doc(hidden)]
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => return usage.print().map_or(1, |()| usage.exit_code() as u8),
    };
    // A program that embeds the command may have chosen where warnings go already.
    let _ = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false)
        .try_init();
    let result = match arguments.command {
        Command::Bench(bench) => bench.run(),
        Command::Helper => forkless::bridge::serve().map_err(Into::into),
    };
    match result {
        Ok(()) => 0,
        Err(error) if is_broken_pipe(&error) => 0,
        Err(error) => {
            eprintln!("error: {error:#}");
            1
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// A bar on stderr, if that is a terminal.
fn progress_bar(len: u64) -> indicatif::ProgressBar {
    if !std::io::stderr().is_terminal() {
        return indicatif::ProgressBar::hidden();
    }
    let style = indicatif::ProgressStyle::with_template(
        "{prefix} {wide_bar} {pos}/{len} batches, {eta} left",
    );
    indicatif::ProgressBar::new(len).with_style(style.expect("the template is valid"))
}
