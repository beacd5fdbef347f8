//! Cuts a column's videos to the segments that its `start` and `end` give. `fields` does that once
//! the column's files are listed.

use std::{io, path::PathBuf, sync::Arc};

use forkless_core::dataset_api::ShardLayout;
use forkless_data::{Index, Segment};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::record::{File, FileList, Seconds};

#[derive(Debug)]
pub(super) struct Segments {
    files: Arc<dyn FileList>,
    segments: Vec<Segment>,
}

impl Segments {
    pub fn new(
        files: Arc<dyn FileList>,
        start: Option<Seconds>,
        end: Option<Seconds>,
    ) -> Result<Self, String> {
        let len = files.len() as usize;
        if len > 0 && files.file(0).is_ok_and(|file| file.segment.is_some()) {
            return Err("its manifest gives segments already. Leave out start and end".into());
        }
        for (name, seconds) in [("start", &start), ("end", &end)] {
            if let Some(count) = seconds.as_ref().map(Vec::len).filter(|&count| count != len) {
                return Err(format!(
                    "it has {len} videos, but {name} has {count} numbers. Give one for each"
                ));
            }
        }
        let segment = |at: usize| {
            let second = |seconds: &Option<Seconds>| seconds.as_ref()?[at];
            Segment::new(second(&start), second(&end))
                .map_err(|problem| format!("in sample {at}, {problem}"))
        };
        Ok(Self { files, segments: (0..len).map(segment).collect::<Result<_, _>>()? })
    }
}

impl FileList for Segments {
    fn len(&self) -> u64 {
        self.files.len()
    }

    fn file(&self, index: u64) -> io::Result<File> {
        Ok(File { segment: Some(self.segments[index as usize]), ..self.files.file(index)? })
    }

    fn name(&self, index: u64) -> Option<PathBuf> {
        self.files.name(index)
    }

    fn fingerprint(&self) -> u64 {
        let spread = self.segments.iter().step_by(self.segments.len().div_ceil(256).max(1));
        spread
            .flat_map(|segment| [segment.start, segment.end])
            .fold(self.files.fingerprint(), |hash, second| {
                xxh3_64_with_seed(&second.to_le_bytes(), hash)
            })
    }

    fn size_bytes(&self) -> u64 {
        self.files.size_bytes() + size_of_val(&*self.segments) as u64
    }

    fn index(&self) -> Option<&Index> {
        self.files.index()
    }

    fn is_in_shards(&self) -> bool {
        self.files.is_in_shards()
    }

    fn shard_layout(&self) -> Option<ShardLayout<'_>> {
        self.files.shard_layout()
    }

    fn key(&self, index: u64) -> Option<io::Result<Vec<u8>>> {
        self.files.key(index)
    }

    fn check_again(&self, index: u64) -> io::Result<()> {
        self.files.check_again(index)
    }
}
