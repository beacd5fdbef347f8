//! COCO's JSON, with its masks drawn.

#![no_main]

use forkless_core::Budget;
use forkless_data::{Coco, CocoParts};

const HEIGHT: usize = 6;
const WIDTH: usize = 8;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (_file, path) = forkless_fuzz::file_of(bytes);
    let budget = Budget::new(1 << 30);
    for parts in [CocoParts::default(), CocoParts { masks: true, keypoints: true }] {
        let Ok(coco) = Coco::read(&path, "/nowhere".as_ref(), parts, &budget) else { continue };
        coco.flip_order();
        for index in 0..coco.len() {
            coco.path(index).unwrap();
            for annotation in coco.image(index, &mut |_| Ok(())).unwrap().annotations {
                assert_eq!(annotation.keypoints.len(), coco.keypoints());
                let [mut plane, mut scratch] = [[0; HEIGHT * WIDTH]; 2];
                if let Some(segmentation) = annotation.segmentation {
                    let _ = segmentation.draw(HEIGHT, &mut plane, &mut scratch);
                }
                assert!(plane.iter().all(|&pixel| pixel <= 1) && scratch == [0; HEIGHT * WIDTH]);
            }
        }
    }
    assert_eq!(budget.used_bytes(), 0);
});
