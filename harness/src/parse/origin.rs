//! Where the user wrote something, so that an error can point at it.

use std::fmt::Display;
use std::ops::Range;
use std::rc::Rc;

use annotate_snippets::renderer::DEFAULT_TERM_WIDTH;
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

use crate::exit::BadInput;
use crate::terminal;

#[derive(Debug)]
pub struct SourceFile {
    pub path: String,
    pub text: String,
}

impl SourceFile {
    pub fn of(path: &str, text: &str) -> Rc<Self> {
        Rc::new(Self { path: path.into(), text: text.trim_start_matches('\u{feff}').into() })
    }
}

#[derive(Clone, Debug)]
pub enum Origin {
    File(Rc<SourceFile>, Range<usize>),
    /// A command-line argument, as typed.
    Argument(Rc<str>),
}

impl Origin {
    pub fn refuse(&self, cause: impl Display) -> BadInput {
        match self {
            Self::Argument(argument) => BadInput::at(argument, cause),
            Self::File(source, span) => {
                let text = &source.text;
                let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
                let snippet =
                    Snippet::source(text).path(&source.path).annotation(AnnotationKind::Primary.span(span));
                let report = [Level::ERROR.no_name().primary_title(cause.to_string()).element(snippet)];
                let width = terminal::width(std::io::stderr()).unwrap_or(DEFAULT_TERM_WIDTH);
                BadInput(Renderer::plain().term_width(width).render(&report))
            }
        }
    }

    /// Another span of the same file.
    pub fn at(&self, span: Range<usize>) -> Self {
        match self {
            Self::File(source, _) => Self::File(source.clone(), span),
            argument => argument.clone(),
        }
    }
}

/// Says that `word` is no known `noun`, with the likeliest one and all that are allowed.
pub fn unknown<'a>(noun: &str, word: &str, allowed: impl IntoIterator<Item = &'a str>) -> String {
    let allowed: Vec<&str> = allowed.into_iter().collect();
    let word: String = word.chars().take(80).collect();
    let likeness = |other: &&str| strsim::jaro_winkler(&word.to_lowercase(), other);
    let nearest = allowed.iter().copied().filter(|other| likeness(other) > 0.8);
    let nearest = nearest.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let guess = nearest.map_or_default(|nearest| format!("did you mean `{nearest}`? "));
    format!("unknown {noun} `{word}`; {guess}allowed: {}", allowed.join(", "))
}
