//! Fields of type `Size`: the height and width of each view after the transforms.

use forkless_core::BoxError;

use super::{
    Column,
    interface::{FieldKind, PlanContext, Properties, Requirement, Role, WithoutFile},
};
use crate::record::filling::Planned;

#[derive(Clone, Debug)]
pub(crate) struct Size;

impl FieldKind for Size {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            role: Role::Annotation,
            requires: &[Requirement::Pixels],
            ..Properties::default()
        }
    }
}

impl WithoutFile for Size {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        for view in context.views {
            let size = view.size(context.size);
            planned.add_integers(&[2], [size.height as i64, size.width as i64]);
        }
        Ok(())
    }
}
