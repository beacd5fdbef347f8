//! The source `fields`: columns that each name their own files or hold their own values. The other
//! sources make such columns too, and open them with [`open_columns`].

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{
    Budget, Error,
    dataset_api::{Address, folder_of, join, without_secrets},
};
use forkless_data::{
    Index, Kind, ManifestOptions, NO_LABEL, Packed, can_be_paired, name_files, pair_files,
    read_manifest,
};
use forkless_video::{HAS_FFMPEG, VideoError};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    DatasetSource, Description,
    partners::Partners,
    segments::Segments,
    unused::{self, Uses},
    windows::WindowList,
};
use crate::record::{Column, ColumnData, FileList, KindName, Loading, OpenColumn};

pub(super) struct Fields;

impl DatasetSource for Fields {
    fn is_chosen(&self, description: &Description) -> bool {
        let has_table = super::table::TableSource.is_chosen(description);
        description.fields.is_some() && description.shards.is_empty() && !has_table
    }

    fn check(&self, description: &Description) -> Result<(), Error> {
        check_no_labelled_keys(description)
    }

    fn open(&self, description: &Description, budget: &Budget) -> Result<Vec<OpenColumn>, Error> {
        open_columns(description.fields.clone().unwrap_or_default(), description, budget)
    }

    /// The fields' paths start from `root`. An empty one becomes the config's folder.
    fn resolve_paths(&self, description: &mut Description, _: &Path) {
        description.root.get_or_insert_default();
    }

    fn set_data(&self, description: &mut Description, data: PathBuf) {
        description.root = Some(data);
    }
}

/// Refuses the keys of a dataset of labelled images or videos.
pub(super) fn check_no_labelled_keys(description: &Description) -> Result<(), Error> {
    let Description { folder, manifest, frames, .. } = description;
    if folder.is_some() || manifest.is_some() || frames.is_some() {
        return Err(Error::InvalidArgument(
            "with fields, each one names its own files and frames".into(),
        ));
    }
    Ok(())
}

