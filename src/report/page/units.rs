//! How the page spells numbers, and cuts long texts.

use minijinja::Environment;

fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

fn duration(seconds: f64) -> String {
    match seconds {
        ..10.0 => format!("{seconds:.2} s"),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

/// Ids and labels may be of any length, and the page's size is bounded.
pub fn clip(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(160)];
    if kept.len() < text.len() { format!("{kept}…") } else { kept.into() }
}

pub fn add_filters(environment: &mut Environment) {
    environment.add_filter("count", count);
    environment.add_filter("duration", duration);
    environment.add_filter("bytes", |bytes: u64| bytesize::ByteSize(bytes).to_string());
    environment.add_filter("percent", |share: f64| format!("{:.1}", 100.0 * share));
    environment.add_filter("times", |ratio: f64| format!("{ratio:.2}×"));
    environment.add_filter("digits", |value: f64| format!("{value:.3}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_grouped_and_texts_are_cut_between_letters() {
        assert_eq!([0, 999, 1000, 12_345_678].map(count), ["0", "999", "1,000", "12,345,678"]);
        assert_eq!(clip(&"文".repeat(60)), "文".repeat(53) + "…");
    }
}
