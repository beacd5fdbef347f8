//! The size of every sample's pictures, by which a loader sorts them into buckets. The headers are
//! read once, and the sizes are saved beside the indexes.

use forkless_core::{
    BoxError, Budget, Error, Needs, Rng, Sample,
    dataset_api::{Trouble, load_one_sample},
};
use forkless_data::{Progress, SavedBytes, try_map};
use xxhash_rust::xxh3::Xxh3;

use super::{
    Recordset,
    kinds::{OpenColumn, Sizing},
};
use crate::storage::Storage;

/// That of the saved sizes, each of which is a height and a width of 32 bits, little-endian.
const VERSION: u32 = 1;
/// Most of the time is spent waiting for storage.
const THREADS: usize = 16;
const SAMPLES_AT_ONCE: usize = 4096;
/// The saved sizes are used if the names of all files, and the stamps of so many, are the same.
const FILES_CHECKED: u64 = 256;

impl Recordset {
    /// As `Hooks::picture_sizes`.
    pub(super) fn read_sizes(&self, budget: &Budget) -> Result<Vec<[u32; 2]>, Error> {
        let has_the_size = |column: &&OpenColumn| {
            column.role().has_pixels()
                && column.properties().sizing == Sizing::Common
                && column.files.is_some()
        };
        let (Some(column), None) = (self.columns.iter().find(has_the_size), &self.planner.tiling)
        else {
            return Err(Error::InvalidArgument(
                "buckets are for files of images or videos, and not for a mosaic".into(),
            ));
        };
        let _memory = budget.reserve("the sizes of the pictures", 16 * self.len)?;
        let saved = SavedBytes::new(&self.identity_of_sizes(column));
        let mut bytes = saved.read(|_| Ok::<_, Error>(()))?.unwrap_or_default();
        if bytes.is_empty() {
            bytes = self.read_headers_for_sizes(column, budget)?;
            saved.write(&bytes);
        }
        let sides = bytes.as_chunks().0.as_chunks().0.iter();
        Ok(sides.map(|pair: &[[u8; 4]; 2]| pair.map(u32::from_le_bytes)).collect())
    }

    fn identity_of_sizes(&self, column: &OpenColumn) -> String {
        let files = column.files.as_ref().expect("it has been checked");
        let mut hash = Xxh3::new();
        for index in 0..self.len {
            let Ok(file) = files.file(index) else { continue };
            hash.update(file.place.name().as_os_str().as_encoded_bytes());
            if index.is_multiple_of(self.len.div_ceil(FILES_CHECKED)) {
                hash.update(&file.place.stamp().map_or(0, |stamp| stamp.hash).to_le_bytes());
            }
        }
        format!("sizes {VERSION} {} {} {}", self.len, self.planner.exif, hash.digest128())
    }

    fn read_headers_for_sizes(
        &self,
        column: &OpenColumn,
        budget: &Budget,
    ) -> Result<Vec<u8>, Error> {
        let mut uncached = self.clone();
        uncached.reader.storage = Storage::default();
        let size_of = |&index: &u64| {
            let plan = |sample: &mut Sample<'_>| {
                let is_wanted = |other: &OpenColumn| std::ptr::eq(other, column);
                let opened = uncached.open_sample(index, &self.planner, is_wanted, sample)?;
                Ok::<_, BoxError>((opened.size, Needs::new()))
            };
            match load_one_sample(budget, &mut Rng::new(0), plan, |size, _, _| Ok(size))? {
                Ok(size) => Ok(size.map_or([0; 2], |size| [size.height as u32, size.width as u32])),
                Err(cause) => match Trouble::of(&*cause) {
                    Some(trouble) => Err(trouble
                        .into_error(format!("{:?}", column.file_name(index).unwrap_or_default()))),
                    // It is a bad sample when its turn comes.
                    None => Ok([0; 2]),
                },
            }
        };
        let mut progress =
            Progress::new(column.file_name(0).unwrap_or_default().parent().unwrap_or("".as_ref()));
        let mut bytes = Vec::with_capacity(8 * self.len as usize);
        for first in (0..self.len).step_by(SAMPLES_AT_ONCE) {
            let indices: Vec<u64> = (first..self.len).take(SAMPLES_AT_ONCE).collect();
            let sizes = try_map(&indices, THREADS, size_of)?;
            bytes.extend(sizes.as_flattened().iter().flat_map(|side| side.to_le_bytes()));
            progress.report(first + indices.len() as u64);
        }
        Ok(bytes)
    }
}
