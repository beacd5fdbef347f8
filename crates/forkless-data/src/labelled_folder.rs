//! Gives the samples of a scanned folder their labels. The `forkless` crate calls [`read_folder`].

use std::path::Path;

use forkless_core::{Budget, Error, SourceError};

use crate::{
    Classes, Index, Kind, NO_LABEL,
    classes::{Numbering, compare_with_others},
    scan_folder,
};

/// As [`scan_folder`], with the class folders numbered by `classes`. Samples that lie directly in
/// `root` have no class.
pub fn read_folder(
    root: &Path,
    kind: Kind,
    classes: Option<&Classes>,
    budget: &Budget,
) -> Result<Index, Error> {
    let mut index = scan_folder(root, kind, budget)?;
    let own = index.classes().to_vec();
    let is_flat = is_flat(&index);
    if is_flat {
        index = index.renumbered(vec![NO_LABEL; own.len()], Vec::new());
    }
    if let Some(Classes::Names(names)) = classes {
        let numbering = Numbering::given(names)?;
        let label = |name: &String| {
            let label = if is_flat { Ok(NO_LABEL) } else { numbering.label(name) };
            label.map_err(|problem| SourceError::new(&root.join(name), None, problem))
        };
        index = index.renumbered(own.iter().map(label).collect::<Result<_, _>>()?, names.clone());
    }
    compare_with_others(&index, root, None, classes)?;
    Ok(index)
}

/// Whether no sample is inside a class folder. The scan then has one class for all files, or one for
/// each folder of frames, so a row more than that settles it.
fn is_flat(index: &Index) -> bool {
    let rows = index.len().min(index.classes().len() as u64 + 1);
    (0..rows).all(|at| index.row(at).is_ok_and(|(path, _)| !path.contains(&b'/')))
}
