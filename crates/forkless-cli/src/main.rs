//! The `forkless` program. All that it does is in the library.

mod sys;

fn main() -> std::process::ExitCode {
    forkless::command_api::set_helper_command(vec![sys::THIS_PROGRAM.into(), "helper".into()]);
    forkless_cli::run(std::env::args_os()).into()
}
