//! Reads JSON Lines, which have an object for each sample, for the manifest reader. The keys are
//! taken as a table's headings, and each object as one of its rows.

use std::{borrow::Cow, io::BufReader};

use serde_json::{Map, Value};

use super::cells::trim;
use crate::json::WithoutNans;

/// No path or label is longer.
const MAX_CELL_BYTES: usize = 4 << 10;
const MAX_KEYS: usize = 1 << 10;

/// The cell for a value that can be neither a path nor a label.
pub(super) const UNUSABLE: &[u8] = b"[...]";

/// The remedy for JSON that is not JSON Lines.
pub(super) const NOT_LINES: &str = "Write one object a line, or one array of objects. For COCO's \
                                    annotations use Coco, or `coco` in a config";

pub(crate) type Object = Map<String, Value>;

/// Whether a file that begins with `start` is JSON, and not a table whose first name has a bracket.
pub(super) fn is_json(start: &[u8]) -> bool {
    let is_remark =
        |line: &&[u8]| [&b"// "[..], b"# ", b"```"].iter().any(|mark| line.starts_with(mark));
    let lines = start.split(|&byte| byte == b'\n').skip_while(is_remark);
    let mut marks = lines.flatten().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{' | b'"' | b'['))
    )
}

/// A sample may also be only its path, or a list of its path and its label.
pub(crate) fn parse(line: &str) -> Result<Object, String> {
    let without_nans = || {
        serde_json::from_reader(BufReader::new(
            WithoutNans::new(line.as_bytes()).keeping_infinity(),
        ))
    };
    let parsed = serde_json::from_str(line).or_else(|error| without_nans().map_err(|_| error));
    let value: Value = parsed.map_err(|error| {
        format!("it is not a whole JSON object, from column {}. {NOT_LINES}", error.column())
    })?;
    let keys = ["path", "label"].map(String::from).into_iter();
    let object: Object = match value {
        Value::Object(object) => object,
        path @ Value::String(_) => keys.zip([path]).collect(),
        Value::Array(cells) if cells.len() <= 2 => keys.zip(cells).collect(),
        _ => {
            return Err(format!("it is not an object, a path, or a path and a label. {NOT_LINES}"));
        }
    };
    let has_list = |key| object.get(key).is_some_and(Value::is_array);
    if has_list("images") && has_list("annotations") {
        return Err(format!("it is a whole dataset. {NOT_LINES}"));
    }
    Ok(object)
}

/// Adds the keys of `object` that are new.
pub(super) fn collect_keys(object: &Object, keys: &mut Vec<String>) {
    for key in object.keys() {
        if keys.len() < MAX_KEYS && !keys.contains(key) {
            keys.push(key.clone());
        }
    }
}

/// The value at `key` as a cell. It is empty if the value is absent or null.
pub(super) fn cell<'a>(object: &'a Object, key: &str) -> Cow<'a, [u8]> {
    match object.get(key) {
        None | Some(Value::Null) => Cow::default(),
        Some(Value::String(text)) if text.len() <= MAX_CELL_BYTES && !text.contains('\0') => {
            trim(text.as_bytes()).into()
        }
        Some(Value::Number(number)) => number.to_string().into_bytes().into(),
        Some(Value::Bool(true)) => b"1".into(),
        Some(Value::Bool(false)) => b"0".into(),
        Some(Value::String(_) | Value::Array(_) | Value::Object(_)) => UNUSABLE.into(),
    }
}
