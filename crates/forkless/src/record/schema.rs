//! Checks that columns and transforms fit together, and works out the fields that they make. A
//! `Recordset` does this once, when it is made.

use std::borrow::Cow;

use forkless_vision::Mix;

use super::{
    kinds::{Kind, LABEL, OpenColumn, Requirement, Role, Sizing},
    planning::Planner,
    preview::DrawAs,
};

/// Fields that differ only in their clip and their view. They follow one another in a batch.
#[derive(Clone, Debug)]
pub struct Group {
    /// The name that its fields' names start with.
    pub name: String,
    /// The number of clips and of views, as far as there are any.
    pub nesting: Vec<usize>,
    /// Whether its bytes are text.
    pub is_text: bool,
    /// Whether samples differ in length by their nature.
    pub is_list: bool,
    /// How `preview` draws it.
    pub draw_as: DrawAs,
}

/// The number of samples, which all columns must agree on.
pub(super) fn common_len(columns: &[OpenColumn]) -> Result<u64, String> {
    let mut lens = columns.iter().filter_map(|column| Some((&column.name, column.len()?)));
    let (name, first) = lens.next().ok_or("records need a field of files or of values")?;
    match lens.find(|(_, len)| *len != first) {
        None => Ok(first),
        Some((other, len)) => Err(format!(
            "field {name:?} has {first} samples, but field {other:?} has {len}. Give each field one for every \
             sample, or give folders, which are paired by name"
        )),
    }
}

/// The groups of fields that the columns make, in order.
pub(super) fn groups(columns: &[OpenColumn], planner: &Planner) -> Result<Vec<Group>, String> {
    let chain = &planner.chain;
    check_companions(columns)?;
    let of_tiles = planner.tiling.as_ref().map(|tiling| &tiling.planner.chain);
    if of_tiles.into_iter().chain([chain]).any(|chain| chain.needs_boxes()) {
        check_requirement(Requirement::Boxes, columns)
            .map_err(|_| "RandomIoUCrop needs records with exactly one field of boxes")?;
    }
    check_lists_beside_boxes(columns)?;
    let mut groups: Vec<Group> = Vec::new();
    for column in columns {
        let properties = column.properties();
        let mut nesting = Vec::from_iter(column.clip_count(columns));
        if properties.role.has_views() {
            nesting.extend(chain.views());
        }
        let own_field = (column.name.as_str(), properties.draw_as);
        for (name, draw_as) in [own_field].into_iter().chain(properties.extra_field) {
            if groups.iter().any(|group| group.name == name) {
                return Err(format!("two fields are named {name:?}"));
            }
            groups.push(Group {
                name: name.into(),
                nesting: nesting.clone(),
                is_text: properties.is_text,
                is_list: properties.is_list,
                draw_as,
            });
        }
    }
    Ok(groups)
}

/// Checks that each column has the other columns that it needs, and none that it cannot go with.
fn check_companions(columns: &[OpenColumn]) -> Result<(), &'static str> {
    let mut required: Vec<Requirement> =
        columns.iter().flat_map(|column| column.properties().requires).copied().collect();
    required.sort_unstable();
    for requirement in required {
        check_requirement(requirement, columns)?;
    }
    let has_several_clips = columns.iter().any(|column| column.clip_count(columns).is_some());
    if has_several_clips && columns.iter().any(|column| column.role().follows_pictures()) {
        return Err(
            "each of several clips has a draw of its own, so masks, flow, boxes and sizes cannot follow them",
        );
    }
    Ok(())
}

/// Refuses plain numbers that have a row for each box. They would stay when their box is dropped.
fn check_lists_beside_boxes(columns: &[OpenColumn]) -> Result<(), String> {
    let boxes = columns.iter().filter(|column| matches!(column.kind, Kind::Boxes(_)));
    let boxes: Vec<_> = boxes.filter_map(|column| column.properties().values).collect();
    for column in columns.iter().filter(|column| matches!(column.kind, Kind::Numbers(_))) {
        if column
            .properties()
            .values
            .is_some_and(|values| boxes.iter().any(|boxes| values.varies_with(boxes)))
        {
            return Err(format!(
                "field {:?} has a value for each box, but would keep those of boxes that are dropped. \
                 Give it as PerBox(values)",
                column.name
            ));
        }
    }
    Ok(())
}

fn check_requirement(requirement: Requirement, columns: &[OpenColumn]) -> Result<(), &'static str> {
    let count = |is: fn(&OpenColumn) -> bool| columns.iter().filter(|column| is(column)).count();
    let (is_met, problem) = match requirement {
        Requirement::Shards => {
            (count(OpenColumn::is_in_shards) > 0, "a key needs shards to go with")
        }
        Requirement::Pixels => (
            count(|column| column.role().has_pixels()) > 0,
            "boxes, keypoints and sizes need images to go with",
        ),
        Requirement::Files => (
            count(|column| column.files.is_some()) > 0,
            "a path or a label needs a field of files to go with",
        ),
        Requirement::Boxes => (
            count(|column| column.kind.boxes().is_some()) == 1,
            "values for each box need exactly one field of boxes",
        ),
        Requirement::YoloBoxes => (
            count(|column| matches!(column.kind, Kind::YoloBoxes(_))) > 0,
            "the column \"class\" is that of YOLO's files; give boxes in the format \"yolo\"",
        ),
        Requirement::CommonSize => (
            count(|column| {
                column.role().has_pixels() && column.properties().sizing == Sizing::Common
            }) > 0,
            "a picture with a scale, or a mask that is not resized, needs a picture without one to go with",
        ),
        Requirement::Videos => (
            count(|column| matches!(column.kind, Kind::Videos(_))) > 0,
            "frame indices and timestamps need videos to go with",
        ),
    };
    if is_met { Ok(()) } else { Err(problem) }
}

/// Each field's name: its group's, followed by its clip and its view, as in `clip.0.2`.
pub(super) fn field_names(groups: &[Group]) -> Vec<Cow<'static, str>> {
    let mut all = Vec::new();
    for group in groups {
        let mut names = vec![group.name.clone()];
        for &count in &group.nesting {
            let numbered =
                names.iter().flat_map(|name| (0..count).map(move |at| format!("{name}.{at}")));
            names = numbered.collect();
        }
        all.extend(names.into_iter().map(borrowed_if_usual));
    }
    all
}

/// Every sample clones its fields' names, which allocates nothing for a borrowed one.
fn borrowed_if_usual(name: String) -> Cow<'static, str> {
    match ["image", "clip", LABEL].into_iter().find(|&usual| usual == name) {
        Some(usual) => Cow::Borrowed(usual),
        None => Cow::Owned(name),
    }
}

/// Checks that batches of these columns can be mixed by MixUp or CutMix.
pub(super) fn check_mix(mix: &Mix, columns: &[OpenColumn], groups: &[Group]) -> Result<(), String> {
    mix.validate()?;
    let label = columns.iter().find(|column| column.name == LABEL).map(OpenColumn::properties);
    let has_pictures = columns.iter().any(|column| column.role() == Role::Picture);
    let Some(label) =
        label.filter(|label| has_pictures && (label.can_be_class || label.target_shape.is_some()))
    else {
        return Err(
            "it needs images or clips, and a field named \"label\" with a class, a float or a row of numbers for each sample"
                .into(),
        );
    };
    mix.check_labels(label.target_shape)?;
    if columns.iter().any(|column| column.role().follows_pictures())
        || groups.iter().any(|group| !group.nesting.is_empty())
    {
        return Err("masks, flow, boxes, and several views or clips cannot be mixed".into());
    }
    Ok(())
}