/// Checks each column, and lists its files unless that has been done. Relative paths start from the
/// description's `root`, but those inside a manifest start from the manifest's folder.
pub(super) fn open_columns(
    columns: Vec<Column>,
    description: &Description,
    budget: &Budget,
) -> Result<Vec<OpenColumn>, Error> {
    let root = description.root.as_deref().unwrap_or(Path::new(""));
    let mut opened = Vec::new();
    let mut folders = Vec::new();
    let mut segments = Vec::new();
    let mut windows = Vec::new();
    let mut uses = Uses::default();
    // Only the first column of files gives its labels to the record.
    let mut wants_labels = columns.iter().any(|column| column.kind == KindName::Label);
    for (at, mut column) in columns.into_iter().enumerate() {
        let mut open = check_column(&mut column)?;
        let is_cut = column.start.is_some() || column.end.is_some();
        if is_cut {
            segments.push((at, column.start, column.end));
        }
        windows.extend(column.windows.map(|of_column| (at, of_column)));
        if let Loading::FromFile(kind) = open.kind.loading() {
            let file_type = kind.file_type();
            match column.files.0 {
                ColumnData::Path(path) => {
                    let path = join(root, &path);
                    if can_be_paired(&path) {
                        let may_lack_files = column.kind == KindName::YoloBoxes;
                        folders.push(FolderColumn { at, path, file_type, may_lack_files });
                    } else if column.windows.is_some() && file_type.is_named_like(&path) {
                        open.files = Some(Arc::new(index_of_paths(
                            &open.name,
                            &[path],
                            Path::new(""),
                            budget,
                        )?));
                    } else {
                        let mut options = description.manifest_options(file_type);
                        if file_type != Kind::Videos || is_cut {
                            options.start_column = is_cut.then(String::new);
                            options.end_column = None;
                        }
                        let index = read_column_manifest(&path, options, wants_labels, budget)?;
                        uses.manifest = true;
                        uses.manifest_of_videos |= file_type == Kind::Videos && !is_cut;
                        uses.class_names |= wants_labels;
                        open.files = Some(Arc::new(index));
                    }
                }
                ColumnData::Paths(paths) => {
                    open.files = Some(Arc::new(index_of_paths(&open.name, &paths, root, budget)?));
                }
                ColumnData::Opened(files) => open.files = Some(files),
                ColumnData::Nothing
                | ColumnData::Values(_)
                | ColumnData::Cells(_)
                | ColumnData::Camera(_) => unreachable!("it has been checked"),
            }
            wants_labels = false;
        }
        opened.push(open);
    }
    let has_lists = opened.iter().any(|column| column.files.is_some());
    // A text's path follows from its picture's, unless both folders are to be listed and paired.
    let has_other_folders = folders.iter().any(|folder| folder.file_type != Kind::Captions);
    let (texts, folders): (Vec<_>, Vec<_>) = folders.into_iter().partition(|folder| {
        folder.may_lack_files
            || (folder.file_type == Kind::Captions && has_lists && !has_other_folders)
    });
    uses.paired_folders = folders.len() > usize::from(has_lists) && description.names.is_none();
    uses.folders_of_fields = !folders.is_empty();
    unused::check(description, uses)?;
    pair_folders(&folders, &mut opened, description, budget)?;
    for FolderColumn { at, path, .. } in texts {
        let pictures = opened.iter().find_map(|column| column.files.clone());
        let pictures = pictures
            .ok_or_else(|| invalid(&opened[at].name, "it needs files of images to go with"))?;
        opened[at].files = Some(Arc::new(Partners::new(&path, pictures)?));
    }
    for (at, start, end) in segments {
        let column = &mut opened[at];
        let files = column.files.take().expect("videos have files");
        let cut =
            Segments::new(files, start, end).map_err(|problem| invalid(&column.name, &problem))?;
        column.files = Some(Arc::new(cut));
    }
    for column in &opened {
        if let (Loading::FromFile(kind), Some(index)) = (column.kind.loading(), column.index()) {
            check_can_play(kind.file_type(), index)?;
            if matches!(column.kind, crate::record::Kind::YoloBoxes(_)) {
                check_any_exists(&column.name, index)?;
            }
        }
    }
    for (at, of_column) in windows {
        let files = opened[at].files.take().expect("videos have files");
        opened[at].files = Some(Arc::new(WindowList::new(files, of_column, budget)?));
    }
    Ok(opened)
}

/// Labels that the record does not use need not be clear, nor agree with other datasets'. They are
/// still read where that works, since a saved state's fingerprint includes them.
fn read_column_manifest(
    path: &Path,
    mut options: ManifestOptions,
    wants_labels: bool,
    budget: &Budget,
) -> Result<Index, Error> {
    let read = |options: &ManifestOptions| read_manifest(path, folder_of(path), options, budget);
    if wants_labels {
        return read(&options);
    }
    options.labels_are_unused = true;
    match read(&options) {
        Err(Error::Source(error)) if error.line.is_some() && options.label_column.is_none() => {
            read(&ManifestOptions { label_column: Some(String::new()), ..options })
        }
        result => result,
    }
}

/// Checks one column by itself. The result has no files yet.
pub(super) fn check_column(column: &mut Column) -> Result<OpenColumn, Error> {
    let kind = column.take_kind().map_err(|problem| invalid(&column.name, &problem))?;
    Ok(OpenColumn { name: column.name.clone(), kind, files: None })
}

/// Refuses video files in a build without FFmpeg. This is done when a dataset is opened, because
/// `on_error` would otherwise skip every sample.
pub(super) fn check_can_play(file_type: Kind, files: &Index) -> Result<(), Error> {
    if HAS_FFMPEG || file_type != Kind::Videos || files.len() == 0 {
        return Ok(());
    }
    // Folders of frames need no FFmpeg.
    if files.get(0).is_ok_and(|(path, _)| path.is_dir()) {
        return Ok(());
    }
    Err(Error::System(VideoError::NotBuilt.to_string()))
}

