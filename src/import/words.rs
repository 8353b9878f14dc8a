//! Cuts text into the words that become its features.

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};
use unicode_segmentation::UnicodeSegmentation;

use crate::error::Result;
use crate::input::find_each;

/// Longer runs are addresses or noise.
const LONGEST_WORD: usize = 64;

/// A lone Latin letter or digit says nothing.
fn is_word(bytes: usize) -> bool {
    (2..=LONGEST_WORD).contains(&bytes)
}

/// Visits the lower-case words of `text`, each behind a space, which no other feature's name
/// starts with. Scripts written without spaces give their characters and adjacent pairs of them.
#[inline]
pub fn visit(
    text: &str,
    buffer: &mut String,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    if !text.is_ascii() {
        // An accent may be a part of its letter, or follow it.
        let composed = (is_nfc_quick(text.chars()) != IsNormalized::Yes)
            .then(|| text.nfc().collect::<String>());
        return visit_any_script(composed.as_deref().unwrap_or(text), buffer, visit);
    }
    // With a space for all that is no letter or digit, each word is a slice of one buffer.
    let mut bytes = std::mem::take(buffer).into_bytes();
    let lowered = |byte: u8| if byte.is_ascii_alphanumeric() { byte | b' ' } else { b' ' };
    bytes.clear();
    bytes.push(b' ');
    bytes.extend(text.bytes().map(lowered));
    bytes.push(b' ');
    *buffer = String::from_utf8(bytes).expect("it is ASCII");
    let (mut start, mut result) = (0, Ok(()));
    find_each(buffer.as_bytes(), [b' '; 2], |end| {
        let word = &buffer[std::mem::replace(&mut start, end)..end];
        !is_word(word.len().saturating_sub(1))
            || visit(word).map_err(|error| result = Err(error)).is_ok()
    });
    result
}

fn visit_any_script(
    text: &str,
    word: &mut String,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut emit = |part: &str| {
        if !is_word(part.len()) {
            return Ok(());
        }
        word.clear();
        word.push(' ');
        if part.is_ascii() {
            word.push_str(part);
            word.make_ascii_lowercase();
        } else {
            word.extend(part.chars().flat_map(char::to_lowercase));
        }
        visit(word)
    };
    let is_break = |letter: char| {
        letter.is_whitespace() || (letter.is_ascii() && !letter.is_ascii_alphanumeric())
    };
    for run in text.split(is_break) {
        if run.is_ascii() {
            emit(run)?;
            continue;
        }
        let mut previous = None;
        for (start, part) in run.unicode_word_indices() {
            emit(part)?;
            let end = start + part.len();
            match previous.replace(start..end) {
                Some(before) if before.end == start => emit(&run[before.start..end])?,
                _ => {}
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    fn words(text: &str) -> String {
        let mut all = String::new();
        super::visit(text, &mut String::new(), |word| {
            all.push_str(word);
            Ok(())
        })
        .unwrap();
        all
    }

    #[test]
    fn words_are_found_in_any_script() {
        assert_eq!(words("A Graph-based GCN, 2nd ed."), " graph based gcn 2nd ed");
        assert_eq!(words("Über «Graphen» — ГРАФЫ"), " über graphen графы");
        assert_eq!(words("cafe\u{301}\u{a0}caf\u{e9}\u{202f}au"), " café café au");
        assert_eq!(words("图网络，学习"), " 图 网 图网 络 网络 学 习 学习");
        assert_eq!(words("हिन्दी भाषा"), " हिन्दी भाषा");
    }
}
