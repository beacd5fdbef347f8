//! Fields of type `Texts`: caption files, which give the same text however an editor has saved them.

use forkless_core::{BoxError, Sample};
use forkless_data::Place;

use super::{
    Column, KindName,
    interface::{FieldKind, FromFile, Header, HeaderContext, Properties},
    text_files::WholeText,
};
use crate::record::files::Files;

impl Column {
    /// Each file's text in UTF-8, without the line breaks at its end. A batch has a list of the bytes.
    pub fn texts(name: &str, files: impl Into<Files>) -> Self {
        Self::new(name, KindName::Texts, files)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Texts;

impl FieldKind for Texts {
    fn new(_: &mut Column) -> Result<Self, String> {
        Ok(Self)
    }

    fn properties(&self) -> Properties<'_> {
        Properties { is_text: true, is_list: true, ..Properties::default() }
    }
}

impl FromFile for Texts {
    fn file_type(&self) -> forkless_data::Kind {
        forkless_data::Kind::Captions
    }

    fn read_header(
        &self,
        place: &Place,
        context: &HeaderContext<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Box<dyn Header + '_>, BoxError> {
        let text = context.read_decoded_text(place, sample)?;
        Ok(Box::new(WholeText(text.trim_end_matches('\n').into())))
    }
}
