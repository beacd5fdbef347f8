//! Works out a manifest's delimiter, header and columns from its first lines.

use std::borrow::Cow;

use super::{
    ManifestOptions,
    cells::{Cells, Split},
    lines::Line,
    paths::Paths,
};
use crate::{Kind, text};

/// Headings of a label column, the most telling first, without case or punctuation.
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
    "y",
];

/// Headings of a column that numbers the rows.
const ROW_NUMBER_HEADINGS: &[&str] = &["id", "index", "idx", "no", "row", "unnamed0", "imageid"];

pub(super) struct Layout {
    pub split: Split,
    pub path: usize,
    pub label: Option<usize>,
    /// How many cells a row may have.
    pub width: usize,
    /// How many lines are titles and the header.
    pub preamble: usize,
    pub header: Option<Vec<u8>>,
}

/// A line number, and what is wrong there.
pub(super) type Problem = (u64, String);

pub(super) fn detect(
    lines: &[Line],
    paths: &Paths<'_>,
    options: &ManifestOptions,
    is_json: bool,
) -> Result<Layout, Problem> {
    let found = match is_json {
        true => find_files(
            &lines[1..],
            paths,
            &[Split::At(b'\t'), Split::Never][..1 + usize::from(!lines[0].text.contains(&b'\t'))],
        )
        .map(|(split, column, _)| (split, column, 1)),
        false => find_files(lines, paths, &Split::ALL),
    };
    // With nothing else to go by, the user's word for it counts.
    let stated =
        || Some((Split::At(b'\t'), 0, 1)).filter(|_| is_json && options.path_column.is_some());
    let (split, guessed_path, preamble) = found.or_else(stated).ok_or_else(|| {
        let what = match paths.kind {
            Kind::Images => "picture",
            Kind::Videos => "video",
            Kind::Rasters => "mask, depth map or flow",
            Kind::Arrays => "array",
            Kind::Texts => "text file",
        };
        let remedy = "Write one `path label` a line, with each file's extension, and check `root`";
        (lines[0].number, format!("no line names a {what}. {remedy}"))
    })?;
    let is_sample = |line: &&Line| {
        !is_json
            && is_like(&split.cells(&line.text), &split.cells(&lines[preamble].text), guessed_path)
    };
    let preamble = preamble - lines[..preamble].iter().rev().take_while(is_sample).count();
    let first = &lines[preamble];
    let rows: Vec<Cells<'_>> =
        lines[preamble..].iter().map(|line| split.cells(&line.text)).collect();
    // A title has fewer cells than the rows have. Units may stand between the header and the rows.
    let headings = |line: &Line| -> Vec<String> {
        split.cells(&line.text).iter().map(|cell| normalise(&text(cell))).collect()
    };
    let candidates = lines[..preamble].iter().filter(|line| headings(line).len() >= rows[0].len());
    let header_line = candidates.max_by_key(|line| {
        let headings = headings(line);
        (
            headings.iter().any(|heading| LABEL_HEADINGS.contains(&&**heading)),
            headings.iter().filter(|heading| !heading.is_empty()).count(),
        )
    });
    let header = header_line.map(headings).unwrap_or_default();
    let width = header.len().max(rows[0].len());

    let column = |option: &str, choice: &str| {
        let by_number =
            || choice.parse::<usize>().ok().filter(|n| (1..=width).contains(n)).map(|n| n - 1);
        header.iter().position(|heading| *heading == normalise(choice)).or_else(by_number).ok_or_else(|| {
            let problem = format!(
                "{option} is {choice:?}, but there is no such column. Give a heading of {header:?}, \
                 or a number from 1 to {width}"
            );
            (header_line.unwrap_or(first).number, problem)
        })
    };
    let path =
        options.path_column.as_ref().map_or(Ok(guessed_path), |c| column("path_column", c))?;
    let is_used =
        |at: &usize| rows.iter().any(|row| row.get(*at).is_some_and(|cell| !cell.is_empty()));
    let is_row_number = |at: usize| {
        header.get(at).is_some_and(|heading| {
            ROW_NUMBER_HEADINGS.contains(&&**heading) || (at == 0 && heading.is_empty())
        })
    };
    let others: Vec<usize> =
        (0..width).filter(|&at| at != path && !is_row_number(at)).filter(is_used).collect();
    let headed = LABEL_HEADINGS.iter().find_map(|name| {
        (0..width).find(|&at| at != path && header.get(at).is_some_and(|heading| heading == name))
    });
    let label = match (&options.label_column, &others[..]) {
        (Some(choice), _) if choice.is_empty() => None,
        (Some(choice), _) => Some(column("label_column", choice)?),
        _ if headed.is_some() => headed,
        (None, []) => None,
        (None, [only]) => Some(*only),
        _ => {
            let problem = format!(
                "{} columns could hold the label. Choose one by heading or number with \
                 label_column, or put quotes around text that holds the delimiter",
                others.len()
            );
            return Err((first.number, problem));
        }
    };
    Ok(Layout {
        split,
        path,
        label,
        width,
        preamble,
        header: header_line.map(|line| line.text.clone()),
    })
}

