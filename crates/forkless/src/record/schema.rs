//! Checks that columns and transforms fit together, and works out the fields that they make.

use std::borrow::Cow;

use forkless_core::DType;
use forkless_video::Frames;
use forkless_vision::{Chain, Mix};

use super::{
    column::{Column, Kind, Values},
    table::Table,
};

/// The column that [`Mix`] turns into shares of classes.
pub(super) const LABEL: &str = "label";

/// Fields that differ only in their clip and their view. They follow one another.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Group {
    pub name: String,
    /// The number of clips and of views, as far as there are any.
    pub nesting: Vec<usize>,
    pub is_text: bool,
    /// Whether samples differ in length by their nature.
    pub is_list: bool,
}

impl Kind {
    pub(super) fn files(self) -> Option<forkless_data::Kind> {
        Some(match self {
            Self::Images => forkless_data::Kind::Images,
            Self::Videos => forkless_data::Kind::Videos,
            Self::Masks | Self::Depths | Self::Flows => forkless_data::Kind::Rasters,
            Self::Arrays => forkless_data::Kind::Arrays,
            Self::IntegerFiles | Self::TextFiles => forkless_data::Kind::Texts,
            _ => return None,
        })
    }

    pub(super) fn is_picture(self) -> bool {
        matches!(self, Self::Images | Self::Videos)
    }

    /// Whether it has a size of its own.
    fn has_pixels(self) -> bool {
        matches!(self, Self::Images | Self::Videos | Self::Masks | Self::Depths | Self::Flows)
    }

    /// Whether it follows what is done to the pictures.
    pub(super) fn is_target(self) -> bool {
        use Kind::{Boxes, Depths, Flows, Keypoints, Masks, PerBox, Size};
        matches!(self, Masks | Depths | Flows | Boxes | Keypoints | PerBox | Size)
    }
}

impl Column {
    pub(super) fn clips(&self) -> Option<usize> {
        self.frames.as_ref().and_then(Frames::clip_count)
    }

    /// Says what is wrong with it alone.
    pub(super) fn validate(&self) -> Result<(), String> {
        use Kind::{Boxes, Depths, Flows, Keypoints, Masks, Numbers, PerBox, Text, Videos};
        let kind = self.kind;
        let options: [(&str, bool, &[Kind]); 7] = [
            ("frames", self.frames.is_some(), &[Videos]),
            ("fill", self.fill.is_some(), &[Masks]),
            ("scale", self.scale.is_some(), &[Depths, Flows]),
            ("valid", self.valid.is_some(), &[Flows]),
            ("format", self.format.is_some(), &[Boxes]),
            ("flip_order", self.flip_order.is_some(), &[Keypoints]),
            ("per_box", self.per_box, &[Keypoints]),
        ];
        if let Some((name, _, kinds)) =
            options.iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&kind))
        {
            return Err(format!("{name} is for {kinds:?}, not for {kind:?}"));
        }
        if self.scale.is_some_and(|scale| !scale.is_finite()) {
            return Err("scale must be a finite number".into());
        }
        self.frames
            .iter()
            .try_for_each(Frames::validate)
            .map_err(|problem| format!("frames: {problem}"))?;
        let takes_table = matches!(kind, Boxes | Keypoints | PerBox | Numbers | Text);
        let table = match (&self.files.0, kind.files()) {
            (Values::Table(table), None) if takes_table => table,
            (_, None) if takes_table => {
                return Err(format!("{kind:?} are given from Rust or Python, not in a config"));
            }
            (Values::Nothing | Values::Table(_), Some(_)) => {
                return Err(format!("{kind:?} need `files`"));
            }
            (Values::Nothing, None) | (_, Some(_)) => return Ok(()),
            (_, None) => return Err(format!("{kind:?} takes no files")),
        };
        let rank = table.row_shape().len() + usize::from(table.is_ragged());
        let is_fit = match (kind, table.dtype(), table.row_shape()) {
            (Boxes, dtype, shape) => dtype == DType::F32 && table.is_ragged() && shape == [4],
            (Keypoints, dtype, shape) => {
                dtype == DType::F32
                    && matches!(shape, [.., 2 | 3])
                    && rank >= 2
                    && (!self.per_box || table.is_ragged())
            }
            (PerBox | Text, ..) => table.is_ragged(),
            _ => true,
        };
        let shapes =
            "boxes are [N, 4], and keypoints [K, 2], [K, 3], or [N, K, 2 or 3] for N things";
        if !is_fit {
            let axes = table.is_ragged().then(|| "N".into()).into_iter();
            let axes: Vec<_> = axes.chain(table.row_shape().iter().map(usize::to_string)).collect();
            return Err(format!("a sample has the shape [{}], but {shapes}", axes.join(", ")));
        }
        if kind == Boxes && are_fractions(table) {
            return Err("no number is above 1, but boxes are in pixels; multiply them by the \
                        image's width and height"
                .into());
        }
        match &self.flip_order {
            Some(order) if !(0..order.len()).all(|point| order.contains(&point)) => {
                Err(format!("flip_order must have each number below {} once", order.len()))
            }
            _ => Ok(()),
        }
    }

    fn is_text(&self) -> bool {
        matches!(self.kind, Kind::Text | Kind::TextFiles | Kind::Path | Kind::Key)
    }

    pub(super) fn is_list(&self) -> bool {
        matches!(self.kind, Kind::Boxes | Kind::PerBox)
            || self.is_text()
            || (self.kind == Kind::Keypoints && self.table().is_some_and(|table| table.is_ragged()))
    }
}

