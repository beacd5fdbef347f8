//! Reads tables in CSV and JSON Lines. Their lines and cells are found as a manifest's are.

use std::collections::HashSet;

use forkless_core::{Error, SourceError};
use serde_json::Value;

use super::{
    cell::{Cell, Data, Element},
    indexing::unreadable,
    input::Input,
    rows::Rows,
};
use crate::manifest::{Line, Lines, Object, Split, parse_object};

const DELIMITERS: [u8; 4] = *b"\t,;|";
/// Titles may take so many lines before the headings.
const MOST_TITLE_LINES: usize = 8;
const MOST_COLUMNS: usize = 1 << 16;

pub(super) struct TextTable<'a> {
    input: &'a Input,
    lines: Lines<'a>,
    /// Those that have been read to find the headings, and follow them. The next is last.
    waiting: Vec<Line>,
    /// JSON has none.
    header: Option<(u8, Line)>,
}

impl<'a> TextTable<'a> {
    pub fn open(input: &'a Input) -> Result<Self, Error> {
        let mut lines = Lines::open(&input.path, input.version)?;
        lines.is_table = true;
        let mut table = Self { input, lines, waiting: Vec::new(), header: None };
        if !table.lines.is_json {
            table.find_header()?;
        }
        Ok(table)
    }

    fn find_header(&mut self) -> Result<(), Error> {
        let mut first = Vec::new();
        while first.len() <= MOST_TITLE_LINES
            && let Some(line) = self.next_line()?
        {
            if !first.is_empty() || !line.text.starts_with(b"# ") {
                first.push(line);
            }
        }
        let width = |line: &Line, delimiter| Split::At(delimiter).cells(&line.text).len();
        // A title is one cell, and every line after the headings has a delimiter.
        let heads = |at: usize, delimiter: u8| {
            let divides_rest = first[at..].iter().all(|line| line.text.contains(&delimiter));
            width(&first[at], delimiter) > 1 && (at == 0 || (divides_rest && at + 1 < first.len()))
        };
        let found = (0..first.len()).find_map(|at| {
            let fitting = DELIMITERS.into_iter().rev().filter(|&delimiter| heads(at, delimiter));
            Some((at, fitting.max_by_key(|&delimiter| width(&first[at], delimiter))?))
        });
        if first.is_empty() {
            return Err(self.error(None, "it is empty. A table starts with a line of headings"));
        }
        let (at, delimiter) = found.unwrap_or((0, b','));
        self.waiting = first.drain(at..).rev().collect();
        self.header = self.waiting.pop().map(|line| (delimiter, line));
        Ok(())
    }

    fn next_line(&mut self) -> Result<Option<Line>, Error> {
        if let Some(line) = self.waiting.pop() {
            return Ok(Some(line));
        }
        let mut line = Line::default();
        Ok(self.lines.read(&mut line)?.then_some(line))
    }

    fn error(&self, line: Option<&Line>, problem: impl std::fmt::Display) -> Error {
        SourceError::new(&self.input.path, line.map(|line| line.number), problem).into()
    }

    fn texts(&self, line: &Line, delimiter: u8) -> Result<Vec<String>, Error> {
        let cells = Split::At(delimiter).cells(&line.text);
        let texts = cells.iter().map(|cell| self.lines.charset.decode(cell).map(String::from));
        texts.collect::<Result<_, _>>().map_err(|problem| self.error(Some(line), problem))
    }

    fn headings(&self, delimiter: u8, header: &Line) -> Result<Vec<String>, Error> {
        // pandas writes no heading over its index, and calls it this when it reads the file.
        let named = |(at, text): (usize, String)| {
            if text.is_empty() { format!("Unnamed: {at}") } else { text }
        };
        Ok(self.texts(header, delimiter)?.into_iter().enumerate().map(named).collect())
    }

    fn next_object(&mut self) -> Result<Option<(Object, u64)>, Error> {
        let Some(line) = self.next_line()? else { return Ok(None) };
        let text = self.lines.charset.decode(&line.text).map_err(String::from);
        let object = text.and_then(|text| parse_object(&text));
        Ok(Some((object.map_err(|problem| self.error(Some(&line), problem))?, line.number)))
    }

