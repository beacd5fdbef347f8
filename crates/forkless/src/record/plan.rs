//! Plans one record: reads its headers, draws the transforms once, and adds each column's fields.

use std::{os::unix::ffi::OsStringExt, path::PathBuf};

use forkless_core::{BoxError, DType, Sample};
use forkless_data::{Blob, Place};
use forkless_vision::{ArrayHeader, Geometry, Memory, Size};

use super::{
    Recordset,
    column::{Column, Kind},
    dense::OpenedRaster,
    draws::Draws,
    files::File,
    pictures::Opened,
    planned::{Planned, Task, blame},
    points::Points,
    schema::LABEL,
};

/// Numbers up to this size are, like labels, not charged once they are delivered.
const SMALL_BYTES: usize = 1 << 10;
const MAX_TEXT_BYTES: u64 = 16 << 20;

enum Header {
    Pictures(Opened),
    Raster(OpenedRaster),
    Array(Blob, ArrayHeader),
    /// A file that is its own header.
    Text(Vec<u8>),
    Integer(i64),
}

impl Header {
    fn upright_size(&self) -> Option<Size> {
        match self {
            Self::Pictures(opened) => Some(opened.upright_size()),
            Self::Raster(opened) => Some(opened.upright),
            _ => None,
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
    first: Option<File>,
}

impl Recordset {
    /// Makes every random choice for the sample at `index`.
    pub fn plan_at(&self, index: u64, sample: &mut Sample<'_>) -> Result<Planned, BoxError> {
        let (mut planned, mut first) = (Planned::new(self.names.clone(), &self.reader), None);
        let headers = self.read_headers(index, (&mut planned, &mut first), sample)?;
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
            &self.planner.chain,
            size.unwrap_or(Size::new(1, 1)),
            [size.map_or(0, |_| most_clips), positions],
            sample.rng(),
        )?;
        let has_targets = self.columns.iter().any(|column| column.kind.is_target());
        let views = if has_targets { draws.geometries()? } else { Vec::new() };
        let shared =
            Shared { index, size: size.unwrap_or(Size::new(0, 0)), draws, views, clips, first };

        let mut position = 0;
        for (column, header) in self.columns.iter().zip(headers) {
            planned.current_file = self.other_file(column, index);
            match header {
                Some(Header::Pictures(opened)) => {
                    position += 1;
                    self.planner.place(
                        &self.reader,
                        opened,
                        (&shared.draws, position - 1),
                        &mut planned,
                        sample,
                    )
                }
                Some(Header::Raster(opened)) => {
                    self.planner.place_raster(column, opened, &shared.views, &mut planned)
                }
                Some(Header::Text(text)) => {
                    planned.known(DType::U8, &[text.len()], text, true);
                    Ok(())
                }
                Some(Header::Integer(number)) => self.plan_integer(column, number, &mut planned),
                Some(Header::Array(blob, header)) => {
                    let field = planned.field(header.dtype(), &header.shape, |needs| needs);
                    let memory = Memory {
                        scratch: header.plain_offset().map_or(blob.scratch_len(), |_| 0),
                        heap: 0,
                    };
                    planned.task(Task::Array { blob, header, field }, memory);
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
        let first = self.columns.iter().find(|column| column.has_files())?;
        if std::ptr::eq(first, column) { None } else { column.file_name(index) }
    }

    /// Notes each file in `planned`, and the first in `first`.
    fn read_headers(
        &self,
        index: u64,
        (planned, first): (&mut Planned, &mut Option<File>),
        sample: &mut Sample<'_>,
    ) -> Result<Vec<Option<Header>>, BoxError> {
        let start = sample.rng().clone();
        let mut read = |column: &Column| {
            let Some(file) = column.file(index)? else { return Ok(None) };
            // Videos of one length and rule then have the same frames.
            if column.frames.is_some() {
                *sample.rng() = start.clone();
            }
            planned.places.push(file.place.key(0));
            let header = self.read_header(column, &file.place, sample);
            first.get_or_insert(file);
            header.map(Some)
        };
        self.columns
            .iter()
            .map(|column| {
                read(column).map_err(|cause| blame(self.other_file(column, index), cause))
            })
            .collect()
    }

    fn read_header(
        &self,
        column: &Column,
        place: &Place,
        sample: &mut Sample<'_>,
    ) -> Result<Header, BoxError> {
        let (Self { planner, reader, .. }, storage) = (self, &self.reader.storage);
        let blob = match column.kind {
            Kind::Images | Kind::Videos => {
                return planner
                    .open(reader, place, column.frames.as_ref(), sample)
                    .map(Header::Pictures);
            }
            Kind::Masks | Kind::Depths | Kind::Flows => {
                return planner.open_raster(storage, column, place, sample).map(Header::Raster);
            }
            _ => storage.open_cached(place, true, sample)?.blob()?,
        };
        if column.kind == Kind::Arrays {
            let header = ArrayHeader::read(blob.reader(), blob.len())?;
            return Ok(Header::Array(blob, header));
        }
        if blob.len() > MAX_TEXT_BYTES {
            return Err(
                "it is over 16 MiB, too long for a text or a number; check the field's type".into(),
            );
        }
        sample.reserve(blob.len())?;
        let mut bytes = vec![0; blob.len() as usize];
        blob.read_exact_at(&mut bytes, 0)?;
        if column.kind == Kind::TextFiles {
            return Ok(Header::Text(bytes));
        }
        let text = String::from_utf8_lossy(&bytes);
        let number = text
            .trim_start_matches('\u{feff}')
            .trim()
            .trim_end_matches(".0")
            .parse()
            .map(Header::Integer);
        number.map_err(|_| {
            format!(
                "it holds {:?}, but must hold one whole number",
                text.chars().take(40).collect::<String>()
            )
            .into()
        })
    }

    /// The label of records that are mixed is a row of shares.
    fn plan_integer(
        &self,
        column: &Column,
        number: i64,
        planned: &mut Planned,
    ) -> Result<(), BoxError> {
        match self
            .mix
            .as_ref()
            .filter(|_| column.name == LABEL)
            .map(|mix| mix.one_hot(number))
            .transpose()?
        {
            Some(shares) => planned.known(
                DType::F32,
                &[shares.len()],
                bytemuck::cast_slice(&shares).into(),
                false,
            ),
            None => planned.integers(&[], [number]),
        }
        Ok(())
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
        let path = first.file_name(index).unwrap_or_default();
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
        let first = || shared.first.as_ref().expect("it has been checked");
        let mut add_size =
            |size: Size| planned.integers(&[2], [size.height as i64, size.width as i64]);
        match (column.kind, column.table(), self.mix.as_ref().filter(|_| column.name == LABEL)) {
            (_, Some(table), Some(_)) => self.plan_integer(
                column,
                bytemuck::pod_read_unaligned(table.get(index).1),
                planned,
            )?,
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
            (Kind::OriginalSize, ..) => {
                match column.annotated_sizes.as_ref().map(|sizes| sizes[index as usize]) {
                    Some([height @ (1..), width @ (1..)])
                        if Size::new(height as usize, width as usize) != size =>
                    {
                        let stated = Size::new(height as usize, width as usize);
                        let remedy =
                            "try the other setting of exif, or give the images that were annotated";
                        return Err(format!(
                            "it is {size}, but its boxes are for one that is {stated}; {remedy}"
                        )
                        .into());
                    }
                    _ => add_size(size),
                }
            }
            (Kind::Size, ..) => shared.views.iter().for_each(|view| add_size(view.size(size))),
            (Kind::FrameIndices, ..) => {
                for frames in &shared.clips {
                    planned.integers(&[frames.len()], frames.iter().map(|&frame| frame.into()));
                }
            }
            (Kind::Label, ..) => self.plan_integer(column, first().label, planned)?,
            (Kind::Key, ..) => {
                let key = self
                    .columns
                    .iter()
                    .find_map(Column::shards)
                    .expect("it has been checked")
                    .key(index)?;
                planned.known(DType::U8, &[key.len()], key, true);
            }
            (Kind::Path, ..) => {
                let path = first().place.name().into_os_string().into_vec();
                planned.known(DType::U8, &[path.len()], path, true);
            }
            _ => planned.integers(&[], [index as i64]),
        }
        Ok(())
    }
}
