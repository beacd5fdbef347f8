//! Works out a manifest's delimiter, header and columns from its first lines. The reader calls it
//! once, before it adds any sample.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

use super::{
    ManifestOptions,
    cells::Split,
    columns::{Columns, Table, is_label_heading},
    json_lines::{self, Object},
    labels::is_number,
    lines::Line,
    paths::Paths,
};
use crate::{Kind, encoding::Charset, is_address, without_secrets};

/// For how many lines the disk is asked whether a cell is a file.
const LINES_LOOKED_UP: usize = 12;

/// A line number, and what is wrong there.
pub(super) type Problem = (u64, String);

/// The cells of one line, without empty ones at the end.
pub(super) type Row = Vec<Vec<u8>>;

/// The form of a manifest that is not JSON.
pub(super) struct Layout {
    pub split: Split,
    pub columns: Columns,
    /// How many cells a row may have.
    pub width: usize,
    /// How many lines are titles and the header.
    pub preamble: usize,
    pub header: Option<Vec<u8>>,
}

/// How much a column looks like the paths. The fields are compared in this order.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Score {
    files_on_disk: usize,
    cells_named_like_samples: usize,
    rows_with_a_number: usize,
}

/// The column that seems to hold the paths.
struct PathColumn {
    column: usize,
    /// The first row in which it names a file.
    first_row: usize,
    score: Score,
}

/// The layout of a manifest that starts with `lines`.
pub(super) fn of_text(
    lines: &[Line],
    paths: &Paths<'_>,
    options: &ManifestOptions,
) -> Result<Layout, Problem> {
    let (split, found) =
        best_split(lines, paths).ok_or_else(|| no_samples(lines[0].number, paths.kind))?;
    let rows = split_lines(lines, split);
    let is_sample =
        |row: &&Row| is_bad_sample(row, &rows[found.first_row], found.column, paths.charset);
    let bad_samples = rows[..found.first_row].iter().rev().take_while(is_sample).count();
    let preamble = found.first_row - bad_samples;

    let header =
        find_header(&rows[..preamble], rows[preamble].len(), paths.charset).filter(|&at| {
            !is_a_title(split, &headings(&rows[at], paths.charset), found.column, options)
        });
    let table = Table {
        headings: header.map(|at| headings(&rows[at], paths.charset)).unwrap_or_default(),
        rows: &rows[preamble..],
        header_line: lines[header.unwrap_or(preamble)].number,
    };
    Ok(Layout {
        split,
        columns: table.choose_columns(found.column, options)?,
        width: table.width(),
        preamble,
        header: header.map(|at| lines[at].text.clone()),
    })
}

/// Which of `keys` are used in JSON Lines that start with `objects`, at line `first_line`.
pub(super) fn of_json(
    keys: &[String],
    objects: &[Object],
    first_line: u64,
    paths: &Paths<'_>,
    options: &ManifestOptions,
) -> Result<Columns, Problem> {
    let row =
        |object| -> Row { keys.iter().map(|key| json_lines::cell(object, key).into()).collect() };
    let rows: Vec<Row> = objects.iter().map(row).collect();
    let guessed_path = match find_path_column(&rows, paths) {
        Some(found) => found.column,
        // No value looks like a path, but the user has said which key holds it.
        None if options.path_column.is_some() => 0,
        None => return Err(no_samples(first_line, paths.kind)),
    };
    let table = Table { headings: keys.to_vec(), rows: &rows, header_line: first_line };
    table.choose_columns(guessed_path, options)
}

/// The split under which a column looks most like the paths.
fn best_split(lines: &[Line], paths: &Paths<'_>) -> Option<(Split, PathColumn)> {
    let mut best: Option<(Split, PathColumn)> = None;
    for split in Split::ALL {
        let rows = split_lines(lines, split);
        if divides_most_lines(split, lines, &rows)
            && let Some(found) = find_path_column(&rows, paths)
            && best.as_ref().is_none_or(|(_, best)| found.score > best.score)
        {
            best = Some((split, found));
        }
    }
    best
}

fn split_lines(lines: &[Line], split: Split) -> Vec<Row> {
    lines.iter().map(|line| split.cells(&line.text).into_iter().map(Vec::from).collect()).collect()
}

/// A delimiter that most lines lack is part of a name, or of the title. In a very short file, one
/// divided line is enough.
fn divides_most_lines(split: Split, lines: &[Line], rows: &[Row]) -> bool {
    let with_several_cells = rows.iter().filter(|row| row.len() > 1).count();
    let divided = match split {
        Split::Never => return true,
        Split::At(b' ') | Split::LastBlank | Split::FirstBlank => with_several_cells,
        Split::At(delimiter) => lines.iter().filter(|line| line.text.contains(&delimiter)).count(),
    };
    divided * 2 >= lines.len() || (with_several_cells > 0 && lines.len() < 8)
}

