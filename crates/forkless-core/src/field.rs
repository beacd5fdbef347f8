//! The name, element type and shape of a sample's fields, by which the engine lays out a batch.

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// The type of a field's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum DType {
    /// Unsigned 8-bit integer.
    #[serde(rename = "uint8", alias = "u8")]
    U8,
    /// Signed 64-bit integer.
    #[serde(rename = "int64", alias = "i64")]
    I64,
    /// IEEE half precision.
    #[serde(rename = "float16", alias = "f16")]
    F16,
    /// The upper half of a single-precision number.
    #[serde(rename = "bfloat16", alias = "bf16")]
    BF16,
    /// IEEE single precision.
    #[serde(rename = "float32", alias = "f32")]
    F32,
    /// IEEE double precision.
    #[serde(rename = "float64", alias = "f64")]
    F64,
    /// A byte that is 0 or 1.
    #[serde(rename = "bool")]
    Bool,
}

impl DType {
    /// Bytes in one element.
    pub fn size(self) -> usize {
        match self {
            Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::U8 => "uint8",
            Self::I64 => "int64",
            Self::F16 => "float16",
            Self::BF16 => "bfloat16",
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::Bool => "bool",
        })
    }
}

/// How the samples of a batch share a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fit {
    /// All have one shape.
    Exact,
    /// Each is padded to the largest.
    Padded,
    /// They lie end to end.
    Listed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FieldSpec {
    pub name: Cow<'static, str>,
    pub dtype: DType,
    pub shape: SmallVec<[usize; 4]>,
    /// A delivered batch has a copy of it that is not charged.
    pub is_free_to_keep: bool,
    pub fit: Fit,
    /// What an int64 field is padded with. Others are padded with zeros.
    pub fill: i64,
}

impl FieldSpec {
    /// Saturates, so that an absurd shape is refused by the budget like any other large one.
    pub fn bytes(&self) -> usize {
        self.shape.iter().fold(self.dtype.size(), |bytes, &side| bytes.saturating_mul(side))
    }
}

pub(crate) type FieldSpecs = SmallVec<[FieldSpec; 2]>;

pub(crate) fn describe(fields: &[FieldSpec]) -> String {
    let described = fields.iter().map(|f| format!("{} {} {:?}", f.name, f.dtype, f.shape));
    described.collect::<Vec<_>>().join(", ")
}

pub(crate) fn can_share_a_batch(first: &[FieldSpec], second: &[FieldSpec]) -> bool {
    let is_alike = |(a, b): (&FieldSpec, &FieldSpec)| match a.fit {
        Fit::Exact => a == b,
        Fit::Padded => (&a.name, a.dtype, a.shape.len()) == (&b.name, b.dtype, b.shape.len()),
        Fit::Listed => (&a.name, a.dtype) == (&b.name, b.dtype),
    };
    first.len() == second.len() && first.iter().zip(second).all(is_alike)
}
