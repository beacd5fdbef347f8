//! Turns a description into a dataset that can be loaded: its source's columns, its transforms, and
//! any helper processes and cache. The builders, configs and the command all open datasets here.

use std::sync::Arc;

use forkless_core::{Budget, Cache, DType, Dataset, Error, dataset_api::CacheStore};
use forkless_vision::{Chain, Layout, Transform};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    isolate::{DEFAULT_TIMEOUT, Helpers},
    record::{KindName, OpenColumn, Planner, Recordset, Tiling},
    source::{Description, with_floats},
    storage::Storage,
};

impl Description {
    /// Finds the files, and starts any helpers and cache.
    pub fn open(&self, budget: &Budget) -> Result<Recordset, Error> {
        let planner = self.planner()?;
        let columns = self.open_columns(budget)?;
        // Lists of files have charged themselves to the budget as they were read.
        let in_memory = columns.iter().filter(|column| column.files.is_none());
        let values_bytes = in_memory.map(OpenColumn::size_bytes).sum();
        let mut records = Recordset::new(columns.into(), planner)?;
        records.values_memory = Some(budget.reserve("the index", values_bytes)?.into());
        let timeout = self.isolate_timeout.unwrap_or(DEFAULT_TIMEOUT);
        records.reader.helpers = match (self.isolate, self.threads_of_command) {
            (Some(true), _) => Some(Helpers::start(budget, timeout, records.has_videos())?),
            (None, Some(threads)) if records.has_videos() => {
                Helpers::for_videos(budget, timeout, threads)?
            }
            (Some(false) | None, _) => None,
        };
        let cache = match self.cache {
            Some(cache) => {
                Some(Arc::new(CacheStore::open(cache, budget, records.hooks().fingerprint())?))
            }
            None => None,
        };
        records.reader.storage = Storage::new(budget, cache);
        match &self.mix {
            Some(mix) => records.mixed(mix.clone()),
            None => Ok(records),
        }
    }

    /// The part of opening that checks the frames and the transforms.
    pub fn planner(&self) -> Result<Planner, Error> {
        let has_time_axis = matches!(self.layout, Layout::Tchw | Layout::Cthw | Layout::Thwc);
        if let Some(frames) = &self.frames {
            frames
                .validate()
                .map_err(|problem| Error::InvalidArgument(format!("frames: {problem}")))?;
        } else if self.frame_indices || (has_time_axis && !self.may_have_videos()) {
            return Err(Error::InvalidArgument(
                "frame_indices and layouts with a T are for videos. Give `frames`, or use CHW or HWC".into(),
            ));
        }
        if self.lerobot.is_some() {
            return self.planner_of(&with_floats(self), self.dtype, self.layout);
        }
        let mosaic = self.transforms.iter().enumerate().find_map(|(at, transform)| {
            if let Transform::Mosaic(mosaic) = transform {
                Some((at, mosaic.clone()))
            } else {
                None
            }
        });
        let Some((at, mosaic)) = mosaic else {
            return self.planner_of(&self.transforms, self.dtype, self.layout);
        };
        let invalid = |problem: &str| Error::InvalidArgument(format!("Mosaic: {problem}"));
        mosaic.check_arguments(self.channels.count()).map_err(|problem| invalid(&problem))?;
        let planner = self.planner_of(&self.transforms[..at], None, Layout::Hwc)?;
        if !planner.chain.can_be_continued() || planner.chain.varies() {
            return Err(invalid(
                "the transforms before it must give one picture of 8-bit pixels. Put ToTensor and the like after it",
            ));
        }
        let after = self.planner_of(&self.transforms[at + 1..], self.dtype, self.layout)?;
        Ok(Planner { tiling: Some(Arc::new(Tiling { mosaic, planner })), ..after })
    }

    fn planner_of(
        &self,
        transforms: &[Transform],
        dtype: Option<DType>,
        layout: Layout,
    ) -> Result<Planner, Error> {
        let chain = Chain::new(transforms.into(), self.channels, dtype, layout)?;
        let Self {
            clip_deep_grey,
            only_stored_channels,
            reduced_decode,
            max_pixels,
            nearest_for_masks,
            ..
        } = *self;
        // `datasets` turns images upright.
        let exif = self.exif.unwrap_or(!self.table.is_empty());
        let version = env!("CARGO_PKG_VERSION");
        let prefix = format!(
            "{} {exif} {clip_deep_grey} {only_stored_channels} {max_pixels:?} {nearest_for_masks:?} {version}",
            chain.describe_prefix()
        );
        Ok(Planner {
            chain,
            exif,
            clips_deep_grey: clip_deep_grey,
            only_stored_channels,
            nearest_for_masks,
            reduced_decode,
            max_pixels,
            prefix_id: xxh3_64(prefix.as_bytes()),
            tiling: None,
        })
    }

    fn may_have_videos(&self) -> bool {
        self.frames.is_some()
            || self.lerobot.is_some()
            || !self.table.is_empty()
            || self.fields.iter().flatten().any(|column| column.kind == KindName::Videos)
    }
}

/// What the command changes before it opens a dataset.
impl Description {
    /// The same, with `isolate` on.
    pub fn isolated(self) -> Self {
        Self { isolate: Some(true), ..self }
    }

    /// The same, with videos isolated by default where the budget has room for so many threads.
    pub fn isolating_videos(self, threads: usize) -> Self {
        Self { threads_of_command: Some(threads), ..self }
    }

    /// This rank's part of its cache, or 0.
    pub fn cache_bytes(&self) -> u64 {
        self.cache.as_ref().map_or(0, Cache::own_bytes)
    }

    /// The same, without a cache.
    pub fn uncached(self) -> Self {
        Self { cache: None, ..self }
    }

    /// The same, as `preview` reads it: not mixed, in float32, and with channels before rows.
    pub fn for_viewing(self) -> Self {
        Self { mix: None, dtype: Some(DType::F32), layout: Layout::Chw, ..self }
    }
}
