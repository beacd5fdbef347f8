//! Fields of type `OriginalSize`: the height and width of the sample before any transform.

use forkless_core::BoxError;
use forkless_vision::Size;

use super::{
    Column,
    interface::{FieldKind, PlanContext, Properties, Requirement, WithoutFile},
};
use crate::record::filling::Planned;

#[derive(Clone, Debug)]
pub(crate) struct OriginalSize;

impl FieldKind for OriginalSize {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties { requires: &[Requirement::Pixels], ..Properties::default() }
    }
}

impl WithoutFile for OriginalSize {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        let size = context.size;
        // A stated size of 0 is not checked.
        if let Some([height, width]) = context.annotations.map(|image| image.size) {
            let stated = Size::new(height as usize, width as usize);
            if height > 0 && width > 0 && stated != size {
                let remedy =
                    "try the other setting of exif, or give the images that were annotated";
                let problem =
                    format!("it is {size}, but its boxes are for one that is {stated}; {remedy}");
                return Err(problem.into());
            }
        }
        planned.add_integers(&[2], [size.height as i64, size.width as i64]);
        Ok(())
    }
}
