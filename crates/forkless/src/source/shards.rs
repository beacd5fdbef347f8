//! The source `shards`: tar files in WebDataset's layout, whose members are the files of `fields`.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{
    Budget, Error,
    dataset_api::{ShardLayout, join},
};
use forkless_data::NO_LABEL;

use super::{
    DatasetSource, Description,
    fields::{self, Fields},
    labelled::TRAINING_TRANSFORMS,
};
use crate::record::{ColumnData, File, FileList, Files, OpenColumn};

const DEFAULT_CONFIG: &str = r#"
loader = { batch_size = 64, shuffle = true }
[dataset]
shards = ""
fields = [{ name = "image", type = "Images", files = "jpg;jpeg;png;webp" }]
"#;

pub(super) struct Shards;

impl DatasetSource for Shards {
    fn is_chosen(&self, description: &Description) -> bool {
        !description.shards.is_empty()
    }

    fn check(&self, description: &Description) -> Result<(), Error> {
        if description.fields.is_none() {
            return Err(Error::InvalidArgument(
                "shards need fields, which name their members".into(),
            ));
        }
        Fields.check(description)
    }

    fn open(&self, description: &Description, budget: &Budget) -> Result<Vec<OpenColumn>, Error> {
        let mut columns = description.fields.clone().unwrap_or_default();
        let mut members = Vec::new();
        let mut extensions = Vec::new();
        for column in &mut columns {
            // Indexing may take minutes, so a mistake in a field is reported first.
            fields::check_column(&mut column.clone())?;
            if let ColumnData::Path(extension) = &column.files.0 {
                extensions.push(extension.to_string_lossy().trim_start_matches('.').to_owned());
                members.push(column);
            }
        }
        let root = description.root.as_deref().unwrap_or(Path::new(""));
        let mut patterns = Vec::new();
        for pattern in &description.shards {
            let parts = forkless_data::Shards::split_pattern(pattern)?;
            patterns.extend(parts.iter().map(|part| join(root, part)));
        }
        let shards = Arc::new(forkless_data::Shards::open(&patterns, extensions, budget)?);
        for (extension, column) in members.into_iter().enumerate() {
            column.files = Files::opened(Arc::new(Members { shards: shards.clone(), extension }));
        }
        fields::open_columns(columns, description, budget)
    }

    fn resolve_paths(&self, description: &mut Description, folder: &Path) {
        Fields.resolve_paths(description, folder);
    }

    /// A pattern of shards takes the place of its own, and anything else is where those start from.
    fn set_data(&self, description: &mut Description, data: PathBuf) {
        if is_pattern(&data) {
            description.shards = vec![data];
            description.root = None;
        } else {
            Fields.set_data(description, data);
        }
    }

    fn default_config(&self, path: &Path) -> Option<String> {
        is_pattern(path).then(|| format!("{DEFAULT_CONFIG}{TRAINING_TRANSFORMS}"))
    }
}

/// Compressed shards count too, so that they get the error that says how to unpack them.
fn is_pattern(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let name = text.split('?').next().unwrap_or_default().trim_end_matches('}');
    [".tar", ".tar.gz", ".tgz"].iter().any(|end| name.ends_with(end)) && !path.is_dir()
}

/// The files of one column: each sample's member with one extension.
#[derive(Debug)]
struct Members {
    shards: Arc<forkless_data::Shards>,
    /// Its number among the extensions that the shards were opened with.
    extension: usize,
}

impl FileList for Members {
    fn len(&self) -> u64 {
        self.shards.len()
    }

    fn file(&self, index: u64) -> io::Result<File> {
        let (place, exists) = self.shards.member(index, self.extension)?;
        if !exists {
            return Err(io::Error::other(
                "its shard has no such member; a sample's files must follow one another, as after `tar --sort=name`, and have no other dot in their name",
            ));
        }
        Ok(File::whole(place, NO_LABEL))
    }

    /// A member that is missing has a name too.
    fn name(&self, index: u64) -> Option<PathBuf> {
        let (place, _) = self.shards.member(index, self.extension).ok()?;
        Some(place.name())
    }

    fn fingerprint(&self) -> u64 {
        self.shards.fingerprint()
    }

    /// The columns share one index, which counts with the first of them.
    fn size_bytes(&self) -> u64 {
        if self.extension == 0 { self.shards.charged_bytes() } else { 0 }
    }

    fn is_in_shards(&self) -> bool {
        true
    }

    fn shard_layout(&self) -> Option<ShardLayout<'_>> {
        Some(self.shards.layout())
    }

    fn key(&self, index: u64) -> Option<io::Result<Vec<u8>>> {
        Some(self.shards.key(index))
    }

    fn check_again(&self, index: u64) -> io::Result<()> {
        self.shards.check_again(index)
    }
}