/// The column with the best score, unless no cell names a file.
fn find_path_column(rows: &[Row], paths: &Paths<'_>) -> Option<PathColumn> {
    let is_named_like_a_sample = |cell: &[u8]| {
        // A signed address has its query after the extension.
        let query =
            memchr::memchr(b'?', cell).filter(|_| is_address(OsStr::from_bytes(cell).as_ref()));
        paths.kind.could_be(cell) || query.is_some_and(|at| paths.kind.could_be(&cell[..at]))
    };
    let has_a_number = |row: &&Row| row.iter().any(|cell| is_number(cell));
    let rows_with_a_number = rows.iter().filter(has_a_number).count();
    let mut best: Option<PathColumn> = None;
    for column in 0..rows.iter().map(Vec::len).max().unwrap_or(0) {
        let cells = || rows.iter().map(|row| cell(row, column));
        let named = cells().filter(|cell| is_named_like_a_sample(cell)).count();
        // Only the disk can tell whether `cat, dog.jpg` is one name, or a label and a name.
        let to_look_up =
            cells().take(LINES_LOOKED_UP).filter(|cell| named == 0 || is_named_like_a_sample(cell));
        let files_on_disk = to_look_up.filter(|cell| paths.exists(cell)).count();
        let score = Score { files_on_disk, cells_named_like_samples: named, rows_with_a_number };
        if files_on_disk + named > 0 && best.as_ref().is_none_or(|best| score > best.score) {
            let first_row =
                cells().position(|cell| is_named_like_a_sample(cell) || paths.exists(cell))?;
            best = Some(PathColumn { column, first_row, score });
        }
    }
    best
}

/// Whether `row`, which names no file, is a sample with a bad path, and not a title or a header.
/// It is compared with `sample`, the first row that does name a file.
fn is_bad_sample(row: &Row, sample: &Row, path: usize, charset: Charset) -> bool {
    let Some(name) = row.get(path) else { return false };
    if row.len() != sample.len() || name.contains(&b' ') {
        return false;
    }
    let extension = memchr::memrchr(b'.', name).and_then(|dot| name.get(dot + 1));
    let is_a_path = extension.is_some_and(u8::is_ascii_alphabetic)
        || (name.contains(&b'/') && sample[path].contains(&b'/'));
    let is_like_the_sample = |column: usize| {
        is_number(&row[column]) == is_number(&sample[column])
            && !is_label_heading(&heading(&row[column], charset))
    };
    is_a_path && (0..row.len()).filter(|&column| column != path).all(is_like_the_sample)
}

/// Which of the rows above the samples is the header. A title has fewer than `width` cells, and a
/// row of units, which may stand below the header, has fewer words.
fn find_header(preamble: &[Row], width: usize, charset: Charset) -> Option<usize> {
    (0..preamble.len()).filter(|&at| preamble[at].len() >= width).max_by_key(|&at| {
        let headings = headings(&preamble[at], charset);
        let names_the_label = headings.iter().any(|heading| is_label_heading(heading));
        (
            names_the_label,
            headings.iter().filter(|heading| heading.contains(char::is_alphanumeric)).count(),
        )
    })
}

/// Where blanks divide the cells, any title has enough of them to pass for a header. It is one only
/// if it names the paths or the labels, or if the user has chosen a column.
fn is_a_title(split: Split, headings: &[String], path: usize, options: &ManifestOptions) -> bool {
    const PATH_WORDS: [&str; 9] =
        ["path", "file", "image", "img", "name", "video", "clip", "url", "id"];
    let names_the_paths =
        |heading: &String| PATH_WORDS.iter().any(|word| heading.to_lowercase().contains(word));
    let ManifestOptions { path_column, label_column, start_column, end_column, .. } = options;
    matches!(split, Split::At(b' ') | Split::LastBlank | Split::FirstBlank)
        && !headings
            .get(path)
            .is_some_and(|heading| !heading.contains(' ') && names_the_paths(heading))
        && !headings.iter().any(|heading| is_label_heading(heading))
        && [path_column, label_column, start_column, end_column]
            .iter()
            .all(|choice| choice.is_none())
}

fn no_samples(line: u64, kind: Kind) -> Problem {
    let what = match kind {
        Kind::Images => "picture",
        Kind::Videos => "video",
        Kind::Rasters => "mask, depth map or flow",
        Kind::Arrays => "array",
        Kind::Texts | Kind::Captions => "text file",
    };
    let remedy = "Write one `path label` a line, with each file's extension, and check `root`";
    (line, format!("no line names a {what}. {remedy}"))
}

pub(super) fn cell(row: &Row, column: usize) -> &[u8] {
    row.get(column).map_or(&[], Vec::as_slice)
}

fn headings(row: &Row, charset: Charset) -> Vec<String> {
    row.iter().map(|cell| heading(cell, charset)).collect()
}

/// A heading that cannot be decoded is no error, since its column may not be used. Errors show
/// headings, so one that is an address loses its secrets.
fn heading(cell: &[u8], charset: Charset) -> String {
    let text = charset.decode(cell).unwrap_or_else(|_| String::from_utf8_lossy(cell));
    without_secrets(Path::new(&*text)).display().to_string()
}
