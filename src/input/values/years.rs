//! The year of a date, however it is written.

use std::ops::RangeInclusive;

use arrow_array::temporal_conversions::timestamp_s_to_datetime;

use super::words::bare_number;

const YEARS: RangeInclusive<i64> = 1000..=2200;

/// The year that the text stands for, if that is certain.
pub fn year_of(text: &str) -> Option<f32> {
    let text = bare_number(text);
    match text.parse::<f64>() {
        // Small numbers are taken as they are, since they may count steps or days.
        Ok(number) if number.abs() < 1e4 => Some(number as f32),
        Ok(number) => of_number(number).map(|year| year as f32),
        Err(_) => of_date(text).map(|year| year as f32),
    }
}

/// The year in which so many seconds since 1970 end.
pub fn year_at(seconds: i64) -> Option<i64> {
    let date = timestamp_s_to_datetime(seconds)?.to_string();
    date.get(..4)?.parse().ok().filter(|year| YEARS.contains(year))
}

/// The year of `201903`, `20190304` or `20190304101500`.
fn of_digits(digits: &str) -> Option<i64> {
    let part = |range| digits.get(range).map(str::parse::<i64>).transpose().ok();
    let year = part(0..4)??;
    let is_date = matches!(digits.len(), 6 | 8 | 14)
        && YEARS.contains(&year)
        && (1..=12).contains(&part(4..6)??)
        && part(6..8)?.is_none_or(|day| (1..=31).contains(&day));
    is_date.then_some(year)
}

/// The year of a date without dashes, or of a time since 1970 in the unit that its size suggests.
fn of_number(number: f64) -> Option<i64> {
    let per_second = match number.abs() {
        ..1e8 => return of_digits(&number.to_string()),
        ..5e9 => 1e0,
        ..3e13 => 1e3,
        ..3e16 => 1e6,
        _ => 1e9,
    };
    let since_1970 = || year_at((number / per_second).floor() as i64);
    of_digits(&number.to_string()).or_else(|| since_1970().filter(|_| number.is_finite()))
}

/// The first year among the numbers of a date. A time zone's offset is none.
fn of_date(text: &str) -> Option<i64> {
    let words = text.split(' ').filter(|word| !word.starts_with(['+', '-']));
    let mut numbers = words.flat_map(|word| word.split(|letter: char| !letter.is_ascii_digit()));
    let year = |digits: &str| match digits.len() {
        4 => digits.parse().ok().filter(|year| YEARS.contains(year)),
        8 => of_digits(digits),
        _ => None,
    };
    numbers.find_map(year)
}
