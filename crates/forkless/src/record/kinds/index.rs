//! Fields of type `Index`: the sample's number in its dataset.

use forkless_core::BoxError;

use super::{
    Column,
    interface::{FieldKind, PlanContext, Properties, WithoutFile},
};
use crate::record::filling::Planned;

#[derive(Clone, Debug)]
pub(crate) struct Index;

impl FieldKind for Index {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties::default()
    }
}

impl WithoutFile for Index {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        planned.add_integers(&[], [context.index as i64]);
        Ok(())
    }
}