    /// Its columns. In JSON, they are looked for until all that are `wanted` have been found.
    pub fn names(mut self, wanted: Option<&[String]>) -> Result<Vec<String>, Error> {
        if let Some((delimiter, header)) = &self.header {
            return self.headings(*delimiter, header);
        }
        let (mut names, mut seen) = (Vec::new(), HashSet::new());
        while let Some((object, _)) = self.next_object()? {
            names.extend(
                object
                    .into_iter()
                    .map(|entry| entry.0)
                    .filter(|key| !seen.contains(key) && seen.insert(key.clone())),
            );
            if names.len() > MOST_COLUMNS {
                return Err(
                    self.error(None, "it has over 65,536 keys. Give each line the same ones")
                );
            }
            if wanted.is_some_and(|wanted| wanted.iter().all(|name| seen.contains(name))) {
                break;
            }
        }
        Ok(names)
    }

    pub fn read(mut self, rows: &mut Rows<'_>) -> Result<(), Error> {
        let path = &self.input.path;
        let failed = |cause| unreadable(path, &cause);
        let Some((delimiter, header)) = self.header.take() else {
            while let Some((object, line)) = self.next_object()? {
                for name in rows.names {
                    rows.push(&object.get(name).map_or(Cell::Null, cell_of), line)
                        .map_err(failed)?;
                }
            }
            return Ok(());
        };
        let headings = self.headings(delimiter, &header)?;
        let positions = rows.positions_in(&headings).map_err(failed)?;
        while let Some(line) = self.next_line()? {
            // Files that were joined with `cat` repeat their headings.
            if line.text == header.text && headings.len() > 1 {
                continue;
            }
            let mut texts = self.texts(&line, delimiter)?;
            if texts.len() > headings.len() {
                let problem = format!(
                    "it has {} cells, but there are {} headings. Put a cell that holds {:?} in double quotes",
                    texts.len(),
                    headings.len(),
                    char::from(delimiter)
                );
                return Err(self.error(Some(&line), problem));
            }
            for &at in &positions {
                let text = texts.get_mut(at).map(std::mem::take).filter(|text| !text.is_empty());
                let has_decimal_comma = delimiter == b';';
                let cell =
                    text.map_or(Cell::Null, |text| Cell::Written { text, has_decimal_comma });
                rows.push(&cell, line.number).map_err(failed)?;
            }
        }
        Ok(())
    }
}

fn cell_of(value: &Value) -> Cell {
    let mut numbers = Vec::new();
    if let Some(shape) = shape_of(value, &mut numbers) {
        return block_of(shape, &numbers);
    }
    match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => Cell::Null,
        Value::String(text) => Cell::Text(text.clone()),
        Value::Array(items) => Cell::List(items.iter().map(cell_of).collect()),
        Value::Object(fields) => {
            Cell::Struct(fields.iter().map(|(key, value)| (key.clone(), cell_of(value))).collect())
        }
    }
}

/// If `value` is one block of numbers, which are then added to `numbers`.
fn shape_of<'v>(value: &'v Value, numbers: &mut Vec<&'v Value>) -> Option<Vec<u32>> {
    if value.is_boolean() || value.is_number() {
        numbers.push(value);
        return Some(Vec::new());
    }
    let items = value.as_array()?;
    let mut shapes = items.iter().map(|item| shape_of(item, numbers));
    let mut shape = shapes.next().unwrap_or(Some(Vec::new()))?;
    shapes.all(|other| other.as_ref() == Some(&shape)).then_some(())?;
    shape.insert(0, items.len() as u32);
    Some(shape)
}

fn block_of(shape: Vec<u32>, numbers: &[&Value]) -> Cell {
    let whole = |value: &&Value| value.as_i64().or(value.as_bool().map(i64::from));
    let (element, bytes) = if numbers.iter().all(|value| value.is_boolean()) {
        (Element::Bool, numbers.iter().map(|value| u8::from(**value == true)).collect())
    } else if numbers.iter().all(|value| whole(value).is_some()) {
        (Element::Int64, numbers.iter().flat_map(whole).flat_map(i64::to_le_bytes).collect())
    } else if numbers.iter().all(|value| value.is_u64()) {
        let values = numbers.iter().flat_map(|value| value.as_u64());
        (Element::Uint64, values.flat_map(u64::to_le_bytes).collect())
    } else {
        let float = |value: &&Value| value.as_f64().or(whole(value).map(|whole| whole as f64));
        (Element::Float64, numbers.iter().flat_map(float).flat_map(f64::to_le_bytes).collect())
    };
    Cell::Numbers { element, shape, data: Data::Here(bytes) }
}
