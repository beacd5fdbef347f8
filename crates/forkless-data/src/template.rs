//! Paths with `{name}` or `{name:03d}` in them, as Python formats them. Tables fill in their cells,
//! and LeRobot its numbers.

/// A parsed template.
#[derive(Clone, Debug)]
pub struct Template {
    /// Each hole, with the text before it.
    holes: Vec<(String, Hole)>,
    end: String,
}

#[derive(Clone, Debug)]
struct Hole {
    name: String,
    /// How many characters zeros in front fill it up to.
    width: usize,
}

impl Template {
    /// The error says what is wrong with `text`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let invalid = |problem: &str| format!("in the template {text:?}, {problem}");
        let (mut holes, mut literal, mut rest) = (Vec::new(), String::new(), text);
        while let Some(at) = rest.find(['{', '}']) {
            literal += &rest[..at];
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                literal += brace;
                rest = after;
                continue;
            }
            let hole = after.split_once('}').filter(|_| brace == "{");
            let (hole, after) =
                hole.ok_or_else(|| invalid("a brace has no partner. Write a plain one twice"))?;
            let (name, width) = match hole.rsplit_once(':') {
                None => (hole, Some(0)),
                Some((name, "d")) => (name, Some(0)),
                Some((name, format)) => {
                    let digits =
                        format.strip_prefix('0').map(|digits| digits.trim_end_matches('d'));
                    (name, digits.and_then(|digits| digits.parse::<u8>().ok()))
                }
            };
            let width = width.ok_or_else(|| invalid("a format must be like that of {id:06d}"))?;
            holes.push((
                std::mem::take(&mut literal),
                Hole { name: name.into(), width: width.into() },
            ));
            rest = after;
        }
        Ok(Self { holes, end: literal + rest })
    }

    /// The name in each hole, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.holes.iter().map(|(_, hole)| &*hole.name)
    }

    /// `value` is told each hole's position and its name.
    pub fn fill<E>(
        &self,
        mut value: impl FnMut(usize, &str) -> Result<String, E>,
    ) -> Result<String, E> {
        let mut text = String::new();
        for (at, (before, Hole { name, width })) in self.holes.iter().enumerate() {
            text += &format!("{before}{:0>width$}", value(at, name)?);
        }
        Ok(text + &self.end)
    }
}
