//! JPEGs that are odd, cut short or damaged.

mod support;

use forkless_core::Rng;
use forkless_vision::*;
use support::*;

fn jpeg(coding: Coding) -> Vec<u8> {
    Jpeg { coding, subsampling: 2, cmyk: false }.encode(Size::new(96, 64), &mut Rng::new(0))
}

fn inserted(file: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    [&file[..at], bytes, &file[at..]].concat()
}

#[test]
fn junk_bad_exif_and_trailers_change_nothing() {
    let file = jpeg(Coding::Baseline);
    let tables = find(&file, &[0xff, 0xdb]);
    for odd in [
        inserted(&file, tables, b"junk\xff\x00junk\xff\xff"),
        inserted(&file, tables, b"\xff\xe1\x00\x10Exif\0\0MM\0*\xff\xff\xff\xff"),
        inserted(&file, file.len(), b"a motion photo's video"),
        inserted(&file, file.len(), &file[..200]),
        inserted(&file, file.len() - 2, &[0; 40]),
    ] {
        assert_eq!(decode(&odd, None).unwrap(), decode(&file, None).unwrap());
    }
}

#[test]
fn every_cut_is_an_error_whatever_the_crop_and_despite_a_thumbnail() {
    for coding in [Coding::Baseline, Coding::Progressive] {
        let file = inserted(&jpeg(coding), 2, b"\xff\xe1\x00\x06\xff\xd8\xff\xd9");
        for len in 3..file.len() {
            assert!(
                matches!(decode(&file[..len], Some(4)), Err(ImageError::Truncated)),
                "{coding:?} {len}"
            );
        }
    }
}

#[test]
fn damage_after_a_warning_is_an_error() {
    let file = jpeg(Coding::Progressive);
    let mut file = inserted(&file, find(&file, &[0xff, 0xdb]), b"junk");
    let last_table = memchr::memmem::rfind(&file, &[0xff, 0xc4]).unwrap();
    file[last_table + 5..][..16].fill(0xfe);
    let error = decode(&file, None).unwrap_err().to_string();
    assert!(error.contains("Bogus Huffman table"), "{error}");
}

#[test]
fn a_vast_size_is_refused_from_the_header() {
    let mut file = jpeg(Coding::Progressive);
    let frame = find(&file, &[0xff, 0xc2]);
    file[frame + 5..][..4].fill(0xfd);
    assert!(matches!(
        header(&file),
        Err(ImageError::TooLarge { size: Size { height: 65_021, .. }, .. })
    ));
    assert!(matches!(header(b"P6 900000 900000 255 "), Err(ImageError::TooLarge { .. })));
}

#[test]
fn endless_scans_are_refused() {
    let file = jpeg(Coding::Progressive);
    let last_scan = &file[memchr::memmem::rfind(&file, &[0xff, 0xda]).unwrap()..file.len() - 2];
    let error = decode(&inserted(&file, file.len() - 2, &last_scan.repeat(600)), None).unwrap_err();
    assert!(error.to_string().contains("over 500 scans"), "{error}");
}

#[test]
fn lossless_is_exact() {
    assert_eq!(
        decode(&jpeg(Coding::Lossless), None).unwrap(),
        noise(96 * 64 * 3, &mut Rng::new(0))
    );
}

#[test]
fn a_file_replaced_after_its_header_was_read_is_an_error() {
    let header = header(&jpeg(Coding::Baseline)).unwrap();
    let plan = Plan::new(header.size, Channels::Rgb);
    for other in
        [jpeg(Coding::Progressive), Jpeg::default().encode(Size::new(96, 640), &mut Rng::new(0))]
    {
        assert!(matches!(run(Source::File(&header, &other), &plan), Err(ImageError::Changed)));
    }
}

#[test]
fn flipped_bytes_give_what_libjpeg_alone_gives() {
    let mut rng = Rng::new(1);
    for coding in [
        Coding::Baseline,
        Coding::Restarts,
        Coding::Progressive,
        Coding::Arithmetic,
        Coding::Lossless,
    ] {
        let clean = jpeg(coding);
        for _ in 0..1000 {
            let mut file = clean.clone();
            for reach in [400, file.len() as u64] {
                file[rng.below(reach) as usize] = rng.next_u64() as u8;
            }
            let Some(header) = header(&file).ok().filter(|header| header.size.area() < 1 << 18)
            else {
                continue;
            };
            let (source, plan) =
                (Source::File(&header, &file), Plan::new(header.size, Channels::Rgb));
            assert!(run(source, &plan).ok() == reference::execute(source, &plan).ok());
        }
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    for (file, hint) in [
        (&b""[..], "empty"),
        (b"\n<!DOCTYPE html>", "failed download"),
        (b"\0\0\0\x18ftypheic", "HEIC"),
    ] {
        assert!(header(file).unwrap_err().to_string().contains(hint));
    }
}
