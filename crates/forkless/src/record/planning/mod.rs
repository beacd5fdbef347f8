//! Plans the fields that have pixels, by one chain of transforms. The kinds of field call it, as
//! does Python for a single image.

mod draws;
mod pictures;
mod rasters;
mod single;
mod windows;

use std::sync::Arc;

pub(crate) use draws::Draws;
use forkless_core::{CacheContents, Sample};
use forkless_vision::{Chain, Mosaic, Nearest};
pub(crate) use pictures::segment_of;
pub(super) use pictures::{OpenPictures, OutsideVideo};
pub(super) use rasters::{OpenRaster, RasterOutput};
pub use single::Input;

use super::caching::PixelVariant;
use crate::storage::Storage;

/// A chain of transforms, and the settings for decoding what it is applied to.
#[derive(Clone, Debug)]
pub struct Planner {
    /// The transforms.
    pub chain: Chain,
    pub(crate) exif: bool,
    pub(crate) clips_deep_grey: bool,
    pub(crate) only_stored_channels: bool,
    pub(crate) nearest_for_masks: Nearest,
    pub(crate) reduced_decode: bool,
    pub(crate) max_pixels: Option<u64>,
    /// A hash of all that decides the pixels before the first random transform.
    pub(crate) prefix_id: u64,
    /// If present, `chain` has only the transforms after the mosaic.
    pub(crate) tiling: Option<Arc<Tiling>>,
}

/// A mosaic, and the transforms of each of its pictures.
#[derive(Debug)]
pub(crate) struct Tiling {
    pub mosaic: Mosaic,
    pub planner: Planner,
}

impl Planner {
    /// The same, with `exif` on.
    pub(super) fn upright(&self) -> Self {
        let tiling = self.tiling.as_ref().map(|tiling| {
            Arc::new(Tiling { mosaic: tiling.mosaic.clone(), planner: tiling.planner.upright() })
        });
        let prefix_id = if self.exif { self.prefix_id } else { !self.prefix_id };
        Self { exif: true, prefix_id, tiling, ..self.clone() }
    }

    /// As `cache_variant`. A sample that is fitted to a bucket does not begin with the chain's prefix.
    fn cache_variant_for(
        &self,
        sample: &mut Sample<'_>,
        storage: &Storage,
        pixels: Option<PixelVariant>,
    ) -> Option<u64> {
        self.cache_variant(storage, pixels.filter(|_| sample.batch().bucket.is_none())?)
    }

    /// The variant under which the cache keeps such pixels. `None` if there is no cache, or if it
    /// keeps the files' bytes instead.
    pub(super) fn cache_variant(&self, storage: &Storage, pixels: PixelVariant) -> Option<u64> {
        // How small a file is decoded then depends on random draws, so its pixels cannot be kept.
        if self.reduced_decode {
            return None;
        }
        let holds = storage.cache.as_ref()?.holds();
        let holds_pixels = holds == CacheContents::Pixels
            || (holds == CacheContents::Auto && self.chain.prefix_changes_size());
        holds_pixels.then(|| pixels.hash(self.prefix_id))
    }

    fn max_video_pixels(&self) -> u64 {
        self.max_pixels.unwrap_or(forkless_video::MAX_PIXELS)
    }

    fn max_image_pixels(&self) -> u64 {
        self.max_pixels.unwrap_or(forkless_vision::MAX_PIXELS)
    }
}
