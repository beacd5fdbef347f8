//! Chooses the columns of a manifest's labels and segments, once `layout` has found its header and
//! its paths. What is not clear from the file is an error, and never a guess.

use std::collections::HashSet;

use super::{
    ManifestOptions,
    layout::{Problem, Row, cell},
};
use crate::Kind;

/// Headings that say that a column has the labels, without case or punctuation.
const LABEL_HEADINGS: &[&str] = &[
    "label",
    "labels",
    "target",
    "labelid",
    "labelidx",
    "classid",
    "classidx",
    "classindex",
    "class",
    "categoryid",
    "category",
    "classname",
    "labelname",
];
/// This heading says so only where there is no other column, since it may be a coordinate.
const LONE_LABEL_HEADING: &str = "y";
/// Headings of a column that may number the rows.
const ROW_NUMBER_HEADINGS: &[&str] =
    &["", "id", "index", "idx", "no", "row", "unnamed0", "imageid"];
/// What may stand around `start` or `end` in a heading, as in `time_start` and `clip_end_sec`.
const SEGMENT_WORDS: &[&str] =
    &["timestamp", "time", "seconds", "secs", "sec", "frame", "segment", "clip", "idx", "ms"];
/// A cell of so many words is more likely a caption than a class.
const CAPTION_WORDS: usize = 5;

/// Which cells of a row are used, counted from 0.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub path: usize,
    pub label: Option<usize>,
    pub start: Option<usize>,
    pub end: Option<usize>,
}

/// The first samples of a manifest, and their header.
pub(super) struct Table<'a> {
    /// As they are written. Empty if there is no header.
    pub headings: Vec<String>,
    pub rows: &'a [Row],
    pub header_line: u64,
}

impl Table<'_> {
    pub fn width(&self) -> usize {
        self.headings.len().max(self.rows[0].len())
    }

    pub fn choose_columns(
        &self,
        found_path: usize,
        options: &ManifestOptions,
    ) -> Result<Columns, Problem> {
        self.choose(found_path, options).map_err(|problem| (self.header_line, problem))
    }

    fn choose(&self, found_path: usize, options: &ManifestOptions) -> Result<Columns, String> {
        let path = self.chosen("path_column", &options.path_column)?.unwrap_or(found_path);
        let start = self.chosen("start_column", &options.start_column)?;
        let end = self.chosen("end_column", &options.end_column)?;
        let mut label = self.chosen("label_column", &options.label_column)?;
        let mut others = Vec::new();
        for column in 0..self.width() {
            if [Some(path), start, end, label].contains(&Some(column)) {
                continue;
            }
            let heading = self.headings.get(column).map_or("", String::as_str);
            check_segment_is_not_ignored(heading, options)?;
            if options.kind != Kind::Videos || segment_option(heading).is_none() {
                others.push(column);
            }
        }
        for heading in start.iter().chain(&end).filter_map(|&column| self.headings.get(column)) {
            if normalise(heading).contains("frame") || normalise(heading).ends_with("ms") {
                return Err(format!(
                    "start_column and end_column take seconds. Convert {heading:?}"
                ));
            }
        }
        if options.label_column.is_none() {
            label = self.find_label(path, others, options)?;
        }
        Ok(Columns { path, label, start, end })
    }

    /// The column that the user has given for `option`: a heading, or a number from 1.
    fn chosen(&self, option: &str, choice: &Option<String>) -> Result<Option<usize>, String> {
        let Some(choice) = choice.as_deref().filter(|choice| !choice.is_empty()) else {
            return Ok(None);
        };
        let headings = &self.headings;
        let width = self.width();
        let exact = headings.iter().position(|heading| heading == choice);
        let loose = || headings.iter().position(|heading| normalise(heading) == normalise(choice));
        let number = || choice.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < width);
        exact.or_else(loose).or_else(number).map(Some).ok_or_else(|| {
            format!(
                "{option} is {choice:?}, but there is no such column. Give a heading of \
                 {headings:?}, or a number from 1 to {width}"
            )
        })
    }

    /// Which of the `others` has the labels. `None` if there is nothing that could.
    fn find_label(
        &self,
        path: usize,
        mut others: Vec<usize>,
        options: &ManifestOptions,
    ) -> Result<Option<usize>, String> {
        let heading = |column: usize| self.headings.get(column).map(|heading| normalise(heading));
        let is_blank = |column: usize| {
            heading(column).is_none_or(|heading| heading.is_empty())
                && self.cells(column).all(<[u8]>::is_empty)
        };
        let numbers_the_rows = |column: usize| {
            heading(column).is_some_and(|heading| ROW_NUMBER_HEADINGS.contains(&&*heading))
                && self.counts_upwards(column)
                && (column < path || heading(column).as_deref() != Some("id"))
        };
        others.retain(|&column| !is_blank(column) && !numbers_the_rows(column));
        if self.headings.is_empty() {
            return self.find_label_without_header(&others, options);
        }
        let says_so = |&column: &usize| {
            is_label_heading(&self.headings[column])
                || (others.len() == 1 && heading(column).as_deref() == Some(LONE_LABEL_HEADING))
        };
        let named: Vec<usize> =
            others.iter().copied().filter(|&at| at < self.headings.len()).filter(says_so).collect();
        let (problem, example) = match (&named[..], &others[..]) {
            (_, []) => return Ok(None),
            (&[column], _) => return Ok(Some(column)),
            ([], [.., last]) => ("no heading says that its column has the labels", *last),
            ([first, ..], _) => ("several columns could have the labels", *first),
        };
        Err(format!(
            "{problem}. The columns are {:?}. Choose one, as in label_column={:?}, or give \
             label_column=\"\" for no labels",
            self.headings,
            self.headings.get(example).cloned().unwrap_or_else(|| (example + 1).to_string())
        ))
    }

    fn find_label_without_header(
        &self,
        others: &[usize],
        options: &ManifestOptions,
    ) -> Result<Option<usize>, String> {
        let column = match *others {
            [] => return Ok(None),
            [column] => column,
            _ => {
                return Err(format!(
                    "{} columns could hold the label. Choose one by its number with label_column, \
                     or put quotes around text that holds the delimiter",
                    others.len()
                ));
            }
        };
        let most_differ_and_are = |is: fn(&[u8]) -> bool| {
            2 * self.cells(column).filter(|cell| is(cell)).collect::<HashSet<_>>().len()
                > self.rows.len()
        };
        let is_caption = |cell: &[u8]| cell.split(|&byte| byte == b' ').count() >= CAPTION_WORDS;
        let is_file = |cell: &[u8]| Kind::Rasters.could_be(cell) || Kind::Texts.could_be(cell);
        let what = if options.class_names {
            return Ok(Some(column));
        } else if most_differ_and_are(is_caption) {
            "captions"
        } else if most_differ_and_are(is_file) {
            "the names of files"
        } else {
            return Ok(Some(column));
        };
        let number = column + 1;
        Err(format!(
            "column {number} seems to have {what}, not classes. Give label_column=\"\" for no \
             labels, or label_column={number} if they are classes"
        ))
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &[u8]> {
        self.rows.iter().map(move |row| cell(row, column))
    }

    /// A table's index may have gaps and be shuffled, so under no heading any different numbers do.
    fn counts_upwards(&self, column: usize) -> bool {
        let number = |cell| str::from_utf8(cell).ok()?.parse::<u64>().ok();
        let Some(numbers) = self.cells(column).map(number).collect::<Option<Vec<_>>>() else {
            return false;
        };
        let is_an_index = column == 0 && normalise(&self.headings[0]).is_empty();
        is_an_index || numbers.is_sorted_by(|a, b| a < b)
    }
}

