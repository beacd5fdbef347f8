//! How many packets a request reads. That the frames are right is tested from Python.
#![cfg(feature = "ffmpeg")]

use std::process::Command;

use forkless_data::{Blob, Place};
use forkless_video::{Host, VideoError, decode, scan};
use forkless_vision::Rect;

#[derive(Default)]
struct Counter {
    packets: u64,
    reserved: u64,
    refuses: bool,
}

impl Host for Counter {
    fn reserve(&mut self, bytes: u64) -> bool {
        self.reserved += bytes;
        !self.refuses
    }

    fn proceed(&mut self) -> bool {
        self.packets += 1;
        true
    }
}

/// 200 frames, with a key frame every 20.
fn encode(name: &str, options: &str) -> Blob {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let source = "-v error -f lavfi -i testsrc2=s=64x64 -frames:v 200 -g 20";
    let status =
        Command::new("ffmpeg").args(source.split(' ')).args(options.split(' ')).arg(&path).status();
    assert!(status.expect("the tests need the ffmpeg command").success());
    Place::new(path).open().unwrap().0
}

/// With `share` of the scratch that is asked for.
fn play(file: &Blob, frames: &[u32], share: usize, host: &mut Counter) -> Result<(), VideoError> {
    let index = scan(file, u64::MAX, &mut Counter::default())?;
    let (window, mut seen) = (Rect::new(0, 0, index.size()), Vec::new());
    let mut scratch = vec![0; index.memory(&window).scratch / share];
    decode(file, &index, frames, &window, &mut scratch, host, &mut |frame, _| {
        seen.push(frame);
        Ok(())
    })?;
    assert_eq!(seen, frames);
    Ok(())
}

fn packets_read(file: &Blob, frames: &[u32]) -> u64 {
    let mut host = Counter::default();
    play(file, frames, 1, &mut host).unwrap();
    assert_eq!(host.reserved, 0, "the headers foretell the frames that are held");
    host.packets
}

const X264: &str = "-c:v libx264 -x264-params scenecut=0:b-adapt=0:bframes=3:b-pyramid=0";

#[test]
fn decoding_starts_at_key_frames_and_leaves_out_what_nothing_refers_to() {
    let x265 =
        "-c:v libx265 -x265-params log-level=none:scenecut=0:b-adapt=0:bframes=3:b-pyramid=0";
    for (name, options) in [
        ("a.mp4", X264),
        ("a.avi", X264),
        ("a.mkv", &format!("{X264}:open-gop=1")),
        ("a.mp4", x265),
        ("a.mp4", "-c:v mpeg4 -bf 3"),
    ] {
        let file = encode(name, options);
        // Two key frames, four frames after each, and perhaps the first packet's headers.
        assert!(packets_read(&file, &[56, 176]) <= 11, "{options}");
        for frame in 0..200 {
            assert!(packets_read(&file, &[frame]) <= 9, "frame {frame}, {options}");
        }
        assert_eq!(packets_read(&file, &Vec::from_iter(0..200)), 200, "{options}");
    }
}

#[test]
fn a_stream_that_had_to_be_measured_is_entered_at_key_frames_too() {
    assert!(packets_read(&encode("a.avi", "-c:v libxvid -bf 2"), &[185]) < 25);
}

#[test]
fn frames_that_were_not_foreseen_are_asked_for_first() {
    let (file, mut host) = (encode("a.mp4", X264), Counter::default());
    play(&file, &[19], 3, &mut host).unwrap();
    assert!(host.reserved > 0);
    let refused = play(&file, &[19], 3, &mut Counter { refuses: true, ..Counter::default() });
    assert!(matches!(refused, Err(VideoError::Stopped)));
}
