//! The `forkless` command.

fn main() -> std::process::ExitCode {
    forkless_cli::run(std::env::args_os()).into()
}