/// As in YOLO's files. Every such box would be dropped for being under a pixel wide.
fn are_fractions(boxes: &Table) -> bool {
    let numbers = |at| bytemuck::pod_collect_to_vec::<u8, f32>(boxes.get(at).1);
    let mut all = (0..boxes.len()).flat_map(numbers).skip_while(|&number| number == 0.0).peekable();
    all.peek().is_some() && all.all(|number| number <= 1.0)
}

/// The groups of fields that opened columns make, in order.
pub(super) fn groups(columns: &[Column], chain: &Chain) -> Result<Vec<Group>, String> {
    let count = |is: fn(&Column) -> bool| columns.iter().filter(|column| is(column)).count();
    let needs_size = count(|c| c.kind.is_target() || c.kind == Kind::OriginalSize) > 0;
    let problems = [
        (
            count(|c| c.kind == Kind::Key) > 0 && count(|c| c.shards().is_some()) == 0,
            "a key needs shards to go with",
        ),
        (
            needs_size && count(|c| c.kind.has_pixels()) == 0,
            "boxes, keypoints and sizes need images to go with",
        ),
        (
            count(|c| matches!(c.kind, Kind::Path | Kind::Label)) > 0
                && count(Column::has_files) == 0,
            "a path or a label needs a field of files to go with",
        ),
        (
            count(|c| c.kind == Kind::PerBox || c.per_box) > 0
                && count(|c| c.kind == Kind::Boxes) != 1,
            "values for each box need exactly one field of boxes",
        ),
        (
            count(|c| c.kind == Kind::FrameIndices) > 0 && count(|c| c.kind == Kind::Videos) == 0,
            "frame indices need videos to go with",
        ),
        (
            count(|c| c.clips().is_some()) > 0 && count(|c| c.kind.is_target()) > 0,
            "each of several clips has a draw of its own, so masks, flow, boxes and sizes cannot follow them",
        ),
    ];
    if let Some((_, problem)) = problems.into_iter().find(|problem| problem.0) {
        return Err(problem.into());
    }
    let mut groups: Vec<Group> = Vec::new();
    for column in columns {
        let views = chain.views().filter(|_| column.kind.is_picture() || column.kind.is_target());
        let clips = match column.kind {
            Kind::FrameIndices => {
                columns.iter().find(|column| column.kind == Kind::Videos).and_then(Column::clips)
            }
            _ => column.clips(),
        };
        for name in [&column.name].into_iter().chain(&column.valid).cloned() {
            if groups.iter().any(|group| group.name == name) {
                return Err(format!("two fields are named {name:?}"));
            }
            let (nesting, is_text) = (clips.into_iter().chain(views).collect(), column.is_text());
            groups.push(Group { name, nesting, is_text, is_list: column.is_list() });
        }
    }
    Ok(groups)
}

/// Each field's name. The usual ones are not copied for every sample.
pub(super) fn field_names(groups: &[Group]) -> Vec<Cow<'static, str>> {
    let numbered = |names: Vec<String>, &count: &usize| {
        names.iter().flat_map(|name| (0..count).map(move |at| format!("{name}.{at}"))).collect()
    };
    let names = groups
        .iter()
        .flat_map(|group| group.nesting.iter().fold(vec![group.name.clone()], numbered));
    let shared = |name: String| {
        ["image", "clip", LABEL]
            .into_iter()
            .find(|&usual| usual == name)
            .map_or(name.into(), Cow::Borrowed)
    };
    names.map(shared).collect()
}

pub(super) fn check_mix(mix: &Mix, columns: &[Column], groups: &[Group]) -> Result<(), String> {
    mix.validate()?;
    let is_class = |column: &Column| {
        let is_whole = column
            .table()
            .is_some_and(|t| t.dtype() == DType::I64 && t.row_shape().is_empty() && !t.is_ragged());
        column.name == LABEL
            && (matches!(column.kind, Kind::Label | Kind::IntegerFiles) || is_whole)
    };
    if !columns.iter().any(is_class) || !columns.iter().any(|column| column.kind.is_picture()) {
        return Err(
            "it needs images or clips, and a field named \"label\" with one class for each sample"
                .into(),
        );
    }
    if columns.iter().any(|column| column.kind.is_target())
        || groups.iter().any(|group| !group.nesting.is_empty())
    {
        return Err("masks, flow, boxes, and several views or clips cannot be mixed".into());
    }
    Ok(())
}
