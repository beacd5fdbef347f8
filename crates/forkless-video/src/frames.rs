//! The rules that choose which frames of a video make a clip. Users build one, and the `forkless`
//! crate applies it to each video.

use std::{fmt, sync::Arc};

use forkless_core::{BoxError, Rng};
use serde::{Deserialize, Serialize};

/// The most frames in a clip.
pub const MAX_FRAMES: u64 = 1 << 16;
/// Containers round timestamps, Matroska to this many seconds.
const ROUNDING: f64 = 1e-3;

/// The frames that a video has.
#[derive(Clone, Copy, Debug)]
pub struct Timeline<'a> {
    /// At least 1.
    pub count: u64,
    /// The average rate, where it is known.
    pub fps: Option<f64>,
    /// When each frame is shown, in seconds after the video's first. A folder of frames has no times.
    pub times: Option<&'a [f64]>,
}

impl Timeline<'_> {
    /// The frame that is shown within `tolerance` of `second`: the one that the average rate gives,
    /// as in lerobot, or else the nearest.
    pub fn frame_at(self, second: f64, tolerance: f64) -> Result<u32, String> {
        self.frame_after(0, second, tolerance)
    }

    /// As `frame_at`, if the times leave out the video's first `left_out` frames.
    pub(crate) fn frame_after(
        self,
        left_out: u32,
        second: f64,
        tolerance: f64,
    ) -> Result<u32, String> {
        let times = self.times.unwrap_or_default();
        let distance =
            |frame: usize| times.get(frame).map_or(f64::INFINITY, |time| (time - second).abs());
        // lerobot compares float32, which after some minutes is coarser than its tolerance.
        let is_near = |&frame: &usize| {
            let as_float32 = times.get(frame).map(|&time| (time as f32 - second as f32).abs());
            distance(frame) < tolerance || as_float32.is_some_and(|gap| f64::from(gap) < tolerance)
        };
        let by_rate = (second * self.fps.unwrap_or(0.0)).round_ties_even() as usize;
        let by_rate = by_rate.checked_sub(left_out as usize);
        let after = times.partition_point(|&time| time < second);
        let before = after.saturating_sub(1);
        let nearest = if distance(after) < distance(before) { after } else { before };
        let found = by_rate.into_iter().chain([nearest]).find(is_near);
        found.map(|frame| left_out + frame as u32).ok_or_else(|| {
            format!(
                "it has no frame at the timestamp {second:.5} s: the nearest is {:.5} s away, and the \
                 tolerance is {tolerance} s. Raise tolerance_s, or check that the video is whole and of this episode",
                distance(nearest)
            )
        })
    }

    /// The number of the first frame from `start` seconds on, and the frames from it up to `end`.
    /// If there are none, the error is the time of the last frame.
    pub fn between(self, start: f64, end: f64) -> Result<(u32, Self), f64> {
        let times = self.times.unwrap_or_default();
        let [first, after] =
            [start, end].map(|time| times.partition_point(|&at| at + ROUNDING < time));
        if first >= after {
            return Err(times.last().copied().unwrap_or(0.0));
        }
        Ok((
            first as u32,
            Self { count: (after - first) as u64, times: Some(&times[first..after]), ..self },
        ))
    }
}

type Choose = dyn Fn(u64, Option<f64>, &mut Rng) -> Result<Vec<i64>, BoxError> + Send + Sync;

/// A rule that chooses a clip's frames. The default is 8 [`segments`](Self::segments).
///
/// ```
/// # use forkless_video::Frames;
/// let for_training = Frames::window(16).step(4).random(true);
/// let two_seconds = Frames::window(16).fps(8.0);
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
#[must_use]
pub struct Frames {
    rule: Rule,
    /// An argument that the rule does not take.
    #[serde(skip)]
    misplaced: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", deny_unknown_fields)]
enum Rule {
    Indices {
        indices: Vec<i64>,
    },
    Segments {
        count: u64,
        #[serde(default)]
        random: bool,
    },
    Window {
        count: u64,
        #[serde(default = "one")]
        step: u64,
        #[serde(default)]
        random: bool,
        fps: Option<f64>,
        #[serde(default = "one")]
        clips: u64,
    },
    Clips {
        clips: u64,
        count: u64,
        #[serde(default = "one")]
        step: u64,
        #[serde(default)]
        random: bool,
    },
    #[serde(skip)]
    Custom(Custom),
}

fn one() -> u64 {
    1
}

#[derive(Clone)]
struct Custom(Arc<Choose>);

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

impl Default for Frames {
    fn default() -> Self {
        Self::segments(8)
    }
}

impl Frames {
    fn by(rule: Rule) -> Self {
        Self { rule, misplaced: None }
    }

    /// These frames, in this order, repeats included. -1 is the last. A video that lacks one of
    /// them is a sample error.
    pub fn indices(indices: impl Into<Vec<i64>>) -> Self {
        Self::by(Rule::Indices { indices: indices.into() })
    }

