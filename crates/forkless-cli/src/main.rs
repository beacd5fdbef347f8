//! The `forkless` command.

fn main() -> std::process::ExitCode {
    // This very file, even if another has taken its name since.
    forkless::bridge::set_helper_command(vec!["/proc/self/exe".into(), "helper".into()]);
    forkless_cli::run(std::env::args_os()).into()
}
