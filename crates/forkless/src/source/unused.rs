//! Refuses keys of a description that nothing would read. Each source says here what it has.

use forkless_core::Error;

use super::{DatasetSource, Description, table::TableSource};

/// What a source has that a key can be for.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    pub manifest: bool,
    pub manifest_of_videos: bool,
    pub class_names: bool,
    pub paired_folders: bool,
    pub folders_of_fields: bool,
}

pub(super) fn check(description: &Description, uses: Uses) -> Result<(), Error> {
    let manifests = (uses.manifest, "manifests");
    let videos = (uses.manifest_of_videos, "manifests of videos");
    let has_columns = description.lerobot.is_some() || TableSource.is_chosen(description);
    let keys = [
        ("path_column", description.path_column.is_some(), manifests),
        ("label_column", description.label_column.is_some(), manifests),
        ("class_names", description.class_names, manifests),
        ("start_column", description.start_column.is_some(), videos),
        ("end_column", description.end_column.is_some(), videos),
        (
            "classes",
            description.classes.is_some(),
            (uses.class_names, "folders of classes and manifests with labels"),
        ),
        (
            "skip_unpaired",
            description.skip_unpaired,
            (uses.paired_folders, "fields that are each given a folder or a pattern"),
        ),
        ("columns", description.columns.is_some(), (has_columns, "a table and for lerobot")),
        (
            "names",
            description.names.is_some(),
            (uses.folders_of_fields, "fields that are given a folder or a pattern"),
        ),
    ];
    match keys.into_iter().find(|&(_, is_given, (is_used, _))| is_given && !is_used) {
        Some((key, _, (_, purpose))) => Err(Error::InvalidArgument(format!(
            "{key} is for {purpose}, and would have no effect on this dataset. Leave it out"
        ))),
        None => Ok(()),
    }
}