    /// The middle frame of each of `count` equal parts of the video. A short video repeats frames.
    pub fn segments(count: u64) -> Self {
        Self::by(Rule::Segments { count, random: false })
    }

    /// `count` frames in a row from the middle of the video. A short video repeats its last.
    pub fn window(count: u64) -> Self {
        Self::by(Rule::Window { count, step: 1, random: false, fps: None, clips: 1 })
    }

    /// Several clips of `count` frames, one from each equal part of the video. Where a part is too
    /// short, they overlap. Clip `k` is the field `clip.k`, and has its own draw of the transforms.
    pub fn clips(clips: u64, count: u64) -> Self {
        Self::by(Rule::Clips { clips, count, step: 1, random: false })
    }

    /// The indices that `choose` makes of a video's frame count, its average rate if it has one,
    /// and the sample's random stream. It runs on the loader's threads, and may be repeated.
    pub fn custom(
        choose: impl Fn(u64, Option<f64>, &mut Rng) -> Result<Vec<i64>, BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self::by(Rule::Custom(Custom(Arc::new(choose))))
    }

    /// Draws each segment's frame, or the place of a window or clip, at random.
    pub fn random(mut self, is_random: bool) -> Self {
        match &mut self.rule {
            Rule::Segments { random, .. }
            | Rule::Window { random, .. }
            | Rule::Clips { random, .. } => *random = is_random,
            Rule::Indices { .. } | Rule::Custom(_) => self.misplaced = Some("random"),
        }
        self
    }

    /// Makes a window take every `frames`-th frame, or a clip span that many for each of its own.
    pub fn step(mut self, frames: u64) -> Self {
        match &mut self.rule {
            Rule::Window { step, .. } | Rule::Clips { step, .. } => *step = frames,
            Rule::Indices { .. } | Rule::Segments { .. } | Rule::Custom(_) => {
                self.misplaced = Some("step")
            }
        }
        self
    }

    /// Makes a window take the frames that are on screen `rate` times a second.
    pub fn fps(mut self, rate: f64) -> Self {
        match &mut self.rule {
            Rule::Window { fps, .. } => *fps = Some(rate),
            Rule::Indices { .. } | Rule::Segments { .. } | Rule::Clips { .. } | Rule::Custom(_) => {
                self.misplaced = Some("fps")
            }
        }
        self
    }

    /// Takes so many windows, evenly spaced from the first frame to the last, as for testing. With
    /// more than one, window `k` is the field `clip.k`.
    pub fn repeated(mut self, windows: u64) -> Self {
        match &mut self.rule {
            Rule::Window { clips, .. } => *clips = windows,
            Rule::Indices { .. } | Rule::Segments { .. } | Rule::Clips { .. } | Rule::Custom(_) => {
                self.misplaced = Some("repeated")
            }
        }
        self
    }

    /// Says what is wrong with the arguments.
    #[doc(hidden)]
    pub fn validate(&self) -> Result<(), String> {
        if let Some(name) = self.misplaced {
            return Err(format!("{:?} takes no {name}", self.rule));
        }
        match self.rule {
            Rule::Indices { ref indices } => check_count(indices.len() as u64),
            Rule::Clips { clips: clips @ (0 | 257..), .. }
            | Rule::Window { clips: clips @ (0 | 257..), .. } => {
                Err(format!("clips is {clips}, but must be from 1 to 256"))
            }
            Rule::Clips { clips, count, step: 1.., .. } => check_count(count.saturating_mul(clips)),
            Rule::Window { step: 0, .. } | Rule::Clips { .. } => {
                Err("step is 0, but must be at least 1".into())
            }
            Rule::Window { step: 2.., fps: Some(_), .. } => {
                Err("give a step or fps, not both".into())
            }
            Rule::Window { fps: Some(fps), .. } if !(fps > 0.0 && fps.is_finite()) => {
                Err(format!("fps is {fps}, but must be above 0"))
            }
            Rule::Window { clips: 2.., random: true, .. } => {
                Err("several windows are evenly spaced; for random places, use Clips".into())
            }
            Rule::Window { count, clips, .. } => check_count(count.saturating_mul(clips)),
            Rule::Segments { count, .. } => check_count(count),
            Rule::Custom(_) => Ok(()),
        }
    }

    /// How many clips it makes, if it is a rule for several.
    #[doc(hidden)]
    pub fn clip_count(&self) -> Option<usize> {
        match self.rule {
            Rule::Clips { clips, .. } | Rule::Window { clips: clips @ 2.., .. } => {
                Some(clips as usize)
            }
            Rule::Indices { .. }
            | Rule::Segments { .. }
            | Rule::Window { .. }
            | Rule::Custom(_) => None,
        }
    }

