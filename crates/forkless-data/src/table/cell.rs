//! One value of a table, as every reader gives it and as the index keeps it.

use std::{borrow::Cow, ops::Range};

use half::f16;
use serde::{Deserialize, Serialize};

use crate::Packing;

/// What spreadsheets and pandas write for a number that is missing.
const MISSING: [&str; 7] = ["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"];

/// The value of one column in one row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Cell {
    Null,
    /// A number has the empty shape.
    Numbers {
        element: Element,
        shape: Vec<u32>,
        data: Data,
    },
    Text(String),
    /// A cell of CSV, which is a number if all of its column's are.
    Written {
        text: String,
        has_decimal_comma: bool,
    },
    /// A file that the table holds.
    Bytes(Location),
    /// A file that it only names, where it might have held it.
    Path(String),
    /// One that is not a block of numbers.
    List(Vec<Cell>),
    Struct(Vec<(String, Cell)>),
    /// A date, a decimal or the like.
    Unsupported,
}

/// The bytes of some numbers, little-endian.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Data {
    Here(Vec<u8>),
    At(Location),
}

/// Some bytes of one of a table's files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub(super) source: u32,
    pub(super) range: Range<u64>,
    pub(super) packing: Packing,
}

/// The type of a stored number. Its name in JSON is NumPy's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Element {
    Bool,
    Int8,
    Uint8,
    Int16,
    Uint16,
    Int32,
    Uint32,
    Int64,
    Uint64,
    Float16,
    Float32,
    Float64,
}

/// The kinds of number. Each holds those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum NumberKind {
    Bool,
    Integer,
    Float,
}

/// One number, of any stored type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Number {
    Bool(bool),
    Integer(i128),
    Float(f64),
}

impl Element {
    /// Its bytes.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::Int8 | Self::Uint8 => 1,
            Self::Int16 | Self::Uint16 | Self::Float16 => 2,
            Self::Int32 | Self::Uint32 | Self::Float32 => 4,
            Self::Int64 | Self::Uint64 | Self::Float64 => 8,
        }
    }

    pub(super) fn kind(self) -> NumberKind {
        self.read(&[0; 8][..self.size()]).kind()
    }

    /// The number in `bytes`, which are of its size.
    pub fn read(self, bytes: &[u8]) -> Number {
        use bytemuck::pod_read_unaligned as read;
        match self {
            Self::Bool => Number::Bool(bytes[0] != 0),
            Self::Int8 => Number::Integer(read::<i8>(bytes).into()),
            Self::Uint8 => Number::Integer(bytes[0].into()),
            Self::Int16 => Number::Integer(read::<i16>(bytes).into()),
            Self::Uint16 => Number::Integer(read::<u16>(bytes).into()),
            Self::Int32 => Number::Integer(read::<i32>(bytes).into()),
            Self::Uint32 => Number::Integer(read::<u32>(bytes).into()),
            Self::Int64 => Number::Integer(read::<i64>(bytes).into()),
            Self::Uint64 => Number::Integer(read::<u64>(bytes).into()),
            Self::Float16 => Number::Float(f16::from_bits(read(bytes)).into()),
            Self::Float32 => Number::Float(read::<f32>(bytes).into()),
            Self::Float64 => Number::Float(read(bytes)),
        }
    }
}

impl Number {
    pub(super) fn kind(self) -> NumberKind {
        match self {
            Self::Bool(_) => NumberKind::Bool,
            Self::Integer(_) => NumberKind::Integer,
            Self::Float(_) => NumberKind::Float,
        }
    }

    /// The nearest float.
    pub fn as_float(self) -> f64 {
        match self {
            Self::Bool(value) => u8::from(value).into(),
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// `None` if it has a fraction, or is too large.
    pub fn as_integer(self) -> Option<i64> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Integer(value) => value.try_into().ok(),
            Self::Float(value) => (value as i64 as f64 == value).then_some(value as i64),
        }
    }

    fn parse(text: &str, has_decimal_comma: bool) -> Option<Self> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        if digits.bytes().all(|byte| byte.is_ascii_digit()) {
            // One that is too large is an id, which a float would change.
            return text.parse::<i64>().ok().map(|value| Self::Integer(value.into()));
        }
        match text {
            "true" | "True" | "TRUE" => Some(Self::Bool(true)),
            "false" | "False" | "FALSE" => Some(Self::Bool(false)),
            _ if MISSING.contains(&text) => Some(Self::Float(f64::NAN)),
            _ if has_decimal_comma => text.replacen(',', ".", 1).parse().ok().map(Self::Float),
            _ => text.parse().ok().map(Self::Float),
        }
    }
}

impl Cell {
    /// What `datasets` means by a struct of `bytes` and a `path`. The bytes win.
    pub(super) fn of_file(bytes: Self, path: Self) -> Self {
        match (bytes, path) {
            (Self::Null, Self::Text(path)) => Self::Path(path),
            (bytes, _) => bytes,
        }
    }

    /// Its value, if it is one number.
    pub fn number(&self) -> Option<Number> {
        if let Self::Written { text, has_decimal_comma } = self {
            return Number::parse(text, *has_decimal_comma);
        }
        let Self::Numbers { element, data: Data::Here(bytes), .. } = self else { return None };
        (bytes.len() == element.size()).then(|| element.read(bytes))
    }

    /// Its text, or its one number written out.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        if let Self::Text(text) | Self::Written { text, .. } | Self::Path(text) = self {
            return Some(text.into());
        }
        Some(Cow::Owned(match self.number()? {
            Number::Bool(value) => value.to_string(),
            Number::Integer(value) => value.to_string(),
            Number::Float(value) => value.to_string(),
        }))
    }

    /// The value under `key`, if it is a struct that has one.
    pub(super) fn take(self, key: &str) -> Self {
        let Self::Struct(fields) = self else { return Self::Null };
        fields.into_iter().find(|field| field.0 == key).map_or(Self::Null, |field| field.1)
    }
}

/// Whether a struct with these fields is a file, as `datasets` stores images and videos.
pub(super) fn is_a_file<'a>(mut names: impl ExactSizeIterator<Item = &'a str>) -> bool {
    names.len() == 2 && names.all(|name| name == "bytes" || name == "path")
}
