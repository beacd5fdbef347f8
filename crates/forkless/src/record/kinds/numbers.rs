//! Fields of type `Numbers`: numbers or arrays in memory, which the transforms leave alone.

use std::sync::Arc;

use forkless_core::{BoxError, DType};
use forkless_vision::Memory;

use super::{
    Column, KindName,
    interface::{FieldKind, PlanContext, Properties, WithoutFile},
};
use crate::record::{
    files::Files,
    filling::{CopyBytes, Planned},
    values::{Values, as_floats},
};

/// Numbers up to this size are, like labels, not charged once they are delivered.
const SMALL_BYTES: usize = 1 << 10;

impl Column {
    /// A whole number for each sample.
    pub fn integers(name: &str, values: &[i64]) -> Self {
        Self::numbers(name, DType::I64, bytemuck::cast_slice(values))
    }

    /// A float32 for each sample.
    pub fn floats(name: &str, values: &[f32]) -> Self {
        Self::numbers(name, DType::F32, bytemuck::cast_slice(values))
    }

    /// A row of float32 for each sample, such as its several labels.
    pub fn float_rows<const N: usize>(name: &str, rows: &[[f32; N]]) -> Self {
        let bytes = bytemuck::cast_slice(rows.as_flattened());
        let values = Values::new(DType::F32, &[rows.len(), N], bytes.into(), None);
        Self::new(
            name,
            KindName::Numbers,
            Files::of_values(values.expect("the shape is the bytes' own")),
        )
    }

    fn numbers(name: &str, dtype: DType, bytes: &[u8]) -> Self {
        let values = Values::new(dtype, &[bytes.len() / dtype.size()], bytes.into(), None);
        Self::new(
            name,
            KindName::Numbers,
            Files::of_values(values.expect("the shape is the bytes' own")),
        )
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Numbers {
    values: Arc<Values>,
}

impl FieldKind for Numbers {
    fn new(column: &mut Column) -> Result<Self, String> {
        Ok(Self { values: column.take_values()? })
    }

    fn properties(&self) -> Properties<'_> {
        let is_scalar = self.values.row_shape().is_empty() && !self.values.is_ragged();
        let dtype = self.values.dtype();
        let is_target =
            !(self.values.is_ragged() || is_scalar && matches!(dtype, DType::I64 | DType::U8));
        Properties {
            target_shape: is_target.then(|| self.values.row_shape()),
            values: Some(&self.values),
            can_be_class: is_scalar && dtype == DType::I64,
            ..Properties::default()
        }
    }
}

impl WithoutFile for Numbers {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        let (shape, bytes) = context.values(&self.values);
        plan_numbers(
            self.values.dtype(),
            &shape,
            bytes.into(),
            self.values.is_ragged(),
            context,
            planned,
        )
    }
}

/// Adds a field of numbers that have been read. The label of mixed records becomes floats.
pub(super) fn plan_numbers(
    dtype: DType,
    shape: &[usize],
    bytes: Vec<u8>,
    is_ragged: bool,
    context: &PlanContext<'_>,
    planned: &mut Planned,
) -> Result<(), BoxError> {
    if context.label_mix().is_some() {
        if dtype == DType::I64 && shape.is_empty() {
            return context.plan_class(bytemuck::pod_read_unaligned(&bytes), planned);
        }
        planned.add_known(
            DType::F32,
            shape,
            bytemuck::cast_slice(&as_floats(dtype, &bytes)).into(),
        );
    } else if !is_ragged && bytes.len() <= SMALL_BYTES {
        planned.add_known(dtype, shape, bytes);
    } else {
        let field = planned.add_field(dtype, shape);
        let memory = Memory { scratch: 0, heap: bytes.len() as u64 };
        planned.add_task(CopyBytes { bytes, field }, memory);
    }
    Ok(())
}
