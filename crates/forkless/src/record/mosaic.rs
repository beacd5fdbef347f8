//! Plans a sample that is a mosaic of several records.
//!
//! Each record is planned by itself, a column at a time. Its images are painted into one canvas, on
//! which the rest of the chain runs. Its masks and boxes follow all of the ops, from the file's to
//! the last.

use forkless_core::{BoxError, Sample, Stage, dataset_api::ErrorInFile};
use forkless_vision::{Arrangement, Geometry, Memory, Rect, Source, Subject, move_box};

use super::{
    Recordset,
    filling::{Planned, Task, in_file},
    kinds::{Kind, OpenColumn, Role, Sizing},
    plan_sample::{DrawPartner, Drawn, OpenSample},
    planning::{Draws, Planner, Tiling},
};
use crate::job::Render;

/// What a mosaic makes of its records' values in one column.
#[derive(Clone, Copy, PartialEq)]
enum Joining {
    Painted,
    /// Each is as large as the result, and fills its own part of that.
    Overlaid,
    /// Their rows follow one another.
    Concatenated,
    /// The first record's value stands for all.
    First,
}

impl Joining {
    fn of(column: &OpenColumn) -> Result<Self, String> {
        let properties = column.properties();
        Ok(match (properties.role, &column.kind) {
            (Role::Unchanged, _) | (_, Kind::Size(_)) => Self::First,
            (_, Kind::Images(_)) if properties.sizing == Sizing::Common => Self::Painted,
            (_, Kind::Masks(_) | Kind::Depths(_)) if properties.sizing == Sizing::Common => {
                Self::Overlaid
            }
            (Role::Annotation, _) if properties.is_list => Self::Concatenated,
            (Role::Picture | Role::Raster | Role::Annotation, _) => {
                return Err(format!(
                    "a mosaic cannot join the field {:?}. It takes images, masks and depth of one size, and boxes with their values",
                    column.name
                ));
            }
        })
    }
}

/// Says why records of these columns cannot make mosaics.
pub(super) fn check(columns: &[OpenColumn], planner: &Planner) -> Result<(), String> {
    let joinings = columns.iter().map(Joining::of).collect::<Result<Vec<_>, _>>()?;
    if !joinings.contains(&Joining::Painted) {
        return Err("a mosaic needs a field of images".into());
    }
    if planner.chain.views().is_some() {
        return Err("a mosaic cannot have several views".into());
    }
    Ok(())
}

/// One record of a mosaic.
struct Tile<'a> {
    opened: OpenSample<'a>,
    /// They end in the part of it that shows.
    draws: Draws,
    place: Rect,
    /// What is done to it, from its file to the canvas and then to the result.
    geometry: Geometry,
}

impl Recordset {
    pub(super) fn plan_mosaic(
        &self,
        index: u64,
        tiling: &Tiling,
        draw_partner: DrawPartner<'_>,
        sample: &mut Sample<'_>,
    ) -> Result<Planned, BoxError> {
        if sample.batch().bucket.is_some() {
            return Err("a mosaic has a size of its own; leave out buckets".into());
        }
        let arrangement = tiling.mosaic.arrange(sample.rng());
        let mut tiles = Vec::new();
        let mut boxes = Vec::new();
        for number in 0..arrangement.count() {
            let drawn = if number == 0 { index } else { draw_partner(sample) };
            let tile = self.open_tile(drawn, number, &arrangement, &tiling.planner, sample);
            let tile = tile.map_err(|cause| self.blaming(drawn, number, cause, sample))?;
            if self.planner.chain.needs_boxes() {
                let own = self.boxes_of(&tile.opened);
                let own =
                    own.map_err(|problem| self.blaming(drawn, number, problem.into(), sample))?;
                let size = tile.opened.size.expect("it has images");
                boxes.extend(
                    own.into_iter().filter_map(|it| move_box(it, &tile.geometry.ops, size)),
                );
            }
            tiles.push(tile);
        }
        let subject = Subject { boxes: &boxes, ..arrangement.size.into() };
        let draws =
            Draws::new(&self.planner.chain, subject, 1, self.least_positions(), sample.rng())?;
        let last_ops = draws.views(0, 0)[0].ops()?;
        for tile in &mut tiles {
            tile.geometry.ops.extend(last_ops.iter().cloned());
        }

        let mut planned = Planned::new(self.names.clone(), &self.reader);
        planned.file_keys = std::mem::take(&mut tiles[0].opened.file_keys);
        let mut pictures = 0;
        for (at, column) in self.columns.iter().enumerate() {
            let joining = Joining::of(column)?;
            let count = if joining == Joining::First { 1 } else { tiles.len() };
            let mut parts = Vec::new();
            for (number, Tile { opened, draws, geometry, .. }) in
                tiles[..count].iter_mut().enumerate()
            {
                let views = std::slice::from_ref(geometry);
                let drawn = Drawn { planner: &tiling.planner, draws, views, overlays: number > 0 };
                let mut part = Planned::new(Default::default(), &self.reader);
                part.current_file = column.file_name(opened.index);
                self.plan_column(at, opened, drawn, &mut part, sample)
                    .map_err(|cause| self.blaming(opened.index, number, cause, sample))?;
                parts.push(part);
            }
            match joining {
                Joining::Painted => {
                    let render = draws.views(0, pictures)[0].clone();
                    let places = tiles.iter().map(|tile| tile.place.clone());
                    self.paint(
                        parts.into_iter().zip(places).collect(),
                        &arrangement,
                        render,
                        &mut planned,
                    );
                    pictures += 1;
                }
                Joining::Overlaid | Joining::First => planned.add_overlaid(parts),
                Joining::Concatenated => planned.add_concatenated(parts),
            }
        }
        Ok(planned)
    }

