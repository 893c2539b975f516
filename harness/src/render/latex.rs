//! Text as LaTeX that prints it, whatever it holds.

/// pdfLaTeX stops at a character that it has no glyph for. This prints its code in that case.
const CHARACTER_MACRO: &str = r"\providecommand\throttlelabchar[2]{\ifdefined\Umathcode#1\else\ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}%";
/// A longer word, such as a path, may break after a separator; a part that is still longer, anywhere.
const LONGEST_WORD: usize = 16;
const SEPARATORS: [char; 4] = ['/', '-', '_', '='];

fn character(character: char) -> String {
    let spelled = match character {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => return format!("\\{character}"),
        // After the end of a row, these would be read as its arguments.
        '[' | '*' => return format!("{{{character}}}"),
        '\\' => r"\textbackslash{}",
        '~' => r"\textasciitilde{}",
        '^' => r"\textasciicircum{}",
        '<' => r"\textless{}",
        '>' => r"\textgreater{}",
        '|' => r"\textbar{}",
        '"' => r"\texttt{\char34}",
        '`' => "{`}",
        '≥' => r"$\geq$",
        '≤' => r"$\leq$",
        '±' => r"$\pm$",
        '×' => r"$\times$",
        '−' => "$-$",
        '∞' => r"$\infty$",
        'µ' | 'μ' => r"$\mu$",
        '–' => "--",
        '“' => "``",
        '”' => "''",
        _ if character.is_control() => " ",
        _ if character.is_ascii() => return character.into(),
        _ => return format!(r"\throttlelabchar{{{character}}}{{{:04X}}}", u32::from(character)),
    };
    spelled.into()
}

fn word(word: &str) -> String {
    let is_long = |text: &str| text.chars().count() > LONGEST_WORD;
    let (word_is_long, mut spelled) = (is_long(word), String::new());
    for part in word.split_inclusive(SEPARATORS) {
        let part_is_long = is_long(part);
        for (index, letter) in part.char_indices() {
            let may_break = if index == 0 { word_is_long && !spelled.is_empty() } else { part_is_long };
            if may_break {
                spelled += r"\allowbreak{}";
            } else if letter == '-' && spelled.ends_with('-') {
                // Two hyphens would become a dash.
                spelled += "{}";
            }
            spelled += &character(letter);
        }
    }
    spelled
}

pub fn text(text: &str) -> String {
    text.split(' ').map(word).collect::<Vec<_>>().join(" ")
}

/// Its first sentence goes into the list of figures or tables.
pub fn caption(caption: &str) -> String {
    let first = caption.split_once(". ").map_or(caption, |(first, _)| first);
    format!("\\sloppy\\caption[{{{}}}]{{{}}}\n", text(first), text(caption))
}

/// Puts what it needs before LaTeX that came from here.
pub fn with_macros(latex: &str) -> String {
    if latex.contains(r"\throttlelabchar") { format!("{CHARACTER_MACRO}\n{latex}") } else { latex.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_word_breaks_between_its_parts_and_not_in_a_number() {
        let breaks = |word| text(word).replace(r"\allowbreak{}", "|");
        assert_eq!(breaks("6.18.44-fc-v5939, a--b"), "6.18.44-|fc-|v5939, a-{}-b");
        assert_eq!(breaks("a/bcdefghijklmnopqr"), "a/|b|c|d|e|f|g|h|i|j|k|l|m|n|o|p|q|r");
    }
}
