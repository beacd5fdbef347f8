//! The training example, run as a user runs it.

use std::process::Command;

#[test]
fn the_loss_falls_and_validation_improves_on_chance() {
    let folder = tempfile::tempdir().unwrap();
    let made =
        Command::new(env!("CARGO_BIN_EXE_make-pictures")).arg(folder.path()).arg("40").status();
    assert!(made.unwrap().success());
    let output = Command::new(env!("CARGO_BIN_EXE_train"))
        .args([folder.path(); 2])
        .arg("12")
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let text = String::from_utf8(output.stdout).unwrap();
    let figure = |line: usize, word: usize| -> f64 {
        text.lines().nth(line).unwrap().split(' ').nth(word).unwrap().parse().unwrap()
    };
    assert!(figure(11, 3) < figure(0, 3) / 2.0, "{text}");
    assert!(figure(11, 6) > 0.75, "{text}");
    assert!(text.contains("128 pictures for training, and 32 others for validation"), "{text}");
}