    fn open_tile(
        &self,
        index: u64,
        number: usize,
        arrangement: &Arrangement,
        planner: &Planner,
        sample: &mut Sample<'_>,
    ) -> Result<Tile<'_>, BoxError> {
        let is_wanted = |column: &OpenColumn| number == 0 || column.role() != Role::Unchanged;
        let opened = self.open_sample(index, planner, is_wanted, sample)?;
        let mut draws = self.draw_transforms(&opened, planner, None, sample)?;
        let (ops, place) = arrangement.place(number, draws.views(0, 0)[0].last().size());
        draws.append(&ops);
        let mut geometry = Geometry { ops: draws.views(0, 0)[0].ops()?, second: None };
        geometry.ops.push(arrangement.padding(&place));
        Ok(Tile { opened, draws, place, geometry })
    }

    /// Makes an error name a file of the sample at `index`, which is the mosaic's own in tile 0.
    fn blaming(
        &self,
        index: u64,
        tile: usize,
        cause: BoxError,
        sample: &mut Sample<'_>,
    ) -> BoxError {
        if tile > 0 {
            sample.blame_partner();
        }
        let (path, cause) = ErrorInFile::split(cause);
        in_file(path.or_else(|| forkless_core::Dataset::path(self, index)), cause)
    }

    fn paint(
        &self,
        parts: Vec<(Planned, Rect)>,
        arrangement: &Arrangement,
        render: Render,
        planned: &mut Planned,
    ) {
        let field = planned.add_field(self.planner.chain.dtype(), &render.last().shape());
        let task = Paint { parts, arrangement: arrangement.clone(), render, field };
        let for_parts = task.parts.iter().map(|(part, _)| part.memory());
        let memory = for_parts.fold(task.render.memory(Source::Pixels(&[])), Memory::max);
        let pictures = Memory { scratch: 2 * task.canvas_len().next_multiple_of(64), heap: 0 };
        planned.add_task(task, memory.plus(pictures));
    }
}

/// Makes the visible part of each image, copies it into a canvas, and transforms that.
#[derive(Debug)]
struct Paint {
    parts: Vec<(Planned, Rect)>,
    arrangement: Arrangement,
    render: Render,
    field: usize,
}

impl Paint {
    fn channels(&self) -> usize {
        self.render.first().channels.count()
    }

    fn canvas_len(&self) -> usize {
        self.arrangement.size.area() * self.channels()
    }
}

impl Task for Paint {
    fn run(
        &self,
        sample: &mut Sample<'_>,
        scratch: &mut [u8],
        fields: &mut [&mut [u8]],
    ) -> Result<(), BoxError> {
        let (len, channels) = (self.canvas_len(), self.channels());
        let (canvas, scratch) = scratch.split_at_mut(len.next_multiple_of(64));
        let (visible, scratch) = scratch.split_at_mut(len.next_multiple_of(64));
        let (canvas, row_len) = (&mut canvas[..len], self.arrangement.size.width * channels);
        let background = self.arrangement.fill[..channels].repeat(self.arrangement.size.width);
        canvas.chunks_exact_mut(row_len).for_each(|row| row.copy_from_slice(&background));
        for (tile, (part, place)) in self.parts.iter().enumerate() {
            let visible = &mut visible[..place.size().area() * channels];
            let result = part.run_tasks(sample, scratch, &mut [&mut *visible]);
            if result.is_err() && tile > 0 {
                sample.blame_partner();
            }
            result?;
            let columns = place.columns.start * channels..place.columns.end * channels;
            let rows = canvas.chunks_exact_mut(row_len).skip(place.rows.start);
            for (row, pixels) in rows.zip(visible.chunks_exact(columns.len())) {
                row[columns.clone()].copy_from_slice(pixels);
            }
        }
        let output = &mut *fields[self.field];
        sample
            .timed(Stage::Transform, || self.render.run(Source::Pixels(canvas), scratch, output))?;
        Ok(())
    }
}
