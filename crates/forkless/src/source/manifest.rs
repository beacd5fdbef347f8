//! The source `manifest`: a text file with a path and a label on each line.

use std::path::{Path, PathBuf};

use forkless_core::{Budget, Error, dataset_api::folder_of};
use forkless_data::{Index, Kind, read_manifest};

use super::{
    DatasetSource, Description,
    fields::check_can_play,
    labelled, resolve,
    unused::{self, Uses},
};
use crate::record::OpenColumn;

pub(super) struct Manifest;

impl DatasetSource for Manifest {
    fn is_chosen(&self, description: &Description) -> bool {
        description.manifest.is_some()
    }

    fn open(&self, description: &Description, budget: &Budget) -> Result<Vec<OpenColumn>, Error> {
        let manifest = description.manifest.as_ref().expect("it has been chosen");
        labelled::columns(read_index(manifest, description, budget)?.into(), description)
    }

    fn resolve_paths(&self, description: &mut Description, folder: &Path) {
        resolve(&mut description.manifest, folder);
    }

    fn set_data(&self, description: &mut Description, data: PathBuf) {
        labelled::set_data(description, data);
    }

    fn list_file<'a>(&self, description: &'a Description) -> Option<&'a Path> {
        description.manifest.as_deref()
    }

    fn default_config(&self, path: &Path) -> Option<String> {
        Some(labelled::default_config(path))
    }
}

pub(super) fn read_index(
    manifest: &Path,
    description: &Description,
    budget: &Budget,
) -> Result<Index, Error> {
    let kind = labelled::file_type(description);
    let manifest_of_videos = kind == Kind::Videos;
    unused::check(
        description,
        Uses { manifest: true, manifest_of_videos, class_names: true, ..Uses::default() },
    )?;
    let root = description.root.as_deref().unwrap_or(folder_of(manifest));
    let index = read_manifest(manifest, root, &description.manifest_options(kind), budget)?;
    check_can_play(kind, &index)?;
    Ok(index)
}
