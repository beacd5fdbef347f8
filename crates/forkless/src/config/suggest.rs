//! Adds the likely intended name to serde's complaints about unknown ones.

/// serde writes "unknown field `typed`, expected one of `a`, `b`", and likewise for variants.
pub(super) fn with_suggestion(message: &str) -> String {
    let mut names = message.split('`').skip(1).step_by(2);
    let Some(typed) = names.next().filter(|_| message.starts_with("unknown ")) else {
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

/// For a fault inside a transform, serde gives the start of the list. The name itself is nearer.
pub(super) fn locate(message: &str, text: &str, start: usize) -> usize {
    let typed = message.split('`').nth(1).filter(|_| message.starts_with("unknown "));
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut places = typed.into_iter().flat_map(|typed| text.match_indices(typed));
    let whole_name = places.find(|&(at, typed)| {
        at >= start
            && !text[..at].ends_with(is_in_name)
            && !text[at + typed.len()..].starts_with(is_in_name)
    });
    whole_name.map_or(start, |(at, _)| at)
}

const ALSO_KNOWN_AS: &[(&str, &str)] = &[
    ("num_workers", "threads"),
    ("workers", "threads"),
    ("budget", "memory_budget"),
    ("path", "folder"),
];

fn plain(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}
