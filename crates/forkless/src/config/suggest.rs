//! Improves serde's errors about unknown names in a config: it finds their line, and suggests the
//! name that was probably meant.

/// serde writes "unknown field `typed`, expected one of `a`, `b`", and likewise for variants.
pub(super) fn with_suggestion(message: &str) -> String {
    if !message.starts_with("unknown ") {
        return message.to_owned();
    }
    let mut names = message.split('`').skip(1).step_by(2);
    let Some(typed) = names.next() else {
        return message.to_owned();
    };
    let message = message.replacen("unknown field", "unknown key", 1).replacen(
        "unknown variant",
        "unknown value",
        1,
    );
    let names: Vec<&str> = names.collect();
    let from_torch =
        ALSO_KNOWN_AS.iter().find(|(other, ours)| *other == typed && names.contains(ours));
    let likeness = |name: &&str| strsim::jaro_winkler(&plain(typed), &plain(name));
    let nearest = names.iter().copied().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match from_torch.map(|pair| pair.1).or(nearest.filter(|name| likeness(name) > 0.75)) {
        Some(name) => format!("{message}. Did you mean `{name}`?"),
        None => message,
    }
}

/// Where in `text` the fault is. For one inside a transform, serde's `start` is that of the whole
/// list, so this looks for the unknown name from there on.
pub(super) fn locate(message: &str, text: &str, start: usize) -> usize {
    if !message.starts_with("unknown ") {
        return start;
    }
    let Some(typed) = message.split('`').nth(1) else { return start };
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let is_whole_name = |at: usize| {
        !text[..at].ends_with(is_in_name) && !text[at + typed.len()..].starts_with(is_in_name)
    };
    let mut places = text.match_indices(typed).map(|(at, _)| at);
    places.find(|&at| at >= start && is_whole_name(at)).unwrap_or(start)
}

/// Names that users know from elsewhere, each with ours.
const ALSO_KNOWN_AS: &[(&str, &str)] = &[
    ("num_workers", "threads"),
    ("workers", "threads"),
    ("budget", "memory_budget"),
    ("path", "folder"),
];

fn plain(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}
