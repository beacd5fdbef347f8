//! A dataset in LeRobot's format, v2.1 or v3.0: its episodes, the table of their rows, and where
//! their videos are. The `forkless` crate makes samples of the rows.

mod info;
mod listing;

use std::{
    collections::HashMap,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use forkless_core::{Budget, Error, Reservation, SourceError, dataset_api::is_address};
pub use info::{Feature, FeatureKind};
use info::{INFO, Info};
use listing::Listed;

use crate::{Table, index::absolute};

/// The columns that say which episode, time and task a row has.
const NEEDED: [&str; 3] = ["episode_index", "timestamp", "task_index"];

/// Some episodes of a dataset.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Recording {
    pub fps: f64,
    /// Those that were asked for, in the dataset's order.
    pub features: Vec<Feature>,
    pub episodes: Vec<Episode>,
    pub table: Arc<Table>,
    pub tasks: HashMap<u64, String>,
    pub videos: Vec<PathBuf>,
    memory: Reservation,
}

/// One run of a robot.
#[derive(Debug)]
pub struct Episode {
    /// Its rows in the table.
    pub rows: Range<u64>,
    /// For each feature that is a video: its number in `videos`, and the second at which it starts.
    pub videos: Vec<(usize, f64)>,
}

/// Numbers paths in the order in which they are first seen.
#[derive(Default)]
struct Numbering(HashMap<PathBuf, usize>);

impl Numbering {
    fn number(&mut self, path: PathBuf) -> usize {
        let next = self.0.len();
        *self.0.entry(path).or_insert(next)
    }

    fn into_paths(self) -> Vec<PathBuf> {
        let mut numbered: Vec<_> = self.0.into_iter().collect();
        numbered.sort_unstable_by_key(|entry| entry.1);
        numbered.into_iter().map(|entry| entry.0).collect()
    }
}

impl Recording {
    /// Whether `folder` is laid out as such a dataset.
    pub fn is_at(folder: &Path) -> bool {
        folder.join(INFO).is_file()
    }

    /// Opens the `chosen` episodes and the `wanted` features, or else all of them.
    pub fn open(
        root: &Path,
        chosen: Option<&[u64]>,
        wanted: Option<&[String]>,
        budget: &Budget,
    ) -> Result<Self, Error> {
        if is_address(root) || !Self::is_at(root) {
            let problem = "it is no folder with meta/info.json. Give that of a LeRobot dataset on a disk, as `hf download` saves one";
            return Err(SourceError::new(root, None, problem).into());
        }
        let root = &absolute(root);
        let info = Info::read(root)?;
        let features = choose_features(root, &info, wanted)?;
        let (cameras, others): (Vec<_>, Vec<_>) =
            features.iter().partition(|one| one.kind() == FeatureKind::Video);
        let cameras: Vec<&str> = cameras.iter().map(|camera| &*camera.name).collect();
        let listed = choose_episodes(
            root,
            &info,
            listing::episodes(root, &info, &cameras, budget)?,
            chosen,
        )?;

        let (mut tables, mut videos) = (Numbering::default(), Numbering::default());
        let files: Vec<usize> =
            listed.iter().map(|episode| tables.number(episode.data.0.clone())).collect();
        let columns = others.iter().map(|feature| &*feature.name).chain(NEEDED).map(String::from);
        let table = Table::open(&tables.into_paths(), Some(columns.collect()), budget)?;
        let mut episodes = Vec::new();
        for (episode, file) in listed.into_iter().zip(files) {
            let rows = rows_of(&episode, table.rows_of_file(file), &table)?;
            let videos =
                episode.videos.into_iter().map(|(path, start)| (videos.number(path), start));
            episodes.push(Episode { rows, videos: videos.collect() });
        }

        let (tasks, videos) = (listing::tasks(root, &info, budget)?, videos.into_paths());
        let texts =
            tasks.values().map(String::len).chain(videos.iter().map(|path| path.as_os_str().len()));
        let bytes =
            texts.map(|len| len + 64).sum::<usize>() + episodes.len() * (64 + 16 * cameras.len());
        let memory = budget.reserve("the index", bytes as u64)?;
        Ok(Self { fps: info.fps, features, episodes, table: table.into(), tasks, videos, memory })
    }

    /// What it takes from its budget.
    pub fn charged_bytes(&self) -> u64 {
        self.memory.bytes() + self.table.charged_bytes()
    }
}

fn choose_features(
    root: &Path,
    info: &Info,
    wanted: Option<&[String]>,
) -> Result<Vec<Feature>, Error> {
    let refuse = |problem: String| Err(SourceError::new(&root.join(INFO), None, problem).into());
    let names: Vec<&String> = info.features.iter().map(|feature| &feature.name).collect();
    if let Some(unknown) =
        wanted.into_iter().flatten().find(|name| !names.contains(name) && *name != "task")
    {
        return refuse(format!("it has no feature {unknown:?}. Choose among {names:?}"));
    }
    let mut features = info.features.clone();
    features.retain(|feature| wanted.is_none_or(|wanted| wanted.contains(&feature.name)));
    match features.iter().find(|feature| feature.kind() == FeatureKind::Unsupported) {
        None => Ok(features),
        Some(Feature { name, dtype, .. }) => refuse(format!(
            "{name:?} holds {}, which cannot be loaded. Give the others as `columns`",
            if matches!(&**dtype, "video" | "image") { "depth" } else { dtype }
        )),
    }
}

/// lerobot gives them in the order of the list in v2.1, and in that of the files in v3.0.
fn choose_episodes(
    root: &Path,
    info: &Info,
    mut all: Vec<Listed>,
    chosen: Option<&[u64]>,
) -> Result<Vec<Listed>, Error> {
    let refuse = |problem: String| Error::from(SourceError::new(root, None, problem));
    all.sort_by_key(|episode| episode.index);
    if let Some(chosen) = chosen {
        let mut chosen = chosen.to_vec();
        if info.shares_files() {
            chosen.sort_unstable();
            chosen.dedup();
        }
        let find = |index: &u64| match all.binary_search_by_key(index, |episode| episode.index) {
            Ok(at) => Ok(all[at].clone()),
            Err(_) => Err(refuse(format!(
                "it has no episode {index}, among its {}. Leave that out of `episodes`",
                all.len()
            ))),
        };
        all = chosen.iter().map(find).collect::<Result<_, _>>()?;
    }
    if all.is_empty() { Err(refuse("there is no episode to load".into())) } else { Ok(all) }
}

/// The rows that an episode has in its `file`, once they are known to be its own and all of those.
fn rows_of(episode: &Listed, file: Range<u64>, table: &Table) -> Result<Range<u64>, Error> {
    let column = table.column("episode_index")?;
    let is_its_own = |row: u64| {
        let number = || table.cell(row, &column).ok()?.number()?.as_integer();
        file.contains(&row) && number() == Some(episode.index as i64)
    };
    let start = file.start.saturating_add(episode.data.1);
    let rows = start..start.saturating_add(episode.len);
    let has_its_ends = rows.is_empty() || (is_its_own(rows.start) && is_its_own(rows.end - 1));
    if has_its_ends && !is_its_own(rows.end) {
        return Ok(rows);
    }
    let Listed { index, len, data: (path, first), .. } = episode;
    let problem = format!(
        "episode {index} is not the {len} rows from row {first} on, as the list in meta/ says. Download or convert the dataset again"
    );
    Err(SourceError::new(path, None, problem).into())
}