/// Whether a line above the first that names a file is a bad sample, and no title or header.
fn is_like(line: &Cells<'_>, row: &Cells<'_>, path: usize) -> bool {
    let is_number = |cell: &[u8]| super::labels::number(&text(cell)).is_some();
    let Some(name) = line.get(path).filter(|name| line.len() == row.len() && !name.contains(&b' '))
    else {
        return false;
    };
    let mut others =
        line.iter().zip(row).enumerate().filter(|(at, _)| *at != path).map(|(_, pair)| pair);
    let is_same = |(own, other): (&Cow<'_, [u8]>, &Cow<'_, [u8]>)| {
        is_number(own) == is_number(other) && !LABEL_HEADINGS.contains(&&*normalise(&text(own)))
    };
    let extension = memchr::memrchr(b'.', name).and_then(|dot| name.get(dot + 1));
    let is_path = extension.is_some_and(u8::is_ascii_alphabetic)
        || (name.contains(&b'/') && row[path].contains(&b'/'));
    is_path && others.all(is_same)
}

/// The split and column under which most lines name a file, and the first line that does.
fn find_files(
    lines: &[Line],
    paths: &Paths<'_>,
    splits: &[Split],
) -> Option<(Split, usize, usize)> {
    let is_named_like_one = |cell: &[u8]| paths.kind.could_be(cell);
    let mut best = ((0, 0, 0), None);
    for &split in splits {
        let rows: Vec<Cells<'_>> = lines.iter().map(|line| split.cells(&line.text)).collect();
        let widest = rows.iter().map(|row| row.len()).max().unwrap_or(0);
        // A delimiter that most lines lack is part of a name, or of the title.
        let divided = lines.iter().zip(&rows).filter(|(line, row)| match split {
            Split::At(delimiter) if delimiter != b' ' => line.text.contains(&delimiter),
            _ => row.len() > 1,
        });
        let mostly_divided = divided.count() * 2 >= lines.len() || widest > 1 && lines.len() < 8;
        for column in (0..widest).filter(|_| split == Split::Never || mostly_divided) {
            let cells = || rows.iter().map(|row| row.get(column).map_or(&[][..], |cell| cell));
            let named = cells().filter(|cell| is_named_like_one(cell)).count();
            // Asking the disk is what tells `cat, dog.jpg` the name from a label and a name.
            let asked =
                cells().take(LINES_LOOKED_UP).filter(|cell| named == 0 || is_named_like_one(cell));
            let numbered = rows
                .iter()
                .filter(|row| row.iter().any(|cell| super::labels::number(&text(cell)).is_some()));
            let score = (asked.filter(|cell| paths.exists(cell)).count(), named, numbered.count());
            if score > best.0 && score.0 + named > 0 {
                let first = cells().position(|cell| is_named_like_one(cell) || paths.exists(cell));
                best = (score, first.map(|first| (split, column, first)));
            }
        }
    }
    best.1
}

const LINES_LOOKED_UP: usize = 12;

fn normalise(heading: &str) -> String {
    heading.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
