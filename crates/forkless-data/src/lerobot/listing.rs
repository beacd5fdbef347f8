//! Reads the lists of a LeRobot dataset's episodes and tasks, in either version.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use forkless_core::{Budget, Error, SourceError};

use super::info::{INFO, Info};
use crate::{Number, Table, TableColumn, Template, table_files};

/// An episode, as the dataset lists it.
#[derive(Clone)]
pub(super) struct Listed {
    pub index: u64,
    pub len: u64,
    /// Its table, and its first row there.
    pub data: (PathBuf, u64),
    /// For each camera: its video, and the second at which the episode starts there.
    pub videos: Vec<(PathBuf, f64)>,
}

/// A list, with the numbers in its cells.
struct List(Table);

impl List {
    fn open(
        pattern: PathBuf,
        columns: Option<Vec<String>>,
        budget: &Budget,
    ) -> Result<Self, Error> {
        Table::open(&table_files(&[pattern])?, columns, budget).map(Self)
    }

    fn problem(&self, row: u64, column: &TableColumn, problem: &str) -> Error {
        let problem = format!("{} {problem}", self.0.describe(row, column));
        SourceError::new(&self.0.file_of(row), None, problem).into()
    }

    fn all<T>(&self, name: &str, convert: fn(Number) -> Option<T>) -> Result<Vec<T>, Error> {
        let column = self.0.column(name)?;
        let number = |row| {
            let number = self.0.cell(row, &column).ok().and_then(|cell| convert(cell.number()?));
            number.ok_or_else(|| self.problem(row, &column, "is not the number that it must be"))
        };
        (0..self.0.len()).map(number).collect()
    }

    fn counts(&self, name: &str) -> Result<Vec<u64>, Error> {
        self.all(name, |number| number.as_integer()?.try_into().ok())
    }
}

/// Makes the paths of files by one of the templates in `info.json`.
struct Paths<'a>(&'a Path, Template);

impl<'a> Paths<'a> {
    fn new(root: &'a Path, template: &str) -> Result<Self, Error> {
        let invalid = |problem| SourceError::new(&root.join(INFO), None, problem);
        Ok(Self(root, Template::parse(template).map_err(invalid)?))
    }

    fn get(&self, camera: &str, numbers: [(&str, u64); 2]) -> Result<PathBuf, Error> {
        let path = self.1.fill(|_, name| match numbers.iter().find(|number| number.0 == name) {
            Some(number) => Ok(number.1.to_string()),
            None if name == "video_key" => Ok(camera.into()),
            None => {
                let problem = format!("a path has {{{name}}}, which its version does not know");
                Err(SourceError::new(&self.0.join(INFO), None, problem))
            }
        });
        Ok(self.0.join(path?))
    }
}

pub(super) fn episodes(
    root: &Path,
    info: &Info,
    cameras: &[&str],
    budget: &Budget,
) -> Result<Vec<Listed>, Error> {
    let data = Paths::new(root, &info.data_path)?;
    let videos = Paths::new(root, info.video_path.as_deref().unwrap_or_default())?;
    if info.shares_files() {
        return in_shared_files(root, &data, &videos, cameras, budget);
    }
    let columns = ["episode_index", "length"].map(String::from);
    let list = List::open(root.join("meta/episodes.jsonl"), Some(columns.into()), budget)?;
    let listed = |(index, len)| {
        let numbers =
            [("episode_index", index), ("episode_chunk", index / info.chunks_size.unwrap_or(1000))];
        let video = |camera: &&str| Ok((videos.get(camera, numbers)?, 0.0));
        let videos = cameras.iter().map(video).collect::<Result<_, Error>>()?;
        Ok(Listed { index, len, data: (data.get("", numbers)?, 0), videos })
    };
    list.counts("episode_index")?.into_iter().zip(list.counts("length")?).map(listed).collect()
}

fn in_shared_files(
    root: &Path,
    data: &Paths<'_>,
    videos: &Paths<'_>,
    cameras: &[&str],
    budget: &Budget,
) -> Result<Vec<Listed>, Error> {
    let own = [
        "episode_index",
        "dataset_from_index",
        "dataset_to_index",
        "data/chunk_index",
        "data/file_index",
    ];
    let mut columns: Vec<String> = own.map(String::from).into();
    for camera in cameras {
        columns.extend(
            ["chunk_index", "file_index", "from_timestamp"]
                .map(|name| format!("videos/{camera}/{name}")),
        );
    }
    let list = List::open(root.join("meta/episodes/*/*.parquet"), Some(columns), budget)?;
    let files = |paths: &Paths<'_>, prefix: &str, camera: &str| {
        let [chunks, files] =
            ["chunk", "file"].map(|name| list.counts(&format!("{prefix}/{name}_index")));
        let path =
            |(chunk, file)| paths.get(camera, [("chunk_index", chunk), ("file_index", file)]);
        chunks?.into_iter().zip(files?).map(path).collect::<Result<Vec<_>, Error>>()
    };
    let (starts, ends) = (list.counts("dataset_from_index")?, list.counts("dataset_to_index")?);
    let tables = files(data, "data", "")?;
    let mut table_starts = HashMap::new();
    for (table, &start) in tables.iter().zip(&starts) {
        table_starts
            .entry(table)
            .and_modify(|least: &mut u64| *least = start.min(*least))
            .or_insert(start);
    }
    let listed = |(at, index): (usize, u64)| Listed {
        index,
        len: ends[at].saturating_sub(starts[at]),
        data: (tables[at].clone(), starts[at] - table_starts[&tables[at]]),
        videos: Vec::new(),
    };
    let mut episodes: Vec<Listed> =
        list.counts("episode_index")?.into_iter().enumerate().map(listed).collect();
    for camera in cameras {
        let prefix = format!("videos/{camera}");
        let starts =
            list.all(&format!("{prefix}/from_timestamp"), |number| Some(number.as_float()))?;
        for (episode, video) in
            episodes.iter_mut().zip(files(videos, &prefix, camera)?.into_iter().zip(starts))
        {
            episode.videos.push(video);
        }
    }
    Ok(episodes)
}

/// The text of each `task_index`.
pub(super) fn tasks(
    root: &Path,
    info: &Info,
    budget: &Budget,
) -> Result<HashMap<u64, String>, Error> {
    let name = if info.shares_files() { "meta/tasks.parquet" } else { "meta/tasks.jsonl" };
    let list = List::open(root.join(name), None, budget)?;
    let table = &list.0;
    let column = table.column("__index_level_0__").or_else(|_| table.column("task"))?;
    let numbers =
        if info.shares_files() { (0..table.len()).collect() } else { list.counts("task_index")? };
    let task = |(row, number)| {
        let text = table.cell(row, &column).ok().and_then(|cell| Some(cell.text()?.into_owned()));
        Ok((number, text.ok_or_else(|| list.problem(row, &column, "is no text"))?))
    };
    (0..).zip(numbers).map(task).collect()
}
