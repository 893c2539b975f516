//! Exit codes, and the error that selects "bad input".

/// How a command ended, short of an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done,
    GateFailed,
    /// The host cannot do this, or the run broke.
    Broken,
    Inconclusive,
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::GateFailed => 1,
            Self::Broken => 3,
            Self::Inconclusive => 4,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("stopped by signal {0}")]
pub struct Interrupted(pub u8);

/// A fault in what the user gave, with its place and cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

impl BadInput {
    pub fn at(place: impl std::fmt::Display, cause: impl std::fmt::Display) -> Self {
        Self(format!("{place}: {cause}"))
    }
}

/// Bad input exits with 2 and a signal with 128 plus its number. Any other error is the host's or the run's.
pub fn code_of(error: &anyhow::Error) -> u8 {
    match error.downcast_ref() {
        Some(&Interrupted(signal)) => 128 + signal,
        None if error.chain().any(|cause| cause.is::<BadInput>()) => 2,
        None => Exit::Broken.code(),
    }
}
