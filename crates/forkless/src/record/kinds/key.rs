//! Fields of type `Key`: the name that a sample's members share in a shard.

use forkless_core::BoxError;

use super::{
    Column,
    interface::{FieldKind, PlanContext, Properties, Requirement, WithoutFile},
};
use crate::record::filling::Planned;

#[derive(Clone, Debug)]
pub(crate) struct Key;

impl FieldKind for Key {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties {
            is_text: true,
            is_list: true,
            requires: &[Requirement::Shards],
            ..Properties::default()
        }
    }
}

impl WithoutFile for Key {
    fn plan(&self, context: &PlanContext<'_>, planned: &mut Planned) -> Result<(), BoxError> {
        let key =
            context.columns.iter().find_map(|column| column.files.as_ref()?.key(context.index));
        planned.add_text(key.expect("the column requires shards")?);
        Ok(())
    }
}
