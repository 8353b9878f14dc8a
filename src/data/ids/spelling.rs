//! The ids that have several spellings: DOIs, and OpenAlex's.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// No real one is longer.
const LONGEST: usize = 1024;

/// The id in the one spelling under which it is sorted and compared: a DOI bare and in lower case,
/// and an OpenAlex id without its URL. Any other id is opaque, and stays as it is.
#[inline(always)]
pub fn canonical(id: &str) -> Cow<'_, str> {
    match id.as_bytes() {
        [b'1', b'0', b'.', ..]
        | [b'h' | b'H', b't' | b'T', ..]
        | [b'd' | b'D', b'o' | b'O' | b'x', ..]
        | [b'o', b'p', ..]
            if id.len() <= LONGEST =>
        {
            openalex(id).or_else(|| doi(id)).unwrap_or(id.into())
        }
        _ => id.into(),
    }
}

/// Whether the text is a DOI, in any spelling.
pub fn is_doi(id: &str) -> bool {
    doi(id).is_some()
}

/// What follows the first of `prefixes` that the text has, in any letter case.
fn after<'a>(text: &'a str, prefixes: &[&str]) -> Option<&'a str> {
    prefixes
        .iter()
        .find_map(|prefix| {
            text.split_at_checked(prefix.len())
                .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        })
        .map(|(_, rest)| rest)
}

fn without_scheme(id: &str) -> &str {
    after(id, &["https://", "http://"]).unwrap_or(id)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn openalex(id: &str) -> Option<Cow<'_, str>> {
    let path = after(without_scheme(id), &["openalex.org/", "api.openalex.org/"])?;
    let key = after(path, &["works/"]).unwrap_or(path);
    let (kind, number) = key.split_at_checked(1)?;
    match kind.as_bytes()[0] {
        b'A'..=b'Z' if is_digits(number) => Some(key.into()),
        b'a'..=b'z' if is_digits(number) => Some(key.to_ascii_uppercase().into()),
        _ => None,
    }
}

fn doi(id: &str) -> Option<Cow<'_, str>> {
    let bare = match after(without_scheme(id), &["doi.org/", "dx.doi.org/", "www.doi.org/"]) {
        Some(path) => percent_decode_str(path).decode_utf8().ok()?,
        None => after(id, &["doi:"]).map_or(id, str::trim_ascii_start).into(),
    };
    let (registrant, suffix) = bare.strip_prefix("10.")?.split_once('/')?;
    if suffix.is_empty() || !registrant.split('.').all(is_digits) {
        return None;
    }
    Some(if bare.bytes().any(|byte| byte.is_ascii_uppercase()) {
        bare.to_ascii_lowercase().into()
    } else {
        bare
    })
}

#[cfg(test)]
mod tests {
    use super::canonical;

    #[test]
    fn only_dois_and_openalex_ids_have_other_spellings() {
        for id in [
            "10.5555/A<1>",
            "doi:10.5555/a<1>",
            "https://doi.org/10.5555/A%3C1%3E",
            "HTTP://DX.DOI.ORG/10.5555/a<1>",
        ] {
            assert_eq!(canonical(id), "10.5555/a<1>");
        }
        for id in [
            "W12",
            "https://openalex.org/W12",
            "openalex.org/w12",
            "https://api.openalex.org/works/W12",
        ] {
            assert_eq!(canonical(id), "W12");
        }
        for id in
            ["w12", "10.5/", "10.A/B", "https://example.org/W12", "Doï", "https://openalex.org/é"]
        {
            assert_eq!(canonical(id), id);
        }
    }
}
