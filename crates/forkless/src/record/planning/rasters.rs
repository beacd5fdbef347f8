//! Plans and fills rasters, for the kinds that have a number or two for each pixel: masks, depths
//! and flows. Their decoders are safe Rust, so they need no helper process.

use std::{ops::Range, slice, time::Instant};

use forkless_core::{BoxError, DType, Sample, Stage};
use forkless_data::{Blob, Place};
use forkless_vision::{Dense, Geometry, Memory, Raster, Size};

use super::Planner;
use crate::{
    record::{
        caching::{CachedPixels, NewCacheEntry, PixelVariant},
        filling::{Planned, Task, read_whole},
    },
    storage::{CacheSlot, Lookup, OpenFile, Storage},
};

/// What a column makes of its files.
#[derive(Clone)]
pub(in crate::record) struct RasterOutput {
    pub dense: Dense,
    /// What a batch pads it with.
    pub fill: i64,
    /// Whether each view has a second field, which says where there is a value.
    pub has_validity: bool,
}

/// A raster whose header has been read, or its pixels from the cache.
pub(in crate::record) struct OpenRaster {
    blob: Blob,
    raster: Raster,
    /// The size of the file's picture, after any orientation.
    pub upright: Size,
    output: RasterOutput,
    cache: CacheState,
}

enum CacheState {
    /// No cache keeps its pixels.
    Unused,
    /// `blob` has the cached pixels.
    Hit,
    /// The pixels may be put here.
    Miss(CacheSlot, Box<OpenFile>),
}

impl Planner {
    /// Finds a raster's pixels in the cache, or else reads its header.
    pub(in crate::record) fn open_raster(
        &self,
        storage: &Storage,
        place: &Place,
        pixels: Option<PixelVariant>,
        output: RasterOutput,
        sample: &mut Sample<'_>,
    ) -> Result<OpenRaster, BoxError> {
        let (file, slot) = match self.cache_variant_for(sample, storage, pixels) {
            None => (storage.open_cached(place, true, sample)?, None),
            Some(variant) => match storage.look_up(place, variant, sample)? {
                Lookup::Miss(slot) => (storage.open(place, true, sample)?, slot),
                Lookup::Hit(entry, _) => {
                    let CachedPixels { upright, size, values: blob } = CachedPixels::new(entry);
                    let raster = Raster::of_plane(size, blob.len() as usize);
                    let output = RasterOutput { dense: output.dense.of_plane(), ..output };
                    return Ok(OpenRaster {
                        blob,
                        raster,
                        upright,
                        output,
                        cache: CacheState::Hit,
                    });
                }
            },
        };
        let blob = file.blob()?;
        let raster = Raster::probe(&mut blob.reader(), blob.len(), self.max_image_pixels())?;
        let upright = raster.size.oriented(raster.orientation);
        let cache = slot.map_or(CacheState::Unused, |slot| CacheState::Miss(slot, file.into()));
        Ok(OpenRaster { blob, raster, upright, output, cache })
    }

    /// Adds a field for each view, then any fields of validity, and the task that fills them all.
    pub(in crate::record) fn plan_raster(
        &self,
        opened: OpenRaster,
        views: &[Geometry],
        overlays: bool,
        planned: &mut Planned,
    ) -> Result<(), BoxError> {
        let OpenRaster { blob, raster, upright, output, cache } = opened;
        let first = planned.next_field();
        for view in views {
            let (dtype, shape) = output.dense.field(view.size(upright));
            planned.add_field(dtype, &shape);
            planned.set_fill(output.fill);
        }
        if output.has_validity {
            for size in views.iter().map(|view| view.size(upright)) {
                planned.add_field(DType::Bool, &[size.height, size.width]);
            }
        }

        // Cached pixels have been through the chain's prefix: the ops before the first random one.
        let mut ops_done = None;
        let mut to_cache = None;
        match cache {
            CacheState::Unused => {}
            CacheState::Hit => ops_done = Some(self.chain.prefix(upright)?.ops.len()),
            CacheState::Miss(slot, file) => {
                let prefix = self.chain.prefix(upright)?;
                let size = prefix.size();
                if slot.takes(size.area(), &file) {
                    ops_done = Some(prefix.ops.len());
                    let entry = NewCacheEntry { slot, upright, size, len: 4 * size.area() };
                    let prefix = Geometry { ops: prefix.ops, second: None };
                    to_cache = Some((entry, prefix.oriented(raster.orientation)));
                }
            }
        }
        let still_to_do = |view: &Geometry| match ops_done {
            Some(done) => Geometry { ops: view.ops[done..].into(), second: None },
            None => view.clone().oriented(raster.orientation),
        };
        let views = views.iter().map(still_to_do).collect();
        let fields = first..planned.next_field();
        let task =
            DecodeRaster { blob, raster, dense: output.dense, to_cache, views, overlays, fields };
        let memory = task.memory()?;
        planned.add_task(task, memory);
        Ok(())
    }
}

#[derive(Debug)]
struct DecodeRaster {
    blob: Blob,
    raster: Raster,
    dense: Dense,
    /// An entry to make first, and the ops that give it. The views are then made of that entry.
    to_cache: Option<(NewCacheEntry, Geometry)>,
    views: Vec<Geometry>,
    overlays: bool,
    fields: Range<usize>,
}

impl DecodeRaster {
    fn memory(&self) -> Result<Memory, BoxError> {
        let for_file = Memory { scratch: self.blob.scratch_len(), heap: 0 };
        let Some((entry, prefix)) = &self.to_cache else {
            return Ok(self.dense.memory(&self.raster, &self.views)?.plus(for_file));
        };
        let for_prefix = self.dense.memory(&self.raster, slice::from_ref(prefix))?;
        let for_views = self.dense.memory(&Raster::of_plane(entry.size, entry.len), &self.views)?;
        let for_entry = Memory { scratch: entry.scratch_len(), heap: 0 };
        Ok(for_prefix.max(for_views).plus(for_entry).plus(for_file))
    }
}

impl Task for DecodeRaster {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        let Self { raster, dense, views, .. } = self;
        let (bytes, scratch) = read_whole(&self.blob, sample, scratch)?;
        let start = Instant::now();
        let outputs = &mut fields[self.fields.clone()];
        if let Some((entry, prefix)) = &self.to_cache {
            let (plane, scratch) = entry.make(scratch, |plane, scratch| {
                dense.to_plane((raster, bytes), prefix, scratch, plane)
            })?;
            let cached = Raster::of_plane(entry.size, plane.len());
            dense.of_plane().execute((&cached, plane), views, self.overlays, scratch, outputs)?;
        } else {
            dense.execute((raster, bytes), views, self.overlays, scratch, outputs)?;
        }
        sample.add_time(Stage::Decode, start.elapsed());
        Ok(())
    }
}
