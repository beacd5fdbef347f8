//! The source `folder`: a folder with a subfolder for each class.

use std::path::{Path, PathBuf};

use forkless_core::{Budget, Error, SourceError};
use forkless_data::{Index, read_folder};

use super::{
    DatasetSource, Description,
    fields::check_can_play,
    labelled, resolve,
    unused::{self, Uses},
};
use crate::record::OpenColumn;

pub(super) struct Folder;

impl DatasetSource for Folder {
    fn is_chosen(&self, description: &Description) -> bool {
        description.folder.is_some()
    }

    fn open(&self, description: &Description, budget: &Budget) -> Result<Vec<OpenColumn>, Error> {
        let folder = description.folder.as_ref().expect("it has been chosen");
        labelled::columns(read_index(folder, description, budget)?.into(), description)
    }

    fn resolve_paths(&self, description: &mut Description, folder: &Path) {
        resolve(&mut description.folder, folder);
    }

    fn set_data(&self, description: &mut Description, data: PathBuf) {
        labelled::set_data(description, data);
    }

    fn default_config(&self, path: &Path) -> Option<String> {
        path.is_dir().then(|| labelled::default_config(path))
    }
}

pub(super) fn read_index(
    folder: &Path,
    description: &Description,
    budget: &Budget,
) -> Result<Index, Error> {
    let kind = labelled::file_type(description);
    unused::check(description, Uses { class_names: true, ..Uses::default() })?;
    if description.root.is_some() {
        return Err(SourceError::new(folder, None, "root is for manifests, not folders").into());
    }
    let index = read_folder(folder, kind, description.classes.as_ref(), budget)?;
    check_can_play(kind, &index)?;
    Ok(index)
}
