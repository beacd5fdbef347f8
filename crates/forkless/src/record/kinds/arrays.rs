//! Fields of type `Arrays`: `.npy` files, which the transforms leave alone.

use forkless_core::{BoxError, Sample, Stage};
use forkless_data::{Blob, Place};
use forkless_vision::{ArrayHeader, ImageError, Memory};

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties},
};
use crate::record::{
    files::Files,
    filling::{Planned, Task, read_whole},
};

impl Column {
    /// `.npy` files, which transforms leave alone.
    pub fn arrays(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, KindName::Arrays, files)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Arrays;

impl FieldKind for Arrays {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties::default()
    }
}

impl FromFile for Arrays {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Arrays
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let blob = context.open(place, sample)?;
        let header = ArrayHeader::read(blob.reader(), blob.len())?;
        Ok(Box::new(OpenArray { blob, header }))
    }
}

#[derive(Debug)]
struct OpenArray {
    blob: Blob,
    header: ArrayHeader,
}

impl Header for OpenArray {
    fn plan(
        self: Box<Self>,
        _: &PlanContext<'_>,
        planned: &mut Planned,
        _: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        let field = planned.add_field(self.header.dtype(), &self.header.shape);
        // Numbers that need no conversion are read straight into the field.
        let scratch =
            if self.header.plain_offset().is_some() { 0 } else { self.blob.scratch_len() };
        planned.add_task(ReadArray { array: *self, field }, Memory { scratch, heap: 0 });
        Ok(())
    }
}

#[derive(Debug)]
struct ReadArray {
    array: OpenArray,
    field: usize,
}

impl Task for ReadArray {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        let OpenArray { blob, header } = &self.array;
        let output = &mut *fields[self.field];
        if let Some(offset) = header.plain_offset() {
            sample
                .timed(Stage::Read, || blob.read_exact_at(output, offset))
                .map_err(ImageError::from)?;
        } else {
            let (bytes, _) = read_whole(blob, sample, scratch)?;
            header.convert(bytes, output)?;
        }
        Ok(())
    }
}