/// Refuses a list of label files that would make every image background.
fn check_any_exists(name: &str, files: &Index) -> Result<(), Error> {
    let mut places =
        (0..files.len()).flat_map(|at| files.file(at)).map(|file| file.place).peekable();
    let Some(first) = places.peek().map(|place| place.name()) else { return Ok(()) };
    if places.any(|place| place.stamp().is_ok()) {
        return Ok(());
    }
    Err(invalid(name, &format!("none of its files exists, such as {first:?}. Check the paths")))
}

fn invalid(name: &str, problem: &str) -> Error {
    Error::InvalidArgument(format!("field {name:?}: {problem}"))
}

fn index_of_paths(
    name: &str,
    paths: &[PathBuf],
    root: &Path,
    budget: &Budget,
) -> Result<Index, Error> {
    let mut rows = Packed::new(budget);
    for path in paths.iter().map(|path| path.as_os_str().as_bytes()) {
        if path.contains(&0) {
            return Err(invalid(name, "a path holds NUL"));
        }
        Address::parse(OsStr::from_bytes(path).as_ref())
            .map_err(|problem| invalid(name, problem))?;
        rows.push(path, NO_LABEL);
    }
    Index::new(root, rows)
}

/// A column that was given a folder or a pattern.
struct FolderColumn {
    /// Its position among the columns.
    at: usize,
    path: PathBuf,
    file_type: Kind,
    may_lack_files: bool,
}

/// Lists the files of all folders together, so that files of one name become one sample.
fn pair_folders(
    folders: &[FolderColumn],
    columns: &mut [OpenColumn],
    description: &Description,
    budget: &Budget,
) -> Result<(), Error> {
    let Some(first) = folders.first() else { return Ok(()) };
    let paths: Vec<_> = folders.iter().map(|folder| (&*folder.path, folder.file_type)).collect();
    let indexes = match &description.names {
        Some(names) => {
            name_files(&paths, names, description.root.as_deref().unwrap_or(Path::new("")), budget)?
        }
        None => pair_files(&paths, description.skip_unpaired, budget)?,
    };
    for (folder, index) in folders.iter().zip(indexes) {
        columns[folder.at].files = Some(Arc::new(index));
    }
    for (at, column) in columns.iter().enumerate() {
        if folders.iter().all(|folder| folder.at != at) {
            check_order(column, &columns[first.at])?;
        }
    }
    Ok(())
}

/// Refuses a list that has a folder's stems in another order, as `glob` gives them. Its files would
/// go with the wrong ones of the folder.
fn check_order(list: &OpenColumn, folder: &OpenColumn) -> Result<(), Error> {
    let Some((listed, paired)) = list.index().zip(folder.index()) else { return Ok(()) };
    let path = |index: &Index, at| index.get(at).unwrap_or_default().0;
    let stem =
        |index: &Index, at| xxh3_64(path(index, at).file_stem().unwrap_or_default().as_bytes());
    // A sum of hashes is the same in any order.
    let all_stems =
        |index: &Index| (0..index.len()).map(|at| stem(index, at)).fold(0, u64::wrapping_add);
    let first_difference =
        (0..listed.len().min(paired.len())).find(|&at| stem(listed, at) != stem(paired, at));
    if let Some(at) = first_difference
        && all_stems(listed) == all_stems(paired)
    {
        let problem = format!(
            "it has the stems of {:?} in another order, so {:?} would go with {:?}. Give both as \
             folders, which are paired by name, or both as lists",
            folder.name,
            without_secrets(&path(listed, at)),
            path(paired, at)
        );
        return Err(invalid(&list.name, &problem));
    }
    Ok(())
}
