//! Fields of type `TextFiles`: files of text, such as captions.

use forkless_core::{BoxError, Sample};
use forkless_data::Place;

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, PlanContext, Properties},
};
use crate::record::{files::Files, filling::Planned};

impl Column {
    /// Files of text. A batch has a list of their bytes.
    pub fn text_files(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, KindName::TextFiles, files)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct TextFiles;

impl FieldKind for TextFiles {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties { is_text: true, is_list: true, ..Properties::default() }
    }
}

impl FromFile for TextFiles {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Texts
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        Ok(Box::new(WholeText(context.read_text(place, sample)?)))
    }
}

/// Text has no header, so all of the file is read at once.
pub(super) struct WholeText(pub Vec<u8>);

impl Header for WholeText {
    fn plan(
        self: Box<Self>,
        _: &PlanContext<'_>,
        planned: &mut Planned,
        _: &mut Sample<'_>,
    ) -> Result<(), BoxError> {
        planned.add_text(self.0);
        Ok(())
    }
}