pub(super) fn is_label_heading(heading: &str) -> bool {
    LABEL_HEADINGS.contains(&&*normalise(heading))
}

/// Refuses a key of JSON Lines that the first lines lack, if it would have changed the columns.
pub(super) fn check_late_key(
    key: &str,
    columns: Columns,
    options: &ManifestOptions,
) -> Result<(), String> {
    check_segment_is_not_ignored(key, options)?;
    if options.label_column.is_none() && (columns.label.is_none() || is_label_heading(key)) {
        return Err(format!(
            "its key {key:?} may be the label, but the first lines lack it. Give every line a label \
             (-1 for none) and name its key in label_column, or give label_column=\"\" for no labels"
        ));
    }
    Ok(())
}

/// Refuses a column that says where a video starts or ends, unless the user has spoken for it.
fn check_segment_is_not_ignored(heading: &str, options: &ManifestOptions) -> Result<(), String> {
    let ManifestOptions { kind, start_column, end_column, .. } = options;
    let Some(option) = segment_option(heading).filter(|_| *kind == Kind::Videos) else {
        return Ok(());
    };
    let (own, other) = if option == "start_column" {
        (start_column, end_column)
    } else {
        (end_column, start_column)
    };
    if own.is_some() || other.as_deref() == Some("") {
        return Ok(());
    }
    Err(format!(
        "its column {heading:?} seems to say which part of each video is meant. To load those parts, \
         name the columns of seconds in start_column and end_column, as in {option}={heading:?}. If \
         the files are already cut, give start_column=\"\""
    ))
}

/// The option that a column with this heading would be given to.
fn segment_option(heading: &str) -> Option<&'static str> {
    let rest = SEGMENT_WORDS.iter().fold(normalise(heading), |rest, word| rest.replace(word, ""));
    match rest.strip_suffix('s').unwrap_or(&rest) {
        "start" | "begin" | "tstart" | "startt" => Some("start_column"),
        "end" | "stop" | "tend" | "endt" => Some("end_column"),
        _ => None,
    }
}

/// Without case or punctuation.
fn normalise(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
