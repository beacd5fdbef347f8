//! Plans masks, depth and flow. Their decoders are safe Rust, so they need no helper process.

use forkless_core::{BoxError, DType, Sample};
use forkless_data::{Blob, Place};
use forkless_vision::{Dense, Geometry, Memory, Op, Raster, Size};

use super::{
    cached::{Cached, Keep},
    column::{Column, Kind},
    pictures::Planner,
    planned::{Planned, Task},
};
use crate::storage::{Lookup, Origin, Storage, Vacancy};

/// A file of numbers whose header has been read, or its pixels from the cache.
pub(super) struct OpenedRaster {
    blob: Blob,
    raster: Raster,
    pub upright: Size,
    is_cached: bool,
    vacancy: Option<(Vacancy, Origin)>,
}

impl Planner {
    pub(super) fn open_raster(
        &self,
        storage: &Storage,
        column: &Column,
        place: &Place,
        sample: &mut Sample<'_>,
    ) -> Result<OpenedRaster, BoxError> {
        let (origin, vacancy) = match self
            .variant(storage, Some(column))
            .map(|variant| storage.look_up(place, variant, sample))
            .transpose()?
        {
            Some(Lookup::Hit(entry, _)) => {
                let Cached { upright, size, values } = Cached::new(entry);
                let raster = Raster::of_plane(size, values.len() as usize);
                return Ok(OpenedRaster {
                    blob: values,
                    raster,
                    upright,
                    is_cached: true,
                    vacancy: None,
                });
            }
            Some(Lookup::Miss(vacancy)) => (storage.open(place, true, sample)?, vacancy),
            None => (storage.open_cached(place, true, sample)?, None),
        };
        let blob = origin.blob()?;
        let raster = Raster::probe(&mut blob.reader(), blob.len(), self.max_image_pixels())?;
        let (upright, vacancy) =
            (raster.size.oriented(raster.orientation), vacancy.zip(Some(origin)));
        Ok(OpenedRaster { blob, raster, upright, is_cached: false, vacancy })
    }

    /// Adds a field for each view, then any of validity, and the task that fills them.
    pub(super) fn place_raster(
        &self,
        column: &Column,
        opened: OpenedRaster,
        views: &[Geometry],
        planned: &mut Planned,
    ) -> Result<(), BoxError> {
        let OpenedRaster { blob, raster, upright, is_cached, vacancy } = opened;
        let (fill, scale) = (column.fill.unwrap_or(0), column.scale.unwrap_or(1.0));
        let kind = match column.kind {
            Kind::Masks => Dense::Mask { fill },
            Kind::Depths => Dense::Depth { scale },
            _ => Dense::Flow { scale },
        };
        let (first, sizes) = (planned.next_field(), views.iter().map(|view| view.size(upright)));
        for (dtype, shape) in sizes.clone().map(|size| kind.field(size)) {
            planned.field(dtype, &shape, |needs| needs.fill(fill));
        }
        for size in sizes.filter(|_| column.valid.is_some()) {
            planned.field(DType::Bool, &[size.height, size.width], |needs| needs);
        }

        let prefix =
            (is_cached || vacancy.is_some()).then(|| self.chain.prefix(upright)).transpose()?;
        let (size, ops) =
            prefix.map_or((upright, Vec::<Op>::new()), |plan| (plan.size(), plan.ops));
        let vacancy = vacancy.filter(|(vacancy, origin)| vacancy.takes(size.area(), origin));
        let starts_later = is_cached || vacancy.is_some();
        let adapt = |view: &Geometry| match starts_later {
            true => Geometry { ops: view.ops[ops.len()..].into(), second: None },
            false => view.clone().oriented(raster.orientation),
        };
        let views: Vec<Geometry> = views.iter().map(adapt).collect();
        let prefix = Geometry { ops, second: None }.oriented(raster.orientation);
        let keep = vacancy
            .map(|(vacancy, _)| (Keep { vacancy, upright, size, len: 4 * size.area() }, prefix));
        let memory = match &keep {
            None => kind.memory(&raster, &views)?,
            Some((keep, prefix)) => kind
                .memory(&raster, std::slice::from_ref(prefix))?
                .max(kind.memory(&Raster::of_plane(size, keep.len), &views)?)
                .plus(Memory { scratch: keep.scratch_len(), heap: 0 }),
        };
        let (memory, fields) = (
            memory.plus(Memory { scratch: blob.scratch_len(), heap: 0 }),
            first..planned.next_field(),
        );
        planned.task(Task::Dense { blob, raster, kind, keep, views, fields }, memory);
        Ok(())
    }
}