    /// Makes the choice for one video, and gives each clip's frames.
    #[doc(hidden)]
    pub fn choose_clips(
        &self,
        video: Timeline<'_>,
        rng: &mut Rng,
    ) -> Result<Vec<Vec<u32>>, BoxError> {
        let frames = self.choose(video, rng)?;
        Ok(frames.chunks(frames.len() / self.clip_count().unwrap_or(1)).map(Vec::from).collect())
    }

    fn choose(&self, video: Timeline<'_>, rng: &mut Rng) -> Result<Vec<u32>, BoxError> {
        let total = video.count;
        let chosen: Vec<u64> = match self.rule {
            Rule::Indices { ref indices } => resolve(indices, total)?,
            Rule::Custom(ref choose) => resolve(&choose.0(total, video.fps, rng)?, total)?,
            Rule::Clips { clips, count, step, random } => {
                spread_clips(total, clips, count, step, if random { Some(rng) } else { None })
            }
            Rule::Segments { count, random: true } if total >= count => {
                let len = total / count;
                (0..count).map(|at| at * len + rng.below(len)).collect()
            }
            Rule::Segments { count, random: true } => {
                (0..count).map(|at| (at * total + rng.below(total)) / count).collect()
            }
            Rule::Segments { count, .. } => {
                (0..count).map(|at| (2 * at + 1) * total / (2 * count)).collect()
            }
            Rule::Window { count, step, random, fps: None, clips } => {
                let step = step.min(total);
                let places = total.saturating_sub((count - 1) * step).max(1);
                let start = |clip: u64| match clips {
                    1 if random => rng.below(places),
                    1 => (places - 1) / 2,
                    // As MMAction2 rounds.
                    _ => (clip as f64 * ((places - 1) as f64 / (clips - 1) as f64))
                        .round_ties_even() as u64,
                };
                let window =
                    |start: u64| (0..count).map(move |at| (start + at * step).min(total - 1));
                (0..clips).map(start).flat_map(window).collect()
            }
            Rule::Window { count, random, fps: Some(fps), clips, .. } => {
                let times = video
                    .times
                    .ok_or("a folder of frames has no times; give a step in place of fps")?;
                let on_screen =
                    |time: f64| times.partition_point(|&at| at <= time + ROUNDING).max(1) - 1;
                let latest_start = times[times.len() - 1] - (count - 1) as f64 / fps;
                let start = |clip: u64| match clips {
                    1 if random => rng.below(on_screen(latest_start) as u64 + 1) as usize,
                    1 => on_screen((times[0] + latest_start) / 2.0),
                    _ => on_screen(
                        times[0] + (latest_start - times[0]) * clip as f64 / (clips - 1) as f64,
                    ),
                };
                let window = |start: usize| {
                    (0..count).map(move |at| on_screen(times[start] + at as f64 / fps) as u64)
                };
                (0..clips).map(start).flat_map(window).collect()
            }
        };
        Ok(chosen.into_iter().map(|frame| frame as u32).collect())
    }
}

/// The frames of all clips, one clip after another. A clip's frames are evenly spaced over a span of
/// `count * step` frames. Both ends of the span count, but the last point moves back by one frame.
fn spread_clips(
    total: u64,
    clips: u64,
    count: u64,
    step: u64,
    mut rng: Option<&mut Rng>,
) -> Vec<u64> {
    let span = count.saturating_mul(step);
    let part = total / clips;
    let mut frames = Vec::new();
    for clip in 0..clips {
        let (offset, start, end, points) = if part > span {
            let start = rng.as_mut().map_or((part - span - 1) / 2, |rng| rng.below(part - span));
            (clip * part, start, start + span, count)
        } else {
            let overlap = total.saturating_sub(span).checked_div(clips - 1).unwrap_or(0);
            let end = span.min(total) - 1;
            (clip * overlap, 0, end, end / step)
        };
        // As NumPy's linspace rounds.
        let gap = (end - start) as f64 / (points.max(2) - 1) as f64;
        let point =
            |at: u64| if at < points { (at as f64 * gap + start as f64) as u64 } else { end };
        frames.extend((0..count).map(|at| offset + point(at).min(end.saturating_sub(1))));
    }
    frames
}

fn check_count(count: u64) -> Result<(), String> {
    if !(1..=MAX_FRAMES).contains(&count) {
        return Err(format!(
            "a clip would have {count} frames, but must have from 1 to {MAX_FRAMES}"
        ));
    }
    Ok(())
}

fn resolve(indices: &[i64], total: u64) -> Result<Vec<u64>, String> {
    check_count(indices.len() as u64)?;
    let resolve = |&index: &i64| {
        let frame = if index < 0 { total.checked_add_signed(index) } else { Some(index as u64) };
        frame.filter(|&frame| frame < total).ok_or_else(|| {
            format!("frame {index} is asked for, but it has {total} frames; Segments and Window fit any length")
        })
    };
    indices.iter().map(resolve).collect()
}
