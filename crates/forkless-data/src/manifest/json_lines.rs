//! JSON Lines: an object for each sample. They are read as the rows of a table of their keys.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{layout::Problem, lines::Line};
use crate::text;

/// No path or label is longer.
const MAX_CELL_BYTES: usize = 4 << 10;
const MAX_KEYS: usize = 1 << 10;
/// Stands for a value that can be neither a path nor a label.
pub(super) const NESTED: &str = "[...]";

pub(super) struct Keys(Vec<String>);

impl Keys {
    /// Turns `lines` into rows of cells between tabs, under a header of all their keys.
    pub fn take_over(lines: &mut Vec<Line>) -> Result<Self, Problem> {
        let mut keys = Self(Vec::new());
        for line in lines.iter() {
            for (key, _) in object(&line.text).map_err(|problem| (line.number, problem))? {
                if keys.0.len() < MAX_KEYS && !keys.0.contains(&key) {
                    keys.0.push(key);
                }
            }
        }
        for line in lines.iter_mut() {
            keys.convert(line).map_err(|problem| (line.number, problem))?;
        }
        let text = row(keys.0.iter().map(Cow::from));
        lines.insert(0, Line { number: lines[0].number, text });
        Ok(keys)
    }

    pub fn convert(&self, line: &mut Line) -> Result<(), String> {
        let object = object(&line.text)?;
        let cell = |key: &String| match object.get(key) {
            None | Some(Value::Null) => "".into(),
            Some(Value::String(text)) if text.len() <= MAX_CELL_BYTES && !text.contains('\0') => {
                text.into()
            }
            Some(Value::Number(number)) => number.to_string().into(),
            Some(Value::Bool(truth)) => u8::from(*truth).to_string().into(),
            Some(_) => NESTED.into(),
        };
        line.text = row(self.0.iter().map(cell));
        Ok(())
    }
}

/// Whether a file that starts so is JSON, and no table whose first name has a bracket.
pub(super) fn is_json(start: &[u8]) -> bool {
    let mut marks = start.iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), Some(b'"')) | (Some(b'['), Some(b'{' | b'"'))
    )
}

pub(super) const NOT_LINES: &str = "Write one object a line, as `jq -c '.[]'` makes of a list. For COCO's \
                                    annotations use Coco, or `coco` in a config";

fn object(line: &[u8]) -> Result<Map<String, Value>, String> {
    let line = text(line);
    let parsed = serde_json::from_str(&line)
        .or_else(|error| serde_json::from_str(&without_nans(&line)).map_err(|_| error));
    let object: Map<_, _> = parsed.map_err(|error| {
        format!("it is not a whole JSON object, from column {}. {NOT_LINES}", error.column())
    })?;
    match object.get("images").zip(object.get("annotations")) {
        Some((Value::Array(_), Value::Array(_))) => {
            Err(format!("it is a whole dataset. {NOT_LINES}"))
        }
        _ => Ok(object),
    }
}

/// Python writes `NaN` and `Infinity`, which JSON lacks.
fn without_nans(line: &str) -> String {
    let mut is_text = false;
    let mend = |piece: &str| {
        let backslashes =
            piece.trim_end_matches('"').chars().rev().take_while(|&c| c == '\\').count();
        let words = if is_text { &[][..] } else { &["-Infinity", "Infinity", "NaN"] };
        is_text ^= backslashes % 2 == 0;
        words.iter().fold(piece.to_owned(), |piece, word| piece.replace(word, "null"))
    };
    line.split_inclusive('"').map(mend).collect()
}

fn row<'a>(cells: impl Iterator<Item = Cow<'a, str>>) -> Vec<u8> {
    let quoted = cells.map(|cell| format!("\"{}\"", cell.replace('"', "\"\"")));
    quoted.collect::<Vec<_>>().join("\t").into()
}
