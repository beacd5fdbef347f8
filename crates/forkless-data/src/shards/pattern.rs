//! Expands the patterns in which WebDataset writes lists of shards.

use std::{
    env,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

const MAX_SHARDS: usize = 1 << 20;
const MAX_NESTING: usize = 16;

type Names = Vec<Vec<u8>>;

/// The patterns that `::` joins, with each `${NAME}` replaced by the variable `WDS_NAME`. This comes
/// before relative paths are resolved, since each part may be one.
pub(super) fn split(pattern: &Path) -> Result<Vec<PathBuf>, String> {
    if pattern.exists() {
        return Ok(vec![pattern.into()]);
    }
    let text = pattern.as_os_str().as_bytes();
    let mut parts = Vec::new();
    let mut start = 0;
    for at in memchr::memmem::find_iter(text, b"::") {
        // An IPv6 address is in square brackets.
        if text[..at].iter().rfind(|byte| b"[]/".contains(byte)) != Some(&b'[') {
            parts.push(&text[start..at]);
            start = at + 2;
        }
    }
    parts.push(&text[start..]);
    let to_path = |part: &[u8]| {
        let part = with_variables(part)?;
        if part.starts_with(b"pipe:") {
            return Err("it is a command, whose output cannot be read by place. Give the shards' paths or addresses".into());
        }
        let path = part.strip_prefix(b"file://").or(part.strip_prefix(b"file:")).unwrap_or(&part);
        Ok(OsStr::from_bytes(path).into())
    };
    parts.into_iter().map(to_path).collect()
}

fn with_variables(mut rest: &[u8]) -> Result<Vec<u8>, String> {
    let mut text = Vec::new();
    while let Some(start) = memchr::memmem::find(rest, b"${") {
        let after = &rest[start + 2..];
        let len = after.iter().take_while(|&&b| b.is_ascii_alphanumeric() || b == b'_').count();
        if len > 0 && after.get(len) == Some(&b'}') {
            let name = format!("WDS_{}", after[..len].escape_ascii());
            let value =
                env::var_os(&name).ok_or(format!("it needs the variable {name}. Set that"))?;
            text.extend([&rest[..start], value.as_bytes()].concat());
            rest = &after[len + 1..];
        } else {
            text.extend(&rest[..start + 2]);
            rest = after;
        }
    }
    Ok([&text, rest].concat())
}

/// Expands braces as a shell does: `{08..10}`, `{0..8..2}`, `{a..c}` and `{a,b}`, also within each other.
pub(crate) fn expand(pattern: &Path) -> Result<Vec<PathBuf>, String> {
    let text = pattern.as_os_str().as_bytes();
    if !text.contains(&b'{') || pattern.exists() {
        return Ok(vec![pattern.into()]);
    }
    Ok(names(text, 0)?.iter().map(|name| OsStr::from_bytes(name).into()).collect())
}

fn names(mut rest: &[u8], nesting: usize) -> Result<Names, String> {
    if nesting > MAX_NESTING {
        return Err(format!(
            "its braces are nested over {MAX_NESTING} deep. Give a list of patterns"
        ));
    }
    let mut names = vec![Vec::new()];
    while let [first, after @ ..] = rest {
        let close = if *first == b'{' { find_outside_braces(after, b'}') } else { None };
        if let Some(close) = close {
            let choices = choices(&after[..close], nesting + 1)?;
            if names.len() * choices.len() > MAX_SHARDS {
                return Err(too_many());
            }
            let extended = |name| choices.iter().map(move |choice| [name, &choice[..]].concat());
            names = names.iter().flat_map(|name| extended(&name[..])).collect();
            rest = &after[close + 1..];
        } else {
            let is_escape = matches!(rest, [b'\\', b'{' | b'}' | b',' | b'\\', ..]);
            let at = usize::from(is_escape);
            names.iter_mut().for_each(|name| name.push(rest[at]));
            rest = &rest[at + 1..];
        }
    }
    Ok(names)
}

/// The first `wanted` that is neither escaped nor inside a pair of braces.
fn find_outside_braces(text: &[u8], wanted: u8) -> Option<usize> {
    let mut depth = 0usize;
    let mut bytes = text.iter().enumerate();
    while let Some((at, &byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            _ if byte == wanted && depth == 0 => return Some(at),
            b'{' => depth += 1,
            b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// What the text between two braces stands for.
fn choices(mut inner: &[u8], nesting: usize) -> Result<Names, String> {
    if let Some(range) = str::from_utf8(inner).ok().and_then(Range::parse) {
        return range.names();
    }
    if find_outside_braces(inner, b',').is_none() {
        // Braces without a comma or a range stand for themselves.
        return Ok(names(inner, nesting)?
            .iter()
            .map(|name| [b"{", &name[..], b"}"].concat())
            .collect());
    }
    let mut choices = Vec::new();
    loop {
        let comma = find_outside_braces(inner, b',');
        choices.extend(names(&inner[..comma.unwrap_or(inner.len())], nesting)?);
        match comma {
            _ if choices.len() > MAX_SHARDS => return Err(too_many()),
            Some(comma) => inner = &inner[comma + 1..],
            None => return Ok(choices),
        }
    }
}

/// Counts up or down from `first` to `last`.
struct Range {
    first: i64,
    last: i64,
    step: u64,
    /// How many digits zeros in front fill a number up to. `None` if it stands for a letter.
    width: Option<usize>,
}

impl Range {
    const LETTERS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, "..");
        let ends = [parts.next()?, parts.next()?];
        let step = parts.next().map_or(Some(1), |step| step.parse::<i64>().ok())?;
        let step = step.unsigned_abs().max(1);
        if let [Ok(first), Ok(last)] = ends.map(str::parse) {
            let is_padded =
                |end: &&str| matches!(end.trim_start_matches('-').as_bytes(), [b'0', _, ..]);
            let width =
                if ends.iter().any(is_padded) { ends[0].len().max(ends[1].len()) } else { 0 };
            return Some(Self { first, last, step, width: Some(width) });
        }
        let letter =
            |end: &str| Self::LETTERS.iter().position(|letter| [*letter] == end.as_bytes());
        Some(Self {
            first: letter(ends[0])? as i64,
            last: letter(ends[1])? as i64,
            step,
            width: None,
        })
    }

    fn names(&self) -> Result<Names, String> {
        let Self { first, last, step, width } = *self;
        let steps = first.abs_diff(last) / step;
        if steps >= MAX_SHARDS as u64 {
            return Err(too_many());
        }
        let name = |at: u64| {
            let direction = if first <= last { 1 } else { -1 };
            let number = i128::from(first) + direction * i128::from(at * step);
            match width {
                Some(width) => format!("{number:0width$}").into_bytes(),
                None => vec![Self::LETTERS[number as usize]],
            }
        };
        Ok((0..=steps).map(name).collect())
    }
}

fn too_many() -> String {
    format!("it stands for over {MAX_SHARDS} shards. Check its numbers")
}
