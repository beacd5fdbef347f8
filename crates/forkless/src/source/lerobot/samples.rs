//! Which row of a recording each sample is, and the rows around it that `delta_timestamps` ask for.

use std::{io, ops::Range};

use forkless_data::{Episode, Number, Recording, TableColumn};
use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Debug)]
pub(super) struct Samples {
    pub recording: Recording,
    /// The rows that are left out at the start of each episode.
    dropped_first: u64,
    /// The samples up to each episode's end.
    ends: Vec<u64>,
}

/// One sample's row, in its episode.
#[derive(Clone, Copy)]
pub(super) struct Step<'a> {
    pub episode: &'a Episode,
    pub row: u64,
}

impl Samples {
    pub fn new(recording: Recording, dropped_first: u64, dropped_last: u64) -> Self {
        let mut len = 0;
        let end = |Episode { rows, .. }: &Episode| {
            len +=
                (rows.end - rows.start).saturating_sub(dropped_first.saturating_add(dropped_last));
            len
        };
        Self { ends: recording.episodes.iter().map(end).collect(), recording, dropped_first }
    }

    pub fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn episode_ends(&self) -> &[u64] {
        &self.ends
    }

    pub fn step(&self, index: u64) -> Step<'_> {
        let at = self.ends.partition_point(|&end| end <= index);
        let before = at.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        let episode = &self.recording.episodes[at];
        Step { episode, row: episode.rows.start + self.dropped_first + index - before }
    }

    pub fn number(&self, row: u64, column: &TableColumn) -> io::Result<Number> {
        let table = &self.recording.table;
        let no_number = || {
            io::Error::other(format!(
                "{} of {:?} is no number",
                table.describe(row, column),
                table.file_of(row)
            ))
        };
        table.cell(row, column)?.number().ok_or_else(no_number)
    }

    pub fn fingerprint(&self) -> u64 {
        let firsts = self
            .recording
            .episodes
            .iter()
            .map(|episode| episode.rows.start.wrapping_add(self.dropped_first));
        let bounds: Vec<u64> = firsts.chain(self.ends.iter().copied()).collect();
        xxh3_64_with_seed(bytemuck::cast_slice(&bounds), self.recording.table.fingerprint())
    }
}

impl Step<'_> {
    /// The row so many frames away, or else the episode's nearest. Also whether it is the latter.
    pub fn moved(self, delta: i64) -> (u64, bool) {
        let Range { start, end } = self.episode.rows;
        let wanted = (self.row as i64).saturating_add(delta);
        let row = wanted.clamp(start as i64, end as i64 - 1);
        (row as u64, row != wanted)
    }
}
