//! The errors that every crate of forkless returns. Each names its file, its cause and the remedy.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{ByteSize, address::without_secrets};

/// An error of any type, as a dataset returns for one sample.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Every error that forkless returns.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One sample could not be loaded.
    #[error("{0}. Repair or remove it, or set on_error to \"skip\" or \"replace\"")]
    Sample(SampleError),
    /// More samples failed than `max_errors` allows, or no replacement could be found.
    #[error(
        "loading stops, as the failed samples of this epoch have reached {count}. The last: {last}. {remedy}"
    )]
    #[non_exhaustive]
    TooManyErrors {
        /// How many failed.
        count: u64,
        /// The last of them.
        last: SampleError,
        /// What to do.
        remedy: &'static str,
    },
    /// Something cannot fit in the memory budget.
    #[error(transparent)]
    Budget(#[from] BudgetError),
    /// Two samples of one batch differ in shape or type.
    #[error(
        "samples of one batch must have the same size, but {first} and {second}. End the \
         transforms with a crop or a resize to a fixed height and width, or set unequal to \"pad\" or \"list\""
    )]
    #[non_exhaustive]
    UnequalSamples {
        /// The batch's first sample and its fields.
        first: String,
        /// The first sample that differs, and its fields.
        second: String,
    },
    /// A folder, manifest or config cannot be read.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// An argument has a value that cannot work.
    #[error("{0}")]
    InvalidArgument(String),
    /// The operating system refused threads or memory.
    #[error("{0}")]
    System(String),
    /// Trouble with the machine or the network has outlasted its retries. It ends the pass whatever
    /// `on_error` says, since the samples may be good.
    #[error("{0}")]
    Unavailable(String),
}

/// Why one sample could not be loaded.
#[derive(Clone, Debug)]
pub struct SampleError {
    pub(crate) name: SampleName,
    pub(crate) cause: Arc<dyn std::error::Error + Send + Sync>,
}

impl SampleError {
    /// The sample's index in its dataset.
    pub fn index(&self) -> u64 {
        self.name.index
    }

    /// The sample's file, if it has one.
    pub fn path(&self) -> Option<&Path> {
        self.name.path.as_deref()
    }

    /// The error that the dataset returned.
    pub fn reason(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.cause
    }
}

impl fmt::Display for SampleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot load {}: {}", self.name, self.cause)
    }
}

impl std::error::Error for SampleError {}

#[derive(Clone, Debug)]
pub(crate) struct SampleName {
    pub index: u64,
    pub path: Option<PathBuf>,
}

impl fmt::Display for SampleName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.path {
            // Debug quotes the name and escapes what a terminal would act on.
            Some(path) => write!(f, "{path:?} (sample {})", self.index),
            None => write!(f, "sample {}", self.index),
        }
    }
}

/// A request that the budget can never grant, with the smallest budget that could.
#[derive(Clone, Debug)]
pub struct BudgetError(Box<Shortfall>);

#[derive(Clone, Debug)]
pub(crate) struct Shortfall {
    pub sample: Option<SampleName>,
    pub limit: u64,
    /// The parts of the smallest budget.
    pub parts: Vec<(String, u64)>,
    /// The sample was refused before it could say all that it needs.
    pub is_partial: bool,
    pub held_batches: u64,
    pub remedy: &'static str,
}

impl From<Shortfall> for BudgetError {
    fn from(shortfall: Shortfall) -> Self {
        Self(Box::new(shortfall))
    }
}

impl BudgetError {
    /// The smallest budget that grants the request, in bytes.
    pub fn required_bytes(&self) -> u64 {
        self.0.parts.iter().fold(0, |sum, (_, bytes)| sum.saturating_add(*bytes))
    }

    /// How many delivered batches the figure counts.
    pub fn held_batches(&self) -> u64 {
        self.0.held_batches
    }

    /// The index of the sample that does not fit, if a sample made the request.
    pub fn index(&self) -> Option<u64> {
        self.0.sample.as_ref().map(|sample| sample.index)
    }

    /// That sample's file, if it has one.
    pub fn path(&self) -> Option<&Path> {
        self.0.sample.as_ref()?.path.as_deref()
    }
}

impl fmt::Display for BudgetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the memory budget of {} is too small", ByteSize(self.0.limit))?;
        if let Some(sample) = &self.0.sample {
            write!(f, " to load {sample}")?;
        }
        let required = self.required_bytes();
        let what = if self.0.is_partial {
            "Reading its header alone takes at least"
        } else {
            "The smallest that would do is"
        };
        write!(f, ". {what} {required} bytes ({})", ByteSize(required))?;
        let mut separator = ":";
        for (name, bytes) in self.0.parts.iter().filter(|(_, bytes)| *bytes > 0) {
            write!(f, "{separator} {} for {name}", ByteSize(*bytes))?;
            separator = ",";
        }
        write!(f, ". {}", self.0.remedy)
    }
}

impl std::error::Error for BudgetError {}

/// Why a folder, manifest or config cannot be read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SourceError {
    /// The folder or file.
    pub path: PathBuf,
    /// The line at fault, counted from 1.
    pub line: Option<u64>,
    /// The cause and the remedy.
    pub problem: String,
}

impl SourceError {
    /// A problem with `path`, at `line` if one is to blame.
    pub fn new(path: &Path, line: Option<u64>, problem: impl fmt::Display) -> Self {
        Self { path: without_secrets(path), line, problem: problem.to_string() }
    }
}

impl fmt::Display for SourceError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{:?}, line {line}: {}", self.path, self.problem),
            None => write!(f, "{:?}: {}", self.path, self.problem),
        }
    }
}

impl std::error::Error for SourceError {}

/// A sample's failure together with the file at fault, where that is not the sample's first file.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
#[allow(missing_docs)]
pub struct ErrorInFile {
    pub path: PathBuf,
    pub cause: BoxError,
}

impl ErrorInFile {
    /// The file that `error` names, if it is one of these, and the cause itself.
    pub fn split(error: BoxError) -> (Option<PathBuf>, BoxError) {
        match error.downcast::<Self>() {
            Ok(error) => (Some(error.path), error.cause),
            Err(cause) => (None, cause),
        }
    }
}
