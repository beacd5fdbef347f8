//! What the cells of one column have in common. Indexing finds it out, for every format alike, and
//! it decides what kind of field the column can be.

use serde::{Deserialize, Serialize};

use super::cell::{Cell, NumberKind};

/// A struct with more keys is a mapping, whose keys are data.
const MOST_KEYS: usize = 1 << 10;

/// What a column holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Contents {
    pub holds: Holds,
    /// Whether a cell is null, or has a null inside it.
    pub has_nulls: bool,
}

/// What a column's cells are, apart from those that are null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Holds {
    #[default]
    Nothing,
    /// It has no shape if that differs from row to row.
    Numbers {
        kind: NumberKind,
        shape: Option<Vec<u32>>,
    },
    Text,
    /// Their bytes or their paths.
    Files,
    Struct(Vec<(String, Contents)>),
    Other,
}

impl Contents {
    pub(super) fn add(&mut self, cell: &Cell) {
        let holds = match cell {
            Cell::Null => return self.has_nulls = true,
            Cell::Numbers { element, shape, .. } => {
                // Nearly every cell changes nothing, and must not allocate.
                if let Holds::Numbers { kind, shape: Some(known) } = &self.holds
                    && *kind >= element.kind()
                    && known == shape
                {
                    return;
                }
                Holds::Numbers { kind: element.kind(), shape: Some(shape.clone()) }
            }
            Cell::Written { .. } => match cell.number() {
                Some(number) => Holds::Numbers { kind: number.kind(), shape: Some(Vec::new()) },
                None => Holds::Text,
            },
            Cell::Text(_) => Holds::Text,
            Cell::Bytes(_) | Cell::Path(_) => Holds::Files,
            Cell::Struct(fields) => {
                let of_field = |(name, cell): &(String, Cell)| (name.clone(), Self::of(cell));
                Holds::Struct(fields.iter().map(of_field).collect())
            }
            Cell::List(items) => {
                self.has_nulls |= items.iter().any(|item| Self::of(item).has_nulls);
                Holds::Other
            }
            Cell::Unsupported => Holds::Other,
        };
        self.merge(Self { holds, has_nulls: false });
    }

    pub(super) fn of(cell: &Cell) -> Self {
        let mut contents = Self::default();
        contents.add(cell);
        contents
    }

    pub(super) fn merge(&mut self, other: Self) {
        use Holds::{Nothing, Numbers, Other, Struct, Text};
        self.has_nulls |= other.has_nulls;
        if let Struct(fields) = &other.holds {
            self.has_nulls |= fields.iter().any(|field| field.1.has_nulls);
        }
        self.holds = match (std::mem::take(&mut self.holds), other.holds) {
            (Nothing, holds) | (holds, Nothing) => holds,
            (Numbers { kind, shape }, Numbers { kind: other_kind, shape: other_shape }) => {
                let shape = if shape == other_shape { shape } else { None };
                Numbers { kind: kind.max(other_kind), shape }
            }
            (Text, Numbers { shape: Some(shape), .. })
            | (Numbers { shape: Some(shape), .. }, Text)
                if shape.is_empty() =>
            {
                Text
            }
            (Struct(mut fields), Struct(others)) if fields.len() < MOST_KEYS => {
                for (name, contents) in others {
                    match fields.iter_mut().find(|field| field.0 == name) {
                        Some(field) => field.1.merge(contents),
                        None => fields.push((name, contents)),
                    }
                }
                Struct(fields)
            }
            (holds, other) if holds == other => holds,
            _ => Other,
        };
    }
}
