//! A finished batch and its fields, as the engine delivers them to the program.

use std::{borrow::Cow, fmt, ops::Index, sync::Arc};

use crate::{
    Budget, Buffer, DType,
    budget::{Account, HeldBatch},
    field::{FieldSpec, FieldSpecs, Fit},
};

/// Samples stacked field by field.
#[derive(Debug)]
pub struct Batch {
    indices: Vec<u64>,
    fields: Vec<Field>,
}

impl Batch {
    /// `buffers` has one buffer for each of `specs`, which starts with the rows of `indices`.
    /// `sample_specs` has each sample's own fields, if samples may differ.
    ///
    /// With `held_in`, the buffers count as a delivered batch of that budget. Without it they
    /// still count as work, which others may wait for.
    pub(crate) fn new(
        indices: Vec<u64>,
        specs: &[FieldSpec],
        sample_specs: &[FieldSpecs],
        buffers: impl IntoIterator<Item = Buffer>,
        held_in: Option<&Budget>,
    ) -> Self {
        let mut held = None;
        let mut fields = Vec::with_capacity(specs.len());
        for (at, (spec, mut buffer)) in specs.iter().zip(buffers).enumerate() {
            let is_list = spec.fit == Fit::Listed;
            let of_samples = sample_specs.iter().map(|fields| &fields[at]);
            let (len, shape) = if is_list {
                let len: usize = of_samples.clone().map(FieldSpec::bytes).sum();
                (len, vec![len / spec.dtype.size()])
            } else {
                (spec.bytes() * indices.len(), [&[indices.len()], &spec.shape[..]].concat())
            };
            let sample_shapes = match spec.fit {
                Fit::Exact => Vec::new(),
                Fit::Padded | Fit::Listed => of_samples.map(|own| own.shape.to_vec()).collect(),
            };
            let memory = if spec.is_free_to_keep {
                let mut words = vec![0; len.div_ceil(8)];
                bytemuck::cast_slice_mut(&mut words)[..len].copy_from_slice(&buffer[..len]);
                Memory::Own(words)
            } else {
                if let Some(budget) = held_in {
                    held.get_or_insert_with(|| Arc::new(budget.count_held_batch()));
                    buffer.move_to(Account::HELD);
                }
                Memory::Charged { buffer, _counted: held.clone() }
            };
            let name = spec.name.clone();
            fields.push(Field {
                name,
                dtype: spec.dtype,
                shape,
                sample_shapes,
                is_list,
                len,
                memory,
            });
        }
        Self { fields, indices }
    }

    /// The dataset index of each sample.
    pub fn indices(&self) -> &[u64] {
        &self.indices
    }

    /// The fields, in the dataset's order. `batch["name"]` finds one by name.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Separates the fields, so that each can be kept or dropped alone.
    pub fn into_fields(self) -> Vec<Field> {
        self.fields
    }
}

impl Index<&str> for Batch {
    type Output = Field;

    fn index(&self, name: &str) -> &Field {
        let found = self.fields.iter().find(|field| field.name == name);
        found.unwrap_or_else(|| panic!("the batch has no field {name:?}, only {:?}", self.fields))
    }
}

/// One field of every sample in a batch, as a contiguous array whose first axis is the sample.
///
/// It stays charged to the budget until it is dropped. Fields of one number a sample, such as
/// labels, and small ones such as boxes are the exception: they own ordinary memory and may be kept freely.
pub struct Field {
    name: Cow<'static, str>,
    dtype: DType,
    shape: Vec<usize>,
    sample_shapes: Vec<Vec<usize>>,
    is_list: bool,
    len: usize,
    memory: Memory,
}

enum Memory {
    Charged { buffer: Buffer, _counted: Option<Arc<HeldBatch>> },
    Own(Vec<u64>),
}

impl Field {
    /// The name that the dataset gave it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Whether its samples lie end to end, each with one of [`sample_shapes`](Self::sample_shapes).
    pub fn is_list(&self) -> bool {
        self.is_list
    }

    /// Each sample's own shape, in a list or before it was padded. Otherwise there are none.
    pub fn sample_shapes(&self) -> &[Vec<usize>] {
        &self.sample_shapes
    }

    /// Its shape, starting with the number of samples. A list's is the number of its elements.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements as bytes, aligned for their type.
    pub fn bytes(&self) -> &[u8] {
        match &self.memory {
            Memory::Charged { buffer, .. } => &buffer[..self.len],
            Memory::Own(words) => &bytemuck::cast_slice(words)[..self.len],
        }
    }

    /// The elements as bytes, to change in place. Their address stays the same when the field moves.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match &mut self.memory {
            Memory::Charged { buffer, .. } => &mut buffer[..self.len],
            Memory::Own(words) => &mut bytemuck::cast_slice_mut(words)[..self.len],
        }
    }

    /// The pooled buffer behind it, unless it owns ordinary memory.
    #[doc(hidden)]
    pub fn buffer_mut(&mut self) -> Option<&mut Buffer> {
        match &mut self.memory {
            Memory::Charged { buffer, .. } => Some(buffer),
            Memory::Own(_) => None,
        }
    }

    /// The elements.
    ///
    /// # Panics
    /// If `T` is not as wide as an element.
    pub fn values<T: bytemuck::Pod>(&self) -> &[T] {
        assert_eq!(size_of::<T>(), self.dtype.size(), "{self:?} read as another type");
        if self.len == 0 { &[] } else { bytemuck::cast_slice(self.bytes()) }
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {:?}", self.name, self.dtype, self.shape)
    }
}
