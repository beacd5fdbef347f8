//! The source `lerobot`: a robot's episodes in LeRobot's format, with a sample for each frame.

mod lists;
mod samples;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{Budget, DType, Error};
use forkless_data::{Feature, FeatureKind, Recording};
use forkless_video::{HAS_FFMPEG, MAX_FRAMES, VideoError};
use forkless_vision::{Transform, transforms::ToTensor};
use lists::{List, Pictures, ValueSource, Values};
use samples::Samples;

use super::{
    DatasetSource, Description, fields, resolve,
    table::{CellValues, Roots, dtype_of},
};
use crate::record::{CellForm, Column, OpenColumn};

const DEFAULT_CONFIG: &str =
    "loader = { batch_size = 8, shuffle = true }\n[dataset]\nlerobot = \"\"";
/// lerobot's, in seconds.
const DEFAULT_TOLERANCE: f64 = 1e-4;

pub(super) struct LeRobot;

impl DatasetSource for LeRobot {
    fn is_chosen(&self, description: &Description) -> bool {
        description.lerobot.is_some()
    }

    fn check(&self, description: &Description) -> Result<(), Error> {
        let problem = if description.fields.is_some()
            || description.frames.is_some()
            || description.root.is_some()
        {
            "lerobot takes no fields, frames or root. Choose with columns and delta_timestamps"
        } else if description
            .tolerance_s
            .is_some_and(|tolerance| tolerance.is_nan() || tolerance <= 0.0)
        {
            "tolerance_s must be above 0"
        } else {
            return Ok(());
        };
        Err(Error::InvalidArgument(problem.into()))
    }

    fn open(&self, description: &Description, budget: &Budget) -> Result<Vec<OpenColumn>, Error> {
        let root = description.lerobot.as_ref().expect("it has been chosen");
        let wanted = description.columns.as_deref();
        let recording = Recording::open(root, description.episodes.as_deref(), wanted, budget)?;
        if !HAS_FFMPEG && !recording.videos.is_empty() {
            return Err(Error::System(VideoError::NotBuilt.to_string()));
        }
        let samples = Samples::new(
            recording,
            description.drop_n_first_frames,
            description.drop_n_last_frames,
        );
        if samples.len() == 0 {
            return Err(Error::InvalidArgument(
                "no episode has a frame left. Lower drop_n_first_frames or drop_n_last_frames"
                    .into(),
            ));
        }
        let maker = FieldMaker { samples: samples.into(), description, root, made: Vec::new() };
        fields::open_columns(maker.all()?, description, budget)
    }

    fn resolve_paths(&self, description: &mut Description, folder: &Path) {
        resolve(&mut description.lerobot, folder);
    }

    fn set_data(&self, description: &mut Description, data: PathBuf) {
        description.lerobot = Some(data);
    }

    fn default_config(&self, path: &Path) -> Option<String> {
        Recording::is_at(path).then(|| DEFAULT_CONFIG.into())
    }
}

/// Refuses its keys where nothing would read them.
pub(super) fn check_keys(description: &Description) -> Result<(), Error> {
    let keys = [
        ("delta_timestamps", !description.delta_timestamps.is_empty()),
        ("episodes", description.episodes.is_some()),
        ("tolerance_s", description.tolerance_s.is_some()),
        ("drop_n_first_frames", description.drop_n_first_frames > 0),
        ("drop_n_last_frames", description.drop_n_last_frames > 0),
    ];
    match keys.into_iter().find(|key| key.1 && description.lerobot.is_none()) {
        Some((key, _)) => {
            Err(Error::InvalidArgument(format!("{key} is for lerobot. Leave it out")))
        }
        None => Ok(()),
    }
}

/// Frames are fractions, as lerobot's are, unless `dtype` says bytes. So a chain that does not
/// convert them gets `ToTensor`, as late as it can.
pub(crate) fn with_floats(description: &Description) -> Vec<Transform> {
    let mut transforms = description.transforms.clone();
    let converts = transforms.iter().any(|step| matches!(step, Transform::ToTensor(_)));
    if !converts && description.dtype != Some(DType::U8) {
        let needs_floats =
            transforms.iter().position(|step| matches!(step, Transform::Normalize(_)));
        transforms.insert(needs_floats.unwrap_or(transforms.len()), ToTensor::new().into());
    }
    transforms
}

struct FieldMaker<'a> {
    samples: Arc<Samples>,
    description: &'a Description,
    root: &'a Path,
    made: Vec<Column>,
}

