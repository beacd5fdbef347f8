//! Plans one record: reads its headers, draws the transforms once, and adds each column's fields.

use std::{
    io::BufReader,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use forkless_core::{BoxError, DType, Sample};
use forkless_data::open_regular;
use forkless_vision::{ArrayHeader, Dense, Geometry, ImageError, Memory, Raster, Size};

use super::{
    Recordset,
    column::{Column, Kind},
    draws::Draws,
    pictures::Opened,
    planned::{Planned, Stored, Task, blame},
    points::Points,
    schema::LABEL,
};

/// Numbers up to this size are, like labels, not charged once they are delivered.
const SMALL_BYTES: usize = 1 << 10;

enum Header {
    Pictures(Opened),
    Raster(Stored, Raster),
    Array(Stored, ArrayHeader),
}

impl Header {
    fn upright_size(&self) -> Option<Size> {
        match self {
            Self::Pictures(opened) => Some(opened.upright_size()),
            Self::Raster(_, raster) => Some(raster.size.oriented(raster.orientation)),
            Self::Array(..) => None,
        }
    }
}

/// What the fields of one sample share.
struct Shared {
    index: u64,
    size: Size,
    draws: Draws,
    views: Vec<Geometry>,
    /// Those of the first video.
    clips: Vec<Vec<u32>>,
}

impl Recordset {
    /// Makes every random choice for the sample at `index`.
    pub fn plan_at(&self, index: u64, sample: &mut Sample<'_>) -> Result<Planned, BoxError> {
        let headers = self.read_headers(index, sample)?;
        let size = self.common_size(index, &headers)?;
        let pictures = headers.iter().filter_map(|header| match header {
            Some(Header::Pictures(opened)) => Some(&opened.clips),
            _ => None,
        });
        let clips = pictures.clone().find(|clips| !clips.is_empty()).cloned().unwrap_or_default();
        let most_clips = pictures.clone().map(Vec::len).fold(1, usize::max);
        let positions =
            pictures.clone().flatten().map(Vec::len).fold(pictures.count().max(2), usize::max);
        let draws = Draws::new(
            &self.loader.chain,
            size.unwrap_or(Size::new(1, 1)),
            [size.map_or(0, |_| most_clips), positions],
            sample.rng(),
        )?;
        let has_targets = self.columns.iter().any(|column| column.kind.is_target());
        let views = if has_targets { draws.geometries()? } else { Vec::new() };
        let shared = Shared { index, size: size.unwrap_or(Size::new(0, 0)), draws, views, clips };

        let (mut planned, mut position) = (Planned::new(self.names.clone()), 0);
        for (column, header) in self.columns.iter().zip(headers) {
            planned.current_file = self.other_file(column, index);
            match header {
                Some(Header::Pictures(opened)) => {
                    position += 1;
                    self.loader.place(
                        &self.reader,
                        opened,
                        (&shared.draws, position - 1),
                        &mut planned,
                        sample,
                    )
                }
                Some(Header::Raster(file, raster)) => {
                    plan_dense(column, (file, raster), &shared.views, &mut planned)
                }
                Some(Header::Array(file, header)) => {
                    let field = planned.field(header.dtype(), &header.shape, |needs| needs);
                    let memory = header.plain_offset().map_or(file.memory(), |_| Memory::default());
                    planned.task(Task::Array { file, header, field }, memory);
                    Ok(())
                }
                None => self.plan_values(column, &shared, &mut planned),
            }
            .map_err(|cause| blame(planned.current_file.take(), cause))?;
        }
        Ok(planned)
    }

    /// The column's file, unless it is the one that errors name anyway.
    fn other_file(&self, column: &Column, index: u64) -> Option<PathBuf> {
        let is_other = |files: &&std::sync::Arc<_>| {
            self.files().is_some_and(|first| !std::ptr::eq(first, &***files))
        };
        column.index().filter(is_other).map(|files| files.path(index))
    }

    fn read_headers(
        &self,
        index: u64,
        sample: &mut Sample<'_>,
    ) -> Result<Vec<Option<Header>>, BoxError> {
        let start = sample.rng().clone();
        let read = |column: &Column| {
            let Some(path) = column.index().map(|files| files.path(index)) else { return Ok(None) };
            // Videos of one length and rule then have the same frames.
            if column.frames.is_some() {
                *sample.rng() = start.clone();
            }
            let header = match column.kind.is_picture() {
                true => self
                    .loader
                    .open(&self.reader, path, column.frames.as_ref(), sample)
                    .map(Header::Pictures),
                false => self.read_header(column.kind, &path).map_err(Into::into),
            };
            header.map(Some).map_err(|cause| blame(self.other_file(column, index), cause))
        };
        self.columns.iter().map(read).collect()
    }

    /// These decoders are safe Rust, so they need no helper process.
    fn read_header(&self, kind: Kind, path: &Path) -> Result<Header, ImageError> {
        let (file, metadata) = open_regular(path)?;
        let (reader, len) = (&mut BufReader::with_capacity(4 << 10, &file), metadata.len());
        if kind == Kind::Arrays {
            let header = ArrayHeader::read(reader, len)?;
            return Ok(Header::Array(Stored(file, len as usize), header));
        }
        let raster = Raster::probe(reader, len, self.loader.max_image_pixels())?;
        Ok(Header::Raster(Stored(file, len as usize), raster))
    }

    fn common_size(
        &self,
        index: u64,
        headers: &[Option<Header>],
    ) -> Result<Option<Size>, BoxError> {
        let mut sizes = self
            .columns
            .iter()
            .zip(headers)
            .filter_map(|(column, header)| Some((column, header.as_ref()?.upright_size()?)));
        let Some((first, size)) = sizes.next() else { return Ok(None) };
        let Some((other, found)) = sizes.find(|other| other.1 != size) else {
            return Ok(Some(size));
        };
        let remedy = match found == size.oriented(5) {
            true => "one of them is turned; try the other setting of exif",
            false => "check that they belong together, and save them at one size",
        };
        let path = first.index().map(|files| files.path(index)).unwrap_or_default();
        let problem =
            format!("it is {found}, but {path:?}, which goes with it, is {size}; {remedy}");
        Err(blame(self.other_file(other, index), problem.into()))
    }

    fn plan_values(
        &self,
        column: &Column,
        shared: &Shared,
        planned: &mut Planned,
    ) -> Result<(), BoxError> {
        let &Shared { index, size, .. } = shared;
        let files = || self.files().expect("it has been checked");
        let mut add_size =
            |size: Size| planned.integers(&[2], [size.height as i64, size.width as i64]);
        match (column.kind, column.table(), self.mix.as_ref().filter(|_| column.name == LABEL)) {
            (_, table, Some(mix)) => {
                let label = table.map_or_else(
                    || files().label(index),
                    |table| bytemuck::pod_read_unaligned(table.get(index).1),
                );
                let shares = mix.one_hot(label)?;
                planned.known(
                    DType::F32,
                    &[shares.len()],
                    bytemuck::cast_slice(&shares).into(),
                    false,
                );
            }
            (Kind::Boxes | Kind::Keypoints | Kind::PerBox, ..) => {
                for view in &shared.views {
                    Points { columns: &self.columns, index, source: size, view }
                        .plan(column, planned)?;
                }
            }
            (_, Some(table), _) => match table.get(index) {
                (shape, bytes)
                    if column.is_list() || (!table.is_ragged() && bytes.len() <= SMALL_BYTES) =>
                {
                    planned.known(table.dtype(), &shape, bytes.into(), column.is_list());
                }
                (shape, bytes) => {
                    let field = planned.field(table.dtype(), &shape, |needs| needs);
                    planned.task(
                        Task::Copy { bytes: bytes.into(), field },
                        Memory { scratch: 0, heap: bytes.len() as u64 },
                    );
                }
            },
            (Kind::OriginalSize, ..) => add_size(size),
            (Kind::Size, ..) => shared.views.iter().for_each(|view| add_size(view.size(size))),
            (Kind::FrameIndices, ..) => {
                for frames in &shared.clips {
                    planned.integers(&[frames.len()], frames.iter().map(|&frame| frame.into()));
                }
            }
            (Kind::Label, ..) => planned.integers(&[], [files().label(index)]),
            (Kind::Path, ..) => {
                let path = files().path(index).into_os_string().into_vec();
                planned.known(DType::U8, &[path.len()], path, true);
            }
            _ => planned.integers(&[], [index as i64]),
        }
        Ok(())
    }
}

fn plan_dense(
    column: &Column,
    (file, raster): (Stored, Raster),
    views: &[Geometry],
    planned: &mut Planned,
) -> Result<(), BoxError> {
    let (fill, scale) = (column.fill.unwrap_or(0), column.scale.unwrap_or(1.0));
    let kind = match column.kind {
        Kind::Masks => Dense::Mask { fill },
        Kind::Depths => Dense::Depth { scale },
        _ => Dense::Flow { scale },
    };
    let views: Vec<Geometry> =
        views.iter().map(|view| view.clone().oriented(raster.orientation)).collect();
    let (first, sizes) = (planned.next_field(), views.iter().map(|view| view.size(raster.size)));
    for (dtype, shape) in sizes.clone().map(|size| kind.field(size)) {
        planned.field(dtype, &shape, |needs| needs.fill(fill));
    }
    for size in sizes.filter(|_| column.valid.is_some()) {
        planned.field(DType::Bool, &[size.height, size.width], |needs| needs);
    }
    let (memory, fields) =
        (kind.memory(&raster, &views)?.plus(file.memory()), first..planned.next_field());
    planned.task(Task::Dense { file, raster, kind, views, fields }, memory);
    Ok(())
}
