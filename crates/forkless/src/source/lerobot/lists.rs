//! What each field of a LeRobot dataset gives a sample.

use std::{io, sync::Arc};

use forkless_core::{BoxError, Sample};
use forkless_data::{NO_LABEL, Place, TableColumn};

use super::samples::Samples;
use crate::{
    record::{CameraList, CellForm, CellList, File, FileList, Shots},
    source::table::{CellValues, Roots},
    storage::Storage,
};

/// One field.
#[derive(Debug)]
pub(super) struct List<T> {
    pub samples: Arc<Samples>,
    /// How many frames from the sample's own each of its values is. Without them it has no such axis.
    pub deltas: Option<Vec<i64>>,
    pub of: T,
    /// The index counts with the first field.
    pub is_first: bool,
}

#[derive(Debug)]
pub(super) struct Values {
    pub form: CellForm,
    pub source: ValueSource,
}

#[derive(Debug)]
pub(super) enum ValueSource {
    Cells(CellValues),
    /// Whether each delta has reached past the episode.
    Padding,
    /// The text for the number in this column.
    Task(TableColumn),
}

#[derive(Debug)]
pub(super) enum Pictures {
    /// With its number among the videos of an episode, and the column of timestamps.
    Video {
        number: usize,
        timestamps: TableColumn,
        tolerance: f64,
    },
    Images(TableColumn, Roots),
}

/// The file that errors name, and that a camera reads first.
pub(super) trait HasFile: std::fmt::Debug + Send + Sync + Sized {
    fn place(list: &List<Self>, index: u64) -> io::Result<Place>;
}

impl<T> List<T> {
    fn rows(&self, index: u64) -> impl Iterator<Item = (u64, bool)> {
        let step = self.samples.step(index);
        self.deltas.as_deref().unwrap_or(&[0]).iter().map(move |&delta| step.moved(delta))
    }
}

impl<T: HasFile> FileList for List<T> {
    fn len(&self) -> u64 {
        self.samples.len()
    }

    fn file(&self, index: u64) -> io::Result<File> {
        Ok(File::whole(T::place(self, index)?, NO_LABEL))
    }

    fn fingerprint(&self) -> u64 {
        self.samples.fingerprint()
    }

    fn size_bytes(&self) -> u64 {
        if self.is_first { self.samples.recording.charged_bytes() } else { 0 }
    }

    fn episode_ends(&self) -> &[u64] {
        self.samples.episode_ends()
    }

    fn check_again(&self, index: u64) -> io::Result<()> {
        self.samples.recording.table.check_again(self.samples.step(index).row)
    }
}

impl HasFile for Values {
    fn place(list: &List<Self>, index: u64) -> io::Result<Place> {
        Ok(Place::new(list.samples.recording.table.file_of(list.samples.step(index).row)))
    }
}

impl CellList for List<Values> {
    fn form(&self) -> &CellForm {
        &self.of.form
    }

    fn value(
        &self,
        index: u64,
        storage: &Storage,
        sample: &mut Sample<'_>,
    ) -> Result<(Vec<usize>, Vec<u8>), BoxError> {
        let (recording, mut bytes) = (&self.samples.recording, Vec::new());
        for (row, is_padding) in self.rows(index) {
            match &self.of.source {
                ValueSource::Padding => bytes.push(is_padding.into()),
                ValueSource::Task(column) => {
                    let number = self.samples.number(row, column)?.as_integer();
                    let task = number.and_then(|number| recording.tasks.get(&(number as u64)));
                    let unknown = || {
                        format!(
                            "{} is not among the tasks in meta/",
                            recording.table.describe(row, column)
                        )
                    };
                    bytes.extend(task.ok_or_else(unknown)?.bytes());
                }
                ValueSource::Cells(cells) => {
                    let found = cells.read(row, &mut bytes, storage, sample)?;
                    let count = |shape: &[usize]| shape.iter().product::<usize>();
                    if let Some(stated) =
                        cells.form.shape.as_ref().filter(|stated| count(stated) != count(&found))
                    {
                        let cell = recording.table.describe(row, &cells.columns[0]);
                        return Err(format!(
                            "{cell} has the shape {found:?}, but info.json says {stated:?}"
                        )
                        .into());
                    }
                }
            }
        }
        Ok((self.of.form.shape.clone().unwrap_or_default(), bytes))
    }
}

impl HasFile for Pictures {
    fn place(list: &List<Self>, index: u64) -> io::Result<Place> {
        let recording = &list.samples.recording;
        match &list.of {
            Pictures::Video { number, .. } => Ok(Place::new(
                &recording.videos[list.samples.step(index).episode.videos[*number].0],
            )),
            Pictures::Images(column, roots) => {
                let (row, _) = list.rows(index).next().expect("deltas are not empty");
                roots.place(&recording.table, row, column)
            }
        }
    }
}

impl CameraList for List<Pictures> {
    fn is_video(&self) -> bool {
        matches!(self.of, Pictures::Video { .. })
    }

    fn shots(&self, index: u64) -> io::Result<Shots> {
        let rows = self.rows(index).map(|(row, _)| row);
        match &self.of {
            Pictures::Video { number, timestamps, tolerance } => {
                let (_, start) = self.samples.step(index).episode.videos[*number];
                // lerobot takes every float as float32.
                let second = |row| {
                    Ok(start + f64::from(self.samples.number(row, timestamps)?.as_float() as f32))
                };
                Ok(Shots::Times {
                    seconds: rows.map(second).collect::<io::Result<_>>()?,
                    tolerance: *tolerance,
                })
            }
            Pictures::Images(..) if self.deltas.is_none() => Ok(Shots::Image),
            Pictures::Images(column, roots) => {
                let places =
                    rows.map(|row| roots.place(&self.samples.recording.table, row, column));
                places.collect::<io::Result<_>>().map(Shots::Images)
            }
        }
    }
}