impl FieldMaker<'_> {
    fn tolerance(&self) -> f64 {
        self.description.tolerance_s.unwrap_or(DEFAULT_TOLERANCE)
    }

    /// In lerobot's order: videos, the table's columns, padding masks, and the task.
    fn all(mut self) -> Result<Vec<Column>, Error> {
        let samples = self.samples.clone();
        let Recording { features, table, .. } = &samples.recording;
        let (videos, others): (Vec<_>, Vec<_>) =
            features.iter().partition(|one| one.kind() == FeatureKind::Video);
        for (number, video) in videos.into_iter().enumerate() {
            let of = Pictures::Video {
                number,
                timestamps: table.column("timestamp")?,
                tolerance: self.tolerance(),
            };
            self.made.push(Column::camera(&video.name, self.list(self.deltas(&video.name)?, of)));
        }
        for feature in others {
            self.add_column(feature)?;
        }
        for name in self.description.delta_timestamps.keys() {
            let deltas = self.deltas(name)?;
            let form =
                CellForm::of_numbers(DType::Bool, deltas.as_ref().map(|deltas| vec![deltas.len()]));
            let list = self.list(deltas, Values { form, source: ValueSource::Padding });
            self.made.push(Column::of_cells(&format!("{name}_is_pad"), list));
        }
        if self
            .description
            .columns
            .as_ref()
            .is_none_or(|names| names.iter().any(|name| name == "task"))
        {
            let source = ValueSource::Task(table.column("task_index")?);
            self.made.push(Column::of_cells(
                "task",
                self.list(None, Values { form: CellForm::TEXT, source }),
            ));
        }
        Ok(self.made)
    }

    fn list<T>(&self, deltas: Option<Vec<i64>>, of: T) -> List<T> {
        List { samples: self.samples.clone(), deltas, of, is_first: self.made.is_empty() }
    }

    fn add_column(&mut self, feature: &Feature) -> Result<(), Error> {
        let table = self.samples.recording.table.clone();
        let (name, column, deltas) =
            (&feature.name, table.column(&feature.name)?, self.deltas(&feature.name)?);
        let each = match feature.kind() {
            FeatureKind::Numbers(kind) => {
                let shape = if feature.shape == [1] { Vec::new() } else { feature.shape.clone() };
                CellForm::of_numbers(dtype_of(kind), Some(shape))
            }
            FeatureKind::Text => CellForm::TEXT,
            FeatureKind::Image => {
                let roots = Roots {
                    given: None,
                    working_folder: std::path::absolute(self.root).unwrap_or_default(),
                };
                self.made
                    .push(Column::camera(name, self.list(deltas, Pictures::Images(column, roots))));
                return Ok(());
            }
            FeatureKind::Video | FeatureKind::Unsupported => {
                unreachable!("the table has no such column")
            }
        };
        let mut form = each.clone();
        if let Some((shape, deltas)) = form.shape.as_mut().zip(deltas.as_ref()) {
            shape.insert(0, deltas.len());
        }
        let source = ValueSource::Cells(CellValues {
            table,
            columns: vec![column],
            is_stacked: false,
            form: each,
        });
        self.made.push(Column::of_cells(name, self.list(deltas, Values { form, source })));
        Ok(())
    }

    /// A feature's `delta_timestamps`, as numbers of frames.
    fn deltas(&self, name: &str) -> Result<Option<Vec<i64>>, Error> {
        let Some(seconds) = self.description.delta_timestamps.get(name) else { return Ok(None) };
        let Recording { fps, features, .. } = &self.samples.recording;
        let can_have = |feature: &&Feature| feature.kind() != FeatureKind::Text;
        let names: Vec<&str> =
            features.iter().filter(can_have).map(|feature| &*feature.name).collect();
        let is_whole =
            |delta: &&f64| (*delta * fps - (*delta * fps).round()).abs() / fps <= self.tolerance();
        let problem = if !names.contains(&name) {
            format!(
                "{:?} has no such pictures or numbers, or `columns` leaves them out. Choose among {names:?}",
                self.root
            )
        } else if !(1..=MAX_FRAMES as usize).contains(&seconds.len()) {
            format!("there must be from 1 to {MAX_FRAMES}")
        } else if let Some(delta) = seconds.iter().find(|delta| !is_whole(delta)) {
            format!(
                "{delta} s is no multiple of 1/{fps} s, a frame of {:?}, within tolerance_s. Give frames / fps",
                self.root
            )
        } else {
            return Ok(Some(
                seconds.iter().map(|delta| (delta * fps).round_ties_even() as i64).collect(),
            ));
        };
        Err(Error::InvalidArgument(format!("delta_timestamps of {name:?}: {problem}")))
    }
}
