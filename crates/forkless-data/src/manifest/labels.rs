//! A manifest's labels: all numbers, or all class names.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::index::{IndexBuilder, LABEL_BOUND};

const MAX_CLASSES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Labels {
    /// Every label is a name, exactly as it is written.
    forced_names: bool,
    /// The first label, and whether it is a number.
    first: Option<(String, bool)>,
    classes: HashMap<String, i64>,
    /// The class names by what is left of them without case and a final full stop.
    loosely: HashMap<String, String>,
}

impl Labels {
    pub fn new(forced_names: bool) -> Self {
        Self { forced_names, ..Self::default() }
    }

    pub fn has_classes(&self) -> bool {
        !self.classes.is_empty()
    }

    pub fn read(&mut self, label: &str, index: &mut IndexBuilder<'_>) -> Result<i64, String> {
        let number = number(label).filter(|_| !self.forced_names);
        let (first, are_numbers) =
            self.first.get_or_insert_with(|| (label.to_owned(), number.is_some()));
        let problem = match (*are_numbers, number) {
            (true, Some(Some(whole))) => return Ok(whole),
            (false, None) => return self.class(label, index),
            (true, Some(None)) => "is not a whole number below 2^55".to_owned(),
            (true, None) => format!("is a name, but the first, {first:?}, is a number"),
            (false, Some(_)) => format!("is a number, but the first, {first:?}, is a name"),
        };
        Err(ambiguous(label, &problem))
    }

    fn class(&mut self, name: &str, index: &mut IndexBuilder<'_>) -> Result<i64, String> {
        let composed = || name.nfc().collect::<String>();
        if let Some(&label) = self.classes.get(name).or_else(|| self.classes.get(&composed())) {
            return Ok(label);
        }
        if self.classes.len() == MAX_CLASSES {
            return Err(format!(
                "there are over {MAX_CLASSES} class names. Number the labels, or check label_column"
            ));
        }
        let loose = name.trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect();
        if let Some(other) =
            self.loosely.insert(loose, name.to_owned()).filter(|_| !self.forced_names)
        {
            return Err(ambiguous(name, &format!("may be {other:?} spelled another way")));
        }
        let label = index.push_class(&composed());
        self.classes.insert(composed(), label);
        Ok(label)
    }
}

fn ambiguous(label: &str, problem: &str) -> String {
    format!(
        "the label {label:?} {problem}. Correct it, or set class_names to take every label as a name, as it is written"
    )
}

/// `None` for a name, and `Some(None)` for a number that cannot be a label.
pub(super) fn number(label: &str) -> Option<Option<i64>> {
    if let Ok(whole) = label.parse::<i64>() {
        return Some((whole.unsigned_abs() < LABEL_BOUND as u64).then_some(whole));
    }
    if !label.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,eE".contains(&byte)) {
        return None;
    }
    let value: f64 = label.replace(',', ".").parse().ok()?;
    // `1,000` and `1.000` are one or a thousand, depending on who wrote them.
    let may_be_grouped = label.rsplit_once([',', '.']).is_some_and(|(_, digits)| digits.len() == 3);
    let is_exact = value.fract() == 0.0 && value.abs() < (1u64 << 53) as f64;
    Some((is_exact && (value == 0.0 || !may_be_grouped)).then_some(value as i64))
}
