//! The `forkless` command as a function, which both its own program and the Python package call.

mod bench;
mod check;
mod good_rows;
mod plan;
mod preview;
mod source;

use std::{
    ffi::OsString,
    io::{self, Write},
};

use clap::{CommandFactory, Parser, Subcommand};
use forkless::SampleError;
use forkless_core::command_api::as_text;
#[doc(hidden)]
pub use preview::{GivenPicture, save_sheet};

/// A data loader for training vision models, within a memory budget.
#[derive(Parser)]
#[command(name = "forkless", bin_name = "forkless", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Bench(bench::Bench),
    Check(check::Check),
    Plan(plan::Plan),
    Preview(preview::Preview),
    /// Print a script that completes this command's words in a shell
    #[command(after_help = "Examples:
  source <(forkless completions bash)
  forkless completions zsh > ~/.zfunc/_forkless")]
    Completions {
        shell: clap_complete::Shell,
    },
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
        .with_writer(io::stderr)
        .with_max_level(tracing_subscriber::filter::LevelFilter::WARN)
        .without_time()
        .with_target(false)
        .try_init();
    let result = match arguments.command {
        Command::Bench(bench) => bench.run(),
        Command::Check(check) => match check.run() {
            Ok(false) => return 1,
            // A reader that closes the pipe early, such as `head`, has been sent a bad file.
            Err(error) if is_broken_pipe(&error) => return 1,
            result => result.map(drop),
        },
        Command::Plan(plan) => plan.run(),
        Command::Preview(preview) => preview.run(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "forkless", &mut script);
            io::stdout().write_all(&script).map_err(Into::into)
        }
        Command::Helper => forkless::command_api::serve().map_err(Into::into),
    };
    match result {
        Ok(()) => 0,
        Err(error) if is_broken_pipe(&error) => 0,
        Err(error) => {
            eprintln!("error: {}", printable(&format_args!("{error:#}")));
            1
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn error_json(error: &SampleError) -> serde_json::Value {
    let path = error.path().map(as_text);
    let reason = error.reason().to_string();
    serde_json::json!({ "index": error.index(), "path": path, "reason": reason })
}

/// Escapes control characters. A decoder's message may quote a file, and a terminal would act on them.
fn printable(message: &impl std::fmt::Display) -> String {
    let escape = |c: char| if c.is_control() { c.escape_debug().to_string() } else { c.into() };
    message.to_string().chars().map(escape).collect()
}

/// A bar on stderr, if that is a terminal.
fn progress_bar(len: u64, unit: &str) -> indicatif::ProgressBar {
    let style = indicatif::ProgressStyle::with_template(&format!(
        "{{prefix}} {{wide_bar}} {{pos}}/{{len}} {unit}, {{eta}} left"
    ));
    indicatif::ProgressBar::new(len).with_style(style.expect("the template is valid"))
}

/// A new file in the folder of `path`, to be renamed to it when complete. It is removed otherwise.
fn file_beside(path: &std::path::Path) -> anyhow::Result<tempfile::NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;

    use anyhow::Context;

    let folder = std::path::absolute(path)?.with_file_name("");
    // As for any new file, the umask decides who may read it.
    let permissions = std::fs::Permissions::from_mode(0o666);
    let file =
        tempfile::Builder::new().suffix(".part").permissions(permissions).tempfile_in(folder);
    file.with_context(|| format!("cannot write {path:?}"))
}
