//! What folders and manifests share: each sample is an image or a video, with a label.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::Error;
use forkless_data::{Index, Kind};

use super::{Description, fields::check_column};
use crate::record::{Column, Files, Info, OpenColumn};

pub(super) const TRAINING_TRANSFORMS: &str = r#"
transforms = [
    { type = "RandomResizedCrop", size = 224 },
    { type = "RandomHorizontalFlip" },
    { type = "ToTensor" },
    { type = "Normalize", mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225] },
]
"#;

/// Which files are the dataset's samples.
pub(super) fn file_type(description: &Description) -> Kind {
    if description.frames.is_some() { Kind::Videos } else { Kind::Images }
}

pub(super) fn columns(
    index: Arc<Index>,
    description: &Description,
) -> Result<Vec<OpenColumn>, Error> {
    let files = Files::opened(index.clone());
    let mut pictures = match &description.frames {
        Some(frames) => Column::videos("clip", files, frames.clone()),
        None => Column::images("image", files),
    };
    let mut columns = vec![
        OpenColumn { files: Some(index), ..check_column(&mut pictures)? },
        check_column(&mut Column::info("label", Info::Label))?,
    ];
    if description.frame_indices {
        columns.push(check_column(&mut Column::info("frame_indices", Info::FrameIndices))?);
    }
    Ok(columns)
}

/// A config for a folder may be pointed at a manifest, and the other way round.
pub(super) fn set_data(description: &mut Description, data: PathBuf) {
    if data.is_dir() {
        description.folder = Some(data);
        description.manifest = None;
    } else {
        description.folder = None;
        description.manifest = Some(data);
    }
}

/// The usual settings for training on the images or videos that `path` seems to hold.
pub(super) fn default_config(path: &Path) -> String {
    let (frames, batch_size) = if Kind::guess(path) == Kind::Videos {
        (r#"frames = { type = "Segments", count = 8, random = true }"#, 8)
    } else {
        ("", 64)
    };
    let loader = format!("loader = {{ batch_size = {batch_size}, shuffle = true }}");
    format!("{loader}\n[dataset]\n{frames}{TRAINING_TRANSFORMS}")
}
