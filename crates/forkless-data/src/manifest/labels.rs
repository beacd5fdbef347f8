//! Turns a manifest's label cells into labels, for the manifest reader. They must be all numbers,
//! or all class names.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use crate::{
    classes::Numbering,
    index::{IndexBuilder, LABEL_BOUND},
};

const MAX_CLASSES: usize = 1 << 20;

/// What a label's text looks like.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Name,
    Whole(i64),
    /// A fraction, a number that is too large, or one that could be read in two ways.
    BadNumber,
}

#[derive(Default)]
pub(super) struct Labels {
    /// Every label is a name, exactly as it is written.
    forced_names: bool,
    /// If present, a label outside these classes is an error.
    allowed: Option<Numbering>,
    /// The first label, and whether it is a number.
    first: Option<(String, bool)>,
    classes: HashMap<String, i64>,
    /// Each class name under a loose form of it, in lower case and without a final full stop. Two
    /// names with the same loose form are probably one class.
    by_loose_name: HashMap<String, String>,
}

impl Labels {
    pub fn new(forced_names: bool, allowed: Option<Numbering>) -> Self {
        Self { forced_names, allowed, ..Self::default() }
    }

    pub fn has_classes(&self) -> bool {
        !self.classes.is_empty()
    }

    pub fn read(&mut self, label: &str, index: &mut IndexBuilder<'_>) -> Result<i64, String> {
        let form = if self.forced_names { Form::Name } else { form_of(label) };
        let (first, are_numbers) =
            self.first.get_or_insert_with(|| (label.to_owned(), form != Form::Name));
        let problem = match form {
            Form::Whole(whole) if *are_numbers => {
                self.allowed.iter().try_for_each(|classes| classes.check_number(whole))?;
                return Ok(whole);
            }
            Form::BadNumber if *are_numbers => "is not a whole number below 2^55".to_owned(),
            Form::Whole(_) | Form::BadNumber => {
                format!("is a number, but the first, {first:?}, is a name")
            }
            Form::Name if *are_numbers => {
                format!("is a name, but the first, {first:?}, is a number")
            }
            Form::Name => return self.class(label, index),
        };
        Err(ambiguous(label, &problem))
    }

    fn class(&mut self, name: &str, index: &mut IndexBuilder<'_>) -> Result<i64, String> {
        let composed = || name.nfc().collect::<String>();
        if let Some(&label) = self.classes.get(name).or_else(|| self.classes.get(&composed())) {
            return Ok(label);
        }
        if let Some(allowed) = &self.allowed {
            allowed.label(name)?;
        }
        if self.classes.len() == MAX_CLASSES {
            return Err(format!(
                "there are over {MAX_CLASSES} class names. Number the labels, or check label_column"
            ));
        }
        let loose = name.trim_end_matches('.').nfkc().flat_map(char::to_lowercase).collect();
        if let Some(other) = self.by_loose_name.insert(loose, name.to_owned())
            && !self.forced_names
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

/// Whether a cell is a number of any kind, even one that cannot be a label.
pub(super) fn is_number(cell: &[u8]) -> bool {
    str::from_utf8(cell).is_ok_and(|cell| form_of(cell) != Form::Name)
}

fn form_of(label: &str) -> Form {
    if let Ok(whole) = label.parse::<i64>() {
        let fits = whole.unsigned_abs() < LABEL_BOUND as u64;
        return if fits { Form::Whole(whole) } else { Form::BadNumber };
    }
    if !label.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,eE".contains(&byte)) {
        return Form::Name;
    }
    let Ok(value) = label.replace(',', ".").parse::<f64>() else { return Form::Name };
    // `1,000` and `1.000` are one or a thousand, depending on who wrote them.
    let may_be_grouped = label.rsplit_once([',', '.']).is_some_and(|(_, digits)| digits.len() == 3);
    let is_exact = value.fract() == 0.0 && value.abs() < (1u64 << 53) as f64;
    if is_exact && (value == 0.0 || !may_be_grouped) {
        Form::Whole(value as i64)
    } else {
        Form::BadNumber
    }
}
