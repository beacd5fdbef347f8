//! Reads the cells that say where a sample starts and ends in its video, for the manifest reader.

/// Seconds, as in `12.5` or `12,5`, or a clock's time, as in `01:02:03.5` or `02:03`. `what` is
/// "start" or "end".
pub(super) fn read(cell: &[u8], what: &str) -> Result<f64, String> {
    let text = String::from_utf8_lossy(cell);
    let parts: Option<Vec<f64>> =
        text.split(':').map(|part| part.replace(',', ".").parse().ok()).collect();
    // `1,000` is one or a thousand, depending on who wrote it.
    let may_be_grouped = !text.contains(':')
        && !text.starts_with('0')
        && text.split_once(',').is_some_and(|(_, digits)| digits.len() == 3);
    match parts {
        Some(parts) if parts.len() <= 3 && !may_be_grouped => {
            Ok(parts.iter().fold(0.0, |sum, part| 60.0 * sum + part))
        }
        Some(_) | None => Err(format!(
            "its {what} is {text:.40?}, but must be seconds, such as 12.5 or 00:01:30. Correct it, or \
             check {what}_column"
        )),
    }
}
