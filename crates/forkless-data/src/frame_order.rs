//! Puts a folder's frames in order by the numbers in their names, for `frame_folder`.
//!
//! The last number that is not the same in all names decides. `12.5` is one number, a time, unless the
//! digits after the dot count the frames.

use std::{ffi::OsString, os::unix::ffi::OsStrExt};

use smallvec::SmallVec;

/// The digits of a fraction that count.
const FRACTION_DIGITS: usize = 18;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Number {
    whole: u128,
    /// In units of the last digit that counts.
    fraction: u64,
}

/// How the numbers in a folder's names are read.
#[derive(Clone, Copy)]
struct Reading {
    has_fractions: bool,
    /// How many numbers come after the one that decides.
    from_end: usize,
}

/// Each name has a number. The error is a problem and its remedy.
pub(crate) fn sort(names: Vec<OsString>) -> Result<Vec<OsString>, String> {
    let mut reading = Reading { has_fractions: has_fractions(&names), from_end: 0 };
    reading.from_end = reading.constant_numbers_at_end(&names);
    let mut frames: Vec<_> = names.into_iter().map(|name| (reading.split(&name).1, name)).collect();
    frames.sort_unstable();
    if let Some([(_, first), (_, second)]) = frames.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let remedy = "keep each sequence of frames in a folder of its own";
        return Err(format!("its frames {first:?} and {second:?} have the same number; {remedy}"));
    }
    // In a time such as 12_59_58, the earlier numbers come first. Before a frame counter they do not.
    let is_counter = is_evenly_spaced(frames.iter().map(|(number, _)| number.whole));
    let disagree = |pair: &&[(Number, OsString)]| {
        let (first, second) = (&pair[0].1, &pair[1].1);
        reading.split(first).0 > reading.split(second).0
    };
    if !is_counter
        && frames.windows(2).all(|pair| words(&pair[0].1).eq(words(&pair[1].1)))
        && let Some([(_, first), (_, second)]) = frames.windows(2).find(disagree)
    {
        return Err(format!(
            "the numbers in the names {first:?} and {second:?} disagree on which frame is first; \
             name the frames by one number or one time"
        ));
    }
    Ok(frames.into_iter().map(|(_, name)| name).collect())
}

impl Reading {
    fn numbers(self, name: &OsString) -> SmallVec<[Number; 4]> {
        let mut numbers = SmallVec::<[Number; 4]>::new();
        let mut takes_fraction = false;
        for (digits, follows_dot) in digit_runs(name) {
            if let Some(last) = numbers.last_mut().filter(|_| takes_fraction && follows_dot) {
                let padded = digits.iter().chain(std::iter::repeat(&b'0')).take(FRACTION_DIGITS);
                last.fraction = value(padded) as u64;
                takes_fraction = false;
            } else {
                numbers.push(Number { whole: value(digits), fraction: 0 });
                takes_fraction = self.has_fractions;
            }
        }
        numbers
    }

    /// The numbers before the one that decides, and that one.
    fn split(self, name: &OsString) -> (SmallVec<[Number; 4]>, Number) {
        let mut numbers = self.numbers(name);
        numbers.truncate(numbers.len() - self.from_end);
        let deciding = numbers.pop().unwrap_or_default();
        (numbers, deciding)
    }

    /// Each name keeps at least one number before these.
    fn constant_numbers_at_end(self, names: &[OsString]) -> usize {
        let first = names.first().map(|name| self.numbers(name)).unwrap_or_default();
        let mut count = first.len();
        for name in names {
            let own = self.numbers(name);
            let same = own.iter().rev().zip(first.iter().rev()).take_while(|(a, b)| a == b);
            count = count.min(same.count()).min(own.len().saturating_sub(1));
            if count == 0 {
                break;
            }
        }
        count
    }
}

/// False if the digits after a dot are a counter, as in `take1.9` and `take1.10`. A fraction has a fixed
/// width, or no zero at its end.
fn has_fractions(names: &[OsString]) -> bool {
    let after_dot = |name| digit_runs(name).filter(|run| run.1).last().map(|run| run.0);
    let runs: Vec<&[u8]> = names.iter().filter_map(after_dot).collect();
    if runs.windows(2).all(|pair| pair[0].len() == pair[1].len()) {
        return true;
    }
    let mut values: Vec<u128> = runs.iter().map(|digits| value(*digits)).collect();
    values.sort_unstable();
    let ends_in_zero = runs.iter().any(|digits| matches!(digits, [_, .., b'0']));
    let starts_with_zero = runs.iter().any(|digits| matches!(digits, [b'0', _, ..]));
    let counts = values.len() == names.len() && is_evenly_spaced(values.into_iter());
    !(ends_in_zero || (counts && !starts_with_zero))
}

/// `values` are in ascending order. It takes three to show a spacing.
fn is_evenly_spaced(values: impl Iterator<Item = u128> + Clone) -> bool {
    let mut steps = values.clone().zip(values.skip(1)).map(|(a, b)| b - a);
    match (steps.next(), steps.next()) {
        (Some(first @ 1..), Some(second)) => first == second && steps.all(|step| step == first),
        _ => false,
    }
}

fn stem(name: &OsString) -> &[u8] {
    let name = name.as_bytes();
    &name[..memchr::memrchr(b'.', name).unwrap_or(name.len())]
}

/// The runs of digits in a name, each with whether only a dot parts it from the run before.
fn digit_runs(name: &OsString) -> impl Iterator<Item = (&[u8], bool)> {
    let runs = stem(name).chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let mut follows_dot = false;
    runs.enumerate().filter_map(move |(at, run)| {
        let found = run[0].is_ascii_digit().then_some((run, follows_dot));
        follows_dot = at > 0 && run == b".";
        found
    })
}

/// What a name has beside its numbers.
fn words(name: &OsString) -> impl Iterator<Item = &u8> {
    stem(name).iter().filter(|byte| !byte.is_ascii_digit())
}

fn value<'a>(digits: impl IntoIterator<Item = &'a u8>) -> u128 {
    let push =
        |value: u128, digit: &u8| value.saturating_mul(10).saturating_add((digit - b'0').into());
    digits.into_iter().fold(0, push)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(stems: &str) -> Result<String, String> {
        let names =
            sort(stems.split(' ').rev().map(|stem| format!("{stem}.jpg").into()).collect())?;
        let stems: Vec<_> = names.iter().map(|name| String::from_utf8_lossy(stem(name))).collect();
        Ok(stems.join(" "))
    }

    #[test]
    fn counters_and_times_are_put_in_order() {
        for stems in [
            "7",
            "img_2 img_10 img_11",
            "1700000001.9731 1700000002.0064 1700000002.0397",
            "3 3.04 3.5 3.75 4",
            "t0.5s t1.0s",
            "take1.9 take1.10 take1.12",
            "take1.1 take1.6 take1.11",
            "city_0007_000019_leftImg8bit city_0007_000020_leftImg8bit",
            "f9_640x480 f10_640x480",
            "7_001 3_002 5_003",
            "a9f_01 3b2_02 77c_05",
            "1_100 2_133 3_167",
        ] {
            assert_eq!(sorted(stems).as_deref(), Ok(stems));
        }
    }

    #[test]
    fn an_order_in_doubt_is_an_error() {
        assert!(sorted("cam0_1 cam0_2 cam1_1 cam1_2").unwrap_err().contains("same number"));
        assert!(sorted("left_1 right_1").unwrap_err().contains("same number"));
        assert!(sorted("12_59_58 12_59_59 13_00_00").unwrap_err().contains("disagree"));
    }
}
